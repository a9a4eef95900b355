"""``plot``: a planner as a picture."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from latent_agents.arrays import Array
from latent_agents.interop.access import attribute
from latent_agents.interop.matching import check_matches
from latent_agents.interop.task import Task
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.loading import load
from latent_agents.planning import Plan, Planner
from latent_agents.video import colours
from latent_agents.video.context_routes import part_in_context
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
    start: ArrayLike | Mapping[str, ArrayLike] | None = None,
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
        start: With ``goal``, draws the route between the two. It is an achieved goal, or a whole
            observation, which also tells the context.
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
        check_matches(task, task := Task.of(env), "This planner")
        plans = list(attribute(env, "plans") or [])
    if isinstance(chosen, LandmarkPlanner) and goal is not None:
        plans = [_asked_plan(chosen, start, goal)]
    where = f" in {task.env_id}" if task.env_id else ""
    labels = coordinate_names(names, 2 if projection else task.goal_size)
    graph, plans = _graph_and_routes(chosen, plans)
    if steps := next((plan for plan in (*plans, graph) if plan.changes is not None), None):
        is_example = steps is graph  # Nobody chose its start, which is taken from the data.
        return _plot_steps(ax, steps, coordinate_names(names, task.goal_size), where, is_example)

    parts = [graph.landmarks, *(plan.anchors for plan in plans)]
    goals = np.vstack([np.empty((0, task.goal_size)), *(p for p in parts if p is not None)])
    labels = ["x", "y"] if names is None and (task.maze or projection) else labels
    if projection is None:
        view = GoalView.choose(goals, coordinates, labels)
    else:
        view = GoalView(projection, (labels[0], labels[1]))
    title = f"A latent bridge{where}"
    if graph.landmarks is not None:
        title = f"{len(graph.landmarks) // len(graph.context_names or [None]):,} landmarks{where}"
    if start is not None and plans[0].route is None:
        title = f"No route among {title}"
    ranges = np.ptp(view(goals), axis=0) if len(goals) else np.zeros(2)
    to_scale = bool(ranges.all()) and share_units(ranges)
    shape = ranges if to_scale and graph.landmarks is not None else np.array([4, 3])
    panels = _open_panels(ax, graph, plans, title, shape)
    for panel, _ in panels:
        if task.maze and projection is None and tuple(coordinates or (0, 1)) == (0, 1):
            draw_maze(panel, task.maze)
        elif to_scale:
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


def _asked_plan(
    planner: LandmarkPlanner, start: ArrayLike | Mapping[str, ArrayLike] | None, goal: ArrayLike
) -> Plan:
    seen = (
        start if isinstance(start, Mapping) else {"achieved_goal": goal if start is None else start}
    )
    first, last = np.asarray(seen.get("achieved_goal", ()), float), np.asarray(goal, float)
    if {first.shape, last.shape} != {(planner.task.goal_size,)}:
        raise ValueError(f"A start and a goal have {planner.task.goal_size} numbers each.")
    if start is None:
        return Plan(goal=last)
    route, follower = planner.route(seen, last), planner.follow(seed=0)
    follower.subgoal({**seen, "achieved_goal": first, "desired_goal": last})
    plan = follower.plan or Plan()  # It also knows the context, and what each change moves.
    if plan.changes is None:
        subgoals = route.subgoals if route else None
        return Plan(goal=last, position=first, route=subgoals, context=plan.context)
    if route is None:
        raise ValueError(f"The planner finds no route from {first} to {last}.")
    return plan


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
    ax: Axes | None, graph: Plan, plans: list[Plan], title: str, shape: Array
) -> list[tuple[Axes, int | None]]:
    """Return titled axes for goals, each with the context that it shows, or ``None`` for all.

    A new figure leaves room for panels whose width and height are in the ratio of ``shape``.
    """
    if ax is not None:
        ax.set_title(title, parse_math=False)
        return [(ax, None)]
    contexts: Sequence[int | None] = [None]
    if graph.contexts is not None and len(graph.context_names or ()) > 1:
        contexts = sorted(np.argsort(-np.bincount(graph.contexts))[:_MOST_CONTEXTS].tolist())
    bridges = [plan for plan in plans if plan.latent_anchors is not None][-1:]
    count = len(contexts) + len(bridges)
    across, down = min(count, _PANELS_IN_A_ROW), math.ceil(count / _PANELS_IN_A_ROW)
    width, height = (
        (5.2 if count == 1 else 4.2) * shape / shape.max()
    )  # Inches, as are the margins.
    size = max(7.5, (width + 0.7) * across + 1), (height + 1) * down + 0.6 + 0.6 * (count > 1)
    figure = pyplot.figure(figsize=size, layout="compressed")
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
            draw_route(panel, part_in_context(plan, graph, context), view)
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
        first.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), ncols=3, **_LEGEND)


def _plot_steps(
    ax: Axes | None, plan: Plan, names: list[str], where: str, is_example: bool
) -> Axes:
    count = len(plan.changes) if plan.changes is not None else 0
    size = (max(6, 1.5 + 0.45 * len(names)), 2.4 + 0.3 * count)
    ax = ax or pyplot.figure(figsize=size, layout="constrained").add_subplot()
    draw_steps(ax, plan, names)
    title = f"{'An example' if is_example else 'A'} plan of {count} change{'s' * (count != 1)}"
    ax.set_title(title + where, parse_math=False)
    return ax
