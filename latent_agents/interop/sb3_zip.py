"""Opening a Stable-Baselines3 zip for acting, without unpickling any of it."""

import io
import json
import pickle
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import (
    ActorCriticPolicy,
    BasePolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.sac import policies as sac
from stable_baselines3.td3 import policies as td3

from latent_agents.arrays import Array, Json, Observation, State
from latent_agents.interop.normalization import Normalized
from latent_agents.interop.sb3_statistics import ON_POLICY, doubt_about_inputs, read_statistics
from latent_agents.interop.task import Task
from latent_agents.networks.layers import ACTIVATIONS
from latent_agents.storage import ModelFileError, PathLike, locate

# By the module of the saved policy class: the classes for flat and for dict observations.
_POLICIES: dict[str, tuple[type[BasePolicy], type[BasePolicy]]] = {
    ON_POLICY: (ActorCriticPolicy, MultiInputActorCriticPolicy),
    "stable_baselines3.sac.policies": (sac.MlpPolicy, sac.MultiInputPolicy),
    "stable_baselines3.td3.policies": (td3.MlpPolicy, td3.MultiInputPolicy),
}
_PLAIN_KWARGS = {"net_arch", "n_critics", "share_features_extractor", "use_sde", "log_std_init"}
_PLAIN_KWARGS |= {"ortho_init", "squash_output", "clip_mean", "use_expln", "full_std"}
_PLAIN_KWARGS |= {"normalize_images"}
_TRAINING_KWARGS = {"optimizer_class", "optimizer_kwargs", "device", ":type:", ":serialized:"}
_MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class ZipAgent:
    """The policy and discount of a saved SB3 agent."""

    policy: BasePolicy
    gamma: float

    def predict(
        self,
        observation: Observation,
        state: State = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, State]:
        """Act as the saved agent does."""
        return self.policy.predict(observation, state, episode_start, deterministic)


def load_sb3_zip(
    path: PathLike, task: Task, normalize: PathLike | Literal[False] | None = None
) -> ZipAgent | Normalized:
    """Rebuild the policy of a SAC, TD3, DDPG, PPO or A2C zip from its plain settings and weights.

    Args:
        path: The zip.
        task: Gives the spaces, which are pickled in a zip. Their printed forms must agree.
        normalize: The file of the agent's ``VecNormalize``, or ``False`` if it had none. It may be
            left out only where the zip shows that it had none.
    """
    agent, doubt = _read(path := locate(path), task)
    if normalize is None and doubt:
        raise ModelFileError(
            f"{path} may get the wrong inputs: {doubt}. Pass --normalize with the file of its "
            "statistics, or --normalize none if it takes raw observations."
        )
    return Normalized(agent, read_statistics(normalize, task)) if normalize else agent


def _read(path: Path, task: Task) -> tuple[ZipAgent, str | None]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 1 GiB")
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), "cpu", weights_only=True)
        with torch.random.fork_rng(devices=[]):
            policy = _build_policy(data, task, sum(part.numel() for part in weights.values()))
        policy.load_state_dict(weights)
        return ZipAgent(policy, float(data["gamma"])), doubt_about_inputs(path, data)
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


def _build_policy(data: Json, task: Task, n_weights: int) -> BasePolicy:
    module, given = data["policy_class"]["__module__"], data["policy_kwargs"]
    given = {key: value for key, value in given.items() if value not in (None, {})}
    if module not in _POLICIES:
        raise ValueError(f"its policy comes from {module}")
    if unknown := sorted(given.keys() - _PLAIN_KWARGS - _TRAINING_KWARGS - {"activation_fn"}):
        raise ValueError(f"its policy_kwargs hold {unknown}")
    kwargs = {key: given[key] for key in given.keys() & _PLAIN_KWARGS}
    if isinstance(layers := kwargs.get("net_arch"), list) and list(map(type, layers)) == [dict]:
        kwargs["net_arch"] = layers[0]  # As SB3 wrote it before 1.8.
    if "activation_fn" in given:
        named = re.fullmatch(
            r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", given["activation_fn"]
        )
        if not named or named[1] not in ACTIVATIONS:
            raise ValueError(f"its activation is {given['activation_fn']}")
        kwargs["activation_fn"] = ACTIVATIONS[named[1]]
    if module == ON_POLICY:
        kwargs["use_sde"] = data["use_sde"]
    widths = [int(width) for width in re.findall(r"\d+", str(kwargs.get("net_arch")))]
    if max(widths, default=0) ** 2 * kwargs.get("n_critics", 1) > 100 * n_weights + 10**6:
        raise ValueError("its networks are far larger than its weights")
    _check_spaces(data, task)
    policy_class = _POLICIES[module][isinstance(task.observation_space, spaces.Dict)]
    return policy_class(task.observation_space, task.action_space, lambda _: 0.0, **kwargs)


def _check_spaces(data: Json, task: Task) -> None:
    """Weights can fit other spaces too: keys in another order, or actions with other bounds."""
    for name in ("observation_space", "action_space"):
        saved, space = data[name], getattr(task, name)
        for key in ("spaces", "low", "high", "n", "dtype"):
            if key in saved and _spelling(saved[key]) != _spelling(getattr(space, key, None)):
                raise ValueError(
                    f"it was trained with another {name} than {task.name} has ({saved[key]})"
                )


def _spelling(value: object) -> list[str]:
    """Return the names and numbers in a printed value, whichever kind of dict printed it."""
    return re.findall(r"-?[\w.]+", str(value).replace("OrderedDict", ""))
