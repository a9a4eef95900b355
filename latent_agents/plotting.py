"""``plot``: a planner as a picture."""

import math
import os
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from latent_agents.interop.access import attribute
from latent_agents.interop.task import Task
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.loading import load
from latent_agents.planning import Plan, Planner
from latent_agents.video import colours
from latent_agents.video.goal_view import GoalView, Projection, coordinate_names, share_units
from latent_agents.video.plots import draw_graph, draw_latent_space, draw_maze, draw_route
from latent_agents.video.step_plot import draw_steps

_PANELS_IN_A_ROW, _MOST_CONTEXTS = 3, 12
_LEGEND: dict[str, Any] = {
    "facecolor": colours.FLOOR,
    "labelcolor": "white",
    "framealpha": 1,
    "fontsize": 8,
}


def plot(
    planner: object,
    env: gym.Env[object, object] | None = None,
    ax: Axes | None = None,
    *,
    start: ArrayLike | None = None,
    goal: ArrayLike | None = None,
    coordinates: Sequence[int] | None = None,
    projection: Projection | None = None,
    names: Sequence[str] | None = None,
) -> Axes:
    """Draw a graph of places, a bridge or a plan over changes, and return the (first) axes.

    Args:
        planner: A planner, an agent that has one, a path or a shipped name.
        env: Must be the planner's task. If it is wrapped and has been reset, its plans are drawn.
        ax: Where to draw. By default a new figure, with a panel for each context and for a
            bridge's latent space.
        start: With ``goal``, draws the route between the two.
        goal: Colours each landmark by its steps to this goal.
        coordinates: The two goal coordinates to draw. By default the first two, or the first
            principal components of a goal with more than three.
        projection: In place of those, maps goals ``(n, goal_size)`` to points ``(n, 2)``.
        names: Of the goal's coordinates, or of the projection's two.
    """
    if coordinates is not None and projection is not None:
        raise ValueError("Give either coordinates or a projection.")
    if start is not None and goal is None:
        raise ValueError("A route needs a goal as well as a start.")
    chosen = _planner_of(planner, needs_graph=goal is not None)
    task, plans = chosen.task, []
    task.require_goals("plot")
    if env is not None:
        task.check_matches(task := Task.of(env), "This planner")
        plans = list(attribute(env, "plans") or [])
    if isinstance(chosen, LandmarkPlanner) and goal is not None:
        plans = [_asked_plan(chosen, start, goal)]
    where = f" in {task.env_id}" if task.env_id else ""
    labels = coordinate_names(names, 2 if projection else task.goal_size)
    graph, plans = _graph_and_routes(chosen, plans)
    if steps := next((plan for plan in (*plans, graph) if plan.changes is not None), None):
        return _plot_steps(ax, steps, coordinate_names(names, task.goal_size), where)

    parts = [graph.landmarks, *(plan.anchors for plan in plans)]
    goals = np.vstack([np.empty((0, task.goal_size)), *(p for p in parts if p is not None)])
    labels = ["x", "y"] if names is None and (task.maze or projection) else labels
    if projection is None:
        view = GoalView.choose(goals, coordinates, labels)
    else:
        view = GoalView(projection, (labels[0], labels[1]))
    title = "A latent bridge" if graph.landmarks is None else f"{len(graph.landmarks):,} landmarks"
    panels = _open_panels(ax, graph, plans, title + where)
    for panel, _ in panels:
        if task.maze and projection is None and tuple(coordinates or (0, 1)) == (0, 1):
            draw_maze(panel, task.maze)
        elif len(goals) and share_units(np.ptp(view(goals), axis=0)):
            panel.set_aspect("equal")
    _draw_places(panels, graph, plans, view, own_figure=ax is None)
    return panels[0][0]


def _planner_of(source: object, needs_graph: bool) -> Planner:
    """Return an agent's planner: the graph under its bridge, if that is asked for or says more."""
    source = load(source) if isinstance(source, str | os.PathLike) else source
    under = getattr(source, "landmarks", None)
    if isinstance(under, LandmarkPlanner) and (needs_graph or under.kind == "changes"):
        return under
    planner = getattr(source, "planner", source)
    if not isinstance(planner, LandmarkPlanner if needs_graph else Planner):
        raise TypeError(f"A {type(source).__name__} has no planner to plot, or none with routes.")
    return planner


