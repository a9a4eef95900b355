"""Drawing plans onto frames."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from latent_agents.arrays import Array
from latent_agents.planning import Plan
from latent_agents.video import colours
from latent_agents.video.cameras import Camera

_TRAIL_STEPS = 2000
_INSET_SHARE = 0.22
_CLOSE_UP_SHARE = 0.3


def principal_plane(latents: Array) -> Array:
    """Return the two directions along which latents vary most, shape ``(latent_size, 2)``."""
    padded = np.pad(latents, ((0, 0), (0, 1)))  # So that one latent number still gives a plane.
    return np.linalg.eigh(np.cov(padded.T))[1][:-1, :-3:-1]


class Overlay:
    """Draws one episode's landmarks, route, subgoal, bridge and trail over a camera's frames."""

    def __init__(self, camera: Camera, label: str | None) -> None:
        self._camera, self._label = camera, label
        self._unit = max(1.0, min(camera.size) / 240)  # Pixels in a thin line.
        self._font = ImageFont.load_default(10 * self._unit)
        self._trail: deque[tuple[float, float]] = deque(maxlen=_TRAIL_STEPS)
        self._longest_bridge = 1e-9
        self._close_up_on_right = True
        self._landmarks: Image.Image | None = None
        self._inset: Image.Image | None = None

    def draw(
        self, plans: Sequence[Plan], position: Array | None, goal: Array | None
    ) -> Image.Image:
        """Return the current frame, given where the agent and the task's goal are."""
        frame = self._camera.frame()
        self._pen = ImageDraw.Draw(frame)
        if position is not None and (here := self._camera.pixels(position[None])) is not None:
            self._trail.append(tuple(here[0]))
            self._landmarks = self._landmarks or self._landmark_layer(plans)
            frame.paste(self._landmarks, mask=self._landmarks)
            self._draw_in_scene(plans, position, goal)
            self._draw_close_up(frame, position, here[0])
        for plan in plans:
            if plan.latent_bridge is not None:
                self._draw_progress(plan.latent_bridge)
                if plan.latent_anchors is not None:
                    self._draw_latent_space(frame, plan.latent_anchors, plan.latent_bridge)
        if self._label:
            corner = (4 * self._unit, 3 * self._unit)
            self._pen.text(
                corner, self._label, "white", self._font, stroke_width=1, stroke_fill="black"
            )
        return frame

    def _draw_in_scene(self, plans: Sequence[Plan], position: Array, goal: Array | None) -> None:
        self._pen.line(list(self._trail), colours.TRAIL, round(self._unit))
        for plan in plans:
            for points, colour in ((plan.route, colours.ROUTE), (plan.bridge, colours.BRIDGE)):
                if points is not None:
                    line = self._pixels(np.vstack([position, points])).ravel().tolist()
                    self._pen.line(line, colour, round(self._unit))
            self._dot(plan.subgoal, 2.6, colours.SUBGOAL)
        self._dot(goal, 3, colours.GOAL)
        self._dot(position, 2.2, colours.AGENT)

    def _landmark_layer(self, plans: Sequence[Plan]) -> Image.Image:
        """Draw the landmarks, which never move: where they fill space, coloured by height."""
        layer = Image.new("RGBA", self._camera.size)
        pen = ImageDraw.Draw(layer)
        for landmarks in (plan.landmarks for plan in plans if plan.landmarks is not None):
            radius, shades = 0.8, [colours.LANDMARK] * len(landmarks)
            if landmarks.shape[1] == 3:
                ranks = landmarks[:, 2].argsort().argsort() * len(colours.HEIGHTS) // len(landmarks)
                radius, shades = 1.1, [colours.HEIGHTS[rank] for rank in ranks]
            for centre, shade in zip(self._pixels(landmarks).tolist(), shades, strict=True):
                pen.circle(centre, radius * self._unit, shade)
        return layer

    def _draw_close_up(self, frame: Image.Image, position: Array, pixel: Array) -> None:
        """Show the robot in a bottom corner, and change corners before that would hide it."""
        side = round(_CLOSE_UP_SHARE * min(frame.size))
        if picture := self._camera.close_up(position, side):
            room = np.array(frame.size) - 1.2 * side
            if pixel[1] > room[1] and not 1.2 * side < pixel[0] < room[0]:
                self._close_up_on_right = bool(pixel[0] < frame.width / 2)
            corner = ((frame.width - side) * self._close_up_on_right, frame.height - side)
            frame.paste(picture, corner)

    def _dot(self, goal: Array | None, radius: float, colour: str) -> None:
        if goal is not None:
            self._pen.circle(self._pixels(goal[None])[0].tolist(), radius * self._unit, colour)

    def _pixels(self, goals: Array) -> Array:
        pixels = self._camera.pixels(goals)
        assert pixels is not None
        return pixels

    def _draw_progress(self, bridge: Array) -> None:
        """Show along the bottom edge how much of the longest bridge so far has been crossed."""
        left = float(np.linalg.norm(bridge[-1] - bridge[0]))
        self._longest_bridge = max(self._longest_bridge, left)
        width, height = self._camera.size
        top, crossed = height - 3 * self._unit, 1 - left / self._longest_bridge
        self._pen.rectangle((0, top, width, height), colours.FLOOR)
        self._pen.rectangle((0, top, crossed * width, height), colours.BRIDGE)

    def _draw_latent_space(self, frame: Image.Image, anchors: Array, bridge: Array) -> None:
        """Show the bridge among the latents of visited goals, in the top right corner."""
        side = round(_INSET_SHARE * min(frame.size))
        if self._inset is None:
            plane = principal_plane(anchors)
            flat = anchors @ plane
            scale = 0.9 * side / max(np.ptp(flat, axis=0).max(), 1e-9)
            self._plane = plane * scale
            self._origin = side / 2 - scale * (flat.min(axis=0) + flat.max(axis=0)) / 2
            self._inset = Image.new("RGB", (side, side), "black")
            dots = (anchors @ self._plane + self._origin).ravel().tolist()
            ImageDraw.Draw(self._inset).point(dots, colours.LANDMARK)
        inset = self._inset.copy()
        pen, (start, end) = (
            ImageDraw.Draw(inset),
            (bridge[[0, -1]] @ self._plane + self._origin).tolist(),
        )
        pen.line([*start, *end], colours.BRIDGE, round(self._unit))
        pen.circle(end, 1.5 * self._unit, colours.GOAL)
        pen.circle(start, 1.5 * self._unit, colours.AGENT)
        frame.paste(inset, (frame.width - side, 0))
