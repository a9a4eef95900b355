"""SB3's DDPG loop, run in rounds between which training can be saved and resumed."""

from abc import abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import DDPG
from stable_baselines3.common.noise import ActionNoise, VectorizedActionNoise
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.agents.l3p.arguments import cadence
from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.agents.l3p.learner import LandmarkNetworks
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.agents.l3p.trainer import Trainer
from latent_agents.agents.l3p.training_env import TrainingEnv
from latent_agents.arrays import Array, Info
from latent_agents.interop.arrival import Reached, success_flags
from latent_agents.interop.task import Task
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.networks.seeding import seeded_torch

_COLDEST = 0.03  # The share of the learning rate that a cooldown ends on.


class DDPGInRounds(DDPG):
    """Builds L3P's networks, and hands SB3's hooks for acting and training to a ``Trainer``."""

    policy: L3PPolicy
    replay_buffer: HindsightReplay  # type: ignore[assignment]
    config: L3PConfig
    task: Task
    reached: Reached | None
    _own_reached: bool

    _trainer: Trainer | None = None
    _planner: LandmarkPlanner | None = None
    _round_began: int | None = None
    _fitted_at = _run_began = 0

    @property
    def trainer(self) -> Trainer:
        """The replay, the optimisers and the exploration."""
        if self._trainer is None:
            raise RuntimeError("This model has no env. Use set_env(env), or load(path, env=...).")
        return self._trainer

    def train(self, gradient_steps: int, batch_size: int = 0) -> None:
        """Update all networks ``gradient_steps`` times, on batches of the configured size."""
        trainer = self.trainer
        if not trainer.has_experience:
            return
        for name in ("batch_size", "tau", "gamma"):
            if getattr(self, name) != getattr(self.config, name):
                raise ValueError(f"{name} cannot be assigned. Use L3P.load(path, env, {name}=...).")
        if self._n_updates == 0:
            trainer.learner.measure_units()
            self._refit()
        self._finish_updates()
        rate, run_steps = self.lr_schedule(self._current_progress_remaining), self._run_steps
        if cooldown := self.config.cooldown:
            left = self._current_progress_remaining * self._total_timesteps / run_steps
            rate *= min(1.0, max(left / cooldown, _COLDEST))
        trainer.learner.plan(int(run_steps * self._updates_per_step()))
        trainer.learner.start_updates(self._n_updates, gradient_steps, rate)
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/learning_rate", rate)
        if trainer.actor is self.actor:
            self._finish_updates()

    def collect_rollouts(self, env: VecEnv, *args: Any, **kwargs: Any) -> RolloutReturn:
        """Begin a round or refit the landmarks when either is due, then collect as SB3 does."""
        now, config = self.num_timesteps, self.config
        if self._round_began is None or now - self._round_began >= self.trainer.round_steps:
            self._begin_round()
        elif config.exploration == "frontier" and now - self._fitted_at >= config.refit_every:
            self._refit()
        return super().collect_rollouts(env, *args, **kwargs)

    def set_random_seed(self, seed: int | None = None) -> None:
        """Set the seed from which later rounds draw theirs."""
        self.seed = self.seed if seed is None else seed

    @abstractmethod
    def _between_rounds(self) -> None:
        """Do what needs the envs idle, or the state of training whole."""

    @property
    def _run_steps(self) -> int:
        """The steps of the latest ``learn``, with those before it was resumed."""
        return self._total_timesteps - self._run_began

    def _updates_per_step(self) -> float:
        assert isinstance(self.train_freq, TrainFreq)
        if self.gradient_steps < 0:
            return 1.0
        by_episode = self.train_freq.unit == TrainFrequencyUnit.EPISODE
        unit = self.trainer.episode_steps if by_episode else self.n_envs
        return self.gradient_steps / (self.train_freq.frequency * unit)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "networks"], []

    def _setup_model(self) -> None:
        config = self.config
        self._setup_lr_schedule()
        self._convert_train_freq()
        with seeded_torch(np.random.default_rng(self.seed)):
            self.policy = L3PPolicy(
                self.observation_space,
                self.action_space,
                self.lr_schedule,
                gamma=self.gamma,
                features={
                    "leg_steps": config.leg_steps,
                    "raw": config.raw_inputs,
                    "body": config.body,
                    "touch": config.touch,
                    "power": config.power,
                },
                **self.policy_kwargs,
            ).to(self.device)
            self.networks = LandmarkNetworks(self.policy).to(self.device)
        self._create_aliases()

    def _train_in(self, envs: VecEnv) -> None:
        if self._own_reached and self.reached is None:
            raise ValueError(
                "This model was trained with a test of arrival of your own, which a file cannot "
                "hold. Give it again: L3P.load(path, env, reached=...)."
            )
        env, earlier = TrainingEnv.of(envs, self.config.body, self.reached), self._trainer
        if envs.num_envs != self.n_envs:
            self.config = self.config.fitted_to(self.task, envs.num_envs)
            self.n_envs = envs.num_envs
            self.train_freq, self.gradient_steps = cadence(self.config)
            self._convert_train_freq()
            if isinstance(self.action_noise, VectorizedActionNoise):
                self.action_noise = self.action_noise.base_noise
        self._trainer = Trainer(env, self.config, self.policy, self.networks)
        if earlier is not None:
            self._trainer.load_state(earlier.state())
        self.env, self.replay_buffer, self._last_obs = env.envs, self._trainer.replay, None

    def _begin_round(self) -> None:
        self._finish_updates()
        self.trainer.replay.end_episodes()
        self._between_rounds()
        self._round_began = self._fitted_at = self.num_timesteps
        rng = np.random.default_rng([self.seed or 0, self.num_timesteps, self._n_updates])
        self._last_obs = self.trainer.begin_round(rng)
        if self._n_updates:
            self._refit()

    def _refit(self) -> None:
        self._finish_updates()
        self._fitted_at = self.num_timesteps
        self._planner = self.trainer.refit(self._planner, self._n_updates > 0)
        if self._planner is not None:
            self.logger.record("train/landmarks", len(self._planner.landmarks))

    def _finish_updates(self) -> None:
        for name, loss in self.trainer.finish_updates().items():
            self.logger.record_mean(f"train/{name}_loss", loss)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        trainer = self.trainer
        if trainer.env.accidents.disturbed:  # As by an EvalCallback on the same env.
            self._last_obs = trainer.restart()
        assert isinstance(self._last_obs, dict) and isinstance(self.action_space, spaces.Box)
        actions = trainer.behaviour.act(self._last_obs, trainer.starting)
        actions = actions.reshape(n_envs, *self.action_space.shape)
        if action_noise is not None:
            actions = (actions + action_noise()).clip(-1, 1)
        return self.policy.unscale_action(actions).astype(self.action_space.dtype), actions

    def _update_info_buffer(self, infos: list[Info], dones: Array | None = None) -> None:
        assert not (dones is None or self.ep_info_buffer is None or self.ep_success_buffer is None)
        self.ep_success_buffer.extend(self.trainer.note_step(success_flags(infos), dones))
        self.ep_info_buffer.extend(info["episode"] for info in infos if "episode" in info)
