"""L3P: "World Model as a Graph: Learning Latent Landmarks for Planning" (Zhang et al., 2021)."""

import math
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.type_aliases import MaybeCallback, RolloutReturn, Schedule
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.agents.l3p import files
from latent_agents.agents.l3p.behaviour import BEHAVIOURS
from latent_agents.agents.l3p.config import L3P_PLANNERS, L3P_PRESETS, L3PConfig
from latent_agents.agents.l3p.graphs import build_graph
from latent_agents.agents.l3p.learner import LandmarkNetworks, Learner
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.agents.l3p.training_env import TrainingEnv
from latent_agents.arrays import Array
from latent_agents.interop.access import EnvSource
from latent_agents.interop.batching import as_vec_env
from latent_agents.interop.task import Task
from latent_agents.landmarks.places.tracks import VISITED_SAMPLE
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.landmarks.published.cleanup import cleaned
from latent_agents.networks.layers import ACTIVATIONS
from latent_agents.networks.seeding import draw_seed, seeded_torch
from latent_agents.storage import PathLike
from latent_agents.training.presets import check_names, choose
from latent_agents.wrappers.guided import wrap_any
from latent_agents.wrappers.landmark_subgoal import (
    LandmarkSubgoalWrapper,
    VecLandmarkSubgoalWrapper,
)

_CHECKPOINT_STEPS = 12_800
_COLDEST = 0.03  # The share of the learning rate that a cooldown ends on.
_PAPER_TEMPORARY_NODES = 150
_PAPER_WARM_UP = 5  # The paper plans in training after this many times learning_starts.


