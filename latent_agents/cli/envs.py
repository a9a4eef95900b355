"""The flags that say which env to use."""

import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import tyro
from gymnasium.envs.registration import EnvSpec

from latent_agents.arrays import Options
from latent_agents.envs.maze_file import maze_arguments, read_maze
from latent_agents.interop.access import env_spec, make_env
from latent_agents.interop.arguments import creator_of
from latent_agents.interop.sealed import Wrap
from latent_agents.interop.task import Task

type Recipe = EnvSpec | Callable[[], gym.Env]
"""Says how to make an env, so that any number of them can run at once."""


@dataclass(frozen=True)
class EnvFlags:
    """How the env is made."""

    env_kwargs: str | None = None
    """Arguments of gym.make as JSON, such as '{"reward_type": "dense"}'."""
    maze: Path | None = None
    """A maze file, whose walls replace the env's."""
    achieved: tuple[str, ...] = ()
    """Makes a goal env of a flat one: the indices of the achieved goal, such as 0 1 or 3:9. By
    default those that the model was trained with."""
    desired: tuple[str, ...] = ()
    """Where a flat env shows its goal: indices, or a key of reset's info. By default 'goal'."""
    fixed_goal: tuple[float, ...] = ()
    """The goal of a flat env that shows none."""
    radius: float | None = None
    """How close to the goal counts as reached in a flat env."""
    allow_transfer: bool = False
    """The env is meant to differ from the one that the model or run was made for."""

    def arguments(self, env_id: str) -> Options:
        """Return the arguments of ``gym.make`` that the flags give."""
        if self.maze and "maze_map" not in _own_arguments(env_id):
            raise ValueError("This env takes no --maze. Use a PointMaze or AntMaze id.")
        walls = maze_arguments(read_maze(self.maze), env_id) if self.maze else {}
        return walls | json_object(self.env_kwargs, "--env-kwargs")

    def goals(self, achieved: Sequence[int] | None = None) -> Options:
        """Return the arguments of ``AsGoalEnv`` that the flags give, if they ask for one."""
        chosen = read_indices(self.achieved) or achieved
        if chosen is None and not (self.desired or self.fixed_goal or self.radius):
            return {}
        if chosen is None or chosen == "auto" or self.radius is None:
            raise ValueError(
                "To make a goal env of a flat one, give --radius, and the indices of --achieved "
                "unless the model has them. Add --desired or --fixed-goal unless reset's info has "
                "the goal under 'goal'."
            )
        are_indices = any(word.lstrip("-")[:1].isdigit() for word in self.desired)
        shown = read_indices(self.desired) if are_indices else " ".join(self.desired) or "goal"
        desired = list(self.fixed_goal) or shown
        return {"achieved": list(chosen), "desired": desired, "radius": self.radius}

    def recipe(
        self,
        env_id: str | None,
        saved: Task | None = None,
        achieved: Sequence[int] | None = None,
        render_mode: str | None = None,
    ) -> Recipe:
        """Return the env that was asked for, or else the one that a model was made for."""
        more: Options = {"render_mode": render_mode} if render_mode else {}
        known = env_id and env_spec(env_id).id
        if known and (saved is None or saved.env_id != known):
            spec = env_spec(known, **self.arguments(known) | more)
        elif saved is not None and saved.wrappers and not known:
            raise ValueError(
                f"This model was made for {saved.name} under {', '.join(saved.wrappers)}, which a "
                "file cannot supply. Use Python, or register the wrapped env and pass --env "
                f"MODULE:ID. To run without them, pass --env {saved.env_id}."
            )
        elif saved is not None:
            spec = saved.spec(**self.arguments(saved.env_id) | more if saved.env_id else {})
        else:
            raise ValueError("Say which env to use, with --env ID.")
        if achieved and Task.of(spec).has_goals:  # It needs no AsGoalEnv.
            achieved = None
        return recipe_for(spec, self.goals(achieved), self.allow_transfer)


FlatEnvFlags = Annotated[EnvFlags, tyro.conf.arg(name="")]


def _own_arguments(env_id: str) -> set[str]:
    creator = creator_of(env_id)
    return {
        *gym.spec(env_id).kwargs,
        *(inspect.signature(creator).parameters if callable(creator) else ()),
    }


def recipe_for(spec: EnvSpec, goals: Options, allow_transfer: bool) -> Recipe:
    """Return a spec as it is, or under ``AsGoalEnv`` with these arguments and ``AllowTransfer``."""
    if not (goals or allow_transfer):
        return spec
    from latent_agents.wrappers import AllowTransfer, AsGoalEnv

    def make() -> gym.Env:
        env = AsGoalEnv(make_env(spec), **goals) if goals else make_env(spec)
        return AllowTransfer(env) if allow_transfer else env

    return make


def wrapped(recipe: Recipe, wrap: Wrap) -> Any:
    """Return a source of envs under a planner, which can still run several at once."""
    return (lambda: wrap(recipe())) if callable(recipe) else wrap(recipe)


def read_indices(words: Sequence[str]) -> list[int] | Literal["auto"] | None:
    """Read indices such as ``0 1``, ``0,1`` or ``3:9``, or the word ``auto``."""
    if not words or tuple(words) == ("auto",):
        return "auto" if words else None
    indices: list[int] = []
    try:
        for word in " ".join(words).strip("[]").replace(",", " ").split():
            indices += range(*map(int, word.split(":"))) if ":" in word else [int(word)]
    except ValueError, TypeError:
        raise ValueError(f"Expected indices such as 0 1 or 3:9, not {' '.join(words)}.") from None
    return indices


def json_object(text: str | None, flag: str) -> Options:
    """Read a flag's JSON object."""
    try:
        return {**json.loads(text or "{}")}
    except ValueError, TypeError:
        raise ValueError(
            f"""{flag} takes a JSON object such as '{{"a": 1}}', not {text}."""
        ) from None
