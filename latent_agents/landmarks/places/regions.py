"""The geometry of places: each landmark stands for the goals that are nearest to it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.places.contexts import Contexts

_POINTS_ON_A_LINE = 14
_FEW_NUMBERS = 8192  # Comparing with every place is then quicker than asking the tree.


@dataclass(frozen=True, eq=False)
class Regions:
    """Places, and the contexts that they can be in. Node ``p * len(contexts) + c`` is both.

    Attributes:
        points: The landmark of each place, shape ``(places, goal_size)``.
        stride: The unit of each goal coordinate: how far it moves in one subgoal horizon.
        contexts: A single one, unless state outside the goal decides where the agent can go.
    """

    points: Array
    stride: Array
    contexts: Contexts = field(default_factory=Contexts)

    def __post_init__(self) -> None:
        if len(self.points) < 2:
            raise ValueError("No graph can be built: the achieved goal never changed.")

    @cached_property
    def landmarks(self) -> Array:
        """Where each node is."""
        return self.points.repeat(len(self.contexts), axis=0)

    @cached_property
    def tree(self) -> KDTree:
        """The places in units of strides."""
        return KDTree(self.points / self.stride)

    @cached_property
    def _columns(self) -> Array:
        return self.tree.data.T.copy()

    @cached_property
    def spacing(self) -> float:
        """The typical distance from a place to the next, in strides."""
        return float(np.quantile(self.tree.query(self.tree.data, 2)[0][:, 1], 0.75))

    def distances(self, starts: Array, goals: Array) -> Array:
        """Return straight-line distances in strides. Leading axes are broadcast."""
        return np.sqrt(np.square((goals - starts) / self.stride).sum(axis=-1))

    def place_of(self, goals: Array) -> Array:
        """Return the place that each goal lies in."""
        points = goals / self.stride
        if points.size * len(self.points) > _FEW_NUMBERS:
            return self.tree.query(points)[1]
        return np.square(points[..., None] - self._columns).sum(axis=-2).argmin(axis=-1)

    def node_of(self, observation: Batch) -> Array:
        """Return the node that each agent is at."""
        places = self.place_of(observation["achieved_goal"])
        return places * len(self.contexts) + self.contexts.of(observation)

    def nodes_at(self, places: Array) -> Array:
        """Return some places' nodes, with one more axis in front: the context."""
        count = len(self.contexts)
        return np.add.outer(np.arange(count), places * count)

    def covers(self, goals: Array) -> Array:
        """Say whether each goal is about as close to a landmark as landmarks are to each other."""
        return self.tree.query(goals / self.stride)[0] <= 1.5 * self.spacing

    def nearest(self, count: int) -> Array:
        """Return each place and those nearest to it, shape ``(places, count)`` at most."""
        return self.tree.query(self.tree.data, min(count, len(self.points)))[1]

    def near_pairs(self, count: int) -> Array:
        """Pair each place with the ``count`` others nearest to it, shape ``(n, 2)``."""
        others = self.nearest(count + 1)[:, 1:]
        return np.column_stack([np.arange(len(others)).repeat(others.shape[1]), others.ravel()])

    def crossed(self, pairs: Array) -> Array:
        """Return the places on the straight line between each pair of places, in order."""
        starts, ends = self.points[pairs.T]
        shares = np.linspace(0, 1, _POINTS_ON_A_LINE)[:, None]
        return self.place_of(starts[:, None] + shares * (ends - starts)[:, None])
