"""An episode's memory of legs that failed."""

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.graph import LandmarkGraph

# In legs, by the number of failures. One slip is cheap, a few pay for any detour, then it closes.
_TOLLS = np.array([0, 8, 32, np.inf])
_AHEAD = 0.25  # Spacings from where the agent stalled to the barrier.
_RADIUS = 1.4  # Spacings from the barrier's centre to its rim.


class FailureMemory:
    """Barriers: discs just ahead of where the agent stalled, facing the way that it wanted to go.

    Every leg through a barrier in that direction pays a toll, not just the one that was tried.
    So a whole passage is given up at once, while what lies beyond stays open from other sides.
    """

    def __init__(self, graph: LandmarkGraph) -> None:
        self._graph = graph
        self._centres = self._normals = np.empty((0, len(graph.stride)))
        self.edge_costs = graph.edge_costs

    def __len__(self) -> int:
        return len(self._centres)

    def add(self, position: Array, subgoal: Array) -> None:
        """Record that the agent, at ``position``, got no closer to ``subgoal``."""
        graph = self._graph
        offset = (subgoal - position) / graph.stride
        length = max(float(np.linalg.norm(offset)), 1e-9)
        ahead = min(_AHEAD * graph.spacing, length / 2) * offset / length
        self._centres = np.vstack([self._centres, position / graph.stride + ahead])
        self._normals = np.vstack([self._normals, offset / length])
        self.edge_costs = graph.edge_costs + self.tolls(*graph.landmarks[graph.edges.T])

    def tolls(self, starts: Array, ends: Array) -> Array:
        """Return the added cost of some legs, in steps. Leading axes are broadcast."""
        graph = self._graph
        starts = (starts / graph.stride)[..., None, :] - self._centres
        ends = (ends / graph.stride)[..., None, :] - self._centres
        before, after = (starts * self._normals).sum(-1), (ends * self._normals).sum(-1)
        share = before / np.minimum(before - after, -1e-9)
        off_centre = np.linalg.norm(starts + share[..., None] * (ends - starts), axis=-1)
        crossed = (before <= 0) & (after > 0) & (off_centre <= _RADIUS * graph.spacing)
        return graph.reachability.leg_steps * _TOLLS.take(crossed.sum(-1), mode="clip")
