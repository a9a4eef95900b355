"""What a robot's observation means: its own view of a goal, its symmetries and its accidents."""

from collections.abc import Sequence
from itertools import product
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from latent_agents.arrays import Array

BODIES: dict[str, type[Body]] = {}
"""Every body that has been defined, by the name that settings and files give it."""


class View(NamedTuple):
    """A batch of states and goals as a body sees them.

    Attributes:
        inputs: Of about unit size, shape ``(n, size)``.
        frames: Which of the body's symmetries each row is seen through: integers, ``(n, 1)``.
        detours: How far the robot is from where it can move the goal, in goal units; likewise.
    """

    inputs: Tensor
    frames: Tensor | None = None
    detours: Tensor | None = None


class Body(nn.Module):
    """What you know of a robot and want L3P to use: a view of its state, a failure test, or both.

    Subclass it, override ``view`` or ``is_lost``, and pass the class as ``L3P(..., body=)``.
    A file holds only its name, so define the class before loading a model that uses it.

    Attributes:
        name: The class's own, unless it is declared as in ``class Arm(Body, name="arm")``.
        frames: How many symmetries its view has.
        state_size: The numbers that it needs under ``"observation"``, if that is to be checked.
        action_size: The numbers in an action; likewise.
    """

    name: ClassVar[str]
    frames: ClassVar[int] = 1
    state_size: ClassVar[int | None] = None
    action_size: ClassVar[int | None] = None

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        cls.name = name or cls.__name__
        BODIES[cls.name] = cls

    def view(self, states: Tensor, offsets: Tensor) -> View | Tensor:
        """Return all that the actor reads, as ``(n, size)`` numbers of about unit size.

        Args:
            states: The observations without their goals, in float64, shape ``(n, state_size)``.
            offsets: From the achieved to the desired goals; likewise.
        """
        raise NotImplementedError

    def is_lost(self, states: Array) -> Array:
        """Say in which of a batch of ``"observation"``s no goal can be reached any more."""
        return np.zeros(len(states), bool)

    def to_env(self, actions: Tensor, frames: Tensor) -> Tensor:
        """Map actions chosen in a view to the env's. Both lie within [-1, 1]."""
        return actions

    def from_env(self, actions: Tensor, frames: Tensor) -> Tensor:
        """Invert ``to_env``."""
        return actions


def body_named(name: str) -> type[Body]:
    """Return the body of this name."""
    if name not in BODIES:
        raise ValueError(
            f"body must be a subclass of Body, or one of {', '.join(BODIES)}; got {name!r}. "
            "If a model was trained with a class of that name, define or import it first."
        )
    return BODIES[name]


class Ant(Body, name="ant"):
    """The ant, turned and mirrored so that its goal lies in the first eighth of a circle.

    It has the eight symmetries of a square, so one gait serves every heading and direction.

    Attributes:
        power: The share of its motors' range that it uses. With more, it leaps and flips over.
    """

    frames, state_size, action_size = 8, 27, 8
    power: ClassVar[float] = 1 / 3

    _LEGS = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)])  # In the order of the joints.
    _ANKLE_SIGNS = np.array([1, -1, -1, 1])  # Of the direction that bends each leg down.
    _FARTHEST = 5.0  # Metres. A goal beyond asks for the same gait.

    def __init__(self) -> None:
        super().__init__()
        swaps, signs = (np.eye(2), np.eye(2)[::-1]), product((1, -1), repeat=2)
        turns = [np.diag(sign) @ swap for sign, swap in product(signs, swaps)]
        inputs, motors = zip(*map(self._symmetry, turns), strict=True)
        middle = np.cos(np.pi / 8), np.sin(np.pi / 8)
        ankles = np.column_stack([np.zeros(4), 0.87 * self._ANKLE_SIGNS]).ravel()
        # Height, up, velocity, the goal near and far, spin, joint angles, joint speeds.
        centre = [0.55, 0, 0, 1, *[0] * 12, *ankles, *[0] * 8]
        unit = [0.12, *[0.25] * 3, *[1] * 6, *[2] * 3, *[1.2] * 3, *[0.35] * 8, *[2] * 8]
        self._sectors = _constant(np.transpose([middle @ turn for turn in turns]))
        self._centre, self._unit = _constant(centre), _constant(unit)
        self._inputs, self._motors = _SignedOrder(inputs), _SignedOrder(motors)
        self._motors_back = _SignedOrder([motor.T for motor in motors])
        self._rotation = _constant(_rotation_form())

    def view(self, states: Tensor, offsets: Tensor) -> View:
        """Read states, and the offsets from achieved to desired goals."""
        states, offsets = states[:, : self.state_size].float(), offsets.float()
        height, pose, angles, velocity, spin, speeds = states.split([1, 4, 8, 3, 3, 8], 1)
        axes = ((pose[:, :, None] * pose[:, None]).flatten(1) @ self._rotation).view(-1, 3, 3)
        goal = (offsets[:, :, None] * axes[:, :2]).sum(1)
        distance = torch.linalg.vector_norm(offsets, dim=1, keepdim=True)
        near, far = goal / distance.clamp(min=1), goal / (distance / self._FARTHEST).clamp(min=1)
        velocity = (velocity[:, :, None] * axes).sum(1)
        seen = torch.cat([height, axes[:, 2], velocity, near, far, spin, angles, speeds], 1)
        frames = (goal[:, :2] @ self._sectors).argmax(1, keepdim=True)
        inputs = self._inputs((seen - self._centre) / self._unit, frames)
        return View(inputs, frames)

    def is_lost(self, states: Array) -> Array:
        """Say which ants lean by more than 55 degrees, which is how every flip begins."""
        return 1 - 2 * np.square(states[:, 2:4]).sum(axis=1) < np.cos(np.radians(55))

    def to_env(self, actions: Tensor, frames: Tensor) -> Tensor:
        """Map actions chosen in a view to the env's. Both lie within [-1, 1]."""
        return self._motors_back(actions, frames) * self.power

    def from_env(self, actions: Tensor, frames: Tensor) -> Tensor:
        """Invert ``to_env``."""
        return self._motors(actions, frames) / self.power

    def _symmetry(self, turn: Array) -> tuple[Array, Array]:
        """Return the matrices that one symmetry of the square applies to inputs and to actions."""
        handedness = round(np.linalg.det(turn))
        legs = self._LEGS @ turn @ self._LEGS.T == 2  # Row i marks the leg that moves to place i.
        ankles = legs * np.outer(self._ANKLE_SIGNS, self._ANKLE_SIGNS)
        joints = np.kron(handedness * legs, np.diag([1, 0])) + np.kron(ankles, np.diag([0, 1]))
        vector = block_diag(turn, 1)
        inputs = block_diag(1, *[vector] * 4, handedness * vector, joints, joints)
        return inputs, np.roll(joints, 2, axis=(0, 1))  # The motors start at the last leg.


