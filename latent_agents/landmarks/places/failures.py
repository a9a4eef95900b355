"""An episode's memory of trips that failed."""

import numpy as np

from latent_agents.arrays import Array
from latent_agents.landmarks.places.atlas import Atlas

# In subgoal horizons, by the number of failures. One slip is cheap, two pay for any detour.
_PENALTIES = np.array([0, 8, 32, np.inf])
_AHEAD = 0.25  # Spacings from where the agent stalled to the barrier.
_RADIUS = 1.4  # Spacings from the barrier's centre to its rim.
_LEAST_RADIUS = 0.6  # Strides. Agents cannot be steered round a smaller one.


class FailureMemory:
    """Barriers: discs just ahead of where the agent stalled, facing the way that it wanted to go.

    Every trip through a barrier in that direction and context costs more, not just the one that
    was tried. So a whole passage is given up at once, while what lies beyond stays open from other
    sides.
    """

    def __init__(self, graph: Atlas) -> None:
        self._graph, self._regions = graph, graph.regions
        self._centres = self._normals = np.empty((0, graph.landmarks.shape[1]))
        self._contexts = np.empty(0, int)
        self._radius = max(_RADIUS * graph.regions.spacing, _LEAST_RADIUS)
        self.edge_costs = graph.edge_costs.copy()

    def __len__(self) -> int:
        return len(self._centres)

    def add(self, node: int, position: Array, subgoal: Array) -> None:
        """Record that the agent, at ``position`` in ``node``'s context, got no closer."""
        graph, regions = self._graph, self._regions
        offset = (subgoal - position) / regions.stride
        length = max(float(np.linalg.norm(offset)), 1e-9)
        ahead = min(_AHEAD * regions.spacing, length / 2) * offset / length
        self._centres = np.vstack([self._centres, position / regions.stride + ahead])
        self._normals = np.vstack([self._normals, offset / length])
        self._contexts = np.append(self._contexts, node % len(regions.contexts))

        away = regions.distances(graph.landmarks, position)[graph.edges[:, 0]]
        close = away <= graph.edge_lengths + _AHEAD * regions.spacing + self._radius
        (rows,) = np.nonzero(close & ~graph.links.jumps)
        added = self.penalties(graph.edges[rows, 0], *graph.landmarks[graph.edges[rows].T])
        self.edge_costs[rows] = graph.edge_costs[rows] + added

        # A jump that was to begin here has not come about.
        here = (away <= self._radius) & graph.links.jumps
        here &= graph.edges[:, 0] % len(regions.contexts) == self._contexts[-1]
        self.edge_costs[here] += graph.reachability.leg_steps * _PENALTIES[2]

    def penalties(self, nodes: Array, starts: Array, ends: Array) -> Array:
        """Return the added cost of trips in these nodes' contexts. Leading axes are broadcast."""
        regions = self._regions
        starts = (starts / regions.stride)[..., None, :] - self._centres
        ends = (ends / regions.stride)[..., None, :] - self._centres
        before, after = (starts * self._normals).sum(-1), (ends * self._normals).sum(-1)
        share = before / np.minimum(before - after, -1e-9)
        off_centre = np.linalg.norm(starts + share[..., None] * (ends - starts), axis=-1)
        crossed = (before <= 0) & (after > 0) & (off_centre <= self._radius)
        crossed &= (nodes % len(regions.contexts))[..., None] == self._contexts
        return self._graph.reachability.leg_steps * _PENALTIES.take(crossed.sum(-1), mode="clip")
