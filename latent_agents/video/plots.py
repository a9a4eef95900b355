"""Still pictures of mazes, landmark graphs and bridges."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

from latent_agents.arrays import Array
from latent_agents.envs.maze import Maze
from latent_agents.planning import Plan
from latent_agents.video import colours
from latent_agents.video.overlay import principal_plane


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


def draw_plan(ax: Axes, plan: Plan) -> None:
    """Draw whichever parts a plan has, by the first two coordinates of its goals."""
    ax.set_facecolor(colours.FLOOR)
    if plan.anchors is not None and plan.latent_anchors is not None:
        _dots(ax, _flat(plan.anchors), 8, _latent_plane(plan)[0][:, 0])
    if plan.landmarks is not None:
        landmarks = _flat(plan.landmarks)
        if plan.edges is not None:
            edges = LineCollection(
                list(landmarks[plan.edges]), colors=colours.LANDMARK, lw=0.5, alpha=0.25
            )
            ax.add_collection(edges)
        _dots(ax, landmarks, 10, colours.LANDMARK)
    for points, colour in ((plan.route, colours.ROUTE), (plan.bridge, colours.BRIDGE)):
        if points is not None:
            ax.plot(*_flat(points).T, ".-", color=colour, zorder=3)
    for point, colour in ((plan.subgoal, colours.SUBGOAL), (plan.goal, colours.GOAL)):
        if point is not None:
            _dots(ax, _flat(point[None]), 80, colour)


def draw_latent_space(ax: Axes, plan: Plan) -> None:
    """Draw the latents of visited goals, in ``draw_plan``'s colours, and the bridge among them."""
    anchors, plane = _latent_plane(plan)
    _dots(ax, anchors, 8, anchors[:, 0])
    if plan.latent_bridge is not None:
        ax.plot(*(plan.latent_bridge @ plane).T, ".-", color=colours.BRIDGE)
    ax.set(
        facecolor=colours.FLOOR,
        aspect="equal",
        title="Latent space: first two principal components",
    )


def _dots(ax: Axes, points: Array, size: float, colour: str | Array) -> None:
    ax.scatter(points[:, 0], points[:, 1], s=size, c=colour, zorder=2 + size / 40)


def _latent_plane(plan: Plan) -> tuple[Array, Array]:
    assert plan.latent_anchors is not None
    plane = principal_plane(plan.latent_anchors)
    return plan.latent_anchors @ plane, plane


def _flat(goals: Array) -> Array:
    return np.pad(goals, ((0, 0), (0, 1)))[:, :2]
