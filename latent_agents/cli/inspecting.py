"""Commands that look at a model: evaluating, filming, plotting and describing it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import gymnasium as gym
import tyro
from tyro.conf import Positional

import latent_agents as la
from latent_agents.arrays import Json, Options
from latent_agents.cli.agents import FlatAgentFlags, imported
from latent_agents.cli.common import require_new_file, save_plot, show
from latent_agents.cli.envs import EnvFlags, FlatEnvFlags, Recipe, json_object
from latent_agents.cli.runs import RUNS
from latent_agents.interop.access import EnvSource, made
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFile, claim_file, refusing_damage, shipped_models

if TYPE_CHECKING:
    from latent_agents.interop.agents import AgentSource


@dataclass(frozen=True)
class Rollouts:
    """Who acts, where, and from which starts."""

    acting: FlatAgentFlags
    model: Positional[str | None] = None
    """The same as --agent."""
    planner: str | None = None
    """A planner file to use in place of the model's own."""
    plan: bool = True
    """--no-plan leaves the landmarks out."""
    env: str | None = None
    """A Gymnasium id, or MODULE:ID. By default the one that the model or planner was made for."""
    pairs: Literal["hard"] | None = None
    """Draw starts and goals from the tenth of a maze's pairs with the longest paths."""
    options: str | None = None
    """Options of reset as JSON, such as '{"task_id": 2}'."""
    seed: int = 0
    """Episode i uses seed + i."""

    def open(self, render_mode: str | None = None) -> tuple[AgentSource, gym.Env | Recipe]:
        """Return the agent and a source of its envs."""
        if (self.model is None) == (self.acting.agent is None):
            raise ValueError("Name one agent: a file, a shipped name, an SB3 zip or MODULE:NAME.")
        acting = replace(self.acting, agent=self.model or self.acting.agent)
        return acting.open(self.env, self.planner, self.plan, render_mode)

    def run(self, agent: AgentSource, env: EnvSource, episodes: int) -> Json:
        """Return the evaluation, as plain values."""
        options = json_object(self.options, "--options")
        result = la.evaluate(agent, env, episodes, self.seed, pairs=self.pairs, options=options)
        return result.to_json()


@dataclass(frozen=True)
class Drawing:
    """How goals are drawn."""

    coordinates: tuple[int, int] | None = None
    """The two goal coordinates to draw."""
    projection: str | None = None
    """MODULE:NAME of a function from goals to points."""
    names: tuple[str, ...] = ()
    """Of the goal's coordinates."""

    def keywords(self) -> Options:
        """Return these as ``plot`` and ``RecordPlanVideo`` take them."""
        projection = self.projection and imported(self.projection)
        return {
            "coordinates": self.coordinates,
            "projection": projection,
            "names": self.names or None,
        }


FlatRollouts = Annotated[Rollouts, tyro.conf.arg(name="")]
FlatDrawing = Annotated[Drawing, tyro.conf.arg(name="")]


def evaluate(rollouts: FlatRollouts, episodes: int = 100, json: bool = False) -> None:
    """Measure success, return and score, with 95% intervals.

    Args:
        rollouts: Who acts, and where.
        episodes: How many.
        json: Print the results as JSON, with each episode's record.
    """
    result = rollouts.run(*rollouts.open(), episodes)
    show(result if json else result | {"episodes": episodes}, json)


def record(
    rollouts: FlatRollouts,
    drawing: FlatDrawing,
    out: Path = RUNS / "videos",
    episodes: int = 1,
    size: int = 480,
    fps: float = 50,
    format: Literal["mp4", "gif"] = "mp4",
    camera: str | None = None,
    json: bool = False,
) -> None:
    """Film episodes with their plans drawn in.

    Args:
        rollouts: Who acts, and where.
        drawing: How goals are drawn.
        out: The folder for the clips. Those in it are kept.
        episodes: How many.
        size: The shorter side, in pixels.
        fps: Frames per second of playback. Each step is a frame.
        format: Of the clips.
        camera: The name of one of a MuJoCo env's cameras.
        json: Print the results as JSON.
    """
    from latent_agents.video.cameras import needs_render_mode
    from latent_agents.wrappers import RecordPlanVideo

    agent, source = rollouts.open()
    if needs_render_mode(env := made(source)):
        env.close()
        env = made(rollouts.open(render_mode="rgb_array")[1])
    looks = {"size": size, "fps": fps, "format": format, "camera": camera, **drawing.keywords()}
    with RecordPlanVideo(env, out, **looks) as recorder:
        result = rollouts.run(agent, recorder, episodes)
    show({"success_rate": result["success_rate"], "videos": recorder.paths}, json)


def plot(
    model: Positional[str],
    drawing: FlatDrawing,
    start: tuple[float, ...] = (),
    goal: tuple[float, ...] = (),
    env: str | None = None,
    making: FlatEnvFlags = EnvFlags(),  # noqa: B008
    options: str | None = None,
    seed: int = 0,
    out: Path | None = None,
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Draw a model's landmarks, its bridge and latent space, or its plan of changes.

    Args:
        model: A model or planner file, or a shipped name.
        drawing: How goals are drawn.
        start: With --goal, draws the route between the two.
        goal: Colours each landmark by its steps to this goal.
        env: Draws the plan for an episode of this Gymnasium id, or MODULE:ID.
        making: How that env is made.
        options: Of its reset, as JSON.
        seed: Of its reset.
        out: The picture, in any format that matplotlib knows. By default a new plan.png.
        overwrite: Replace that file if it exists.
        json: Print the results as JSON.
    """
    from latent_agents.wrappers import LandmarkSubgoalWrapper

    if out is not None:
        require_new_file(out, overwrite)
    source, episode = la.load(model), None
    if env or options or making != EnvFlags():
        bare = made(making.recipe(env, source.task, getattr(source, "achieved", None)))
        episode = (
            source.wrap(bare) if hasattr(source, "wrap") else LandmarkSubgoalWrapper(bare, source)
        )
        episode.reset(seed=seed, options=json_object(options, "--options") or None)
    ax = la.plot(source, episode, start=start or None, goal=goal or None, **drawing.keywords())
    save_plot(ax, out := out or claim_file(Path("plan.png")))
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
            "arguments": {k: v for k, v in task.arguments.items() if k != "maze_map"},
            "maze": maze,
            "time_limit": task.time_limit,
            **sections,
        },
        json,
    )
