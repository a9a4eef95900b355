"""Step two of the pipeline: choosing landmarks among visited goals."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from latent_agents.arrays import Array
from latent_agents.networks.autoencoder import AutoEncoder, fit_mixture
from latent_agents.networks.distances import Reachability

COVER_RADIUS = (
    0.45  # Strides. Balls of this size, laid over the visited goals, measure their extent.
)
_MIXTURE_SHARE_OF_COUNT = 0.5  # A fixed count leaves no more room for gaps than this does.
_GAP_RADIUS = 0.6  # Strides. A visited goal farther than this from every mean gets a landmark.
_CENTRING_ROUNDS = 4
AUTOMATIC_COUNTS = (100, 2000)
_MIXTURE_SHARE = 0.85  # The rest go where the latent space, which is stretched unevenly, left gaps.
PAPER_POOL = 2000  # The published planners choose among this many stored states.


def farthest_points(
    points: Array, count: int, radius: float = 0.0, taken: Sequence[int] | Array = (0,)
) -> Array:
    """Keep adding the point farthest from those taken. In a latent space this is L3P's GLS.

    Args:
        points: Shape ``(n, size)``.
        count: Stop at this many, ``taken`` included.
        radius: Or as soon as every point is this close to a taken one.
        taken: Indices to start from.
    """
    chosen, columns = list(taken), np.ascontiguousarray(points.T)
    gaps = KDTree(points[chosen]).query(points)[0] ** 2
    while len(chosen) < count and gaps[index := gaps.argmax()] > radius**2:
        chosen.append(index)
        np.minimum(gaps, np.square(columns - columns[:, index, None]).sum(axis=0), out=gaps)
    return np.array(chosen)


def thin(points: Array, cell: float) -> Array:
    """Return the index of the first point in each grid cell, so that time spent counts no more."""
    return np.sort(np.unique(np.floor(points / cell), axis=0, return_index=True)[1])


@torch.no_grad()
def mixture_landmarks(
    visited: Array, stride: Array, count: int | None, autoencoder: AutoEncoder | None = None
) -> Array:
    """Return visited goals that stand for a mixture's means and leave no gaps.

    Args:
        visited: Goals in random order, shape ``(n, goal_size)``.
        stride: The unit of each coordinate.
        count: How many. By default, as many as keep every visited goal near one.
        autoencoder: The mixture lives in its latent space, or else in units of strides.
    """
    fewest, most = (count, count) if count else AUTOMATIC_COUNTS
    points = visited / stride
    spread = farthest_points(points, fewest)
    gap = min(COVER_RADIUS, KDTree(points[spread]).query(points)[0].max())
    if gap == 0:
        return visited[spread]
    kept = thin(points, gap / 3)[: 8 * most]
    visited, points = visited[kept], points[kept]
    covering = len(farthest_points(points, most, COVER_RADIUS))

    share = _MIXTURE_SHARE if count is None else _MIXTURE_SHARE_OF_COUNT
    components = max(1, int(share * max(covering, fewest)))
    if autoencoder is None:
        means = _mixture_means(torch.tensor(points).float(), components, len(points)).numpy()
    else:
        latents = autoencoder.encode(torch.tensor(visited).float())
        means = (
            autoencoder.decode(_mixture_means(latents, components, len(points))).numpy() / stride
        )
    chosen = np.unique(KDTree(points).query(means)[1])  # A mean itself can lie inside a wall.
    chosen = farthest_points(points, fewest, taken=chosen)
    chosen = farthest_points(points, most, _GAP_RADIUS, chosen)
    return visited[_centred(points, chosen)]


@torch.no_grad()
def decoded_landmarks(visited: Array, count: int, autoencoder: AutoEncoder, extra: int) -> Array:
    """Return L3P's landmarks as published, followed by ``extra`` temporary nodes from GLS."""
    pool = visited[:PAPER_POOL]
    latents = autoencoder.encode(torch.tensor(pool).float())
    means = _mixture_means(latents, count, max(256, 2 * count))
    temporary = pool[farthest_points(latents.numpy(), extra)[:extra]]
    return np.concatenate([autoencoder.decode(means).numpy(), temporary])


def merged_states(
    reachability: Reachability, goals: Array, states: Array, max_edge: float
) -> Array:
    """Return the indices of the states that SGM keeps.

    A state is merged into a node that lies close by in goal space if their steps to and from
    each of that node's neighbours agree to within half of ``max_edge``.
    """
    steps = reachability.steps(goals[:, None], goals, states[:, None])
    points, kept = goals / reachability.stride, [0]
    for state in range(1, len(goals)):
        nodes = np.array(kept)
        close = nodes[np.linalg.norm(points[nodes] - points[state], axis=1) < COVER_RADIUS][:, None]
        outward = np.abs(steps[close, nodes] - steps[state, nodes]) * (
            steps[close, nodes] < max_edge
        )
        inward = np.abs(steps[nodes, close] - steps[nodes, state]) * (
            steps[nodes, close] < max_edge
        )
        if not (np.maximum(outward, inward).max(axis=1) < max_edge / 2).any():
            kept.append(state)
    return np.array(kept)


def _centred(points: Array, chosen: Array) -> Array:
    """Move each chosen point to the middle of those nearest to it, and so clear of any wall."""
    tree, centres = KDTree(points), points[chosen]
    for _ in range(_CENTRING_ROUNDS):
        centres = kmeans2(points, centres, iter=1, minit="matrix")[0]
    return np.unique(tree.query(centres)[1])


def _mixture_means(points: torch.Tensor, components: int, batch: int) -> torch.Tensor:
    """Start the means at far-apart points, and fit them to ``batch`` points spread likewise."""
    if batch >= len(points):
        return fit_mixture(points, points[farthest_points(points.numpy(), components)])
    spread = points[farthest_points(points.numpy(), batch)]
    return fit_mixture(spread, spread[:components])
