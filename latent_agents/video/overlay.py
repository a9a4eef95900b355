"""Laying out a frame: the scene, the marks in it, insets and captions."""

import textwrap
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from latent_agents.arrays import Array
from latent_agents.planning import Plan
from latent_agents.video import colours
from latent_agents.video.camera import BlankCamera, Camera
from latent_agents.video.goal_view import Projection
from latent_agents.video.insets import GoalMap, LatentMap, describe_change, strip_of_changes
from latent_agents.video.marks import Marks, Moment

_TRAIL_STEPS = 2000
_LATENT_SHARE, _CLOSE_UP_SHARE, _MAP_SHARE = 0.22, 0.3, 0.36  # Of a frame's shorter side.


@dataclass(frozen=True)
class Style:
    """The user's choices, as ``RecordPlanVideo`` describes them."""

    label: str | None
    projection: Projection | None
    coordinates: Sequence[int] | None
    names: Sequence[str]


class Overlay:
    """Draws one episode's plans over a camera's frames."""

    def __init__(self, camera: Camera, style: Style) -> None:
        self._camera, self._style, self._side = camera, style, min(camera.size)
        self._unit = unit = max(1.0, self._side / 240)  # Pixels in a thin line.
        self._font, self._small_font = (ImageFont.load_default(size * unit) for size in (10, 7))
        self._trail: deque[Array] = deque(maxlen=_TRAIL_STEPS)
        self._marks = Marks(self._pixels, unit)
        self._is_blank = isinstance(camera, BlankCamera)
        self._in_scene = camera.shows_goals or style.projection is not None
        size = camera.size if self._is_blank else (round(_MAP_SHARE * self._side),) * 2
        self._map = GoalMap(
            size, unit if self._is_blank else unit / 2, style.coordinates, style.names
        )
        self._latent_map: LatentMap | None = None
        self._longest_bridge = 1e-9
        self._inset_on_right = True

    def visit(self, position: Array) -> None:
        """Extend the trail."""
        self._trail.append(np.array(position, float))

    def draw(self, plans: Sequence[Plan], goal: Array | None) -> Image.Image:
        """Return the current frame, given the task's goal."""
        frame, captions = self._camera.frame(), []
        # A bridge to the end of a change adds nothing to the change itself.
        plans = [plan for plan in plans if plan.changes is not None] or plans
        if self._trail:
            self._draw_places(frame, Moment(plans, np.array(self._trail), goal))
        for plan in plans:
            if plan.latent_bridge is not None:
                self._draw_bridge(frame, plan.latent_bridge, plan.latent_anchors)
            if plan.changes is not None and len(plan.changes):
                strip = strip_of_changes(plan, round(_MAP_SHARE * self._side), self._unit)
                frame.paste(strip, (0, round(16 * self._unit) if self._style.label else 0))
                captions.append(describe_change(plan, self._style.names))
            if plan.context is not None and len(plan.context_names or ()) > 1:
                captions.append(f"Context: {(plan.context_names or ())[plan.context]}")
        self._write(frame, captions)
        return frame

    def _draw_places(self, frame: Image.Image, moment: Moment) -> None:
        position, plans = moment.trail[-1], moment.plans
        if self._in_scene:
            self._marks.draw(frame, moment)
            if np.isfinite(position).all():
                inset = self._camera.close_up(position, round(_CLOSE_UP_SHARE * self._side))
                if inset:
                    self._paste_clear_of(frame, inset, self._pixels(position[None])[0, 0])
        has_places = any(plan.changes is None and plan.route is not None for plan in plans)
        if self._style.coordinates or (not self._in_scene and (has_places or self._is_blank)):
            inset = self._map.draw(moment)
            frame.paste(inset, (frame.width - inset.width, frame.height - inset.height), inset)

    def _pixels(self, goals: Array) -> Array:
        projection = self._style.projection
        points = np.asarray(projection(goals.copy()) if projection else goals, float)
        if points.ndim not in (2, 3) or len(points) != len(goals) or points.shape[-1] not in (2, 3):
            raise ValueError(
                "projection must map n goals to points of shape (n, 2) or (n, 3), or to several "
                f"for each, but gave {points.shape} for {goals.shape}."
            )
        things = points.shape[1] if points.ndim == 3 else 1
        return self._camera.pixels(points.reshape(-1, points.shape[-1])).reshape(-1, things, 2)

    def _paste_clear_of(self, frame: Image.Image, inset: Image.Image, pixel: Array) -> None:
        """Show an inset in a bottom corner, and change corners before that would hide a pixel."""
        side = inset.width
        room = np.array(frame.size) - 1.2 * side
        if pixel[1] > room[1] and not 1.2 * side < pixel[0] < room[0]:
            self._inset_on_right = bool(pixel[0] < frame.width / 2)
        frame.paste(inset, ((frame.width - side) * self._inset_on_right, frame.height - side))

    def _draw_bridge(self, frame: Image.Image, bridge: Array, anchors: Array | None) -> None:
        """Show along the bottom how much of the longest bridge is crossed, and the latent space."""
        left = float(np.linalg.norm(bridge[-1] - bridge[0]))
        self._longest_bridge = max(self._longest_bridge, left)
        pen, (width, height) = ImageDraw.Draw(frame), frame.size
        top, crossed = height - 3 * self._unit, 1 - left / self._longest_bridge
        pen.rectangle((0, top, width, height), colours.FLOOR)
        pen.rectangle((0, top, crossed * width, height), colours.BRIDGE)
        if anchors is not None:
            side = round(_LATENT_SHARE * self._side)
            self._latent_map = self._latent_map or LatentMap(anchors, side, self._unit)
            frame.paste(self._latent_map.draw(bridge), (width - side, 0))

    def _write(self, frame: Image.Image, captions: Sequence[str]) -> None:
        unit = self._unit
        texts = [(3 * unit, self._style.label, self._font)] if self._style.label else []
        letters = max(12, int(frame.width / (3.7 * unit)))
        lines = [line for text in captions for line in textwrap.wrap(text, letters, max_lines=2)]
        for row, line in enumerate(reversed(lines)):
            texts.append((frame.height - (13 + 9 * row) * unit, line, self._small_font))
        pen = ImageDraw.Draw(frame, "RGBA")
        for top, text, font in texts:
            box = np.add(pen.textbbox((4 * unit, top), text, font), (-unit, -unit, unit, unit))
            pen.rectangle(box.tolist(), (0, 0, 0, 190))
            pen.text((4 * unit, top), text, "white", font)
