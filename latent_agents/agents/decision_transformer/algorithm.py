"""The Decision Transformer (Chen et al., 2021), trained offline on a Minari dataset."""

from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import configure_logger, get_device
from torch import Tensor

from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS, TransformerConfig
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps, action_units, slide
from latent_agents.arrays import Array, Batch, side_by_side
from latent_agents.data.episodes import Episodes
from latent_agents.data.minari_io import DatasetSource, read_episodes
from latent_agents.envs.access import EnvSource
from latent_agents.envs.task import Task
from latent_agents.storage import ModelFile, PathLike, Section, refusing_damage
from latent_agents.training.networks import from_arrays, to_arrays
from latent_agents.training.offline import Stage
from latent_agents.training.presets import choose, config_from_json
from latent_agents.training.seeding import seeded_torch
from latent_agents.training.update import Objective
from latent_agents.wrappers.goal_bridge import ReturnToGoWrapper, VecReturnToGoWrapper
from latent_agents.wrappers.guided import wrap_any


class DecisionTransformer:
    """Imitates a dataset, given the return that is still to be earned.

    It keeps no episode state: ``wrap`` puts the return-to-go into the observation, and the
    context travels in ``predict``'s ``state``.

    Args:
        dataset: A Minari id, which is downloaded if it is not local, or a ``MinariDataset``.
        preset: ``"default"`` for reaching goals, ``"expert"`` for noisy rollouts under a dense
            reward, ``"demonstrations"`` for a few human ones, ``"paper"``, or a config.
            ``"auto"`` chooses among the first three by the task and the number of episodes.
        tensorboard_log: A folder for TensorBoard logs.
        verbose: 1 prints each stage's losses.
        seed: Decides all of training. The global generators are left alone.
        device: Where the networks live.
        **settings: Any field of the config.

    Attributes:
        losses: For each stage of the last ``learn``, its mean ``training`` loss and its final
            ``held_out`` loss on a twentieth of the episodes.
    """

    presets: ClassVar[dict[str, Any]] = TRANSFORMER_PRESETS
    _added_keys: ClassVar[tuple[str, ...]] = ("return_to_go", "timestep")

    _rng: np.random.Generator
    _held_out: list[int] | None

    def __init__(
        self,
        dataset: DatasetSource,
        *,
        preset: str | TransformerConfig = "auto",
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        **settings: Any,
    ) -> None:
        choose(self.presets, "default" if preset == "auto" else preset, settings)  # Fail early.
        episodes = read_episodes(dataset)
        if preset == "auto":
            preset = episodes.task.preset.offline_recipe(len(episodes.lengths))
        config = choose(self.presets, preset, settings)
        if verbose:
            print(f"Task preset: {episodes.task.preset.name}; recipe: {preset}")
        self._set_up(episodes.task, config, device, seed)
        self.tensorboard_log, self.verbose, self.preset = tensorboard_log, verbose, preset
        self._episodes: Episodes | None = episodes
        self.target_return = float(episodes.returns_to_go()[episodes.starts].max())
        with seeded_torch(self._rng):
            self.decoder = self._build_decoder().to(self.device).eval()

    def learn(
        self,
        total_timesteps: int | None = None,
        *,
        tb_log_name: str | None = None,
        progress_bar: bool = False,
    ) -> Self:
        """Make ``total_timesteps`` updates, or as many as the config states."""
        if self._episodes is None:
            raise RuntimeError("This model was loaded without data. Use load(path, dataset=...).")
        if total_timesteps is not None and total_timesteps < 1:
            raise ValueError(f"learn() needs at least 1 update, got {total_timesteps}.")
        name = tb_log_name or type(self).__name__
        self.logger = configure_logger(self.verbose, self.tensorboard_log, name)
        self._progress_bar = progress_bar
        self.losses.clear()
        steps = RecordedSteps(self._episodes, self._state_keys, self.config, self.device, self._rng)
        self._held_out = steps.hold_out(self._held_out)
        with seeded_torch(self._rng, self.device):  # For dropout and new networks.
            self._run_stages(self._episodes, steps, total_timesteps)
        return self

    @torch.inference_mode()
    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, tuple[Array, ...]]:
        """Return the action for one observation or a batch, and the ``state`` to pass next time."""
        if not isinstance(observation, dict) or not observation.keys() >= set(self._added_keys):
            raise ValueError(f"Observations lack {self._added_keys}. Act in agent.wrap(env).")
        single = np.ndim(observation["timestep"]) == 1
        seen = {
            key: np.asarray(part)[None] if single else part for key, part in observation.items()
        }
        step = {key: part.astype(np.float32) for key, part in self._decoder_inputs(seen).items()}
        # A stale ``state`` must not leak into an episode whose start the caller did not flag.
        starting = (step["times"] == 0) | (False if episode_start is None else episode_start)
        window = slide(
            state and dict(zip(step, state, strict=True)), step, starting, self.config.context
        )
        tensors = {key: torch.as_tensor(part, device=self.device) for key, part in window.items()}
        scaled = self.decoder(Window(**tensors), last_only=True)[:, 0].numpy(force=True)
        window["actions"][:, -1] = scaled
        middle, half_width = self._action_units
        space: Any = self.action_space
        actions = (middle + half_width * scaled).astype(space.dtype).reshape(-1, *space.shape)
        return actions[0] if single else actions, tuple(window.values())

    def wrap(self, env: EnvSource) -> Any:
        """Return an env or a ``VecEnv`` with the observations that this model needs."""
        wrapped = wrap_any(env, ReturnToGoWrapper, VecReturnToGoWrapper, self.target_return)
        self.task.check_matches(Task.of(wrapped), "This model")
        return wrapped

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write the model to ``path``, in fp16 if ``half``."""
        ModelFile(type(self).__name__, self.task.to_json(), self._sections()).write(path, half=half)

    @classmethod
    def load(
        cls, path: PathLike, dataset: DatasetSource | None = None, device: Any = "auto"
    ) -> Self:
        """Read a saved or shipped model. Only further training needs ``dataset``."""
        file, model = ModelFile.read(path, kind=cls.__name__), cls.__new__(cls)
        with refusing_damage(path):
            model._restore(file, get_device(device))
        model.tensorboard_log, model.verbose = None, 0
        model._episodes = None if dataset is None else read_episodes(dataset)
        if model._episodes is not None:
            model.task.check_matches(model._episodes.task, "This model")
        return model

    def _set_up(self, task: Task, config: Any, device: Any, seed: int | None) -> None:
        self.task, self.config, self.device, self.seed = task, config, get_device(device), seed
        self.action_space, self._action_units = task.action_space, action_units(task.action_space)
        self.losses: dict[str, dict[str, float | None]] = {}
        self.num_timesteps = 0
        self._held_out = None
        self._rng = np.random.default_rng(seed)

    @property
    def _state_keys(self) -> list[str]:
        return sorted(self.task.shapes)

    def _build_decoder(self, plan_size: int = 0) -> Decoder:
        state_size = sum(int(np.prod(self.task.shapes[key] or ())) for key in self._state_keys)
        return Decoder(self.config, state_size, spaces.flatdim(self.action_space), plan_size)

    def _decoder_inputs(self, observation: Batch) -> Batch:
        """Return the fields of a ``Window`` for the current step."""
        times = observation["timestep"][:, 0]
        return {
            "states": side_by_side(observation, self._state_keys),
            "returns": observation["return_to_go"],
            "times": times,
            "actions": np.zeros((len(times), len(self._action_units[0]))),
        }

    def _run_stages(self, episodes: Episodes, steps: RecordedSteps, updates: int | None) -> None:
        self._measure(steps, use_returns=True)
        stage = self._imitation(steps.with_actions)
        self._run("imitation", steps, stage, updates or self.config.updates)

    def _measure(self, steps: RecordedSteps, use_returns: bool) -> None:
        """Take the decoder's units from the data, unless it has learned in others already."""
        if self.num_timesteps == 0:
            self.decoder.states.fit(steps.states[steps.draw(100_000)])
            if use_returns:
                self.decoder.return_range.copy_(torch.stack(steps.returns.aminmax()))

    def _imitation(self, sample: Any) -> Stage:
        """Return the stage that fits the decoder to ``sample``'s windows and actions."""

        def loss(batch: tuple[Window, Tensor]) -> Tensor:
            return (self.decoder(batch[0]) - batch[1]).square().mean()

        config = self.config
        objective = Objective(
            loss,
            list(self.decoder.parameters()),
            config.learning_rate,
            config.weight_decay,
            config.max_grad_norm,
        )
        return Stage(sample, objective, config.batch_size)

    def _run(self, name: str, steps: RecordedSteps, stage: Stage, updates: int) -> None:
        if updates == 0:
            return
        self.decoder.train()
        try:
            label = name if self._progress_bar else None
            training = steps.train(stage, updates, self.config.precision, label)
        finally:
            self.decoder.eval()
        self.num_timesteps += updates
        self.losses[name] = {"training": training, "held_out": steps.held_out_loss(stage)}
        for kind, loss in self.losses[name].items():
            self.logger.record(f"{name}/{kind}_loss", loss)
        self.logger.dump(self.num_timesteps)

    def _sections(self) -> dict[str, Section]:
        settings = {
            "config": asdict(self.config),
            "seed": None if self.seed is None else int(self.seed),
            "num_timesteps": self.num_timesteps,
            "target_return": self.target_return,
            "losses": self.losses,
            "held_out": self._held_out,
        }
        return {"policy": Section(settings, to_arrays(self.decoder))}

    def _restore(self, file: ModelFile, device: torch.device) -> None:
        policy = file.section("policy")
        settings, config_class = policy.settings, type(self.presets["default"])
        config = config_from_json(config_class, settings["config"])
        self._set_up(Task.from_json(file.task), config, device, settings["seed"])
        self.num_timesteps, self.losses = settings["num_timesteps"], settings["losses"]
        self.preset, self._held_out = config, settings["held_out"]
        self.target_return = float(settings["target_return"])
        self.decoder = from_arrays(self._build_decoder, policy.arrays).to(self.device).eval()
