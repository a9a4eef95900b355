"""Small pictures that show a plan beside any scene."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from latent_agents.arrays import Array
from latent_agents.planning import Plan
from latent_agents.video import colours
from latent_agents.video.camera import Size
from latent_agents.video.goal_view import GoalView, principal_plane, share_units, states_of
from latent_agents.video.marks import Marks, Moment

_MOST_CHANGES = 12  # Rows of the strip.


class GoalMap:
    """The space of goals in two dimensions, which grows to hold all that an episode shows."""

    def __init__(
        self, size: Size, unit: float, coordinates: Sequence[int] | None, names: Sequence[str]
    ) -> None:
        self._size, self._coordinates, self._names = size, coordinates, names
        self._marks = Marks(self._pixels, unit)
        self._view: GoalView | None = None
        self._corners = np.empty((0, 2))

    def draw(self, moment: Moment) -> Image.Image:
        """Return the map as it is now, on a ground that lets the scene show through."""
        parts = [moment.trail[-1], moment.goal]
        if self._view is None:
            parts += [part for plan in moment.plans for part in (plan.landmarks, plan.anchors)]
        goals = np.vstack([part for part in parts if part is not None])
        goals = goals[np.isfinite(goals).all(axis=1)]
        picture = Image.new("RGBA", self._size, (*ImageColor.getrgb(colours.FLOOR), 200))
        if len(goals):
            self._view = self._view or GoalView.choose(goals, self._coordinates, self._names)
            points = np.vstack([self._corners, self._view(goals)])
            self._corners = np.array([points.min(axis=0), points.max(axis=0)])
            self._marks.draw(picture, moment)
        return picture

    def _pixels(self, goals: Array) -> Array:
        assert self._view is not None
        ranges = np.ptp(self._corners, axis=0)
        scale = 0.88 * np.array(self._size) / np.where(ranges > 0, ranges, 1)
        scale = scale.min() if share_units(ranges) else scale
        offsets = (self._view(goals) - self._corners.mean(axis=0)) * scale * (1, -1)
        return (np.array(self._size) / 2 + offsets)[:, None]


class LatentMap:
    """The bridge among the latents of visited goals."""

    def __init__(self, anchors: Array, side: int, unit: float) -> None:
        plane = principal_plane(anchors)
        flat = anchors @ plane
        scale = 0.9 * side / max(np.ptp(flat, axis=0).max(), 1e-9)
        self._plane, self._unit = plane * scale, unit
        self._origin = side / 2 - scale * (flat.min(axis=0) + flat.max(axis=0)) / 2
        self._background = Image.new("RGB", (side, side), "black")
        dots = (anchors @ self._plane + self._origin).ravel().tolist()
        ImageDraw.Draw(self._background).point(dots, colours.LANDMARK)

    def draw(self, bridge: Array) -> Image.Image:
        """Return the map with what is left of a bridge."""
        picture = self._background.copy()
        pen = ImageDraw.Draw(picture)
        start, end = (bridge[[0, -1]] @ self._plane + self._origin).tolist()
        pen.line([*start, *end], colours.BRIDGE, round(self._unit))
        pen.circle(end, 1.5 * self._unit, colours.GOAL)
        pen.circle(start, 1.5 * self._unit, colours.AGENT)
        return picture


def strip_of_changes(plan: Plan, width: int, unit: float) -> Image.Image:
    """Return a row for each planned change, with a cell lit for each coordinate that it moves.

    A cell is paler the higher its new value is. The change under way is first, and outlined.
    """
    assert plan.route is not None and plan.changes is not None
    moved = plan.changes[:_MOST_CHANGES]
    shares = states_of([plan.route, plan.position])[1]
    cell = np.array([(width - 4 * unit) / moved.shape[1], 5 * unit])
    picture = Image.new("RGB", (width, round(len(moved) * cell[1] + 4 * unit)), "black")
    pen = ImageDraw.Draw(picture)
    low, high = (np.array(ImageColor.getrgb(colour)) for colour in colours.VALUES)
    for (row, column), is_moved in np.ndenumerate(moved):
        lit = tuple(np.rint(low + (high - low) * shares[row, column]).astype(int).tolist())
        corner = 2 * unit + cell * (column, row)
        far = np.maximum(corner, corner + cell - 2)
        pen.rectangle([*corner, *far], lit if is_moved else colours.FLOOR)
    outline = (unit, unit, width - 2 * unit, cell[1] + 2 * unit)
    pen.rectangle(outline, outline=colours.SUBGOAL, width=round(unit))
    return picture


def describe_change(plan: Plan, names: Sequence[str]) -> str:
    """Say how many changes are planned, and what the one under way does."""
    assert plan.route is not None and plan.changes is not None
    if not plan.changes.any():
        return "Nothing is left to change"
    moved, left = np.flatnonzero(plan.changes[0]).tolist(), len(plan.changes)
    now = ", ".join(f"{names[index]} = {plan.route[0, index]:.3g}" for index in moved)
    return f"{left} change{'s' * (left != 1)} to go. Now: {now or 'the goal'}"
