"""Making an agent that acts on batches out of anything that chooses actions."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecNormalize

from latent_agents.arrays import Array, Observation
from latent_agents.interop.agent_calls import Caller, copier, mapped
from latent_agents.interop.normalization import Normalized

type AgentSource = PolicyPredictor | Callable[[Any], object]
"""Anything with SB3's ``predict``, or a function or torch module from observation to action."""

Pick = Callable[[int], int | slice]

_TAKE_BATCHES = ("stable_baselines3", "sb3_contrib", "latent_agents")
_CHECKED_ROWS = 4
_TOLERANCE = 1e-3  # Of the largest action so far. Batched arithmetic rounds differently.


class AgentError(ValueError):
    """A user's agent raised an error, or returned something that is no action."""


def as_agent(
    agent: AgentSource, action_space: spaces.Space, normalize: VecNormalize | None = None
) -> PolicyPredictor:
    """Return an agent whose ``predict`` takes batches of raw observations.

    An SB3 agent that still holds the ``VecNormalize`` of its training uses it unless told another.
    """
    if normalize is None and hasattr(agent, "get_vec_normalize_env"):
        normalize = agent.get_vec_normalize_env()
    package = str(getattr(getattr(agent, "predict", None), "__module__", "")).partition(".")[0]
    actor: Any = agent if package in _TAKE_BATCHES else CheckedAgent(agent, action_space)
    return actor if normalize is None else Normalized(actor, normalize)


@dataclass
class Run:
    """The ``state`` of a ``CheckedAgent``.

    Attributes:
        batch: Acts for all rows at once.
        rows: Copies of the agent, each acting for one row.
        first_checked: The first row of the next check. It moves on unless the agent has a state,
            for which a copy must see every step.
        is_doubtful: Whether batches were acted on before they proved to be wrong.
    """

    batch: Caller
    rows: dict[int, Caller] = field(default_factory=dict)
    first_checked: int = 0
    is_doubtful: bool = False


class CheckedAgent:
    """Asks a user's agent for whole batches only while that gives what single calls give.

    At every step, a few rows are also put to copies of the agent, one observation each. From the
    first difference on, every row has a copy of its own, so envs never share a memory. A plain
    function is always given one observation at a time.
    """

    def __init__(self, agent: AgentSource, action_space: spaces.Space) -> None:
        if isinstance(agent, type) or not (hasattr(agent, "predict") or callable(agent)):
            raise TypeError(
                "An agent is an object with SB3's predict, or a function or torch module from one "
                f"observation to one action, not {agent!r}. A saved model opens with la.load."
            )
        self._agent, self._copy, self._space = agent, copier(agent), action_space
        self._takes_batches = hasattr(agent, "predict") or isinstance(agent, torch.nn.Module)
        self._shape = (
            (len(action_space),)
            if isinstance(action_space, spaces.Tuple)
            else action_space.shape or ()
        )
        self._pick: Pick | None = None
        self._is_new, self._largest = True, 0.0

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Array | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, Any]:
        """Return the actions for a batch, and the ``state`` to pass next time."""
        sizes: list[int] = []
        mapped(observation, lambda part: sizes.append(len(part)))
        count, run = sizes[0], state or Run(Caller(self._agent))
        starts = np.full(count, state is None) if episode_start is None else episode_start
        if self._is_new:
            self._is_new, self._pick = False, self._find_single_form(observation, count)
        if (pick := self._pick) is None:
            return self._ask(run.batch, observation, starts, deterministic), run

        def alone(row: int) -> Array:
            start = starts[row : row + 1] | (row not in run.rows)
            if row not in run.rows:
                run.rows[row] = run.batch if count == 1 else Caller(self._copy())
            return self._ask(run.rows[row], _row(observation, pick(row)), start, deterministic)[0]

        singles = {}
        if self._takes_batches and count > 1:
            rows = [(run.first_checked + i) % count for i in range(min(count, _CHECKED_ROWS))]
            singles = {row: alone(row) for row in rows}
            with suppress(AgentError):
                actions = self._ask(run.batch, mapped(observation, np.copy), starts, deterministic)
                if self._agree(actions[rows], np.array(list(singles.values()))):
                    run.first_checked += len(rows) * (run.batch.state is None)
                    return actions, run
            self._takes_batches, run.is_doubtful = False, state is not None
        return np.array([singles[r] if r in singles else alone(r) for r in range(count)]), run

    def _find_single_form(self, batch: object, count: int) -> Pick | None:
        """Return how to pick a row for the agent, or ``None`` if it takes only whole batches."""
        errors = []
        for pick in (_without_axis, _with_axis, None):
            seen, rows = (_row(batch, pick(0)), 1) if pick else (batch, count)
            caller = Caller(self._copy())
            try:
                for is_start in (True, False):
                    self._ask(caller, seen, np.full(rows, is_start), True)
            except AgentError as error:
                errors.append(error)
            else:
                return pick
        raise errors[0]

    def _ask(self, caller: Caller, seen: object, starts: Array, deterministic: bool) -> Array:
        """Return one action for each of ``starts``."""
        try:
            actions = caller(seen, starts, deterministic)
        except Exception as error:
            raise AgentError(
                f"The agent failed on an observation of shape {mapped(seen, np.shape)} with "
                f"{type(error).__name__}: {error}. Give a function from one observation to one "
                "action, or an object whose predict(observation, state, episode_start, "
                "deterministic) returns (action, state)."
            ) from error
        shape = (len(starts), *self._shape)
        if actions.size != math.prod(shape) or actions.dtype.kind not in "biuf":
            raise AgentError(
                f"The agent returned {actions.dtype} of shape {actions.shape} for an observation "
                f"of shape {mapped(seen, np.shape)}. It must return an action of {self._space}."
            )
        is_choice = isinstance(self._space, spaces.Discrete | spaces.MultiDiscrete)
        if is_choice and actions.dtype.kind in "bf":
            if not (actions % 1 == 0).all():
                raise AgentError(
                    f"The agent returned {actions.ravel()[:4]}, but an action of {self._space} is "
                    "a whole number. Turn scores or probabilities into a choice."
                )
            actions = actions.astype(self._space.dtype)
        return actions.reshape(shape)

    def _agree(self, batched: Array, singles: Array) -> bool:
        if not isinstance(self._space, spaces.Box):
            return np.array_equal(batched, singles)
        self._largest = np.nanmax(np.abs(singles), initial=self._largest)
        return not (
            (np.abs(batched - singles) > _TOLERANCE * self._largest)
            | (np.isnan(batched) != np.isnan(singles))
        ).any()


def _row(batch: object, index: int | slice) -> object:
    return mapped(batch, lambda part: part[index].copy())


def _without_axis(row: int) -> int:
    return row


def _with_axis(row: int) -> slice:
    return slice(row, row + 1)
