"""An L3P model as a model file, with or without what training needs to resume."""

from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from stable_baselines3.common.torch_layers import get_actor_critic_arch
from torch import nn

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.interop.task import Task
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.networks.layers import ACTIVATIONS, load_arrays, to_arrays
from latent_agents.storage import ModelFile, PathLike, Section, refusing_damage, require_writable
from latent_agents.training.presets import config_from_json

if TYPE_CHECKING:
    from latent_agents.agents.l3p.algorithm import L3P

ModelT = TypeVar("ModelT", bound="L3P")

_COUNTERS = ("num_timesteps", "_n_updates", "_episode_num", "_total_timesteps")


def plain(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return ``policy_kwargs``, or refuse now what a file could not hold later."""
    unknown = policy_kwargs.keys() - {"net_arch", "activation_fn"}
    if unknown or policy_kwargs.get("activation_fn", nn.ReLU) not in ACTIVATIONS.values():
        raise ValueError(
            "L3P's policy_kwargs may hold net_arch, and an activation_fn among "
            f"{', '.join(ACTIVATIONS)}; got {policy_kwargs}."
        )
    return policy_kwargs


def claim_checkpoint(model: "L3P", path: Path) -> None:
    """Fail now if checkpoints cannot be written at ``path``, or would replace another's file."""
    require_writable(path.parent)
    if path.exists() and path.resolve() not in model._own_files:
        raise FileExistsError(
            f"{path} exists. To resume it, use L3P.load(path, env) and learn() with "
            "reset_num_timesteps=False. To start afresh, choose another path."
        )
    model._own_files.add(path.resolve())


def to_file(model: "L3P", *, with_training: bool) -> ModelFile:
    """Return the model's content. Training state is only whole between two rounds."""
    settings = {
        "config": asdict(model.config),
        "net_arch": model.policy.net_arch,
        "activation": model.policy.activation_fn.__name__,
        "train_freq": model.train_freq.frequency,  # type: ignore[union-attr]
        "train_freq_unit": model.train_freq.unit.value,  # type: ignore[union-attr]
        "gradient_steps": model.gradient_steps,
        "seed": int(model.seed or 0),
        **{name.lstrip("_"): getattr(model, name) for name in _COUNTERS},
    }
    sections = {"policy": Section(settings, to_arrays(_online(model)))}
    if model._planner is not None:
        sections["landmarks"] = model._planner.to_section()
    if with_training:
        sections["targets"] = Section({}, to_arrays(_targets(model)))
        sections["optimizers"] = Section(
            {"run_began": model._run_began}, model.learner.state_arrays()
        )
        sections["replay"] = Section({}, model.replay_buffer.state_arrays())
    return ModelFile("L3P", model.task.to_json(), sections)


def from_file(cls: type[ModelT], path: PathLike, env: Any, **kwargs: Any) -> ModelT:
    """Rebuild a model. With an env, a checkpoint's replay and optimisers are restored too."""
    file = ModelFile.read(path, kind="L3P")
    with refusing_damage(path):
        task, policy = Task.from_json(file.task), file.section("policy")
        settings = policy.settings
        saved = {
            "preset": config_from_json(L3PConfig, settings["config"]),
            "policy_kwargs": {
                "net_arch": settings["net_arch"],
                "activation_fn": ACTIVATIONS[settings["activation"]],
            },
            "seed": settings["seed"],
        }
        # A few bytes of settings must not be able to ask for more memory than the file fills.
        widths = [*chain(*get_actor_critic_arch(settings["net_arch"]))]
        if sum(widths) + max(widths, default=0) ** 2 > 100 * sum(
            a.size for a in policy.arrays.values()
        ):
            raise ValueError("its networks are far larger than its weights")
    model = cls("MultiInputPolicy", task if env is None else env, **{**saved, **kwargs})
    if env is not None:
        task.check_matches(model.task, "This model")
    same_batch = model.n_envs == saved["preset"].n_envs
    resuming = env is not None and "replay" in file.sections
    if resuming and not same_batch:
        raise ValueError(
            f"This checkpoint was taken with {saved['preset'].n_envs} envs, and cannot resume "
            f"with {model.n_envs}. Give the env in the same form as at first."
        )
    with refusing_damage(path):
        load_arrays(_online(model), policy.arrays)
        load_arrays(_targets(model), file.sections["targets"].arrays if resuming else policy.arrays)
        for name in _COUNTERS:
            setattr(model, name, int(settings[name.lstrip("_")]))
        if same_batch and not kwargs.keys() & {"train_freq", "gradient_steps", "steps_per_update"}:
            model.train_freq = settings["train_freq"], settings["train_freq_unit"]
            model.gradient_steps = settings["gradient_steps"]
            model._convert_train_freq()
        if "landmarks" in file.sections:
            model._planner = LandmarkPlanner.from_section(file.sections["landmarks"], task)
        if resuming:
            model._run_began = int(file.sections["optimizers"].settings["run_began"])
            model.learner.load_state_arrays(file.sections["optimizers"].arrays)
            model.replay_buffer.load_state_arrays(file.sections["replay"].arrays)
    model._own_files.add(Path(path).resolve())
    return model


def _online(model: "L3P") -> nn.Module:
    policy = model.policy
    parts = {"features": policy.features, "actor": policy.actor.mu, "critic": policy.critic.qf0}
    return nn.ModuleDict({**parts, **dict(model.networks.named_children())})  # type: ignore[dict-item]


def _targets(model: "L3P") -> nn.Module:
    policy = model.policy
    return nn.ModuleDict({"actor": policy.actor_target.mu, "critic": policy.critic_target.qf0})  # type: ignore[dict-item]