class StrongAnt(Ant, name="strong-ant"):
    """Gymnasium's ant, whose motors are five times as strong."""

    power = 0.1


class Gripper(Body, name="gripper"):
    """Fetch and its cube: relative positions, each also magnified where a grasp is decided."""

    state_size, action_size = 25, 4

    _TABLE = (1.34, 0.75, 0.425)  # Where a cube rests beneath the gripper's start.

    def __init__(self) -> None:
        super().__init__()
        self._table = _constant(self._TABLE)

    def view(self, states: Tensor, offsets: Tensor) -> View:
        """Read states, and the offsets from achieved to desired goals."""
        states, offsets = states[:, : self.state_size].float(), offsets.float()
        grip, cube, gap, fingers, angles, slip, spin, speed, closing = states.split(
            [3, 3, 3, 2, 3, 3, 3, 3, 2], 1
        )
        coarse = torch.cat([grip - self._table, gap, offsets, spin], 1) / 0.12
        height = cube[:, 2:] - self._table[2]
        fine = (
            torch.cat([gap, offsets / 2, height, fingers - 0.025, slip, speed, closing], 1) / 0.025
        )
        quarter_turns = 4 * angles  # A cube looks the same after each.
        inputs = torch.cat(
            [coarse.clamp(-4, 4), 1.5 * fine.tanh(), quarter_turns.sin(), quarter_turns.cos()], 1
        )
        reach, carry = (torch.linalg.vector_norm(v, dim=1, keepdim=True) for v in (gap, offsets))
        detours = reach * (carry / 0.05).clamp(max=1)  # A cube at its goal needs no grasp.
        return View(inputs, detours=detours)

    def is_lost(self, states: Array) -> Array:
        """Say which cubes have fallen off the table."""
        return states[:, 5] < 0.35


class _SignedOrder(nn.Module):
    """Multiplies each row by one of several matrices that only reorder and negate."""

    def __init__(self, matrices: Sequence[Array]) -> None:
        super().__init__()
        self._sources = nn.Buffer(torch.from_numpy(np.abs(matrices).argmax(2)), persistent=False)
        self._signs = _constant(np.sum(matrices, axis=2))

    def forward(self, rows: Tensor, which: Tensor) -> Tensor:
        sources, signs = (t.index_select(0, which[:, 0]) for t in (self._sources, self._signs))
        return rows.gather(1, sources) * signs


def _constant(values: ArrayLike) -> Tensor:
    return nn.Buffer(torch.from_numpy(np.array(values, np.float32, order="C")), persistent=False)


def _rotation_form() -> Array:
    """Return the map from a quaternion's 16 pairwise products to its 9 matrix entries."""
    pairs = (np.eye(4)[:, None] + np.eye(4)).reshape(16, 4)
    matrices = Rotation.from_quat(pairs, scalar_first=True).as_matrix().reshape(16, 9)
    forms = (np.square(pairs).sum(axis=1)[:, None] * matrices).reshape(4, 4, 9)
    alone = np.diagonal(forms).T / 4
    return ((forms - alone[:, None] - alone) / 2).reshape(16, 9)