class L3P(DDPG):
    """DDPG with hindsight replay and a step-counting critic, which also learns landmarks.

    Training runs in rounds of whole episodes. Each begins by resetting all envs and generators
    from the seed and the step count, so a checkpoint taken there resumes exactly.

    Args:
        policy: ``"MultiInputPolicy"``.
        env: A goal env with a sparse reward, its id, a function that makes one, or a ``VecEnv``.
        preset: ``"default"``, ``"ant"``, ``"strong-ant"``, ``"gripper"``, ``"paper"`` or an
            ``L3PConfig``. ``"auto"`` is the one that the task's preset names.
        learning_rate: A number, or an SB3 schedule.
        train_freq: As in SB3. It and ``gradient_steps`` replace ``steps_per_update``.
        gradient_steps: As in SB3.
        action_noise: Added to L3P's own exploration noise.
        policy_kwargs: ``net_arch`` and ``activation_fn``, as in SB3.
        tensorboard_log: A folder for TensorBoard logs.
        verbose: 1 prints the task's preset and SB3's logs.
        seed: Decides all of training. The global generators are left alone.
        device: Where updates run.
        **settings: Any field of ``L3PConfig``, such as ``n_envs``, ``batch_size`` or ``gamma``.
    """

    policy_aliases: ClassVar[dict[str, Any]] = {"MultiInputPolicy": L3PPolicy}
    policy: L3PPolicy
    replay_buffer: HindsightReplay

    def __init__(
        self,
        policy: str | type[L3PPolicy],
        env: "EnvSource | Task",
        learning_rate: float | Schedule | None = None,
        *,
        preset: str | L3PConfig = "auto",
        train_freq: int | tuple[int, str] | None = None,
        gradient_steps: int | None = None,
        action_noise: ActionNoise | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        **settings: Any,
    ) -> None:
        if learning_rate is not None:
            settings["learning_rate"] = (
                learning_rate(1) if callable(learning_rate) else learning_rate
            )
        if callable(learning_rate):  # The user's schedule is the only one.
            settings.setdefault("cooldown", 0.0)
        policy_kwargs = files.plain(policy_kwargs or {})
        if isinstance(layers := policy_kwargs.get("net_arch"), list):
            settings["net_arch"] = tuple(layers)
        n_envs = max(1, settings.get("n_envs", check_names(L3P_PRESETS, preset, settings).n_envs))
        if policy not in ("MultiInputPolicy", L3PPolicy):
            raise ValueError(f'L3P works on goal envs, with "MultiInputPolicy", not {policy!r}.')
        # A saved model needs no env to act.
        envs: Any = None if isinstance(env, Task) else as_vec_env(env, n_envs)
        self.task = env if isinstance(env, Task) else Task.of(envs)
        recipe = self.task.profile.online_recipe if preset == "auto" else preset
        config, self._training = choose(L3P_PRESETS, recipe, settings), None
        if envs is not None:
            self._training, n_envs = TrainingEnv.of(envs, config.body), envs.num_envs
            envs = self._training.envs
        self.config = config = config.fitted_to(self.task, n_envs)
        per_rollout = math.lcm(n_envs, config.steps_per_update)
        super().__init__(
            policy,
            envs,
            learning_rate or config.learning_rate,
            config.buffer_size,
            0,  # ``train`` itself waits for replay, which unlike the step count is never reset.
            config.batch_size,
            config.tau,
            config.gamma or 0,
            train_freq or (1 if gradient_steps else per_rollout // n_envs),
            gradient_steps or (1 if train_freq else per_rollout // config.steps_per_update),
            action_noise,
            tensorboard_log=tensorboard_log,
            policy_kwargs={
                "net_arch": list(config.net_arch),
                "activation_fn": ACTIVATIONS[config.activation],
                **policy_kwargs,
            },
            verbose=verbose,
            seed=draw_seed(np.random.default_rng()) if seed is None else seed,
            device=device,
            _init_setup_model=False,
        )
        self.observation_space = self.task.observation_space
        self.action_space, self.n_envs = self.task.action_space, n_envs
        self._planner: LandmarkPlanner | None = None
        self._checkpoint: PathLike | None = None
        self._own_files: set[Path] = set()  # Those that it was read from, or has written.
        self._round_began: int | None = None
        self._fitted_at = self._run_began = 0
        self._setup_model()
        if verbose:
            print(f"Task profile: {self.task.profile.name} (legs of {config.leg_steps} steps)")

    @property
    def planner(self) -> LandmarkPlanner:
        """The latest planner. It is a snapshot: further training does not change it."""
        if self._planner is None:
            raise RuntimeError(
                "This model has no landmarks yet. Call learn() for more than learning_starts "
                f"({self.config.learning_starts}) steps."
            )
        return self._planner

    @property
    def has_planner(self) -> bool:
        """Whether training has gone far enough to give a ``planner``."""
        return self._planner is not None

    @property
    def planned_timesteps(self) -> int:
        """The step count at which the latest ``learn`` was to end."""
        return self._total_timesteps

    def wrap(self, env: EnvSource) -> Any:
        """Return an env or a ``VecEnv`` under this model's planner."""
        return wrap_any(env, LandmarkSubgoalWrapper, VecLandmarkSubgoalWrapper, self.planner)

    def fit_planner(self, preset: Any = None, seed: int = 0, **settings: Any) -> LandmarkPlanner:
        """Return another planner on this model's networks and replay, leaving the model as it is.

        Args:
            preset: ``"default"``, ``"paper"``, ``"sorb"``, ``"mss"``, ``"sgm"`` or a config.
                By default the model's own.
            seed: Decides which stored states are used.
            **settings: Any field of ``PlannerConfig``, such as ``max_edge``.
        """
        config = choose(L3P_PLANNERS, preset or self.config.planner, settings).fitted_to(self.task)
        if not (self._n_updates and self._has_experience()):
            raise RuntimeError("Fitting needs replay: call learn() or load a checkpoint first.")
        rng = np.random.default_rng(seed)
        graph = build_graph(config, self.policy, self.networks, self.replay_buffer, rng)
        if config.follower == "waypoint" and self.env is not None:
            graph, self._last_obs = cleaned(graph, self, self.env, rng), None
        return LandmarkPlanner(graph, self.task)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "L3P",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        *,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Train as SB3 does, then fit the landmarks a last time.

        ``checkpoint`` names a file that is replaced as training goes. To resume, load it with the
        env and learn the remaining steps with ``reset_num_timesteps=False``. Another run's file is
        refused.
        """
        if self._training is None:
            raise RuntimeError("This model has no env. Use set_env(env), or load(path, env=...).")
        if checkpoint is not None:
            files.claim_checkpoint(self, Path(checkpoint))
        self._checkpoint = checkpoint
        self._checkpointed_at = 0 if reset_num_timesteps else self.num_timesteps
        if reset_num_timesteps or self._last_obs is None:
            self._round_began = None
        if reset_num_timesteps:
            self._run_began = 0
        elif self.num_timesteps + total_timesteps != self._total_timesteps:  # Else it resumes.
            self._run_began = self.num_timesteps
        arguments = callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        super().learn(total_timesteps, *arguments)
        self._finish_updates()
        if self._n_updates and self._has_experience():
            self._planner = self.fit_planner(seed=draw_seed(self._rng))
        return self

    def train(self, gradient_steps: int, batch_size: int = 0) -> None:
        """Update all networks ``gradient_steps`` times, on batches of the configured size."""
        if not self._has_experience():
            return
        for name in ("batch_size", "tau", "gamma"):
            if getattr(self, name) != getattr(self.config, name):
                raise ValueError(f"{name} cannot be assigned. Use L3P.load(path, env, {name}=...).")
        if self._n_updates == 0:
            self.learner.measure_units(self._rng)
            self._refit()
        self._finish_updates()
        rate = self.lr_schedule(self._current_progress_remaining)
        if cooldown := self.config.cooldown:
            of_all_steps = (self._total_timesteps - self._run_began) / self._total_timesteps
            left = self._current_progress_remaining / of_all_steps
            rate *= min(1.0, max(left / cooldown, _COLDEST))
        self.learner.start_updates(self._n_updates, gradient_steps, rate)
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/learning_rate", rate)
        if self._acting is self.actor:
            self._finish_updates()

    def collect_rollouts(self, env: VecEnv, *args: Any, **kwargs: Any) -> RolloutReturn:
        """Begin a round or refit the landmarks when either is due, then collect as SB3 does."""
        episodes = self.n_envs * (self.task.time_limit or 1000)
        round_steps = math.ceil(self.config.refit_every / episodes) * episodes
        if self._round_began is None or self.num_timesteps - self._round_began >= round_steps:
            self._begin_round(env)
        elif self.config.exploration == "frontier" and (
            self.num_timesteps - self._fitted_at >= self.config.refit_every
        ):
            self._refit()
        return super().collect_rollouts(env, *args, **kwargs)

    def save(self, path: PathLike, *, half: bool = False) -> None:  # type: ignore[override]
        """Write the networks and the planner to ``path``, in fp16 if ``half``."""
        files.to_file(self, with_training=False).write(path, half=half)

    @classmethod
    def load(  # type: ignore[override]
        cls, path: PathLike, env: "EnvSource | None" = None, device: Any = "auto", **kwargs: Any
    ) -> Self:
        """Read a saved model, a checkpoint or a shipped model. Only training needs ``env``."""
        return files.from_file(cls, path, env, device=device, **kwargs)

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the networks and their units from ``get_parameters()`` or from a saved model."""
        if not isinstance(load_path_or_dict, dict):
            load_path_or_dict = self.load(load_path_or_dict, device=device).get_parameters()
        super().set_parameters(load_path_or_dict, exact_match, device)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out envs and training: a copy is like a model that was loaded without an env."""
        state = vars(self) | dict.fromkeys(("env", "_training", "replay_buffer", "_last_obs"))
        for name in ("learner", "_behaviour", "_acting", "_logger"):
            state.pop(name, None)
        return state | {"_custom_logger": False, "_own_files": set()}

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Go on training in another env of the same task, with as many copies."""
        training = TrainingEnv.of(as_vec_env(env, self.n_envs), self.config.body)
        self.task.check_matches(training.task, "This model")
        super().set_env(training.envs, force_reset)
        if self._training is None:
            self._set_up_training(training)
        self.replay_buffer.env, self._training = training.envs, training

    def set_random_seed(self, seed: int | None = None) -> None:
        """Set the seed from which later rounds draw theirs."""
        self.seed = self.seed if seed is None else seed

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "networks"], []

    def _setup_model(self) -> None:
        config = self.config
        self._setup_lr_schedule()
        self._convert_train_freq()
        self._rng = np.random.default_rng(self.seed)
        with seeded_torch(self._rng):
            self.policy = L3PPolicy(
                self.observation_space,
                self.action_space,
                self.lr_schedule,
                gamma=self.gamma,
                features={
                    "leg_steps": config.leg_steps,
                    "raw": config.raw_inputs,
                    "body": config.body,
                },
                **self.policy_kwargs,
            ).to(self.device)
            self.networks = LandmarkNetworks(self.policy).to(self.device)
        self._create_aliases()
        if self._training:
            self._set_up_training(self._training)

    def _set_up_training(self, training: TrainingEnv) -> None:
        self.replay_buffer = HindsightReplay(
            training.envs, self.config, self.device, training.reached, training.reward_radius
        )
        self.learner = Learner(self.policy, self.networks, self.replay_buffer, self.config)
        # Beside a GPU, envs follow a copy of the actor, and so step while the next updates run.
        on_cpu = self.device.type == "cpu"
        self._acting = self.policy.actor if on_cpu else deepcopy(self.policy.actor).cpu()

    def _finish_updates(self) -> None:
        for name, loss in self.learner.finish_updates().items():
            self.logger.record_mean(f"train/{name}_loss", loss)
        if self._acting is not self.actor:
            self._acting.load_state_dict(self.actor.state_dict())

    def _has_experience(self) -> bool:
        replay = self.replay_buffer
        return replay is not None and (
            replay.full or replay.transitions > self.config.learning_starts
        )

    def _begin_round(self, env: VecEnv) -> None:
        assert self._training is not None and self.seed is not None
        self._finish_updates()
        self.replay_buffer.end_episodes()
        if self._checkpoint and self.num_timesteps - self._checkpointed_at >= _CHECKPOINT_STEPS:
            files.to_file(self, with_training=True).write(self._checkpoint)
            self._checkpointed_at = self.num_timesteps
        self._round_began = self.num_timesteps
        self._rng = rng = np.random.default_rng([self.seed, self.num_timesteps, self._n_updates])
        self.learner.generator.manual_seed(draw_seed(rng))
        env.seed(draw_seed(rng))
        self._last_obs: Any = env.reset()
        self._starting = np.ones(self.n_envs, dtype=bool)
        self._behaviour = BEHAVIOURS[self.config.exploration](
            self._acting, self.config, self.n_envs, self._training.reached, rng
        )
        self._fitted_at = self.num_timesteps
        if self._n_updates:
            self._refit()

    def _refit(self) -> None:
        """Fit the landmarks, once the networks have learned something, and explore by them."""
        self._fitted_at, config, graph = self.num_timesteps, self.config, None
        if not self._has_experience():
            if self._planner is not None:  # Loaded without replay: refill it by the saved routes.
                self._behaviour.inform(self._planner.landmarks, self._planner.graph)
            return
        self._finish_updates()
        parts = self.policy, self.networks, self.replay_buffer, self._rng
        if self._n_updates:
            self._planner = LandmarkPlanner(build_graph(config.planner, *parts), self.task)
            if config.exploration == "frontier":
                graph = self._planner.graph
            elif config.exploration == "paper" and (
                self.replay_buffer.transitions >= _PAPER_WARM_UP * config.learning_starts
            ):
                graph = build_graph(config.planner, *parts, _PAPER_TEMPORARY_NODES)
            self.logger.record("train/landmarks", len(self._planner.landmarks))
        visited = self.replay_buffer.visited(VISITED_SAMPLE, self._rng)
        self._behaviour.inform(visited["achieved_goal"], graph)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        assert isinstance(self._last_obs, dict) and isinstance(self.action_space, spaces.Box)
        actions = self._behaviour.act(self._last_obs, self._starting)
        actions = actions.reshape(n_envs, *self.action_space.shape)
        if action_noise is not None:
            actions = (actions + action_noise()).clip(-1, 1)
        return self.policy.unscale_action(actions).astype(self.action_space.dtype), actions

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Array | None = None) -> None:
        assert dones is not None
        self._starting = dones
        for row in np.flatnonzero(dones):
            infos[row].setdefault("is_success", infos[row].get("success"))
        super()._update_info_buffer(infos, dones)
