"""Hindsight replay whose batches are drawn and relabelled on the training device."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.her import HerReplayBuffer
from torch import Tensor

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.arrays import Array, Batch, state_keys
from latent_agents.interop.arrival import Reached

_OPEN = 2**62  # The last step of an episode that has not ended.
_NEARBY_STRIDES = 1.5


class Transitions(NamedTuple):
    """A relabelled batch. Positions and states have a first axis of 2: before and after."""

    positions: Tensor
    states: Tensor
    goals: Tensor
    actions: Tensor
    reached: Tensor
    failed: Tensor


class _Mirrored:
    """An array that NumPy writes and a device reads. On a CPU they share its memory."""

    def __init__(self, array: Array, device: torch.device) -> None:
        self.array, self.tensor = array, torch.from_numpy(array).to(device)
        self._is_shared = self.tensor.data_ptr() == array.ctypes.data

    def publish(self, index: Any) -> None:
        """Let the device see what was written at ``index``."""
        if not self._is_shared:
            self.tensor[index] = torch.from_numpy(self.array[index]).to(self.tensor.device)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.array[index] = values
        self.publish(index)


class HindsightReplay(HerReplayBuffer):
    """SB3's HER buffer, kept in one float32 table that ``draw`` samples in constant time.

    Unlike ``sample``, ``draw`` keeps hindsight goals within a window, adds random goals nearby,
    uses episodes that are still running, and judges every goal afresh, so any reward scale works.

    Args:
        env: The envs that fill it.
        config: With its time scale filled in.
        device: Where batches are drawn.
        reached: The env's test of arrival.
        reward_radius: Replaces that test in training, which then stays on the device.
    """

    def __init__(
        self,
        env: VecEnv,
        config: L3PConfig,
        device: torch.device,
        reached: Reached,
        reward_radius: float | None,
    ) -> None:
        assert isinstance(env.observation_space, spaces.Dict)
        space = env.observation_space
        super().__init__(config.buffer_size, space, env.action_space, env, device, env.num_envs)
        self._config, self._reached, self.reward_radius = config, reached, reward_radius
        goal_size = spaces.flatdim(space["desired_goal"])
        state_size = spaces.flatdim(space) - 2 * goal_size
        # Position and state, the same after the step, the task's goal, the action, and failure.
        self._widths = [2 * (goal_size + state_size), goal_size, self.action_dim, 1]
        self._goal_size = goal_size
        shape = (self.buffer_size, self.n_envs)
        self._table = _Mirrored(np.zeros((*shape, sum(self._widths)), np.float32), device)
        self._last_step = _Mirrored(np.zeros(shape, np.int64), device)
        self._steps = 0  # Of each env, ever. Step t is in row t % buffer_size.
        self._span = _Mirrored(np.zeros(2, np.int64), device)  # The first step held, and the count.
        self._store_in_table(["achieved_goal", *state_keys(space)])

    @property
    def transitions(self) -> int:
        """How many are held."""
        return self.size() * self.n_envs

    def add(  # type: ignore[override]
        self,
        obs: Batch,
        next_obs: Batch,
        action: Array,
        reward: Array,
        done: Array,
        infos: list[dict[str, Any]],
    ) -> None:
        """Store one step of every env. An episode that ends away from its goal has failed."""
        failed = done & ~np.array([info.get("TimeLimit.truncated", False) for info in infos])
        if failed.any():
            failed &= ~self._reached(next_obs["achieved_goal"], obs["desired_goal"])
        if not np.isfinite(np.concatenate([*obs.values(), *next_obs.values(), action], None)).all():
            raise FloatingPointError(
                "Training stopped: the env returned a non-finite observation, so its simulation "
                "has probably blown up. Saved files are untouched."
            )
        row = self.pos
        self._last_step[row] = _OPEN
        self._count_steps(self._steps + 1)
        super().add(obs, next_obs, action, reward, done, infos)
        self._table.array[row, :, -1] = failed
        self._table.publish(row)

    def __getstate__(self) -> dict[str, Any]:
        raise TypeError(
            "L3P's replay is not pickled. learn(checkpoint=path) saves it with all else that "
            "resuming needs."
        )

    def end_episodes(self) -> None:
        """Cut off the running episodes, because their envs are about to be reset."""
        for env_index in np.flatnonzero(self._current_ep_start != self.pos):
            self._compute_episode_length(int(env_index))

    def draw(self, size: int, stride: Tensor, generator: torch.Generator) -> Transitions:
        """Return a relabelled batch. Nearby goals are spread in units of ``stride``."""
        config, device = self._config, self.device
        when, where, ahead = torch.rand(3, size, generator=generator, device=device).double()
        first, count = self._span.tensor
        steps, envs = first + (when * count).long(), (where * self.n_envs).long()
        table = self._table.tensor.flatten(0, 1)
        index = steps % self.buffer_size * self.n_envs + envs
        moves, goals, actions, failed = table.index_select(0, index).split(self._widths, 1)
        moves = moves.unflatten(1, (2, -1)).transpose(0, 1)
        positions, states = moves[..., : self._goal_size], moves[..., self._goal_size :]

        future, nearby = int(config.future_share * size), int(config.nearby_share * size)
        left = torch.minimum(self._last_step.tensor.take(index) + 1, first + count) - steps
        later = index + (ahead * left.clamp(max=config.window)).long() * self.n_envs
        after = self._widths[0] // 2
        goals[:future] = table[later[:future] % len(table), after : after + self._goal_size]
        offsets = torch.randn(nearby, self._goal_size, generator=generator, device=device)
        spread = stride * (_NEARBY_STRIDES / self._goal_size**0.5)
        goals[future : future + nearby] = positions[0, future : future + nearby] + offsets * spread

        if self.reward_radius is None:
            reached = self._reached(positions[1].numpy(force=True), goals.numpy(force=True))
            arrived = torch.as_tensor(reached, device=device)
        else:
            arrived = torch.linalg.vector_norm(positions[1] - goals, dim=1) <= self.reward_radius
        return Transitions(positions, states, goals, actions, arrived, failed[:, 0] > 0)

    def visited(self, count: int, rng: np.random.Generator) -> Batch:
        """Return up to ``count`` stored observations, in random order."""
        picked = rng.choice(self.transitions, min(count, self.transitions), replace=False)
        rows, envs = np.divmod(picked, self.n_envs)
        return {key: part[rows, envs].astype(float) for key, part in self.next_observations.items()}

    def moves(self, count: int, steps: int, rng: np.random.Generator) -> Array:
        """Return achieved goals up to ``steps`` apart in an episode, shape ``(2, count, size)``."""
        first = rng.integers(self._steps - self.size(), self._steps, count)
        rows, envs = first % self.buffer_size, rng.integers(self.n_envs, size=count)
        ends = np.minimum(self._last_step.array[rows, envs], self._steps - 1)
        later = np.minimum(first + steps - 1, ends) % self.buffer_size
        before, after = self.observations["achieved_goal"], self.next_observations["achieved_goal"]
        return np.stack([before[rows, envs], after[later, envs]], dtype=float)

    def state_arrays(self) -> dict[str, Array]:
        """Return the content, between episodes, for a checkpoint."""
        held = {name: part[: self.size()] for name, part in self._stores().items()}
        return {**held, "steps": np.array(self._steps)}

    def load_state_arrays(self, arrays: dict[str, Array]) -> None:
        """Restore ``state_arrays``."""
        self._count_steps(int(arrays["steps"]))
        self.pos, self.full = self._steps % self.buffer_size, self._steps >= self.buffer_size
        self._current_ep_start[:] = self.pos
        held = slice(self.size())
        for name, part in self._stores().items():
            part[held] = arrays[name]
        self._table.publish(held)
        self._last_step.publish(held)

    def _store_in_table(self, keys: list[str]) -> None:
        """Replace SB3's large arrays by views of the table's columns, so that its add fills it."""
        start = 0

        def columns(like: Array) -> Array:
            nonlocal start
            start += (width := like[0, 0].size)
            return self._table.array[..., start - width : start].reshape(like.shape)

        for side in (self.observations, self.next_observations):
            side.update({key: columns(side[key]) for key in keys})
        self.observations["desired_goal"] = columns(self.observations["desired_goal"])
        self.actions = columns(self.actions)

    def _stores(self) -> dict[str, Array]:
        plain = ("rewards", "dones", "timeouts", "ep_start", "ep_length")
        return {
            **{name: getattr(self, name) for name in plain},
            "after.desired_goal": self.next_observations["desired_goal"],
            "table": self._table.array,
            "last_step": self._last_step.array,
        }

    def _count_steps(self, steps: int) -> None:
        self._steps, held = steps, min(steps, self.buffer_size)
        self._span[:] = steps - held, held

    def _compute_episode_length(self, env_idx: int) -> None:
        length = (self.pos - self._current_ep_start[env_idx] - 1) % self.buffer_size + 1
        rows = np.arange(self._steps - length, self._steps) % self.buffer_size
        self._last_step[rows, env_idx] = self._steps - 1
        super()._compute_episode_length(env_idx)
