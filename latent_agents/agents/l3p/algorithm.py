"""L3P: "World Model as a Graph: Learning Latent Landmarks for Planning" (Zhang et al., 2021)."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule, TensorDict, TrainFreq
from torch import nn

from latent_agents.agents.l3p.arguments import Frequency, as_settings, cadence
from latent_agents.agents.l3p.config import L3P_PRESETS, L3PConfig
from latent_agents.agents.l3p.files import COUNTERS, L3PState
from latent_agents.agents.l3p.planning import PlanningDDPG
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.probing import preset_for
from latent_agents.agents.l3p.training_env import require_learnable
from latent_agents.interop.access import EnvSource
from latent_agents.interop.arrival import Reached
from latent_agents.interop.batching import as_vec_env
from latent_agents.interop.matching import check_matches, check_same
from latent_agents.interop.task import Task
from latent_agents.networks.layers import ACTIVATIONS, load_arrays, to_arrays
from latent_agents.networks.seeding import draw_seed
from latent_agents.storage import PathLike, refusing_damage, require_writable
from latent_agents.training.presets import check_names, choose
from latent_agents.training.update import require_trainable
from latent_agents.wrappers.guided import wrap_any
from latent_agents.wrappers.landmark_subgoal import (
    LandmarkSubgoalWrapper,
    VecLandmarkSubgoalWrapper,
)

_CHECKPOINT_STEPS = 12_800
_ATTRIBUTES = {name: name if name == "num_timesteps" else f"_{name}" for name in COUNTERS}


class L3P(PlanningDDPG):
    """DDPG with hindsight replay and a step-counting critic, which also learns landmarks.

    Training runs in rounds of whole episodes. Each begins by resetting all envs and generators
    from the seed and the step count, so a checkpoint taken there resumes exactly.

    Args:
        policy: ``"MultiInputPolicy"``.
        env: A goal env's id or a function that makes one, which are run ``n_envs`` times; or an
            env or a ``VecEnv``, which are stepped as given.
        preset: ``"default"``, ``"object"``, ``"sliding"``, ``"indirect"``, ``"legged"``,
            ``"posture"``, ``"ant"``, ``"strong-ant"``, ``"gripper"``, ``"paper"`` or an
            ``L3PConfig``. ``"auto"`` is the one that the task's profile names, or in any other env
            is chosen from a few random steps.
        reached: Maps batches of achieved and desired goals to booleans. It is needed where the
            reward is dense. A file cannot hold it, so give it again to train a loaded model.
        learning_rate: A number, or an SB3 schedule.
        train_freq: As in SB3. It and ``gradient_steps`` replace ``steps_per_update``.
        gradient_steps: As in SB3.
        action_noise: Added to L3P's own exploration noise.
        policy_kwargs: ``net_arch`` and ``activation_fn``, as in SB3.
        tensorboard_log: A folder for TensorBoard logs.
        verbose: 1 prints the task's profile and SB3's logs.
        seed: Decides all of training. The global generators are left alone.
        device: Where updates run.
        **settings: Any field of ``L3PConfig``, such as ``n_envs``, ``batch_size`` or ``gamma``.
            ``body`` may also be a subclass of ``Body``.

    Attributes:
        preset: The name of the one that it was made with, if any.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MultiInputPolicy": L3PPolicy}

    def __init__(
        self,
        policy: str | type[L3PPolicy],
        env: EnvSource | Task,
        learning_rate: float | Schedule | None = None,
        *,
        preset: str | L3PConfig = "auto",
        reached: Reached | None = None,
        train_freq: Frequency | None = None,
        gradient_steps: int | None = None,
        action_noise: ActionNoise | None = None,
        policy_kwargs: dict[str, object] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: torch.device | str = "auto",
        **settings: object,
    ) -> None:
        fields = as_settings(settings, learning_rate, policy_kwargs or {})
        n_envs = max(1, fields.get("n_envs", check_names(L3P_PRESETS, preset, fields).n_envs))
        if policy not in ("MultiInputPolicy", L3PPolicy):
            raise ValueError(f'L3P works on goal envs, with "MultiInputPolicy", not {policy!r}.')
        if isinstance(env, Task):  # A saved model needs no env to act.
            envs, self.task = None, env
        else:
            is_stated = "n_envs" in fields or not isinstance(preset, str)
            envs = as_vec_env(env, n_envs, frugal=not is_stated)
            self.task, n_envs = require_learnable(envs), envs.num_envs
        recipe = preset_for(self.task, envs) if preset == "auto" else preset
        self.preset = recipe if isinstance(recipe, str) else None
        self.config = config = choose(L3P_PRESETS, recipe, fields).fitted_to(self.task, n_envs)
        super().__init__(
            policy,
            None,  # type: ignore[arg-type]
            learning_rate or config.learning_rate,
            config.buffer_size,
            0,  # ``train`` itself waits for replay, which unlike the step count is never reset.
            config.batch_size,
            config.tau,
            config.gamma or 0,
            *cadence(config, train_freq, gradient_steps),
            action_noise,
            tensorboard_log=tensorboard_log,
            policy_kwargs={
                "net_arch": list(config.net_arch),
                "activation_fn": ACTIVATIONS[config.activation],
                **(policy_kwargs or {}),
            },
            verbose=verbose,
            seed=draw_seed(np.random.default_rng()) if seed is None else seed,
            device=device,
            _init_setup_model=False,
        )
        require_trainable(self.device)
        self.observation_space = self.task.observation_space
        self.action_space, self.n_envs = self.task.action_space, n_envs
        self.reached, self._own_reached = reached, reached is not None
        self._checkpoint: PathLike | None = None
        self._own_files: set[Path] = set()  # Those that it was read from, or has written.
        self._setup_model()
        if envs is not None:
            self._train_in(envs)
        if verbose:
            print(f"Task profile: {self.task.profile.name}; preset: {self.preset or 'your own'}")

    @property
    def planned_timesteps(self) -> int:
        """The step count at which the latest ``learn`` was to end."""
        return self._total_timesteps

    @property
    def budget(self) -> int:
        """The env steps that suit this task and these settings."""
        return self.config.budget or self.task.training_steps

    def wrap(self, env: EnvSource) -> Any:
        """Return an env or a ``VecEnv`` under this model's planner."""
        return wrap_any(env, LandmarkSubgoalWrapper, VecLandmarkSubgoalWrapper, self.planner)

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
        """Train as SB3 does, then fit the landmarks and compare the agent with and without them.

        ``checkpoint`` names a file that is replaced as training goes. To resume, load it with the
        env and learn the remaining steps with ``reset_num_timesteps=False``. Another run's file is
        refused.
        """
        trainer = self.trainer
        self._claim(checkpoint)
        self._checkpointed_at = 0 if reset_num_timesteps else self.num_timesteps
        if reset_num_timesteps or self._last_obs is None:
            self._round_began = None
        if reset_num_timesteps:
            self._run_began = 0
        elif self.num_timesteps + total_timesteps != self._total_timesteps:  # Else it resumes.
            self._run_began = self.num_timesteps
        arguments = callback, log_interval, tb_log_name, reset_num_timesteps, progress_bar
        with trainer.env.accidents.watching():
            super().learn(total_timesteps, *arguments)
        self._conclude()
        if checkpoint and not Path(checkpoint).exists():  # The run was shorter than a round.
            self._write_checkpoint(checkpoint)
        return self

    def save(self, path: PathLike, *, half: bool = False) -> None:  # type: ignore[override]
        """Write the networks and the planner to ``path``, in fp16 if ``half``."""
        self._state().write(path, half=half)

    @classmethod
    def load(  # type: ignore[override]
        cls,
        path: PathLike,
        env: EnvSource | None = None,
        device: torch.device | str = "auto",
        **kwargs: Any,
    ) -> Self:
        """Read a saved model, a checkpoint or a shipped model. Only training needs ``env``.

        With one, a checkpoint's replay and optimisers are restored too, if it is the same task.
        """
        state = L3PState.read(path)
        layers = {"net_arch": state.net_arch, "activation_fn": ACTIVATIONS[state.activation]}
        kwargs = {"preset": state.config, "policy_kwargs": layers, "seed": state.seed, **kwargs}
        model = cls("MultiInputPolicy", state.task, device=device, **kwargs)
        with refusing_damage(path):
            model._restore(state, with_cadence=not kwargs.keys() & {"train_freq", "gradient_steps"})
        if env is not None:
            envs = as_vec_env(env, model.n_envs)
            if state.training:
                check_same(state.task, Task.of(envs), "This checkpoint")
            model.set_env(envs)
            model.task = model.trainer.env.task
            if state.training:
                with refusing_damage(path):
                    model.trainer.load_state(state.training)
        model._own_files.add(Path(path).resolve())
        return model

    def set_env(self, env: EnvSource, force_reset: bool = True) -> None:
        """Go on training in another env of the same task, with any replay that the model has."""
        envs = as_vec_env(env, self.n_envs)
        check_matches(self.task, Task.of(envs), "This model")
        self._train_in(envs)

    def set_parameters(
        self,
        load_path_or_dict: PathLike | TensorDict,
        exact_match: bool = True,
        device: torch.device | str = "auto",
    ) -> None:
        """Take the networks and their units from ``get_parameters()`` or from a saved model."""
        source: Any = load_path_or_dict
        if not isinstance(source, dict):
            source = self.load(source, device=device).get_parameters()
        super().set_parameters(source, exact_match, device)

    def __getstate__(self) -> dict[str, object]:
        """Leave out envs and training: a copy is like a model that was loaded without an env."""
        state = vars(self) | dict.fromkeys(("env", "_trainer", "replay_buffer", "_last_obs"))
        state.pop("_logger", None)
        return state | {"_custom_logger": False, "_own_files": set()}

    def _claim(self, checkpoint: PathLike | None) -> None:
        """Fail now if checkpoints cannot be written there, or would replace another's file."""
        if checkpoint is not None:
            path = Path(checkpoint).resolve()
            require_writable(path.parent)
            if path.exists() and path not in self._own_files:
                raise FileExistsError(
                    f"{checkpoint} exists. To resume it, use L3P.load(path, env) and learn() with "
                    "reset_num_timesteps=False. To start afresh, choose another path."
                )
            self._own_files.add(path)
        self._checkpoint = checkpoint

    def _between_rounds(self) -> None:
        if self._checkpoint and self.num_timesteps - self._checkpointed_at >= _CHECKPOINT_STEPS:
            self._write_checkpoint(self._checkpoint)
        self._log_success()

    def _write_checkpoint(self, path: PathLike) -> None:
        replace(self._state(), training=self.trainer.state()).write(path)
        self._checkpointed_at = self.num_timesteps

    def _saved_networks(self) -> nn.Module:
        policy = self.policy
        parts = {"actor": policy.actor.mu, "critic": policy.critic.q_networks[0]}
        return nn.ModuleDict(
            {"features": policy.features, **parts, **dict(self.networks.named_children())}
        )

    def _state(self) -> L3PState:
        assert isinstance(self.train_freq, TrainFreq)
        return L3PState(
            self.task,
            self.config,
            self.policy.net_arch,
            self.policy.activation_fn.__name__,
            (self.train_freq.frequency, self.train_freq.unit.value, self.gradient_steps),
            int(self.seed or 0),
            self._own_reached,
            {name: getattr(self, attribute) for name, attribute in _ATTRIBUTES.items()},
            to_arrays(self._saved_networks()),
            self._planner,
            training={},
        )

    def _restore(self, state: L3PState, with_cadence: bool) -> None:
        load_arrays(self._saved_networks(), state.weights)
        self.actor_target.load_state_dict(self.actor.state_dict())
        self.critic_target.load_state_dict(self.critic.state_dict())
        for name, attribute in _ATTRIBUTES.items():
            setattr(self, attribute, state.counters[name])
        if with_cadence and cadence(self.config) == cadence(state.config):
            self.train_freq, self.gradient_steps = state.cadence[:2], state.cadence[2]
            self._convert_train_freq()
        self._planner, self._own_reached = state.planner, self._own_reached or state.own_reached
