"""Finding which way a robot faces, and showing it the world from there."""

from collections.abc import Callable
from itertools import permutations

import numpy as np
import torch
from scipy.linalg import orth
from torch import Tensor, nn

from latent_agents.arrays import Array
from latent_agents.networks.features import Rows

_OFF_UNIT = 0.05  # How far from 1 a quaternion's squared length may be, as under sensor noise.
_GAIN = 0.9  # A heading must leave less than this share of the error in predicting moves.
_SAME = 0.8  # A correlation above which a column is taken for the goal's velocity.
_COPY = 0.999  # The same for the goal's position.


class Heading(nn.Module):
    """Turns states so that they say nothing of the way that the robot faces, or of where it is.

    That takes a unit quaternion among the state's numbers, and a goal whose first two coordinates
    lie on the ground. Until both are found it changes nothing.

    Attributes:
        quaternion: The columns of w, x, y and z.
        velocity: Those of the velocity along the goal's first two coordinates, or -1.
        hidden: Which columns are left out of a turned state. None, unless a heading was found.
    """

    quaternion: Tensor
    velocity: Tensor
    hidden: Tensor

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.register_buffer("quaternion", torch.zeros(4, dtype=torch.long))
        self.register_buffer("velocity", torch.full((2,), -1))
        self.register_buffer("hidden", torch.zeros(state_size, dtype=torch.bool))

    @property
    def is_found(self) -> bool:
        """Whether ``measure`` found a heading."""
        return bool(self.hidden.any())

    def measure(self, episodes: Rows) -> None:
        """Look for a heading.

        Each quaternion's order is that in which a linear map best predicts how the robot moves and
        tilts. The robot's own is the one that helps most in predicting the moves, if any does.
        """
        goals, _, states, actions, ends = episodes
        if goals.shape[1] < 2:
            return
        rows = np.setdiff1d(np.arange(len(goals)), ends)
        places, moves = goals[:, :2], goals[rows + 1, :2] - goals[rows, :2]
        speeds = _correlations(moves, states[rows] + states[rows + 1])
        velocity = speeds.argmax(axis=1)
        is_place = (_correlations(places, states) > _COPY).any(axis=0)
        least, best = _GAIN, None
        for columns in _unit_columns(states):
            others = np.delete(states, [*columns, *velocity, *np.flatnonzero(is_place)], axis=1)
            unexplained = _linear_fit(np.hstack([others, actions])[rows])
            errors = {}
            for order in permutations(columns):
                headings, ups = _heading_and_up(torch.tensor(states[:, order]))
                turned = turn_from(headings[torch.tensor(rows)], torch.tensor(moves)).numpy()
                errors[order] = unexplained(turned), unexplained(ups.diff(dim=0).numpy()[rows])
            order = min(errors, key=lambda each: sum(errors[each]))
            if errors[order][0] < least * (plain := unexplained(moves)):
                least, best = errors[order][0] / plain, order
        if best is not None:
            self.quaternion.copy_(torch.tensor(best))
            self.hidden.copy_(torch.tensor(is_place))[best[0]] = True
            if speeds.max(axis=1).min() > _SAME:
                self.velocity.copy_(torch.tensor(velocity))

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the turned states, and the headings as ``(..., 2)`` unit vectors.

        The way up, in the robot's own axes, takes the place of the quaternion.
        """
        if not self.is_found:
            ahead = torch.eye(2, dtype=torch.float32, device=states.device)[0]
            return states, ahead.expand(*states.shape[:-1], 2)
        headings, ups = _heading_and_up(states[..., self.quaternion])
        states = states.masked_fill(self.hidden, 0)
        states[..., self.quaternion[1:]] = ups
        if self.velocity[0] >= 0:
            states[..., self.velocity] = turn_from(headings, states[..., self.velocity])
        return states, headings.float()


def turn_from(headings: Tensor, vectors: Tensor) -> Tensor:
    """Express the first two coordinates of vectors along and across the headings."""
    return _turned(vectors, headings[..., :1], -headings[..., 1:])


def turn_to(headings: Tensor, vectors: Tensor) -> Tensor:
    """Invert ``turn_from``."""
    return _turned(vectors, headings[..., :1], headings[..., 1:])


def _turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    if vectors.shape[-1] < 2:
        return vectors
    x, y = vectors[..., :1], vectors[..., 1:2]
    return torch.cat([cos * x - sin * y, sin * x + cos * y, vectors[..., 2:]], -1)


def _heading_and_up(quaternions: Tensor) -> tuple[Tensor, Tensor]:
    w, x, y, z = quaternions.unbind(-1)
    ahead = torch.stack([0.5 - y * y - z * z, x * y + w * z], -1)
    up = torch.stack([x * z - w * y, y * z + w * x, 0.5 - x * x - y * y], -1)
    return nn.functional.normalize(ahead, dim=-1), 2 * up


def _unit_columns(states: Array) -> list[tuple[int, ...]]:
    """Return sets of four columns whose squares add up to 1: the best for each large column."""
    (bounded,) = np.nonzero(np.abs(states).max(axis=0) <= 1 + _OFF_UNIT)
    excess = np.square(states[:, bounded]) - 0.25
    # A set's mean squared error is the sum of its block of this matrix.
    products, found = excess.T @ excess / len(excess), set()
    for first in np.flatnonzero((excess.mean(axis=0) > -_OFF_UNIT) & (excess.std(axis=0) > 1e-6)):
        least, best = _OFF_UNIT**2, None
        for second in np.delete(np.arange(len(bounded)), first):
            pair = [first, second]
            single = products.diagonal() + 2 * products[pair].sum(axis=0)
            single[pair] = np.inf
            errors = products[pair][:, pair].sum() + np.add.outer(single, single) + 2 * products
            np.fill_diagonal(errors, np.inf)
            if errors.min() < least:
                least, best = errors.min(), [*pair, *np.divmod(errors.argmin(), len(errors))]
        if best is not None:
            found.add(tuple(sorted(bounded[best].tolist())))
    return sorted(found)


def _correlations(these: Array, those: Array) -> Array:
    """Return that of each column of ``these`` with each of ``those``. A constant's is 0."""
    these, those = ((a - a.mean(axis=0)) / (a.std(axis=0) + 1e-300) for a in (these, those))
    return these.T @ those / len(these)


def _linear_fit(inputs: Array) -> Callable[[Array], float]:
    """Return a function that gives the share of outputs' variance which these inputs leave."""
    basis = orth((inputs - inputs.mean(axis=0)) / (inputs.std(axis=0) + 1e-300))

    def unexplained(outputs: Array) -> float:
        outputs = outputs - outputs.mean(axis=0)
        left = outputs - basis @ (basis.T @ outputs)
        return float(np.square(left).sum() / (np.square(outputs).sum() + 1e-300))

    return unexplained
