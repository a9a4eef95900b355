"""Still pictures of mazes, graphs of places and bridges."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from PIL import Image
from scipy.sparse import csr_array

from latent_agents.arrays import Array
from latent_agents.envs.maze import Maze
from latent_agents.planning import Plan
from latent_agents.video import colours
from latent_agents.video.goal_view import GoalView, principal_plane

_MOST_JUMPS = 200
_LATENTS = ListedColormap(colormaps["viridis"](np.linspace(0.3, 1)))  # None as dark as the floor.
_ARROWS: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1.15, "width": 0.003}
_ARCS: dict[str, Any] = {"arrowstyle": "->", "connectionstyle": "arc3,rad=0.2", "mutation_scale": 9}


def draw_maze(ax: Axes, maze: Maze) -> None:
    """Draw the walls from above, in the env's own coordinates."""
    height, width = np.array(maze.walls.shape) * maze.cell_size / 2
    shades = ListedColormap([colours.FLOOR, colours.WALL])
    ax.imshow(maze.walls, shades, vmin=0, vmax=1, extent=(-width, width, -height, height))


def maze_picture(maze: Maze, size: tuple[int, int]) -> tuple[Image.Image, Callable[[Array], Array]]:
    """Return ``draw_maze``'s drawing as a frame, and the map from its points to pixels."""
    figure = Figure(size, dpi=1, facecolor=colours.FLOOR)
    canvas, ax = FigureCanvasAgg(figure), figure.add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    draw_maze(ax, maze)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    return picture, lambda points: ax.transData.transform(points) * (1, -1) + (0, size[1])


def draw_graph(ax: Axes, graph: Plan, view: GoalView, shown: Array) -> PathCollection | None:
    """Draw the ``shown`` landmarks and their edges. Return the dots, if steps colour them."""
    assert graph.landmarks is not None
    points = view(graph.landmarks)
    if graph.edges is not None and len(graph.edges):
        _draw_edges(ax, graph, points, shown)
    steps = graph.steps_to_goal
    if steps is None:
        _dots(ax, points[shown], 10, colours.LANDMARK, "Landmark")
        return None
    joined = np.isfinite(steps)
    dots = _dots(ax, points[shown & joined], 18, steps[shown & joined], "Landmark")
    dots.set(cmap="cool", clim=(0, steps[joined].max(initial=1)))
    _dots(ax, points[shown & ~joined], 14, colours.LANDMARK, "No route to the goal", "x")
    return dots


def draw_route(ax: Axes, plan: Plan, view: GoalView) -> None:
    """Draw whichever of a bridge, a route and its ends a plan has."""
    if plan.anchors is not None and plan.latent_anchors is not None:
        shades = plan.latent_anchors @ principal_plane(plan.latent_anchors)[:, 0]
        dots = _dots(ax, view(plan.anchors), 8, shades, "Visited goal, coloured by its latent")
        dots.set(cmap=_LATENTS, zorder=1.5)
    for goals, colour, label in (
        (plan.route, colours.ROUTE, "Route"),
        (plan.bridge, colours.BRIDGE, "Bridge"),
    ):
        if goals is not None:
            points, known = np.full((len(goals), 2), np.nan), np.isfinite(goals).all(axis=1)
            if known.any():  # A projection is never given NaN, which stands for a gap.
                points[known] = view(goals[known])
            ax.plot(*points.T, ".-", color=colour, zorder=3, label=label)
    if plan.position is not None and plan.route is not None:
        ax.plot(*view(np.vstack([plan.position, plan.route[:1]])).T, color=colours.ROUTE, zorder=3)
    for goal, colour, label in (
        (plan.position, colours.AGENT, "Start" if plan.subgoal is None else "Agent"),
        (plan.subgoal, colours.SUBGOAL, "Subgoal"),
        (plan.goal, colours.GOAL, "Goal"),
    ):
        if goal is not None:
            _dots(ax, view(goal), 80, colour, label)


def draw_latent_space(ax: Axes, plan: Plan) -> None:
    """Draw the latents of visited goals, in ``draw_route``'s colours, and the bridge among them."""
    assert plan.latent_anchors is not None
    plane = principal_plane(plan.latent_anchors)
    anchors = plan.latent_anchors @ plane
    _dots(ax, anchors, 8, anchors[:, 0], "_nolegend_").set(cmap=_LATENTS)
    if plan.latent_bridge is not None:
        ax.plot(*(plan.latent_bridge @ plane).T, ".-", color=colours.BRIDGE, zorder=3)
    ax.set(facecolor=colours.FLOOR, aspect="equal", title="The latent space")
    ax.set(xlabel="First principal component", ylabel="Second principal component")


def _draw_edges(ax: Axes, graph: Plan, points: Array, shown: Array) -> None:
    assert graph.edges is not None
    edges = graph.edges
    starts, ends = edges.T.astype(np.int64)
    inside, leaving = shown[starts] & shown[ends], shown[starts] & ~shown[ends]
    jumps = np.zeros(len(edges), bool) if graph.jumps is None else graph.jumps
    # An edge is not one-way for a reader where another edge or two lead back.
    joined = csr_array((np.ones(len(edges)), (starts, ends)), shape=(len(points),) * 2)
    both_ways = (joined + joined @ joined)[ends, starts] > 0
    lines = list(points[np.unique(np.sort(edges[inside & both_ways & ~jumps]), axis=0)])
    ax.add_collection(
        LineCollection(lines, color=colours.LANDMARK, lw=0.5, alpha=0.4, label="Edge")
    )
    if len(one_way := points[edges[inside & ~both_ways & ~jumps]]):
        tails, heads = one_way[:, 0].T, one_way[:, 1].T
        ax.quiver(*tails, *heads - tails, color=colours.ONE_WAY, **_ARROWS)
        ax.plot([], [], "->", color=colours.ONE_WAY, lw=0.8, ms=4, label="One-way edge")
    for tail, head in points[edges[inside & jumps][:_MOST_JUMPS]]:
        ax.add_patch(FancyArrowPatch(tail, head, color=colours.JUMP, lw=0.8, ls="--", **_ARCS))
    if (inside & jumps).any():
        ax.plot([], [], "-->", color=colours.JUMP, lw=0.8, ms=4, label="Jump")
    _dots(ax, points[np.unique(starts[leaving])], 45, "white", "Way to another context", "*")


def _dots(
    ax: Axes, points: Array, size: float, colour: str | Array, label: str, marker: str = "o"
) -> PathCollection:
    label = label if len(points) else "_nolegend_"
    across, up = points.T
    return ax.scatter(across, up, size, colour, marker=marker, label=label, zorder=2 + size / 40)
