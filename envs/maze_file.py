"""Users' own mazes: a text file of ``#`` and ``.``, or a JSON list of rows."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from latent_agents.envs.maze import Maze

MAX_SIDE = 41

_MAX_BYTES = 100_000
_SYMBOLS = {"#": "#", ".": ".", 1: "#", 0: "."}
_STEPS_PER_MOVE = 800 / 19  # The large maze's time limit, and its longest path.


def read_maze(path: Path) -> Maze:
    """Read a maze whose border is wall and whose free cells are all joined."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(
            f"{path} is too large for a maze of at most {MAX_SIDE} x {MAX_SIDE} cells."
        )
    try:
        text = path.read_text(encoding="utf-8-sig")
        is_json = text.lstrip().startswith("[")
        given = json.loads(text) if is_json else [line.strip() for line in text.splitlines()]
    except ValueError as error:
        raise ValueError(
            f"{path} cannot be read ({error}). Save it as UTF-8 text or JSON."
        ) from None
    unit = "row" if is_json else "line"
    places, rows = [], list[str]()
    for number, row in enumerate(given, 1):
        place = f"{path}, {unit} {number}"
        if not isinstance(row, str | list) or not all(
            isinstance(c, str | int | float) and c in _SYMBOLS for c in row
        ):
            raise ValueError(
                f"{place}: use only # (wall) and . (free), or 1 and 0 in JSON: {row!r}"
            )
        if row and rows and len(row) != len(rows[0]):
            raise ValueError(f"{place}: {len(row)} cells, but the first row has {len(rows[0])}.")
        if row:
            places.append(place)
            rows.append("".join(_SYMBOLS[cell] for cell in row))
    if "".join(rows).count(".") < 2 or max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(
            f"{path} needs two free cells or more, in at most {MAX_SIDE} x {MAX_SIDE}."
        )

    maze = Maze(tuple(rows))
    for row, column in maze.free_cells:
        if row in (0, len(rows) - 1) or column in (0, len(rows[0]) - 1):
            raise ValueError(
                f"{places[row]}: the border is open at column {column + 1}. Put a # there."
            )
    joined = np.isfinite(maze.path_lengths)
    for index in np.flatnonzero(~joined[joined.sum(axis=1).argmax()]):
        row, column = maze.free_cells[index]
        raise ValueError(
            f"{places[row]}: the cell at column {column + 1} is cut off. Join or fill it."
        )
    return maze


def maze_arguments(maze: Maze) -> dict[str, Any]:
    """Return ``gym.make`` arguments for a maze, with a time limit in proportion to its paths."""
    time_limit = max(300, math.ceil(_STEPS_PER_MOVE * maze.path_lengths.max()))
    return {"maze_map": maze.to_map(), "max_episode_steps": time_limit}
