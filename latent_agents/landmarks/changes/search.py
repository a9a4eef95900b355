"""Best-first search over changes, which makes its nodes as it goes."""

import heapq
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.estimate import Estimate
from latent_agents.landmarks.changes.model import ChangeModel, Options

_GREED = 1.5  # The estimate's weight. It trades the proof of a shortest plan for a quick one.
_LEAST_CHARGE = 100  # A round costs as much time as this many states, however few it makes.
_BARRED_SHIFT = 0.02  # In states: the time that it takes to rule a shift out.
_MOST_AT_ONCE = 64
_FAILURE_COST = 1.5  # In changes.
_GIVE_UP = 3  # Failures in a row.


@dataclass(frozen=True)
class Found:
    """The result of a search.

    Attributes:
        options: The changes to make, as rows of the options that were searched.
        states: The state after each, shape ``(changes, goal_size)``.
        no_route: No way is left. Any changes here break a rule, and are a last resort.
        over_budget: The search stopped early. The changes lead nearer to the goal, if anywhere.
    """

    options: list[int]
    states: Array
    no_route: bool = False
    over_budget: bool = False


@dataclass
class Failures:
    """Changes that were tried in vain in one episode, as rows of its options."""

    in_a_row: Counter[int] = field(default_factory=Counter)
    by_state: dict[bytes, Counter[int]] = field(default_factory=dict)

    def note(self, state: bytes, option: int) -> None:
        """Remember that an option failed in the state with this key."""
        self.in_a_row[option] += 1
        self.by_state.setdefault(state, Counter())[option] += 1


def keys(model: ChangeModel, states: Array) -> list[bytes]:
    """Name each state, such that those which are nearly the same mostly share a name."""
    space = model.space
    changing = np.append(space.things.switches, np.flatnonzero(space.things.owner >= 0))
    cells = np.round(states[:, changing] / space.tolerance[changing]).astype(np.int64, order="C")
    return list(cells.view(f"V{8 * len(changing)}").ravel().tolist())


def search(model: ChangeModel, start: Array, goal: Array, budget: int, failures: Failures) -> Found:
    """Find changes from one state to another, making at most about ``budget`` states."""
    options = model.options(goal)
    usable = np.array([failures.in_a_row[row] < _GIVE_UP for row in range(len(options.kind))])
    strict = _Search(model, options, goal, failures, usable)
    found = strict.run(start, budget * 3 // 4)
    if found.options or not (found.no_route or found.over_budget):
        return found
    last_resort = _Search(model, options, goal, failures).run(start, budget - strict.made)
    return replace(last_resort, no_route=found.no_route, over_budget=found.over_budget)


class _Search:
    """One run of weighted A*. Without ``usable``, forbidden changes are only costly."""

    def __init__(
        self,
        model: ChangeModel,
        options: Options,
        goal: Array,
        failures: Failures,
        usable: Array | None = None,
    ) -> None:
        self._model, self._options, self._goal = model, options, goal
        self._failures, self._usable = failures, usable
        shifts = np.ones(len(model.shifts), bool) if usable is None else usable[: len(model.shifts)]
        self._estimate = Estimate(model, goal, shifts)
        self.made = 0
        # For each state's key: its cost, its parent's key, the option between them, and itself.
        self._nodes: dict[bytes, tuple[float, bytes | None, int, Array]] = {}
        self._frontier: list[tuple[float, float, float, bytes]] = []

    def run(self, start: Array, budget: int) -> Found:
        root, left = keys(self._model, start[None])[0], self._estimate(start[None])[0]
        self._nodes[root] = (0.0, None, -1, start)
        self._frontier = [(0.0, left, 0.0, root)] if left < np.inf else []
        nearest, expanded = (left, 0.0, root), 0
        while self._frontier and self.made < budget:
            # One state at a time while the estimate leads well, then more, which NumPy prefers.
            batch: list[bytes] = []
            while self._frontier and len(batch) < min(1 + expanded // 32, _MOST_AT_ONCE):
                _, left, cost, key = heapq.heappop(self._frontier)
                if cost > self._nodes[key][0]:
                    continue
                if left == 0:
                    return self._path_to(key)
                nearest = min(nearest, (left, cost, key))
                batch.append(key)
            if batch:
                self._expand(batch)
            expanded += len(batch)
        if self._frontier:
            return replace(self._path_to(nearest[2]), over_budget=True)
        return replace(self._path_to(root), no_route=True)

    def _expand(self, batch: list[bytes]) -> None:
        nodes = self._nodes
        states = np.array([nodes[key][3] for key in batch])
        strict = self._usable is not None
        after, costs = self._model.outcomes(states, self._options, self._goal, strict)
        for row, key in enumerate(batch):
            costs[row] += nodes[key][0]
            for option, count in self._failures.by_state.get(key, {}).items():
                costs[row, option] += _FAILURE_COST * count
        allowed = np.isfinite(costs) & (True if self._usable is None else self._usable)
        moves = self._options.kind >= len(self._model.shifts)
        self.made += max(int(np.where(allowed | moves, 1, _BARRED_SHIFT).sum()), _LEAST_CHARGE)
        parents, options = np.nonzero(allowed)
        after = after[allowed]
        columns = (costs[allowed], self._estimate(after), parents, options)
        children = zip(keys(self._model, after), *(each.tolist() for each in columns), strict=True)
        for index, (key, cost, left, parent, option) in enumerate(children):
            if left < np.inf and (key not in nodes or cost < nodes[key][0] - 1e-9):
                nodes[key] = (cost, batch[parent], option, after[index])
                heapq.heappush(self._frontier, (cost + _GREED * left, left, cost, key))

    def _path_to(self, key: bytes) -> Found:
        options, states = [], []
        _, parent, option, state = self._nodes[key]
        while parent is not None:
            options.append(option)
            states.append(state)
            _, parent, option, state = self._nodes[parent]
        return Found(options[::-1], np.reshape(states[::-1], (-1, len(state))))
