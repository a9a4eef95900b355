"""Contexts: state outside the goal that changes rarely and decides where the agent can go."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from latent_agents.arrays import Array, Batch, Json


class Variable(NamedTuple):
    """One number of an observation that takes a few values, such as whether a key is held."""

    key: str
    column: int
    values: tuple[float, ...]

    def level(self, observation: Batch) -> Array:
        """Return the index of the value that is nearest to each row's."""
        part, values = observation[self.key], np.array(self.values)
        return ((values[1:] + values[:-1]) / 2).searchsorted(
            part.reshape(len(part), -1)[:, self.column]
        )


@dataclass(frozen=True)
class Contexts:
    """The combinations of some variables' values that have been seen.

    Attributes:
        variables: What tells contexts apart. Without any, there is a single context.
        levels: For each context, an index into each variable's values. The first context is the
            one in which most episodes start.
    """

    variables: tuple[Variable, ...] = ()
    levels: tuple[tuple[int, ...], ...] = ((),)

    @classmethod
    def from_json(cls, values: Json) -> Self:
        """Invert ``dataclasses.asdict`` after a trip through JSON."""
        variables = (Variable(key, at, tuple(taken)) for key, at, taken in values["variables"])
        return cls(tuple(variables), tuple(map(tuple, values["levels"])))

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def names(self) -> tuple[str, ...]:
        """What each context stands for."""
        return tuple(
            ", ".join(
                f"{key}[{column}] = {values[level]:.3g}"
                for (key, column, values), level in zip(self.variables, levels, strict=True)
            )
            for levels in self.levels
        )

    @cached_property
    def groupings(self) -> Array:
        """Whether two contexts agree on a variable, shape ``(variables, contexts, contexts)``."""
        levels = np.array(self.levels).T if self.variables else np.zeros((1, 1))
        return levels[:, :, None] == levels[:, None]

    @cached_property
    def _most_alike(self) -> Array:
        """The context that stands for every combination of levels, with an axis per variable."""
        sizes = [len(variable.values) for variable in self.variables]
        combinations = np.array(list(product(*map(range, sizes))))
        return (combinations[:, None] == self.levels).sum(axis=2).argmax(axis=1).reshape(sizes)

    def after_the_same_change(self, before: int, after: int) -> list[tuple[int, int]]:
        """Return each other context that could change as one did, and what it would become."""
        levels = np.array(self.levels)
        changed = levels[before] != levels[after]
        results = map(tuple, np.where(changed, levels[after], levels).tolist())
        return [
            (context, self.levels.index(result))
            for context, result in enumerate(results)
            if context != before
            and result in self.levels
            and (levels[context] == levels[before])[changed].all()
        ]

    def of(self, observation: Batch) -> Array | int:
        """Return each row's context, or the first if the observation holds only goals."""
        if not self.variables or self.variables[0].key not in observation:
            return 0
        return self._most_alike[tuple(variable.level(observation) for variable in self.variables)]
