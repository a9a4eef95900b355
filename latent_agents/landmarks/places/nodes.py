"""Choosing landmarks among visited goals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from latent_agents.arrays import Array
from latent_agents.landmarks.places.crossings import Crossings, leaps
from latent_agents.landmarks.places.regions import Regions
from latent_agents.landmarks.places.tracks import Tracks
from latent_agents.networks.autoencoder import AutoEncoder, fit_mixture

COVER_RADIUS = 0.45  # Strides. Such balls, laid over the visited goals, measure their extent.
_MIXTURE_SHARE_OF_COUNT = 0.5  # A fixed count leaves no more room for gaps than this does.
_GAP_RADIUS = 0.6  # Strides. A visited goal farther than this from every mean gets a landmark.
_CENTRING_ROUNDS = 4
_VISITS_TO_A_CELL = 8
_AUTOMATIC_COUNTS = (100, 2000)
_MIXTURE_SHARE = 0.85  # The rest go where the latent space, which is stretched unevenly, left gaps.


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
    return np.sort(
        np.unique(np.floor((points - points[0]) / cell + 0.5), axis=0, return_index=True)[1]
    )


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
    fewest, most = (count, count) if count else _AUTOMATIC_COUNTS
    cells = visited[np.sort(np.unique(visited, axis=0, return_index=True)[1])]
    if len(cells) <= min(most, len(visited) // _VISITS_TO_A_CELL):  # Goals lie on a grid.
        return cells
    origin = visited[0]
    points = (visited - origin) / stride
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
        means = mixture_means(torch.tensor(points), components, len(points)).numpy()
    else:
        latents = autoencoder.encode(torch.tensor(visited))
        decoded = autoencoder.decode(mixture_means(latents, components, len(points))).numpy()
        means = (decoded - origin) / stride
    chosen = np.unique(KDTree(points).query(means)[1])  # A mean itself can lie inside a wall.
    chosen = farthest_points(points, fewest, taken=chosen)
    chosen = farthest_points(points, most, _GAP_RADIUS, chosen)
    return visited[_centred(points, chosen)]


def with_gaps_filled(regions: Regions, visited: Array) -> Regions:
    """Add places wherever visited goals lie farther out than in the regions that there are."""
    return _with_points(regions, visited, _AUTOMATIC_COUNTS[1], 0.8 * regions.spacing)


def with_take_offs(regions: Regions, tracks: Tracks) -> Regions:
    """Add places where jumps begin, so that routes can pass close by without the risk."""
    (rows,) = np.nonzero(leaps(tracks, regions))
    if len(rows) < 2:
        return regions
    crossings = Crossings.count(tracks, regions)
    take_offs = {key: part[rows] for key, part in tracks.states.items()}
    nodes = regions.node_of(take_offs | {"achieved_goal": tracks.positions[rows]})
    spots = tracks.positions[rows[crossings.risky[nodes]]]
    return _with_points(regions, spots, len(regions.points) // 2, regions.spacing / 3)


def _with_points(regions: Regions, candidates: Array, most: int, radius: float) -> Regions:
    """Add the candidates farthest from any landmark, until all are within ``radius`` of one."""
    points, count = np.vstack([regions.points, candidates]), len(regions.points)
    chosen = farthest_points(points / regions.stride, count + most, radius, np.arange(count))
    return replace(regions, points=points[chosen])


def _centred(points: Array, chosen: Array) -> Array:
    """Move each chosen point to the middle of those nearest to it, and so clear of any wall."""
    tree, centres = KDTree(points), points[chosen]
    for _ in range(_CENTRING_ROUNDS):
        centres = kmeans2(points, centres, iter=1, minit="matrix")[0]
    return np.unique(tree.query(centres)[1])


def mixture_means(points: torch.Tensor, components: int, batch: int) -> torch.Tensor:
    """Start the means at far-apart points, and fit them to ``batch`` points spread likewise."""
    if batch >= len(points):
        return fit_mixture(points, points[farthest_points(points.numpy(), components)])
    spread = points[farthest_points(points.numpy(), batch)]
    return fit_mixture(spread, spread[:components])
