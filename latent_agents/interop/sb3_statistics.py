"""Telling whether an SB3 zip needs ``VecNormalize`` statistics, and reading them without harm."""

import base64
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from latent_agents.arrays import Json
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFileError, PathLike

ON_POLICY = "stable_baselines3.common.policies"

_BUILDERS = {
    builder.__name__: builder
    for builder in (
        *(VecNormalize, RunningMeanStd, OrderedDict, np.ndarray, np.dtype),
        *(np.zeros(1).__reduce__()[0], np.zeros(1).__reduce_ex__(5)[0], np.half().__reduce__()[0]),
    )
    if callable(builder)
}


def doubt_about_inputs(path: Path, data: Json) -> str | None:
    """Return why the agent of a zip may not take raw observations, unless it surely does."""
    # SB3's callbacks save statistics beside the zip, and rl-zoo3 in a folder of the zip's name.
    for file in (*path.parent.glob("*.pkl"), *path.with_suffix("").glob("*.pkl")):
        with file.open("rb") as opened:
            if b"VecNormalize" in opened.read(256):
                return f"{file} lies beside it, with the statistics of a VecNormalize"
    seen, raw = data.get("_last_obs"), data.get("_last_original_obs")
    if not raw:
        return None
    # Off-policy agents always keep both, a step apart, but VecNormalize's are float32.
    on_policy = data["policy_class"]["__module__"] == ON_POLICY
    if on_policy or (seen and _has_float32(seen) and not _has_float32(raw)):
        return "it was trained under VecNormalize"
    if not seen or _has_float32(seen):
        return "it does not tell whether it was trained under VecNormalize"
    return None


def read_statistics(path: PathLike, task: Task) -> VecNormalize:
    """Read what ``VecNormalize.save`` wrote. Only its arrays and numbers are rebuilt."""
    try:
        with Path(path).open("rb") as file:
            statistics = _OnlyStatistics(file).load()
        moments = statistics.obs_rms if statistics.norm_obs else {}
        parts = moments if isinstance(moments, dict) else {"observation": moments}
        shapes = {key: part.mean.shape for key, part in parts.items()}
    except (pickle.PickleError, EOFError, AttributeError, LookupError, TypeError) as error:
        raise ModelFileError(f"{path} is not a file of VecNormalize.save ({error}).") from error
    if not shapes.items() <= task.shapes.items():
        raise ModelFileError(f"{path} is for observations of {shapes}, not {task.shapes}.")
    return statistics


def _has_float32(field: Mapping[str, str]) -> bool:
    """List a pickle's instructions, without running any."""
    instructions = pickletools.genops(base64.b64decode(field[":serialized:"]))
    return any(argument == "f4" for _, argument, _ in instructions)


class _Ignored:
    """Stands in for all else that a pickle names, such as spaces and their generators."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass

    def __setitem__(self, key: object, value: object) -> None:
        pass


class _OnlyStatistics(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        return _BUILDERS.get(name, _Ignored)
