"""An L3P model as a model file, with or without what training needs to resume."""

from dataclasses import asdict, dataclass
from itertools import chain
from typing import Self

from stable_baselines3.common.torch_layers import get_actor_critic_arch

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.arrays import Batch
from latent_agents.envs.bodies import body_named
from latent_agents.interop.task import Task
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.networks.layers import ACTIVATIONS
from latent_agents.storage import ModelFile, PathLike, Section, refusing_damage
from latent_agents.training.presets import config_from_json

COUNTERS = ("num_timesteps", "n_updates", "episode_num", "total_timesteps", "run_began")
_TRAINING = ("targets", "optimizers", "replay")


@dataclass(frozen=True)
class L3PState:
    """All that is saved of a model.

    Attributes:
        net_arch: As in SB3's ``policy_kwargs``.
        activation: A name in ``ACTIVATIONS``.
        cadence: SB3's ``train_freq``, its unit, and ``gradient_steps``.
        own_reached: Whether the user gave the test of arrival, which a file cannot hold.
        counters: By the names in ``COUNTERS``.
        training: The targets, optimizers and replay, in a checkpoint. Empty otherwise.
    """

    task: Task
    config: L3PConfig
    net_arch: list[int] | dict[str, list[int]]
    activation: str
    cadence: tuple[int, str, int]
    seed: int
    own_reached: bool
    counters: dict[str, int]
    weights: Batch
    planner: LandmarkPlanner | None
    training: dict[str, Batch]

    def write(self, path: PathLike, *, half: bool = False) -> None:
        """Replace the file at ``path``, with weights in fp16 if ``half``."""
        plain = ("net_arch", "activation", "cadence", "seed", "own_reached")
        settings = {name: getattr(self, name) for name in plain} | self.counters
        sections = {"policy": Section(settings | {"config": asdict(self.config)}, self.weights)}
        if self.planner is not None:
            sections["landmarks"] = self.planner.to_section()
        sections |= {name: Section({}, arrays) for name, arrays in self.training.items()}
        ModelFile("L3P", self.task.to_json(), sections).write(path, half=half)

    @classmethod
    def read(cls, path: PathLike) -> Self:
        """Read a path or the name of a shipped model."""
        file = ModelFile.read(path, kind="L3P")
        policy, sections = file.section("policy"), file.sections
        with refusing_damage(path):
            settings, task = policy.settings, Task.from_json(file.task)
            body = str(settings["config"]["body"] or "")
        if body:
            body_named(body)  # A class that is missing here is no damage to the file.
        with refusing_damage(path):
            # A few bytes of settings must not be able to ask for more memory than the file fills.
            widths = [*chain(*get_actor_critic_arch(settings["net_arch"]))]
            stored = sum(array.size for array in policy.arrays.values())
            if sum(widths) + max(widths, default=0) ** 2 > 100 * stored:
                raise ValueError("its networks are far larger than its weights")
            frequency, unit, gradient_steps = settings["cadence"]
            landmarks = sections.get("landmarks")
            return cls(
                task,
                config_from_json(L3PConfig, settings["config"]),
                settings["net_arch"],
                ACTIVATIONS[settings["activation"]].__name__,
                (int(frequency), str(unit), int(gradient_steps)),
                int(settings["seed"]),
                bool(settings["own_reached"]),
                {name: int(settings[name]) for name in COUNTERS},
                policy.arrays,
                LandmarkPlanner.from_section(landmarks, task) if landmarks else None,
                {name: sections[name].arrays for name in _TRAINING if "replay" in sections},
            )
