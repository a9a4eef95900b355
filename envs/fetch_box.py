"""The L3P paper's two Fetch tasks with a box, built on the pick-and-place scene."""

from typing import Any

import mujoco
import numpy as np
from gymnasium.utils import EzPickle
from gymnasium_robotics.envs.fetch.pick_and_place import MujocoFetchPickAndPlaceEnv

from latent_agents.arrays import Array, Batch, Info, Options

BOX_CENTRE = np.array([1.25, 0.53, 0.405])  # Of its floor.

_HALF_WIDTH, _HALF_WALL, _HALF_HEIGHT, _HALF_FLOOR = 0.1, 0.01, 0.05, 0.005
_GOAL_HEIGHT = 0.04
_HALF_CUBE = 0.025
_COLOUR = (0.55, 0.4, 0.25, 1.0)


class FetchBoxEnv(MujocoFetchPickAndPlaceEnv):
    """Pick-and-place on a wider table, beside a fixed open box that the agent does not observe.

    Unlike in the paper's code, neither the cube nor a goal ever starts inside a wall.

    Args:
        in_box_share: The chance that an episode's goal is inside the box. The reset option
            ``in_box`` decides instead; the paper tests placing with ``True``.
        **kwargs: Those of ``FetchPickAndPlace-v4``.
    """

    def __init__(self, in_box_share: float = 0.0, **kwargs: Any) -> None:
        self._in_box_share = in_box_share
        self._in_box: bool | None = None
        super().__init__(**kwargs)
        EzPickle.__init__(self, in_box_share, **kwargs)

    def reset(
        self, *, seed: int | None = None, options: Options | None = None
    ) -> tuple[Batch, Info]:
        """Place the cube and draw a goal."""
        self._in_box = (options or {}).get("in_box")
        return super().reset(seed=seed)

    def _env_setup(self, initial_qpos: dict[str, object]) -> None:
        scene = mujoco.MjSpec.from_file(self.fullpath)
        table = scene.body("table0")
        table.pos, table.geoms[0].size = (1.35, 0.75, 0.2), (0.35, 0.55, 0.2)
        parts = [((0.0, 0.0, 0.0), (_HALF_WIDTH, _HALF_WIDTH, _HALF_FLOOR))]
        for side in (-_HALF_WIDTH, _HALF_WIDTH):
            parts.append(((side, 0, _HALF_HEIGHT), (_HALF_WALL, _HALF_WIDTH, _HALF_HEIGHT)))
            parts.append(((0, side, _HALF_HEIGHT), (_HALF_WIDTH, _HALF_WALL, _HALF_HEIGHT)))
        box = scene.worldbody.add_body(name="box", pos=BOX_CENTRE)
        for position, size in parts:
            box.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, pos=position, size=size, rgba=_COLOUR)
        scene.visual.global_.offwidth, scene.visual.global_.offheight = self.width, self.height
        self.model = scene.compile()
        self.data = mujoco.MjData(self.model)
        # The stock scene settles the cube where the box is, and takes the table's height from it.
        super()._env_setup(initial_qpos | {"object0:joint": [1.5, 0.9, 0.4, 1, 0, 0, 0]})

    def _reset_sim(self) -> bool:
        super()._reset_sim()
        return not _touches_box(self.data.site("object0").xpos)  # The stock reset then tries again.

    def _sample_goal(self) -> Array:
        drawn = self.np_random.random() < self._in_box_share
        if drawn if self._in_box is None else self._in_box:
            return np.add(BOX_CENTRE, (0, 0, _GOAL_HEIGHT))
        while _touches_box(goal := super()._sample_goal()):
            pass
        return goal


def _touches_box(cube: Array) -> bool:
    """Whether a cube at this point would be in the box or its walls."""
    offset = cube - BOX_CENTRE
    beside = np.abs(offset[:2]).max() > _HALF_WIDTH + _HALF_WALL + _HALF_CUBE
    return not (beside or offset[2] > 2 * _HALF_HEIGHT + _HALF_CUBE)