def _asked_plan(planner: LandmarkPlanner, start: ArrayLike | None, goal: ArrayLike) -> Plan:
    first, last = (np.asarray(goal if point is None else point, float) for point in (start, goal))
    if {first.shape, last.shape} != {(planner.task.goal_size,)}:
        raise ValueError(f"A start and a goal have {planner.task.goal_size} numbers each.")
    if start is None:
        return Plan(goal=last)
    route = planner.route(first, last)
    if planner.kind != "changes":
        return Plan(goal=last, position=first, route=route.subgoals if route else None)
    if route is None:
        raise ValueError(f"The planner finds no route from {first} to {last}.")
    follower, row = planner.graph.follower(1), np.zeros(1, int)
    follower.reset(row, [0])
    follower.subgoals(row, {"achieved_goal": first[None], "desired_goal": last[None]})
    return follower.plan(0)  # Unlike a route, it tells which coordinates each change is meant for.


def _graph_and_routes(planner: Planner, plans: list[Plan]) -> tuple[Plan, list[Plan]]:
    """Return the graph to draw, perhaps an empty one, and the plans to draw over it."""
    if any(plan.changes is not None for plan in plans):
        return Plan(), plans
    if isinstance(planner, LandmarkPlanner):
        return planner.overview(plans[0].goal if plans else None), plans
    if all(plan.latent_anchors is None for plan in plans):
        plans = [*plans, planner.overview()]
    return next((plan for plan in plans if plan.landmarks is not None), Plan()), plans


def _open_panels(
    ax: Axes | None, graph: Plan, plans: list[Plan], title: str
) -> list[tuple[Axes, int | None]]:
    """Return titled axes for goals, each with the context that it shows, or ``None`` for all."""
    if ax is not None:
        ax.set_title(title, parse_math=False)
        return [(ax, None)]
    contexts: list[int | None] = [None]
    if graph.contexts is not None and len(graph.context_names or ()) > 1:
        contexts = sorted(np.argsort(-np.bincount(graph.contexts))[:_MOST_CONTEXTS].tolist())
    bridges = [plan for plan in plans if plan.latent_anchors is not None][-1:]
    count = len(contexts) + len(bridges)
    across, down = min(count, _PANELS_IN_A_ROW), math.ceil(count / _PANELS_IN_A_ROW)
    width = 7 if count == 1 else 5
    figure = pyplot.figure(figsize=(width * across, 0.72 * width * down + 0.8), layout="compressed")
    panels = [figure.add_subplot(down, across, 1)]
    for index in range(1, len(contexts)):
        panels.append(
            figure.add_subplot(down, across, 1 + index, sharex=panels[0], sharey=panels[0])
        )
    for bridge in bridges:
        draw_latent_space(figure.add_subplot(down, across, count), bridge)
    for panel, context in zip(panels, contexts, strict=True):
        name = title if context is None else (graph.context_names or ())[context]
        panel.set_title(name, parse_math=False)
    if contexts != [None]:
        figure.suptitle(f"{title}, by context", parse_math=False)
    return list(zip(panels, contexts, strict=True))


def _draw_places(
    panels: list[tuple[Axes, int | None]],
    graph: Plan,
    plans: list[Plan],
    view: GoalView,
    own_figure: bool,
) -> None:
    coloured, entries = None, dict[str, Artist]()
    for panel, context in panels:
        if graph.landmarks is not None:
            shown = np.full(len(graph.landmarks), context is None) | (
                np.asarray(graph.contexts) == context
            )
            coloured = draw_graph(panel, graph, view, shown)
        for plan in plans:
            is_here = context is None or plan.context in (None, context)
            draw_route(panel, plan if is_here else Plan(goal=plan.goal), view)
        panel.set_facecolor(colours.FLOOR)
        panel.set_xlabel(view.labels[0], parse_math=False)
        panel.set_ylabel(view.labels[1], parse_math=False)
        handles, labels = panel.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    first = panels[0][0]
    if coloured is not None:
        first.figure.colorbar(
            coloured, ax=[panel for panel, _ in panels], label="Steps to the goal"
        )
    if own_figure:
        first.figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=6, **_LEGEND
        )
    else:
        first.legend(**_LEGEND)


def _plot_steps(ax: Axes | None, plan: Plan, names: list[str], where: str) -> Axes:
    count = len(plan.changes) if plan.changes is not None else 0
    size = (max(6, 1.5 + 0.45 * len(names)), 2.4 + 0.3 * count)
    ax = ax or pyplot.figure(figsize=size, layout="constrained").add_subplot()
    draw_steps(ax, plan, names)
    ax.set_title(f"A plan of {count} change{'s' * (count != 1)}{where}", parse_math=False)
    return ax
