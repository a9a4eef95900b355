"""Opening a Stable-Baselines3 zip for acting, without unpickling any of it."""

import base64
import io
import json
import pickle
import pickletools
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import (
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3

from latent_agents.interop.task import Task
from latent_agents.networks.layers import ACTIVATIONS
from latent_agents.storage import ModelFileError, PathLike

# By the module of the saved policy class: the classes for flat and for dict observations.
_POLICIES: dict[str, tuple[type[BasePolicy], type[BasePolicy]]] = {
    "stable_baselines3.common.policies": (ActorCriticPolicy, MultiInputActorCriticPolicy),
    "stable_baselines3.sac.policies": (sac.MlpPolicy, sac.MultiInputPolicy),
    "stable_baselines3.td3.policies": (td3.MlpPolicy, td3.MultiInputPolicy),
}
_PLAIN_KWARGS = {"net_arch", "n_critics", "share_features_extractor", "use_sde", "log_std_init"}
_PLAIN_KWARGS |= {"ortho_init", "squash_output", "clip_mean", "use_expln", "full_std"}
_TRAINING_KWARGS = {"optimizer_class", "optimizer_kwargs", ":type:", ":serialized:"}
_MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class ZipAgent:
    """The policy and discount of a saved SB3 agent."""

    policy: BasePolicy
    gamma: float

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> Any:
        """Act as the saved agent does."""
        return self.policy.predict(observation, state, episode_start, deterministic)


def load_sb3_zip(path: PathLike, task: Task) -> ZipAgent:
    """Rebuild the policy of a SAC, TD3, DDPG, PPO or A2C zip from its plain settings and weights.

    The spaces in a zip are pickled, so those of ``task`` are used, once their printed forms agree.
    """
    path = Path(path)
    try:
        if statistics := _statistics_beside(path):
            raise ValueError(
                f"{statistics} lies beside it, and VecNormalize statistics are a pickle"
            )
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 1 GiB")
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        if _was_normalized(data):
            raise ValueError("it was trained under VecNormalize, whose statistics are a pickle")
        with torch.random.fork_rng(devices=[]):
            policy = _build_policy(data, task, sum(part.numel() for part in weights.values()))
        policy.load_state_dict(weights)
        return ZipAgent(policy, float(data["gamma"]))
    except (
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        zipfile.BadZipFile,
        pickle.UnpicklingError,
    ) as error:
        raise ModelFileError(
            f"{path} cannot be rebuilt safely: {error}. If you trust it, open it in Python:\n"
            f"    agent = SAC.load({str(path)!r}, env=env)  # Or its own algorithm's load.\n"
            "    normalize = VecNormalize.load(statistics_path, vec_env)  # If it has statistics.\n"
            "    planner = la.LandmarkPlanner.from_agent(agent, env, normalize=normalize)"
        ) from error


def _statistics_beside(path: Path) -> Path | None:
    """Find what SB3's callbacks, its examples or rl-zoo (in a folder of the zip's name) save."""
    near = [*path.parent.glob("*.pkl"), *path.with_suffix("").glob("*.pkl")]
    return next((file for file in near if "norm" in file.name.lower()), None)


def _was_normalized(data: dict[str, Any]) -> bool:
    """Whether the agent acted on other observations than its env's, which it kept too."""
    seen, raw = data.get("_last_obs"), data.get("_last_original_obs")
    if not seen or not raw:
        return False
    if data["policy_class"]["__module__"] == "stable_baselines3.common.policies":
        return bool(seen != raw)
    # Off-policy agents always keep both, a step apart, but VecNormalize's are float32.
    return _mentions_float32(seen) and not _mentions_float32(raw)


def _mentions_float32(field: dict[str, str]) -> bool:
    """List a pickle's instructions, without running any."""
    instructions = pickletools.genops(base64.b64decode(field[":serialized:"]))
    return any(argument == "f4" for _, argument, _ in instructions)


def _build_policy(data: dict[str, Any], task: Task, n_weights: int) -> BasePolicy:
    module, given = data["policy_class"]["__module__"], data["policy_kwargs"]
    if module not in _POLICIES:
        raise ValueError(f"its policy comes from {module}")
    if unknown := sorted(given.keys() - _PLAIN_KWARGS - _TRAINING_KWARGS - {"activation_fn"}):
        raise ValueError(f"its policy_kwargs hold {unknown}")
    kwargs = {key: given[key] for key in given.keys() & _PLAIN_KWARGS}
    if "activation_fn" in given:
        named = re.fullmatch(
            r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", given["activation_fn"]
        )
        if not named or named[1] not in ACTIVATIONS:
            raise ValueError(f"its activation is {given['activation_fn']}")
        kwargs["activation_fn"] = ACTIVATIONS[named[1]]
    if module == "stable_baselines3.common.policies":
        kwargs["use_sde"] = data["use_sde"]
    widths = [int(width) for width in re.findall(r"\d+", str(kwargs.get("net_arch")))]
    if max(widths, default=0) ** 2 * kwargs.get("n_critics", 1) > 100 * n_weights + 10**6:
        raise ValueError("its networks are far larger than its weights")
    _check_spaces(data, task)
    policy_class = _POLICIES[module][isinstance(task.observation_space, spaces.Dict)]
    return policy_class(task.observation_space, task.action_space, lambda _: 0.0, **kwargs)


def _check_spaces(data: dict[str, Any], task: Task) -> None:
    """Weights can fit other spaces too: keys in another order, or actions with other bounds."""
    for name in ("observation_space", "action_space"):
        saved, space = data[name], getattr(task, name)
        for key in ("spaces", "low", "high", "n"):
            if key in saved and _spelling(saved[key]) != _spelling(getattr(space, key, None)):
                raise ValueError(
                    f"it was trained with another {name} than {task.name} has ({saved[key]})"
                )


def _spelling(value: Any) -> list[str]:
    """Return the names and numbers in a printed value, whichever kind of dict printed it."""
    return re.findall(r"-?[\w.]+", str(value).replace("OrderedDict", ""))
