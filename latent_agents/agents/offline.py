"""What the agents that learn from a dataset share: SB3's verbs, and their model files."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import configure_logger, get_device

from latent_agents.arrays import Array
from latent_agents.data.episodes import DatasetSource, Episodes
from latent_agents.data.trajectories import Trajectories
from latent_agents.interop.task import Task
from latent_agents.networks.seeding import seeded_torch
from latent_agents.storage import ModelFile, PathLike, Section, checksum, refusing_damage
from latent_agents.training.journal import Journal
from latent_agents.training.presets import check_names, choose, config_from_json


def action_units(space: spaces.Space[Any]) -> tuple[Array, Array]:
    """Return the middle and half-width that map [-1, 1] onto a bounded Box."""
    if not isinstance(space, spaces.Box) or not space.is_bounded():
        raise ValueError(f"Actions must lie in a bounded Box, not {space}.")
    low, high = space.low.ravel(), space.high.ravel()
    return (low + high) / 2, np.maximum((high - low) / 2, 1e-9)


class StepTable(Trajectories):
    """Episodes on the device, with actions scaled to [-1, 1]."""

    def __init__(
        self,
        episodes: Episodes,
        state_keys: Sequence[str],
        device: torch.device,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(episodes.lengths, device, rng)
        middle, half_width = action_units(episodes.task.action_space)
        actions = ((episodes.actions - middle) / half_width).clip(-1, 1)
        states = np.concatenate([episodes.part(key) for key in state_keys], axis=1)
        self.states, self.actions, self.rewards = (
            torch.as_tensor(array, dtype=torch.float32, device=device)
            for array in (states, actions, episodes.rewards)
        )
        terminal = np.isin(np.arange(len(actions)), episodes.ends[episodes.terminated])
        self.terminal = torch.as_tensor(terminal, device=device)


class OfflineAgent(ABC):
    """An agent that is trained on a Minari dataset.

    Args:
        dataset: A Minari id, which is downloaded if it is not local, or a ``MinariDataset``.
        preset: A name among the class's ``presets``, or a config. ``"auto"`` chooses by the task
            and the number of episodes.
        tensorboard_log: A folder for TensorBoard logs.
        verbose: 1 prints each stage's losses.
        seed: Decides all of training. The global generators are left alone.
        device: Where the networks live.
        **settings: Any field of the config.

    Attributes:
        losses: Those of the last ``learn``, by stage.
    """

    presets: ClassVar[dict[str, Any]]

    _rng: np.random.Generator

    def __init__(
        self,
        dataset: DatasetSource,
        *,
        preset: Any = "auto",
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        **settings: Any,
    ) -> None:
        check_names(self.presets, preset, settings)
        episodes = Episodes.load(dataset)
        if preset == "auto":
            preset = episodes.task.profile.offline_recipe(len(episodes.lengths))
        config = choose(self.presets, preset, settings)
        if verbose:
            print(f"Task profile: {episodes.task.profile.name}; recipe: {preset}")
        self._set_up(episodes.task, config, device, seed)
        self.tensorboard_log, self.verbose = tensorboard_log, verbose
        self._episodes: Episodes | None = episodes
        with seeded_torch(self._rng):
            self._initialize(episodes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "logger"}

    def learn(
        self,
        total_timesteps: int | None = None,
        *,
        tb_log_name: str | None = None,
        progress_bar: bool = False,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Make ``total_timesteps`` updates, or as many as the config states.

        ``checkpoint`` names a file that is replaced as training goes. To resume, run the same
        program again: a model made with the same data, settings and seed goes on from that file.
        """
        if self._episodes is None:
            raise RuntimeError("This model was loaded without data. Use load(path, dataset=...).")
        if total_timesteps is not None and total_timesteps < 1:
            raise ValueError(f"learn() needs at least 1 update, got {total_timesteps}.")
        total_timesteps = None if total_timesteps is None else int(total_timesteps)
        self._journal = Journal(progress_bar)
        if checkpoint is not None:
            run = self._describe_run(self._episodes, total_timesteps)
            self._journal.keep_in(checkpoint, self.task.to_json(), run)
        name = tb_log_name or type(self).__name__
        self.logger = configure_logger(self.verbose, self.tensorboard_log, name)
        self.losses.clear()
        self._train(self._episodes, total_timesteps)
        return self

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write the model to ``path``, in fp16 if ``half``."""
        ModelFile(type(self).__name__, self.task.to_json(), self._sections()).write(path, half=half)

    @classmethod
    def load(
        cls, path: PathLike, dataset: DatasetSource | None = None, device: Any = "auto"
    ) -> Self:
        """Read a saved or shipped model. Only further training needs ``dataset``."""
        file, model = ModelFile.read(path, kind=cls.__name__), cls.__new__(cls)
        device = get_device(device)
        with refusing_damage(path):
            settings = file.section("policy").settings
            config = config_from_json(type(cls.presets["default"]), settings["config"])
            model._set_up(Task.from_json(file.task), config, device, settings["seed"])
            model.num_timesteps, model.losses = settings["num_timesteps"], settings["losses"]
            model._restore(file)
        model.tensorboard_log, model.verbose = None, 0
        model._episodes = None if dataset is None else Episodes.load(dataset)
        if model._episodes is not None:
            model.task.check_matches(model._episodes.task, "This model")
        return model

    @abstractmethod
    def _initialize(self, episodes: Episodes) -> None:
        """Build the untrained networks."""

    @abstractmethod
    def _train(self, episodes: Episodes, updates: int | None) -> None:
        """Train, and call ``_record`` after each stage."""

    @abstractmethod
    def _sections(self) -> dict[str, Section]:
        """Return the file's content. The policy's settings include ``_settings()``."""

    @abstractmethod
    def _restore(self, file: ModelFile) -> None:
        """Invert ``_sections``."""

    def _set_up(self, task: Task, config: Any, device: Any, seed: int | None) -> None:
        self.task, self.config, self.device, self.seed = task, config, get_device(device), seed
        self.action_space, self._action_units = task.action_space, action_units(task.action_space)
        self.losses: dict[str, dict[str, float | None]] = {}
        self.num_timesteps = 0
        self._rng = np.random.default_rng(seed)

    @property
    def _state_keys(self) -> list[str]:
        return sorted(self.task.shapes)

    @property
    def _sizes(self) -> tuple[int, int]:
        """The numbers in a state, and in an action."""
        state_size = sum(int(np.prod(self.task.shapes[key] or ())) for key in self._state_keys)
        return state_size, spaces.flatdim(self.action_space)

    def _unscaled(self, scaled: Array) -> Array:
        """Map a batch of actions from [-1, 1] to the env's."""
        middle, half_width = self._action_units
        space: Any = self.action_space
        return (middle + half_width * scaled).astype(space.dtype).reshape(-1, *space.shape)

    def _record(self, stage: str, updates: int, losses: dict[str, float | None]) -> None:
        self.num_timesteps += updates
        self.losses[stage] = losses
        for kind, loss in losses.items():
            self.logger.record(f"{stage}/{kind}_loss", loss)
        self.logger.dump(self.num_timesteps)

    def _describe_run(self, episodes: Episodes, updates: int | None) -> dict[str, str]:
        """Return all that decides how ``learn`` goes from here, the likeliest to differ first."""
        if self.seed is None:
            raise ValueError("Only a seeded run can resume. Pass seed= to use checkpoint=.")
        fields = ("actions", "rewards", "lengths", "terminated")
        data = {name: getattr(episodes, name) for name in fields} | episodes.observations
        data |= {k: v.astype(np.float32) for k, v in data.items() if k not in fields[2:]}
        # Weights are summed, not hashed: their last bits differ from one kind of CPU to another.
        weights = self._sections()["policy"].arrays.values()
        total = sum(np.tanh(np.abs(array), dtype=float).sum() for array in weights)
        return {
            "agent": type(self).__name__,
            "dataset": checksum(str(self.task.to_json()), data),
            **{name: str(value) for name, value in asdict(self.config).items()},
            "seed": str(self.seed),
            "number of updates": str(updates),
            "device": self.device.type,
            "starting point": f"{self._rng.bit_generator.state['state']} {total:.5g}",
        }

    def _settings(self) -> dict[str, Any]:
        return {
            "config": asdict(self.config),
            "seed": None if self.seed is None else int(self.seed),
            "num_timesteps": self.num_timesteps,
            "losses": self.losses,
        }
