"""Commands that look at a model: evaluating, filming, plotting and describing it."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import gymnasium as gym
import tyro
from tyro.conf import Positional

import latent_agents as la
from latent_agents.cli.common import RUNS, open_env, require_new_file, show
from latent_agents.interop.task import Task
from latent_agents.storage import (
    ModelFile,
    atomic_path,
    claim_file,
    locate,
    refusing_damage,
    shipped_models,
)


def open_agent(
    source: str, planner: str | None, env_id: str | None, maze: Path | None, plan: bool = True
) -> tuple[Any, gym.Env[Any, Any]]:
    """Return an agent, and its env under the given planner, its own, or none."""
    from latent_agents.interop.sb3_zip import load_sb3_zip
    from latent_agents.planning import Planner
    from latent_agents.wrappers import GoalBridgeWrapper, LandmarkSubgoalWrapper

    chosen = None if planner is None else ModelFile.read(planner)
    if zipfile.is_zipfile(locate(source)):
        env = open_env(env_id, maze, Task.from_json(chosen.task) if chosen else None)
        agent: Any = load_sb3_zip(source, Task.of(env))
    else:
        agent = la.load(source)
        if isinstance(agent, Planner):
            raise ValueError(
                f"{source} holds a planner alone. Give it as --planner, with an --agent."
            )
        env = open_env(env_id, maze, agent.task)
        agent.task.check_matches(Task.of(env), "This model")

    if plan and planner is None:
        return agent, agent.wrap(env) if hasattr(agent, "wrap") else env
    if plan and planner is not None and chosen is not None:
        has_landmarks = "landmarks" in chosen.sections
        env = (
            LandmarkSubgoalWrapper(env, planner)
            if has_landmarks
            else GoalBridgeWrapper(env, planner, "goal")
        )
    if isinstance(agent, la.DecisionTransformer):  # A decoder cannot act without its own inputs.
        env = (
            GoalBridgeWrapper(env, agent.planner) if isinstance(agent, la.CLaP) else agent.wrap(env)
        )
    return agent, env


@dataclass(frozen=True)
class Rollouts:
    """Who acts, where, and from which starts."""

    model: Positional[str | None] = None
    """A model file or a shipped name."""
    agent: str | None = None
    """The same, or an SB3 zip, which is not unpickled."""
    planner: str | None = None
    """A planner file to use in place of the model's own."""
    plan: bool = True
    """--no-plan leaves the landmarks out."""
    env: str | None = None
    """A Gymnasium id. By default the one that the model or planner was made for."""
    maze: Path | None = None
    """A maze file, whose walls replace the env's."""
    pairs: Literal["hard"] | None = None
    """Draw starts and goals from the tenth of a maze's pairs with the longest paths."""
    seed: int = 0
    """Episode i uses seed + i."""

    def open(self) -> tuple[Any, gym.Env[Any, Any]]:
        """Return the agent and its env."""
        source = self.model or self.agent
        if source is None or (self.model and self.agent):
            raise ValueError("Name one model: a file, a shipped name, or --agent with an SB3 zip.")
        return open_agent(source, self.planner, self.env, self.maze, self.plan)


FlatRollouts = Annotated[Rollouts, tyro.conf.arg(name="")]


def evaluate(rollouts: FlatRollouts, episodes: int = 100, json: bool = False) -> None:
    """Measure success, return and score, with 95% intervals.

    Args:
        rollouts: Who acts, and where.
        episodes: How many.
        json: Print the results as JSON, with each episode's record.
    """
    result = la.evaluate(*rollouts.open(), episodes, rollouts.seed, pairs=rollouts.pairs).to_json()
    show(result if json else result | {"episodes": episodes}, json)


def record(
    rollouts: FlatRollouts,
    out: Path = RUNS / "videos",
    episodes: int = 1,
    size: int = 480,
    fps: float = 50,
    format: Literal["mp4", "gif"] = "mp4",
    json: bool = False,
) -> None:
    """Film episodes with their plans drawn in.

    Args:
        rollouts: Who acts, and where.
        out: The folder for the clips. Those in it are kept.
        episodes: How many.
        size: Width and height in pixels.
        fps: Frames per second of playback. Each step is a frame.
        format: Of the clips.
        json: Print the results as JSON.
    """
    from latent_agents.wrappers import RecordPlanVideo

    agent, env = rollouts.open()
    with RecordPlanVideo(env, out, size=size, fps=fps, format=format) as recorder:
        result = la.evaluate(agent, recorder, episodes, rollouts.seed, pairs=rollouts.pairs)
    show({"success_rate": result.success_rate, "videos": recorder.paths}, json)


def plot(
    model: Positional[str], out: Path | None = None, overwrite: bool = False, json: bool = False
) -> None:
    """Draw a model's landmarks, or its bridge and latent space.

    Args:
        model: A model or planner file, or a shipped name.
        out: The picture, in any format that matplotlib knows. By default a new plan.png.
        overwrite: Replace that file if it exists.
        json: Print the results as JSON.
    """
    if out is not None:
        require_new_file(out, overwrite)
    figure = la.plot(model).figure
    with atomic_path(out := out or claim_file(Path("plan.png"))) as draft:
        figure.savefig(draft, dpi=150, format=out.suffix[1:] or "png")
    show({"plot": out}, json)


def info(model: Positional[str | None] = None, json: bool = False) -> None:
    """Describe a model file, or list the shipped models.

    Args:
        model: A model or planner file, or a shipped name.
        json: Print the results as JSON.
    """
    if model is None:
        show({"version": la.__version__, "shipped_models": shipped_models()}, json)
        return
    file = ModelFile.read(model)
    with refusing_damage(model):
        task = Task.from_json(file.task)
    sections = {
        name: {
            "numbers": sum(array.size for array in section.arrays.values()),
            **{key: section.settings.get(key) for key in ("num_timesteps", "report", "config")},
        }
        for name, section in file.sections.items()
    }
    maze = task.maze and "{} x {} cells".format(*task.maze.walls.shape)
    show(
        {
            "kind": file.kind,
            "env": task.env_id,
            "maze": maze,
            "time_limit": task.time_limit,
            **sections,
        },
        json,
    )
