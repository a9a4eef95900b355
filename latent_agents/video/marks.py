"""Drawing the agent, its trail and its plans onto a picture of where goals lie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from latent_agents.arrays import Array
from latent_agents.planning import Plan
from latent_agents.video import colours

_FAR = 10_000  # Pixels. Pillow takes long over lines that end far outside a picture.


@dataclass(frozen=True)
class Moment:
    """What a frame shows beside the scene.

    Attributes:
        plans: Innermost first.
        trail: The episode's latest achieved goals, which end with the present one.
        goal: The task's.
    """

    plans: Sequence[Plan]
    trail: Array
    goal: Array | None


class Marks:
    """Draws one episode's marks, frame by frame.

    Args:
        pixels: Maps ``n`` goals to pixels, shape ``(n, things, 2)``: most goals place one thing.
        unit: The pixels in a thin line.
    """

    def __init__(self, pixels: Callable[[Array], Array], unit: float) -> None:
        self._to_pixels, self._unit = pixels, unit
        self._layer: tuple[Array, Image.Image] | None = None

    def draw(self, picture: Image.Image, moment: Moment) -> None:
        """Draw onto a picture."""
        for plan in moment.plans:
            if plan.landmarks is not None and len(plan.landmarks) and plan.changes is None:
                layer = self._landmarks(plan, picture.size)
                picture.paste(layer, mask=layer)
        self._pen, position = ImageDraw.Draw(picture), moment.trail[-1]
        self._line(moment.trail, colours.TRAIL)
        for plan in moment.plans:
            for points, colour in ((plan.route, colours.ROUTE), (plan.bridge, colours.BRIDGE)):
                if points is not None:
                    goals = np.vstack([position, points])
                    self._line(goals, colours.FLOOR, wider=2)  # An edge, for pale scenes.
                    self._line(goals, colour)
        self._dot(moment.goal, 3, colours.GOAL)
        for plan in moment.plans:
            self._dot(plan.subgoal, 2.2, colours.SUBGOAL)
        self._dot(position, 2.2, colours.AGENT)

    def _landmarks(self, plan: Plan, size: tuple[int, int]) -> Image.Image:
        """Draw those of the agent's context: where they fill space, coloured by height."""
        assert plan.landmarks is not None
        landmarks = plan.landmarks
        if plan.contexts is not None and plan.context is not None:
            landmarks = landmarks[plan.contexts == plan.context]
        centres = self._pixels(landmarks)[:, 0]
        if self._layer is None or not np.array_equal(self._layer[0], centres, equal_nan=True):
            self._layer = centres, Image.new("RGBA", size)
            pen, radius, shades = ImageDraw.Draw(self._layer[1]), 0.8, np.array(colours.LANDMARK)
            if landmarks.shape[1] == 3:
                ranks = landmarks[:, 2].argsort().argsort() * len(colours.HEIGHTS) // len(landmarks)
                radius, shades = 1.1, np.take(colours.HEIGHTS, ranks)
            for centre, shade in zip(centres, np.broadcast_to(shades, len(centres)), strict=True):
                if np.isfinite(centre).all():
                    pen.circle(centre.tolist(), radius * self._unit + 1, str(shade), colours.FLOOR)
        return self._layer[1]

    def _line(self, goals: Array, colour: str, wider: int = 0) -> None:
        for points in self._pixels(goals).swapaxes(0, 1):
            known = points[np.isfinite(points).all(axis=1)]
            self._pen.line(known.ravel().tolist(), colour, round(self._unit) + wider)

    def _dot(self, goal: Array | None, radius: float, colour: str) -> None:
        for centre in () if goal is None else self._pixels(goal[None])[0]:
            if np.isfinite(centre).all():
                self._pen.circle(centre.tolist(), radius * self._unit + 1, colour, colours.FLOOR)

    def _pixels(self, goals: Array) -> Array:
        return self._to_pixels(goals).clip(-_FAR, _FAR)
