"""The task that a Minari dataset names."""

import json
from dataclasses import replace

import minari
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium_robotics.envs.maze import maze, maze_v4
from gymnasium_robotics.envs.robot_env import MujocoRobotEnv

from latent_agents.arrays import Json
from latent_agents.envs.maze import Maze
from latent_agents.interop.arguments import creator_of, recorded_arguments, recorded_wrappers
from latent_agents.interop.task import Task

_KEY = "latent_agents_task"
_MAZES = {maze.MazeEnv, maze_v4.MazeEnv}
_MUJOCO = {*_MAZES, MujocoEnv, MujocoRobotEnv}
_LAYOUT = {"maze_map", "size"}


def metadata_for(task: Task) -> dict[str, str]:
    """Return metadata that describes a task fully. Minari's specs hold only JSON's own types."""
    return {_KEY: json.dumps(task.to_json())}


def task_of(dataset: minari.MinariDataset) -> Task:
    """Describe the dataset's evaluation env. Its spec is read as data, never as code."""
    metadata = dataset.storage.metadata
    spaces = dataset.observation_space, dataset.action_space
    if _KEY in metadata:
        task = Task.from_json(json.loads(metadata[_KEY]))
        return replace(task, observation_space=spaces[0], action_space=spaces[1])
    recorded = json.loads(metadata.get("env_spec") or "{}")
    spec = json.loads(metadata.get("eval_env_spec") or "{}") or recorded
    given = _on_recorded_walls(spec.get("kwargs", {}), recorded.get("kwargs", {}))
    creator = creator_of(spec.get("id"))
    bases = creator.__mro__ if isinstance(creator, type) else ()
    arguments = recorded_arguments(given, is_mujoco=not _MUJOCO.isdisjoint(bases))
    wrappers = recorded_wrappers(
        each["entry_point"] for each in spec.get("additional_wrappers", ())
    )
    limit = spec.get("max_episode_steps")
    task = Task(*spaces, spec.get("id"), limit, arguments=arguments, wrappers=wrappers)
    if _MAZES.intersection(bases):
        layout = {name: arguments[name] for name in arguments.keys() & _LAYOUT}
        return replace(task, maze=Task.of(replace(task, arguments=layout).spec()).maze)
    return task


def _on_recorded_walls(arguments: Json, recorded: Json) -> Json:
    """Return an evaluation env's arguments, with the walls that the data was recorded in.

    The public ant U-maze data names the mirror image. Mirrored back, it keeps its start and goal.
    """
    named, true = arguments.get("maze_map"), recorded.get("maze_map")
    if not (named and true):
        return arguments
    maps = named, [row[::-1] for row in named], true
    return arguments | {
        "maze_map": next(m for m in maps if Maze.from_map(m) == Maze.from_map(true))
    }
