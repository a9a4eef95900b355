"""Finding which way a robot faces, and showing it the world from there."""

from itertools import permutations

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor, nn

from latent_agents.arrays import Array
from latent_agents.networks.features import Rows

_OFF_UNIT = 0.05  # How far from 1 a quaternion's squared length may be, as under sensor noise.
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

        The quaternion's order is that in which a linear map best predicts how the robot moves and
        tilts. If it predicts the moves no better than without a heading, the quaternion is not the
        robot's own.
        """
        goals, _, states, actions, ends = episodes
        columns = _unit_columns(states)
        if len(columns) != 4 or goals.shape[1] < 2:
            return
        rows = np.setdiff1d(np.arange(len(goals)), ends)
        places, moves = goals[:, :2], goals[rows + 1, :2] - goals[rows, :2]
        speeds = _correlations(moves, states[rows] + states[rows + 1])
        velocity = speeds.argmax(axis=1)
        is_place = (_correlations(places, states) > _COPY).any(axis=0)
        others = np.delete(states, [*columns, *velocity, *np.flatnonzero(is_place)], axis=1)
        inputs = np.hstack([others, actions])[rows]

        def errors(order: tuple[int, ...]) -> tuple[float, float]:
            headings, ups = _heading_and_up(torch.tensor(states[:, order]))
            turned = turn_from(headings[rows], torch.tensor(moves)).numpy()
            return _unexplained(inputs, turned), _unexplained(inputs, ups.diff(dim=0).numpy()[rows])

        best = min(permutations(columns), key=lambda order: sum(errors(order)))
        if errors(best)[0] < _unexplained(inputs, moves):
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


def _unit_columns(states: Array) -> list[int]:
    """Return the varying columns whose squares add up to 1, if there are such."""
    (bounded,) = np.nonzero((np.abs(states).max(axis=0) <= 1 + _OFF_UNIT) & (states.std(0) > 1e-4))
    if not len(bounded):
        return []
    squares = np.square(states[:, bounded])
    chosen = np.abs(nnls(squares, np.ones(len(states)))[0] - 1) < 0.2
    is_unit = np.abs(squares[:, chosen].sum(axis=1) - 1).mean() < _OFF_UNIT
    return bounded[chosen].tolist() if is_unit else []


def _correlations(these: Array, those: Array) -> Array:
    """Return that of each column of ``these`` with each of ``those``. A constant's is 0."""
    these, those = ((a - a.mean(axis=0)) / (a.std(axis=0) + 1e-300) for a in (these, those))
    return these.T @ those / len(these)


def _unexplained(inputs: Array, outputs: Array) -> float:
    """Return the share of the outputs' variance that a linear fit leaves."""
    inputs, outputs = inputs - inputs.mean(axis=0), outputs - outputs.mean(axis=0)
    left = outputs - inputs @ np.linalg.lstsq(inputs, outputs)[0]
    return float(np.square(left).sum() / (np.square(outputs).sum() + 1e-300))
