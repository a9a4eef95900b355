"""Sending the scripted controller round a point maze, from one random goal to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gymnasium.envs.registration import EnvSpec
from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.envs.controllers import WaypointController
from latent_agents.envs.maze import Maze
from latent_agents.envs.maze2d import Maze2DEnv
from latent_agents.interop.access import attribute, env_spec
from latent_agents.interop.arguments import creator_of
from latent_agents.interop.task import Task

_ACTION_NOISE = 0.5


def controller_for(task: Task, search: str, seed: int) -> WaypointController:
    """Return the noisy controller of the public datasets."""
    if task.maze is None or task.shapes.get("observation") != (4,):
        raise ValueError(
            f"The scripted controller drives point mazes, not {task.name}. Give an agent."
        )
    return WaypointController(task.maze, search, _ACTION_NOISE, seed)


def for_touring(spec: EnvSpec, task: Task) -> EnvSpec:
    """Return a point maze's spec with goals in every cell and no time limit.

    Maze2D has one goal, so the PointMaze that it is built on stands in for it.
    """
    assert task.maze is not None
    creator = creator_of(spec.id)
    if creator is Maze2DEnv and not spec.additional_wrappers:
        spec = env_spec("PointMaze_Large-v3")
    elif creator is not PointMazeEnv:
        return spec
    arguments = spec.kwargs | {"maze_map": task.maze.to_map(), "reset_target": True}
    return replace(spec, kwargs=arguments, max_episode_steps=None)


@contextmanager
def moving_goals(batch: VecEnv) -> Iterator[None]:
    """Have mazes start anywhere and move each reached goal to any cell, and then put them back."""
    if attribute(batch, "reset_target") is None:
        raise ValueError("The scripted controller needs a maze with reset_target. Give an agent.")
    before = batch.env_method("get_wrapper_attr", "reset_target")
    batch.env_method("set_wrapper_attr", "reset_target", True)
    mazes = batch.env_method("get_wrapper_attr", "maze")
    marked = [([*maze.unique_reset_locations], [*maze.unique_goal_locations]) for maze in mazes]
    for maze in mazes:
        cells = Maze.from_map(maze.maze_map).free_cells
        maze.unique_goal_locations[:] = goals = [*map(maze.cell_rowcol_to_xy, cells)]
        maze.unique_reset_locations[:] = goals  # A goal in the only start cell would hang a reset.
    try:
        yield
    finally:
        for maze, (starts, goals) in zip(mazes, marked, strict=True):
            maze.unique_reset_locations[:], maze.unique_goal_locations[:] = starts, goals
        for index, value in enumerate(before):
            batch.env_method("set_wrapper_attr", "reset_target", value, indices=[index])
