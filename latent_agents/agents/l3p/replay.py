"""L3P's replay: the latest episodes, and the goals that its steps are replayed with."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.arrays import Array, Batch, state_of
from latent_agents.data.episodes import Episodes
from latent_agents.data.ring import EpisodeRing
from latent_agents.interop.arrival import Reached
from latent_agents.interop.task import Task
from latent_agents.networks.features import Rows

_NEARBY_STRIDES = 1.5
_LAUNCH_STEPS = 4
_LAUNCH_TRIES = 8  # Rows looked at for each launch that is wanted.
_LEAST_LAUNCH = 0.01  # Of the highest speed.
_COLUMNS = ("actions", "rewards", "lengths", "terminated")


class Transitions(NamedTuple):
    """Relabelled steps, each with what followed for ``return_steps`` or to its episode's end.

    Attributes:
        after: The observation then. It shows the same goal as ``before``.
        returns: The discounted sum of rewards of -1 and 0 until then.
        discounts: Of the value of ``after``.
        failed: Whether ``after`` ends all progress.
        moved_to: The achieved goal after the first step.
    """

    before: Batch
    after: Batch
    actions: Array
    returns: Array
    discounts: Array
    failed: Array
    moved_to: Array


class HindsightReplay(BaseBuffer):
    """Replays steps with goals that were reached soon after, that lie nearby, or the task's own.

    Every goal is judged afresh, so any reward scale works.

    Args:
        task: The envs'.
        config: Fitted to the task.
        device: Where ``sample`` puts its batches.
        reached: The env's test of arrival.
        rewarded: The test by which replayed steps are paid, which may be a tighter one.

    Attributes:
        steps: How many were ever added.
    """

    def __init__(
        self,
        task: Task,
        config: L3PConfig,
        device: torch.device,
        reached: Reached,
        rewarded: Reached,
    ) -> None:
        spaces = task.observation_space, task.action_space
        super().__init__(config.buffer_size // config.n_envs, *spaces, device, config.n_envs)
        self._task, self._config, self._reached, self._rewarded = task, config, reached, rewarded
        self.ring, self.steps = EpisodeRing(task, config.n_envs, config.buffer_size), 0

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "L3P's replay is not pickled. learn(checkpoint=path) saves it with all else that "
            "resuming needs."
        )

    @property
    def transitions(self) -> int:
        """How many steps are held."""
        return int(self.episodes().lengths.sum())

    def size(self) -> int:
        """Return about how many steps are held for each env."""
        return min(self.steps // self.n_envs, self.buffer_size)

    def add(
        self,
        before: Batch,
        after: Batch,
        actions: Array,
        rewards: Array,
        dones: Array,
        infos: Sequence[Mapping[str, object]],
    ) -> None:
        """Store one step of every env. An episode that terminates away from its goal has failed."""
        if not np.isfinite(
            np.concatenate([*before.values(), *after.values(), actions], None)
        ).all():
            raise FloatingPointError(
                "Training stopped: the env returned a non-finite observation, so its simulation "
                "has probably blown up. Saved files are untouched."
            )
        self.ring.add(before, actions, rewards, after)
        self.steps += self.n_envs
        if dones.any():
            failed = dones & [not info.get("TimeLimit.truncated") for info in infos]
            if failed.any():
                failed &= ~self._reached(after["achieved_goal"], before["desired_goal"])
            self.ring.end(dones, failed)

    def end_episodes(self) -> None:
        """Cut off the running episodes, because their envs are about to be reset."""
        self.ring.end(np.ones(self.n_envs, bool), np.zeros(self.n_envs, bool))

    def episodes(self) -> Episodes:
        """Return a copy of what is held. Actions are scaled to [-1, 1], and only failures end."""
        return self.ring.episodes()[0]

    def rows(self) -> Rows:
        """Return the same as features measure it."""
        episodes = self.episodes()
        seen = {key: part.astype(float) for key, part in episodes.observations.items()}
        goals = seen["achieved_goal"], seen["desired_goal"]
        return Rows(*goals, state_of(seen), episodes.actions.astype(float), episodes.ends)

    def moves(self, count: int, steps: int) -> tuple[Batch, Batch]:
        """Return random observations, and those ``steps`` later or at their episodes' ends."""
        rows = self.ring.draw(count)
        later = self.ring.later(rows, steps, at_least=steps)
        return self._observations(rows.numpy()), self._observations(later.numpy())

    def radii(self, goal: Array, units: Array) -> Array:
        """Return how far from ``goal`` arrival holds along each coordinate, to within 5%."""
        gaps = np.geomspace(1e-3, 1e3, 284)
        near = goal + gaps[:, None, None] * np.diag(units)
        near = near.reshape(-1, len(goal))
        reached = self._reached(near, np.broadcast_to(goal, near.shape).copy())
        return units * (gaps[:, None] * reached.reshape(len(gaps), -1)).max(axis=0, initial=gaps[0])

    def draw(self, batches: int, size: int, stride: Array | None) -> Transitions:
        """Return relabelled batches, end to end. Any ``stride`` spreads the nearby goals."""
        ring, config = self.ring, self._config
        rows = ring.draw(batches * size).numpy()
        if config.launch_share:
            self._prefer_launches(rows)
        before = self._observations(rows)
        goals = before["desired_goal"] = self._relabelled(rows, before, size, stride)

        last = ring.last_of(torch.from_numpy(rows)).numpy()
        returns, discounts = np.zeros(len(rows), np.float32), np.ones(len(rows), np.float32)
        for step in range(1, config.return_steps + 1):
            ahead, goes_on = np.minimum(rows + step, last), rows + step <= last
            reached = np.asarray(self._rewarded(self._achieved(ahead), goals), bool)
            returns -= discounts * (goes_on & ~reached)
            discounts[goes_on] *= config.gamma
        after = self._observations(ahead) | {"desired_goal": goals}
        actions, failed = ring.actions[ring.slots(rows)], ring.terminated[ring.slots(ahead)]
        moved_to = self._achieved(rows + 1)
        return Transitions(before, after, actions, returns, discounts, failed, moved_to)

    def sample(self, batch_size: int, env: object = None) -> DictReplayBufferSamples:
        """Return a relabelled batch in SB3's form, with rewards of -1 and 0."""
        *observations, actions, returns, discounts, failed, _ = self.draw(1, batch_size, None)
        before, after = ({k: self.to_torch(v) for k, v in each.items()} for each in observations)
        columns = (self.to_torch(x[:, None]).float() for x in (failed, returns, discounts))
        return DictReplayBufferSamples(before, self.to_torch(actions), after, *columns)

    def state_arrays(self) -> Batch:
        """Return the content, for a checkpoint. Running episodes end there."""
        episodes, lanes = self.ring.episodes()
        observations = {f"observations.{key}": part for key, part in episodes.observations.items()}
        columns = {name: getattr(episodes, name) for name in _COLUMNS}
        return observations | columns | {"lanes": lanes, "steps": np.array(self.steps)}

    def load_state_arrays(self, arrays: Batch) -> None:
        """Restore ``state_arrays``, which any number of envs may have filled."""
        observations = {key: arrays[f"observations.{key}"] for key in self.ring.observations}
        actions, rewards, lengths, terminated = (arrays[name] for name in _COLUMNS)
        episodes = Episodes(self._task, observations, actions, rewards, lengths, terminated)
        self.ring.extend(episodes, arrays["lanes"])
        self.steps = int(arrays["steps"])

    def _get_samples(self, batch_inds: Array, env: object = None) -> NoReturn:
        raise NotImplementedError("Steps have no fixed index here. Use sample().")

    def _relabelled(self, rows: Array, seen: Batch, size: int, stride: Array | None) -> Array:
        """Return the rows' goals, with the same shares of each kind in each batch of ``size``."""
        ring, config, goals = self.ring, self._config, seen["desired_goal"]
        shares = config.future_share, config.nearby_share, config.borrowed_share
        bounds = np.cumsum([int(share * size) for share in shares])
        kinds = np.searchsorted(bounds, np.arange(len(rows)) % size, "right")
        future, nearby, borrowed = (kinds == kind for kind in range(len(shares)))
        later = ring.later(torch.from_numpy(rows[future]), config.window or 1)
        goals[future] = self._achieved(later.numpy())
        if stride is not None:
            centres = seen["achieved_goal"][nearby]
            offsets = torch.randn(
                centres.shape, generator=ring.generator, dtype=torch.float32
            ).numpy()
            goals[nearby] = centres + offsets * (stride * _NEARBY_STRIDES / len(stride) ** 0.5)
        others = ring.draw(int(borrowed.sum())).numpy()
        goals[borrowed] = ring.observations["desired_goal"][ring.slots(others)]
        return goals

    def _prefer_launches(self, rows: Array) -> None:
        """Replace a share of the rows by steps during or just before the achieved goal speeds up.

        Once an object coasts out of reach, no action matters any more.
        """
        ring, wanted = self.ring, int(self._config.launch_share * len(rows))
        drawn = ring.draw(_LAUNCH_TRIES * wanted)
        tried = drawn[drawn + _LAUNCH_STEPS < ring.last_of(drawn)].numpy()
        first, then = (
            np.linalg.norm(self._achieved(at + 1) - self._achieved(at), axis=1)
            for at in (tried, tried + _LAUNCH_STEPS)
        )
        launches = tried[then - first > _LEAST_LAUNCH * then.max(initial=0)][:wanted] + 1
        places = torch.randperm(len(rows), generator=ring.generator)[: len(launches)]
        rows[places.numpy()] = launches

    def _achieved(self, rows: Array) -> Array:
        column = self.ring.observations["achieved_goal"]
        return column.take(self.ring.slots(rows), 0).astype(float, copy=False)

    def _observations(self, rows: Array) -> Batch:
        slots, columns = self.ring.slots(rows), self.ring.observations.items()
        return {key: column.take(slots, 0).astype(float, copy=False) for key, column in columns}
