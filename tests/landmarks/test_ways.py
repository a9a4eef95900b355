"""Edges that are one-way, that jump, that only sometimes work, or that need a key."""

import gymnasium as gym
import numpy as np
import pytest
from dungeon import Dungeon, Steering, dungeon, success, wandering

import latent_agents as la

KEYS = ["#########", "#a..#..b#", "###.#.###", "#...A...#", "#.#####B#", "#.S.#G..#", "#########"]
LEVER = ["#########", "#S..-../#", "#.###.###", "#.#G+...#", "#.#######", "#......a#", "#########"]
ONE_WAY = ["#######", "#.G...#", "#.###.#", "#v###.#", "#.###.#", "#.S...#", "#######"]
TRAPDOOR = [
    "#########",
    "#S..?.1G#",
    "#.#####.#",
    "#.......#",
    "#########",
    "#2......#",
    "#########",
]
SLIPPERY = [row.replace(".?.1", "~~..") for row in TRAPDOOR]
LIFT = ["#########", "#S.....?#", "#########", "#1.....G#", "#########"]


def fitted(rows, episodes=200, **settings):
    return la.LandmarkPlanner.from_dataset(wandering(dungeon(rows)(), episodes), 0, **settings)


def tiles_on(route, rows):
    return {rows[row][column] for row, column in np.rint(route.subgoals).astype(int)}


@pytest.mark.slow
def test_a_one_way_passage_is_taken_only_its_way():
    planner, where = fitted(ONE_WAY), Dungeon(ONE_WAY).where
    down, up = planner.route(where("G"), where("S")), planner.route(where("S"), where("G"))
    assert down.subgoals[:, 1].max() < 2.5 and up.subgoals[:, 1].max() > 4.5
    assert success(dungeon(ONE_WAY, 70), planner) == 1  # There is no time to try the wrong way.
    assert len(planner.landmarks) == len(np.unique(planner.landmarks, axis=0))  # No context.


@pytest.mark.parametrize("rows", [TRAPDOOR, SLIPPERY])
@pytest.mark.slow
def test_a_short_way_that_may_end_in_a_trap_is_avoided(rows):
    planner, where = fitted(rows), Dungeon(rows).where
    assert success(dungeon(rows), None) < 0.8
    assert success(dungeon(rows), planner) == 1
    assert planner.route(where("2"), where("G")) is None


def test_no_detour_is_so_long_that_a_trap_is_risked():
    rows = [*TRAPDOOR[:2], *TRAPDOOR[2:3] * 30, *TRAPDOOR[3:]]
    planner, where = fitted(rows, leg_steps=4), Dungeon(rows).where
    assert planner.route(where("S"), where("G")).subgoals[:, 0].max() > 30


def test_a_jump_is_taken_where_it_is_the_only_way_and_never_backwards():
    planner, where = fitted(LIFT), Dungeon(LIFT).where
    assert success(dungeon(LIFT, 80), planner) == 1
    assert planner.route(where("G"), where("S")) is None
    plan = planner.overview(where("G"))
    take_offs, landings = plan.landmarks[plan.edges[plan.jumps].T]
    assert np.abs(take_offs - where("?")).max() < 1 and np.abs(landings - where("1")).max() < 0.5


def test_keys_are_fetched_in_order_and_a_colour_that_decides_nothing_is_no_context(tmp_path):
    fitted(KEYS).save(tmp_path / "planner")
    planner, env = la.load(tmp_path / "planner"), Dungeon(KEYS)
    assert planner.overview().context_names[0] == "observation[3] = 0, observation[4] = 0"
    assert success(dungeon(KEYS), planner) == 1
    seen = env.reset(seed=0, options={"start": "S", "goal": "G"})[0]
    assert {"a", "b"} <= tiles_on(planner.route(seen, env.where("G")), KEYS)
    seen["observation"][3:5] = 1
    assert not {"a", "b"} & tiles_on(planner.route(seen, env.where("G")), KEYS)


@pytest.mark.slow
def test_without_contexts_the_keys_are_not_fetched():
    assert success(dungeon(KEYS), fitted(KEYS, contexts=False)) == 0


@pytest.mark.slow
def test_an_agent_finds_a_lever_that_needs_a_key_although_it_never_starts_with_either():
    make = dungeon(LEVER, 400, keys_at_start=0)
    planner = la.LandmarkPlanner.from_agent(Steering(), make, 0, steps=150_000)
    assert success(make, planner) == 1


@pytest.mark.slow
def test_l3p_learns_to_fetch_a_key():
    rows = ["#######", "#a..#G#", "###.#.#", "#S..A.#", "#######"]
    make, options = dungeon(rows, 150), {"start": "S", "goal": "G"}
    model = la.L3P("MultiInputPolicy", make, seed=0).learn(50_000)
    assert la.evaluate(model, make, 16, planner=model.planner, options=options).success_rate == 1


@pytest.mark.slow
def test_on_a_grid_every_cell_is_a_landmark_and_routes_lose_no_step():
    class Grid(Dungeon):
        def reset(self, **kwargs):
            super().reset(**kwargs)
            self.point, self.goal = np.rint(self.point), np.rint(self.goal)
            return self._observe(), {}

        def step(self, action):
            axis = np.abs(action).argmax()
            ahead = self.point + np.sign(action[axis]) * np.eye(2)[axis]
            self.point = self.point if self._tile(ahead) == "#" else ahead
            return self._observe(), 0.0, False, False, {"success": (self.point == self.goal).all()}

    rows = ["#######", "#S....#", "#####.#", "#.....#", "#.#####", "#....G#", "#######"]
    planner = la.LandmarkPlanner.from_dataset(wandering(Grid(rows), 100, hold=1), 0)
    assert len(planner.landmarks) == 17 and planner.graph.reachability.leg_steps < 30
    env, options = gym.wrappers.TimeLimit(Grid(rows), 40), {"start": "S", "goal": "G"}
    assert (
        la.evaluate(Steering(), env, 1, planner=planner, options=options).mean_steps_to_goal == 16
    )
