"""The description of a task that is saved with a model and checked when it meets an env."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from latent_agents.envs.maze import Maze
from latent_agents.envs.profiles import TaskProfile, profile_for
from latent_agents.interop.access import AnyEnv, attribute, make_env

GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")

# The ``gym.make`` arguments that a file may supply. None of them names code or another file.
PLAIN_ARGUMENTS = frozenset(
    {
        "maze_map",
        "continuing_task",
        "reset_target",
        "reward_type",
        "include_cfrc_ext_in_observation",
    }
)


@dataclass(frozen=True)
class Task:
    """An env's identity: its id and plain arguments, spaces, time limit and maze."""

    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]
    env_id: str | None = None
    time_limit: int | None = None
    maze: Maze | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    unsaved_arguments: tuple[str, ...] = ()

    @classmethod
    def of(cls, env: AnyEnv) -> Self:
        """Describe an env, or one env of a batch."""
        spec, maze = attribute(env, "spec"), attribute(env, "maze")
        is_vector = isinstance(env, VectorEnv)
        has_layout = hasattr(maze, "maze_map")
        return cls(
            getattr(env, "single_observation_space" if is_vector else "observation_space"),
            getattr(env, "single_action_space" if is_vector else "action_space"),
            spec.id if spec else None,
            attribute(env, "_max_episode_steps"),
            Maze.from_map(maze.maze_map, maze.maze_size_scaling) if has_layout else None,
            plain_arguments(spec.kwargs) if spec else {},
            _unsaved_arguments(spec) if spec else (),
        )

    @property
    def name(self) -> str:
        """What to call the task in a message."""
        return self.env_id or "an unregistered env"

    @property
    def profile(self) -> TaskProfile:
        """What we know about this family of tasks."""
        return profile_for(self.env_id)

    @property
    def leg_steps(self) -> int:
        """The steps of one leg: the preset's, else a tenth of an episode within 10 to 30."""
        return self.profile.leg_steps or int(np.clip((self.time_limit or 300) // 10, 10, 30))

    @property
    def training_steps(self) -> int:
        """L3P's budget of env steps, which grows with a maze."""
        cells = len(self.maze.free_cells) if self.maze else 0
        return max(20_000, round(self.profile.training_steps + self.profile.steps_per_cell * cells))

    @property
    def shapes(self) -> dict[str, tuple[int, ...] | None]:
        """The shape of each part of an observation. A Box is named ``"observation"``."""
        space = self.observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {"observation": space}
        return {key: part.shape for key, part in parts.items()}

    @property
    def has_goals(self) -> bool:
        """Whether observations hold an achieved and a desired goal, as vectors of one size."""
        shapes = self.shapes
        return (
            all(key in shapes for key in GOAL_KEYS)
            and shapes["achieved_goal"] == shapes["desired_goal"]
            and len(shapes["desired_goal"] or ()) == 1
        )

    @property
    def goal_size(self) -> int:
        """The numbers in a goal env's goal."""
        return int(np.prod(self.shapes["desired_goal"] or ()))

    def require_goals(self, user: str) -> None:
        """Raise unless this is a goal env."""
        if not self.has_goals:
            raise TypeError(
                f"{user} needs a goal env, whose observations are a dict of the vectors "
                f"{', '.join(GOAL_KEYS)}, but {self.name} gives {self.shapes}. "
                "latent_agents.wrappers.AsGoalEnv makes a goal env of a flat one."
            )

    def check_matches(self, other: "Task", what: str) -> None:
        """Raise unless ``what``, made for this task, can run on ``other``; warn of another id."""
        found = {**other.shapes, "action": other.action_space.shape}
        for key, shape in {**self.shapes, "action": self.action_space.shape}.items():
            if found.get(key) != shape:
                raise ValueError(
                    f"{what} was made for other spaces: {key} has shape {shape} in {self.name} "
                    f"but {found.get(key)} in {other.name}. Use that env, or train on this one."
                )
        bounds = [
            getattr(task.action_space, side, 0)
            for task in (self, other)
            for side in ("low", "high")
        ]
        if not np.allclose(bounds[:2], bounds[2:]):
            raise ValueError(
                f"{what} was made for other spaces: its actions lie in {self.action_space}, but "
                f"{other.name} takes {other.action_space}. Use that env, or train on this one."
            )
        if self.maze and other.maze and self.maze != other.maze:
            raise ValueError(
                f"{what} was made for another maze: the walls or cell size of {other.name} differ "
                f"from those it learned in {self.name}. Use that maze, or train on this one."
            )
        if self.env_id and other.env_id and self.env_id != other.env_id:
            warnings.warn(
                f"{what} was made for {self.env_id} and now runs on {other.env_id}. "
                "Its plans hold only if the two move alike.",
                stacklevel=2,
            )

    def make(self, **kwargs: Any) -> gym.Env[Any, Any]:
        """Make the env again. Only registered ids are looked up, so a file imports nothing."""
        if self.env_id is None or self.env_id not in gym.registry:
            raise ValueError(
                f"This model was made for {self.name}, which is not registered here. "
                "Give it an env (--env on the command line)."
            )
        if self.unsaved_arguments:
            raise ValueError(
                f"This model's {self.name} was made with {', '.join(self.unsaved_arguments)}, "
                "which a file cannot hold. Make it in Python, or pass --env to run the plain one."
            )
        arguments = {**self.arguments, "max_episode_steps": self.time_limit, **kwargs}
        return make_env(self.env_id, **arguments)

    def to_json(self) -> dict[str, Any]:
        """Return the task as plain values."""
        return {
            "env_id": self.env_id,
            "arguments": self.arguments,
            "unsaved_arguments": self.unsaved_arguments,
            "time_limit": self.time_limit and int(self.time_limit),
            "maze": self.maze and {"rows": self.maze.rows, "cell_size": self.maze.cell_size},
            "observation_space": _space_to_json(self.observation_space),
            "action_space": _space_to_json(self.action_space),
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        """Invert ``to_json``."""
        maze = values["maze"]
        return cls(
            _space_from_json(values["observation_space"]),
            _space_from_json(values["action_space"]),
            values["env_id"],
            values["time_limit"],
            maze and Maze(tuple(maze["rows"]), maze["cell_size"]),
            plain_arguments(values["arguments"]),
            tuple(values["unsaved_arguments"]),
        )


def plain_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Keep only the ``gym.make`` arguments that a file may supply."""
    plain = {key: value for key, value in arguments.items() if key in PLAIN_ARGUMENTS}
    if "maze_map" in plain:  # It may hold NumPy integers, which JSON cannot.
        plain["maze_map"] = [
            [cell if isinstance(cell, str) else int(cell) for cell in row]
            for row in plain["maze_map"]
        ]
    return plain


def _unsaved_arguments(spec: EnvSpec) -> tuple[str, ...]:
    """Return the names of other arguments that change the env from its registered form."""
    registered = gym.registry[spec.id].kwargs if spec.id in gym.registry else {}
    others = spec.kwargs.keys() - PLAIN_ARGUMENTS - {"render_mode", "width", "height"}
    return tuple(
        sorted(key for key in others if repr(spec.kwargs[key]) != repr(registered.get(key)))
    )


def _space_to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"parts": {key: _space_to_json(part) for key, part in space.items()}}
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.Box):
        return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}
    raise TypeError(f"Only Box, Discrete and Dict spaces can be saved, not {space}.")


def _space_from_json(values: dict[str, Any]) -> spaces.Space[Any]:
    if "parts" in values:
        parts = values["parts"].items()
        return spaces.Dict([(key, _space_from_json(part)) for key, part in parts])
    if "n" in values:
        return spaces.Discrete(values["n"], start=values["start"])
    low, high = (np.array(values[bound], values["dtype"]) for bound in ("low", "high"))
    return spaces.Box(low, high, dtype=low.dtype.type)
