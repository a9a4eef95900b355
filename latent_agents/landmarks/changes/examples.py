"""The recorded changes of one kind."""

from dataclasses import dataclass

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.changes.states import StateSpace


@dataclass(frozen=True)
class Examples:
    """Changes as rows of states.

    Attributes:
        kind: Theirs.
        thing: The thing that they move, or -1 if they shift switches.
        before: The states before them.
        aimed: The states after them, had they had no side effects.
        after: The states after them.
    """

    kind: int
    thing: int
    before: Array
    aimed: Array
    after: Array


def blurred(
    space: StateSpace, thing: int, before: Array, aimed: Array, rng: np.random.Generator
) -> Array:
    """Return features with noise, so that no rule hangs on how exactly a thing has settled."""
    features = space.features(before, thing, aimed)
    return features + rng.uniform(-1, 1, features.shape) * space.margins(features.shape[1], thing)
