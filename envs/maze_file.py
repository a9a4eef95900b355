"""Users' own mazes, from rows of text, CSV, or a Python or JSON list."""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np

from latent_agents.arrays import Options
from latent_agents.envs.maze import Maze, MazeMap

MAX_SIDE = 41

_MAX_BYTES = 100_000
_CELLS: dict[str | float, int | str] = {"#": 1, 1: 1, ".": 0, 0: 0, "r": "r", "g": "g", "c": "c"}


@dataclass(frozen=True)
class MarkedMaze(Maze):
    """A maze whose free cells may be for starts (``r``), for goals (``g``) or for both (``c``)."""

    cells: tuple[tuple[int | str, ...], ...] = ()

    def to_map(self) -> MazeMap:
        """Return the ``maze_map`` argument of a Gymnasium-Robotics maze, with the marks."""
        return [list(row) for row in self.cells]


def read_maze(path: Path) -> MarkedMaze:
    """Read a maze whose border is wall and whose free cells are all joined."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is too large for a maze of {MAX_SIDE} x {MAX_SIDE} cells.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        given = list(_listed_rows(text) if "[" in text else _plain_rows(text))
    except (ValueError, SyntaxError) as error:
        raise ValueError(
            f"{path} cannot be read ({error}). Save it in UTF-8, as rows or as one list of rows."
        ) from None
    places = [f"{path}, {place}" for place, _ in given]
    rows = [tuple(_cell(word, f"{path}, {place}") for word in row) for place, row in given]
    for place, row in zip(places, rows, strict=True):
        if len(row) != len(rows[0]):
            raise ValueError(f"{place}: {len(row)} cells, but the first row has {len(rows[0])}.")
    free = [cell for row in rows for cell in row if cell != 1]
    if len(free) < 2 or max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(
            f"{path} needs two free cells or more, in at most {MAX_SIDE} x {MAX_SIDE}."
        )
    # Gymnasium-Robotics would look for ever for a start apart from the goal, or find none.
    if (free.count("c") == 1 and "r" not in free) or set(free) in ({"r"}, {"g"}):
        raise ValueError(f"{path} needs a start (r) and a goal (g) in different cells.")
    maze = MarkedMaze(Maze.from_map(rows).rows, cells=tuple(rows))
    _require_closed_and_joined(maze, places)
    return maze


def maze_arguments(maze: Maze, env_id: str = "PointMaze_Large-v3") -> Options:
    """Return the ``gym.make`` arguments that put an id's body in a maze.

    Each move of the longest path gets as many steps as in the id's own maze, and an episode no
    fewer than the body has under any id.
    """
    spec, arguments = gym.spec(env_id), {"maze_map": maze.to_map()}
    if not spec.max_episode_steps or "maze_map" not in spec.kwargs:
        return arguments
    own = Maze.from_map(spec.kwargs["maze_map"]).path_lengths
    paced = spec.max_episode_steps * maze.path_lengths.max() / own[np.isfinite(own)].max()
    least = min(
        other.max_episode_steps
        for other in gym.registry.values()
        if other.entry_point == spec.entry_point and other.max_episode_steps
    )
    return {**arguments, "max_episode_steps": max(least, math.ceil(paced))}


def _plain_rows(text: str) -> Iterator[tuple[str, list[str]]]:
    for number, line in enumerate(text.splitlines(), 1):
        if words := re.findall(r"""[^\s,;"']+""", line):
            yield f"line {number}", words if len(words) > 1 else list(words[0])


def _listed_rows(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the rows of the one list in some Python or JSON, which is parsed and never run."""
    lists = list(_outermost_lists(ast.parse(text.strip())))
    if len(lists) != 1:
        raise ValueError(f"it holds {len(lists)} lists")
    for number, row in enumerate(lists[0].elts, 1):
        if isinstance(row, ast.List | ast.Tuple):
            yield f"row {number}", [ast.unparse(cell).strip("'") for cell in row.elts]
        else:
            yield f"row {number}", list(ast.unparse(row).strip("'"))


def _outermost_lists(node: ast.AST) -> Iterator[ast.List | ast.Tuple]:
    if isinstance(node, ast.List | ast.Tuple):
        yield node
    else:
        for child in ast.iter_child_nodes(node):
            yield from _outermost_lists(child)


def _cell(word: str, place: str) -> int | str:
    key: str | float = word.lower()
    with suppress(ValueError):
        key = float(word)
    if key not in _CELLS:
        raise ValueError(
            f"{place}: use only # or 1 (wall), . or 0 (free), r (start), g (goal) and c (both), "
            f"not {word!r}."
        )
    return _CELLS[key]


def _require_closed_and_joined(maze: Maze, places: list[str]) -> None:
    height, width = maze.walls.shape
    for row, column in maze.free_cells:
        if row in (0, height - 1) or column in (0, width - 1):
            raise ValueError(
                f"{places[row]}: the border is open at column {column + 1}. Put a wall there."
            )
    joined = np.isfinite(maze.path_lengths)
    for index in np.flatnonzero(~joined[joined.sum(axis=1).argmax()]):
        row, column = maze.free_cells[index]
        raise ValueError(
            f"{places[row]}: the cell at column {column + 1} is cut off. Join or fill it."
        )
