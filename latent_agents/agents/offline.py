"""What the agents that learn from a dataset share: SB3's verbs, and their model files."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.utils import configure_logger, get_device

from latent_agents.agents.actions import ActionCode
from latent_agents.agents.resuming import (
    Config,
    fingerprint,
    given_settings,
    plain_settings,
    resumed_config,
    run_in,
)
from latent_agents.arrays import Json
from latent_agents.data.episodes import DatasetSource, Episodes
from latent_agents.interop.access import AnyEnv, EnvSource
from latent_agents.interop.matching import check_matches
from latent_agents.interop.sealed import layered
from latent_agents.interop.task import Task
from latent_agents.networks.seeding import seeded_torch
from latent_agents.storage import ModelFile, PathLike, Section, refusing_damage
from latent_agents.training.journal import Journal
from latent_agents.training.presets import check_names, choose, config_from_json
from latent_agents.training.update import require_trainable
from latent_agents.wrappers.adroit_goals import in_form_of


class OfflineAgent(ABC):
    """An agent that is trained on recorded episodes.

    Args:
        dataset: ``Episodes``, or anything that ``Episodes.load`` reads.
        preset: A name among the class's ``presets``, or a config. ``"auto"`` chooses by the data.
        tensorboard_log: A folder for TensorBoard logs.
        verbose: 1 prints each stage's losses.
        seed: Decides all of training. The global generators are left alone.
        device: Where the networks live.
        **settings: Any field of the config.

    Attributes:
        losses: Those of the last ``learn``, by stage.
        achieved: The coordinates of a flat observation that the data named as its goal, if any.
    """

    presets: ClassVar[Mapping[str, Config]]

    config: Config
    _rng: np.random.Generator

    def __init__(
        self,
        dataset: DatasetSource,
        *,
        preset: str | Config = "auto",
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        **settings: object,
    ) -> None:
        check_names(self.presets, preset, settings)
        episodes = Episodes.load(dataset)
        if preset == "auto":
            preset = self.preset_for(episodes)
        config = choose(self.presets, preset, settings)
        if verbose:
            print(f"Task profile: {episodes.task.profile.name}; preset: {preset}")
        self._set_up(episodes.task, config, device, seed)
        self._code, self.achieved = ActionCode.of(episodes), episodes.achieved
        self.tensorboard_log, self.verbose = tensorboard_log, verbose
        self._episodes: Episodes | None = episodes
        with seeded_torch(self._rng):
            self._initialize(episodes)

    @classmethod
    def preset_for(cls, episodes: Episodes) -> str:
        """Return the name of the preset that ``"auto"`` stands for on these episodes."""
        return episodes.task.profile.offline_recipe(len(episodes.lengths))

    def __getstate__(self) -> dict[str, object]:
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
            run = self._join_run(self._episodes, total_timesteps, run_in(checkpoint, self.task))
            self._journal.keep_in(checkpoint, self.task.to_json(), run)
        name = tb_log_name or type(self).__name__
        self.logger = configure_logger(self.verbose, self.tensorboard_log, name)
        self.losses.clear()
        self._train(self._episodes, total_timesteps)
        return self

    def wrap(self, env: EnvSource) -> Any:
        """Return the env as this model acts in it, unless it is of another task."""
        return layered(in_form_of(self.task, env), self._matching)

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write the model to ``path``, in fp16 if ``half``."""
        ModelFile(type(self).__name__, self.task.to_json(), self._sections()).write(path, half=half)

    @classmethod
    def load(
        cls,
        path: PathLike,
        dataset: DatasetSource | None = None,
        device: torch.device | str = "auto",
    ) -> Self:
        """Read a saved or shipped model. Only further training needs ``dataset``."""
        file, model = ModelFile.read(path, kind=cls.__name__), cls.__new__(cls)
        device = get_device(device)
        with refusing_damage(path):
            settings = file.section("policy").settings
            config = config_from_json(type(cls.presets["default"]), settings["config"])
            model._set_up(Task.from_json(file.task), config, device, settings["seed"])
            model.num_timesteps, model.losses = settings["num_timesteps"], settings["losses"]
            model._code = ActionCode(model.action_space, *np.array(settings["action_bounds"]))
            model.achieved = settings["achieved"] and tuple(settings["achieved"])
            model._restore(file)
        model.tensorboard_log, model.verbose = None, 0
        model._episodes = None
        if dataset is not None:
            model._episodes = model._in_own_form(Episodes.load(dataset))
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

    def _in_own_form(self, episodes: Episodes) -> Episodes:
        """Return further data with this model's goal coordinates, unless it is of another task."""
        if not episodes.task.has_goals:
            episodes = Episodes.load(episodes, self.achieved)
        if self.achieved and episodes.achieved not in (None, self.achieved):
            raise ValueError(
                f"This model's goals are the coordinates {self.achieved}, but these data name "
                f"{episodes.achieved}. Leave achieved= out, and they get the model's."
            )
        check_matches(self.task, episodes.task, "This model")
        if self.task.is_from_arrays and not self._code.covers(ActionCode.of(episodes)):
            raise ValueError(
                f"This model acts within {self.action_space}, as its first data did, and these "
                "data go beyond that. Train a new model on Episodes that have their env=."
            )
        return episodes

    def _matching(self, env: AnyEnv) -> AnyEnv:
        check_matches(self.task, Task.of(env), "This model")
        return env

    def _set_up(
        self, task: Task, config: Config, device: torch.device | str, seed: int | None
    ) -> None:
        self.task, self.config, self.device, self.seed = task, config, get_device(device), seed
        require_trainable(self.device)
        self.action_space = task.action_space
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
        return state_size, self._code.size

    def _record(self, stage: str, updates: int, losses: dict[str, float | None]) -> None:
        self.num_timesteps += updates
        self.losses[stage] = losses
        for kind, loss in losses.items():
            self.logger.record(f"{stage}/{kind}_loss", loss)
        self.logger.dump(self.num_timesteps)

    def _join_run(self, episodes: Episodes, updates: int | None, found: Json) -> Json:
        """Return all that decides how ``learn`` goes from here, the likeliest to differ first.

        A new model takes the defaults of the run that was ``found`` in a checkpoint.
        """
        if self.seed is None:
            raise ValueError("Only a seeded run can resume. Pass seed= to use checkpoint=.")
        prefix, default = found.get("dataset prefix", ""), self.presets[self.preset_for(episodes)]
        run = {"agent": type(self).__name__, "dataset": fingerprint(episodes, prefix)}
        if run.items() <= found.items():
            config = resumed_config(self.config, given_settings(self.config, default), found)
            if config != self.config and self.num_timesteps == 0:
                self._set_up(self.task, config, self.device, self.seed)
                with seeded_torch(self._rng):
                    self._initialize(episodes)
        # Weights are summed, not hashed: their last bits differ from one kind of CPU to another.
        weights = self._sections()["policy"].arrays.values()
        total = sum(np.tanh(np.abs(array), dtype=float).sum() for array in weights)
        run |= {
            "seed": str(self.seed),
            "number of updates": str(updates),
            "device": self.device.type,
            "starting point": f"{self._rng.bit_generator.state['state']} {total:.5g}",
        }
        if found:
            return run
        return run | {
            "config": plain_settings(self.config),
            "given": [*given_settings(self.config, default)],
        }

    def _settings(self) -> Json:
        return {
            "config": asdict(self.config),
            "seed": None if self.seed is None else int(self.seed),
            "num_timesteps": self.num_timesteps,
            "losses": self.losses,
            "action_bounds": [self._code.low.tolist(), self._code.high.tolist()],
            "achieved": self.achieved,
        }
