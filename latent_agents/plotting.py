"""``plot``: a planner as a picture."""

import os
from typing import Any

import gymnasium as gym
from matplotlib import pyplot
from matplotlib.axes import Axes

from latent_agents.interop.access import attribute
from latent_agents.interop.task import Task
from latent_agents.loading import load
from latent_agents.planning import Planner
from latent_agents.video.plots import draw_latent_space, draw_maze, draw_plan


def plot(planner: Any, env: gym.Env[Any, Any] | None = None, ax: Axes | None = None) -> Axes:
    """Draw a planner from above, and return the axes.

    Args:
        planner: A planner, an agent that has one, a path or a shipped name.
        env: Must be the planner's task. If it is wrapped and has been reset, its plans are drawn.
        ax: Where to draw. By default a new figure, which for a bridge also shows its latent space.
    """
    source = load(planner) if isinstance(planner, str | os.PathLike) else planner
    planner = getattr(source, "planner", source)
    if not isinstance(planner, Planner):
        raise TypeError(f"A {type(source).__name__} has no planner to plot.")
    planner.task.require_goals("plot")
    task, plans = planner.task, [planner.overview()]
    if env is not None:
        task = Task.of(env)
        planner.task.check_matches(task, "This planner")
        plans += attribute(env, "plans") or []
    bridges = [plan for plan in plans if plan.latent_anchors is not None]
    plans = [plan for plan in plans if plan.latent_anchors is None] + bridges[-1:]

    if ax is None:
        panels = 1 + bool(bridges)
        axes = pyplot.subplots(
            1, panels, figsize=(7 * panels, 5.5), layout="constrained", squeeze=False
        )[1][0]
        ax = axes[0]
        if bridges:
            draw_latent_space(axes[1], bridges[-1])
    if task.maze is not None:
        draw_maze(ax, task.maze)
    for plan in plans:
        draw_plan(ax, plan)
    ax.set_title(repr(planner), parse_math=False)
    return ax
