"""Mazes with more keys than one or two."""

import pytest
from dungeon import dungeon, success, wandering

import latent_agents as la

CHAIN = [
    "############",
    "#a.#b.#c.#d#",
    "#..#..#..#.#",
    "#.##A##B##C#",
    "#..........#",
    "#S.####D####",
    "#..#G......#",
    "############",
]
ROW = [
    "###########",
    "#a..b..c.d#",
    "#.#######.#",
    "#....S....#",
    "#.#########",
    "#.A.B.C.DG#",
    "###########",
]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [CHAIN, ROW])
def test_four_keys_are_fetched(rows):
    make = dungeon(rows, 600)
    planner = la.LandmarkPlanner.from_dataset(wandering(make(), 400), 0)
    assert [each.column for each in planner.graph.regions.contexts.variables] == [3, 4, 5, 6]
    assert success(make, planner, episodes=8) == 1
