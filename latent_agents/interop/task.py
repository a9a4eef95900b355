"""The description of a task that is saved with a model."""

from dataclasses import dataclass, field
from typing import Any, Self, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from latent_agents.arrays import Json, Options
from latent_agents.envs.maze import Maze
from latent_agents.envs.profiles import TaskProfile, profile_for
from latent_agents.interop.access import (
    AnyEnv,
    EnvSource,
    attribute,
    call,
    env_spec,
    made,
    make_env,
    time_limit_of,
)
from latent_agents.interop.arguments import (
    decode,
    is_inert,
    recorded_arguments,
    recorded_wrappers,
    without_defaults,
)
from latent_agents.interop.sealed import peek
from latent_agents.interop.stored_spaces import space_from_json, space_to_json

GOAL_KEYS = ("observation", "achieved_goal", "desired_goal")


@dataclass(frozen=True)
class Task:
    """An env's identity: its spaces, id, time limit, maze and arguments.

    Attributes:
        arguments: Those of ``gym.make``, as ``arguments.encode`` gives them.
        unsaved_arguments: The names of others, whose values are unknown. ``"*"`` is any name.
        wrappers: The names of the user's wrappers around it, which no file can put back.
        achieved: The coordinates of ``observation`` that are the achieved goal, if they were named.
        transfer: Whether the user means to run models of other tasks here. It is not saved.
        is_live: Whether it describes an env that is at hand. That is not saved either.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    env_id: str | None = None
    time_limit: int | None = None
    maze: Maze | None = None
    arguments: Json = field(default_factory=dict)
    unsaved_arguments: tuple[str, ...] = ()
    wrappers: tuple[str, ...] = field(default=(), compare=False)
    achieved: tuple[int, ...] = field(default=(), compare=False)
    transfer: bool = field(default=False, compare=False)
    is_live: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, env: AnyEnv | EnvSource) -> Self:
        """Describe an env, one env of a batch, or what an id, a spec or a function makes."""
        if isinstance(env, str | EnvSpec) or callable(env):
            with made(env) as new:
                return cls.of(new)
        env = peek(cast("AnyEnv", env))
        spec, maze = attribute(env, "spec"), attribute(env, "maze")
        is_vector = isinstance(env, VectorEnv)
        has_layout = hasattr(maze, "maze_map") and hasattr(maze, "maze_size_scaling")
        is_mujoco = all(call(env, "has_wrapper_attr", name) for name in ("model", "data"))
        wrappers = [each.entry_point for each in spec.additional_wrappers] if spec else []
        return cls(
            getattr(env, "single_observation_space" if is_vector else "observation_space"),
            getattr(env, "single_action_space" if is_vector else "action_space"),
            spec.id if spec else None,
            time_limit_of(env),
            Maze.from_map(maze.maze_map, maze.maze_size_scaling) if has_layout else None,
            recorded_arguments(spec.kwargs if spec else {}, is_mujoco),
            wrappers=recorded_wrappers(wrappers),
            achieved=attribute(env, "achieved_coordinates") or (),
            transfer=bool(attribute(env, "allows_transfer")),
            is_live=True,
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
        """The subgoal horizon in steps: the profile's, else a tenth of an episode, 10 to 30."""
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
                "In latent_agents.wrappers, AsGoalEnv makes a goal env of a flat one, and "
                "FlattenGoals of one whose goals are dicts."
            )

    def spec(self, **kwargs: Any) -> EnvSpec:
        """Return how to make the env again, with any further arguments of ``gym.make``.

        Only registered ids are looked up, and only inert values are passed on, so a file gets no
        code run and no other file opened.
        """
        if self.env_id is None or self.env_id not in gym.registry:
            named = f"{self.env_id}, which is not registered here" if self.env_id else "no env id"
            raise ValueError(
                f"This model names {named}. "
                "Give it an env (--env ID or --env MODULE:ID on the command line)."
            )
        own = without_defaults(self.env_id, self.arguments)
        withheld = {name for name in own if not is_inert(own[name])} | {*self.unsaved_arguments}
        if missing := sorted(withheld - {"*", *kwargs}):
            raise ValueError(
                f"This model's {self.name} was made with {', '.join(missing)}, which a file "
                "cannot supply. Make the env in Python, or pass --env-kwargs."
            )
        arguments: Options = {name: decode(own[name]) for name in own.keys() - withheld}
        return env_spec(self.env_id, **arguments | {"max_episode_steps": self.time_limit} | kwargs)

    def make(self, **kwargs: Any) -> gym.Env:
        """Make the env of ``spec``."""
        return make_env(self.spec(**kwargs))

    def to_json(self) -> Json:
        """Return the task as plain values."""
        return {
            "env_id": self.env_id,
            "arguments": self.arguments,
            "unsaved_arguments": self.unsaved_arguments,
            "wrappers": self.wrappers,
            "achieved": self.achieved,
            "time_limit": self.time_limit and int(self.time_limit),
            "maze": self.maze and {"rows": self.maze.rows, "cell_size": self.maze.cell_size},
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
        }

    @classmethod
    def from_json(cls, values: Json) -> Self:
        """Invert ``to_json``."""
        maze = values["maze"]
        return cls(
            space_from_json(values["observation_space"]),
            space_from_json(values["action_space"]),
            values["env_id"],
            values["time_limit"],
            maze and Maze(tuple(maze["rows"]), maze["cell_size"]),
            dict(values["arguments"]),
            tuple(values["unsaved_arguments"]),
            tuple(values.get("wrappers", ())),
            tuple(values.get("achieved", ())),
        )

    @property
    def is_from_arrays(self) -> bool:
        """Whether the actions' bounds are only those that some data showed."""
        return not (self.is_live or self.env_id or self.time_limit)
