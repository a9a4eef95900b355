"""The graph of changes, on worlds whose rules the tests know and the planner does not."""

from dataclasses import replace

import change_worlds as worlds
import numpy as np
import pytest
from change_worlds import Workshop, handyman, make_workshop

import latent_agents as la
from latent_agents.landmarks.changes.estimate import ShiftEquations, ShiftTable
from latent_agents.landmarks.changes.graph import ChangeGraph
from latent_agents.wrappers import LandmarkSubgoalWrapper


def fit(world, play=None, **settings):
    planner = la.LandmarkPlanner.from_dataset(world.play(**play or {}), seed=0, **settings)
    assert planner.kind == "changes"
    return planner


def first_info(planner, start, goal):
    follower = planner.follow()
    follower.subgoal(
        {"achieved_goal": np.array(start, float), "desired_goal": np.array(goal, float)}
    )
    return {key for key, flag in follower.info.items() if flag}


@pytest.fixture(scope="module")
def workshop():
    return la.LandmarkPlanner.from_dataset(worlds.workshop_play(), seed=0)


@pytest.mark.parametrize(
    ("world", "start", "goal", "fewest"),
    [
        (worlds.rings(6), [1] * 6, [0] * 6, 42),
        (worlds.hanoi(4), [0] * 4, [2] * 4, 15),
        (worlds.keys(8), [0] * 8, [1] * 8, 8),
    ],
)
def test_a_route_honours_preconditions_even_away_from_the_goal(world, start, goal, fewest):
    subgoals = fit(world, {"episodes": 150}).route(start, goal).subgoals
    assert world.allows(start, subgoals)
    assert subgoals[-1].tolist() == goal
    assert len(subgoals) == fewest


@pytest.mark.parametrize(
    "world",
    [
        worlds.sliding(2, 3),
        pytest.param(worlds.sliding(3, 3), marks=pytest.mark.slow),
        worlds.pieces(2, 3, 5),
        pytest.param(worlds.pieces(3, 3, 8), marks=pytest.mark.slow),
        worlds.pieces(5, 5, 2),
        worlds.crafting(),
        worlds.lorry(),
    ],
)
def test_counters_and_pieces_that_change_at_every_step_go_by_their_rules(world):
    planner, rng = fit(world, {"episodes": 120, "rest": 1}), np.random.default_rng(1)
    for _ in range(5):
        start = goal = np.array(world.start(rng), float)
        for _ in range(25):
            goal = rng.choice(world.moves(goal, rng))
        if (start != goal).any():
            assert world.allows(start, planner.route(start, goal).subgoals)


def test_a_busy_switch_is_told_from_its_noise():
    world = worlds.hanoi(4)
    subgoals = fit(world, {"noise": 0.05, "rest": 2}).route([0] * 4, [2] * 4).subgoals
    assert len(subgoals) == 15
    assert world.allows([0] * 4, subgoals.round())


@pytest.mark.parametrize(("rows", "columns", "levels"), [(4, 6, 2), (3, 3, 3), (2, 3, 4)])
def test_up_to_millions_of_states_take_few_to_search(rows, columns, levels):
    world, presses = worlds.lights(rows, columns, levels), worlds.crosses(rows, columns)
    planner, rng = fit(world, search_budget=10_000), np.random.default_rng(1)
    for _ in range(3):
        start, times = world.start(rng), rng.integers(levels, size=len(presses))
        subgoals = planner.route(start, (start + times @ presses) % levels).subgoals
        assert world.allows(start, subgoals)
        assert len(subgoals) <= times.sum()


def test_counting_presses_does_not_overlook_a_guard():
    world, start = worlds.guarded_lights(4, 6), np.zeros(25)
    goal = np.append(worlds.crosses(4, 6).sum(axis=0) % 2, 0)
    subgoals = fit(world).route(start, goal).subgoals
    assert world.allows(start, subgoals)
    assert len(subgoals) == 24 + 2


@pytest.mark.parametrize("modulus", [2, 3, 5])
def test_the_fewest_shifts_are_those_that_brute_force_finds(modulus):
    shifts = np.random.default_rng(modulus).integers(modulus, size=(4, 4))
    shifts[3] = (shifts[0] + shifts[1]) % modulus
    every, fewest = np.indices([modulus] * 4).reshape(4, -1).T, {}
    for times in sorted(every, key=sum):
        fewest.setdefault(tuple(times @ shifts % modulus), times.sum())
    expected = [fewest.get(tuple(lack), np.inf) for lack in every]
    assert ShiftEquations.of(shifts, modulus).fewest(every).tolist() == expected
    assert ShiftTable(shifts, np.full(4, modulus)).fewest(every).tolist() == expected


@pytest.mark.parametrize(("travelling", "rest"), [(range(6), 9), ((), 9), ((), 1)])
def test_a_tower_is_taken_down_from_the_top_and_built_from_the_bottom(travelling, rest):
    start, goal = [5, 0, 5, 1, 5, 2], [5, 1, 5, 2, 5, 0]
    world = replace(worlds.blocks(3), travelling=travelling)
    subgoals = fit(world, {"rest": rest}).route(start, goal).subgoals
    moved = np.abs(np.diff([start, *subgoals], axis=0)).reshape(-1, 3, 2).max(axis=2) > 0.1
    assert np.nonzero(moved)[1].tolist() == [2, 1, 0, 2, 0, 1]


def test_side_effects_are_planned_with():
    planner = fit(worlds.ferry())
    across = planner.route([8, -1, 0, 0], [8, 8, 0, 0]).subgoals
    expected = [[8, -1, 1, 0], [2, -1, 1, 0], [2, 2, 1, 0], [8, 8, 1, 0], [8, 8, 0, 0]]
    assert across == pytest.approx(np.array(expected), abs=0.3)
    assert len(planner.route([8, -1, 0, 0], [8, -4, 0, 1]).subgoals) == 1


def test_noise_origin_and_units_change_nothing():
    world, start = worlds.hanoi(3), np.zeros(3)
    data = world.play(noise=0.01)
    moved = data.observations["observation"] * 1e-3 + 5e6
    ends = np.isin(np.arange(len(moved)), data.ends)
    data = la.Episodes.from_arrays(moved, data.actions, ends, achieved=data.achieved)
    route = la.LandmarkPlanner.from_dataset(data, seed=0).route(start + 5e6, start + 5e6 + 2e-3)
    assert len(route.subgoals) == 7
    assert world.allows(start, ((route.subgoals - 5e6) * 1e3).round())


def test_info_tells_no_way_from_no_time():
    assert first_info(fit(worlds.lights(4, 4)), np.zeros(16), np.eye(16)[0]) == {"no_route"}
    chain = fit(worlds.keys(4))
    assert chain.route([1, 1, 0, 0], [1, 0, 0, 0]) is None
    assert "no_route" in first_info(chain, [1, 1, 0, 0], [1, 0, 0, 0])
    assert "goal_off_graph" in first_info(chain, [1, 1, 0, 0], [1, 1, 7, 0])
    hurried = fit(worlds.hanoi(4), search_budget=1_000)
    assert hurried.route([0] * 4, [2] * 4) is None
    assert first_info(hurried, [0] * 4, [2] * 4) & {"over_budget", "no_route"} == {"over_budget"}


def test_a_saved_planner_plans_alike_and_learns_more(tmp_path):
    whole = worlds.lights(2, 2)
    half = worlds.World(whole.start, lambda state, rng: whole.moves(state, rng)[:2])
    fit(half).save(tmp_path / "planner")
    planner = la.load(tmp_path / "planner")
    assert planner.route([0, 0, 0, 0], [0, 0, 1, 1]).steps == 2 * 9
    assert planner.route([0, 0, 0, 0], [0, 1, 1, 1]) is None
    assert len(planner.updated(whole.play()).route([0, 0, 0, 0], [0, 1, 1, 1]).subgoals) == 1


def test_an_agent_of_ones_own_gets_past_the_lock(workshop):
    assert str(workshop.graph) == "changes of 2 things and 3 switches"
    bare = la.evaluate(handyman, make_workshop, 10)
    planned = la.evaluate(handyman, lambda: LandmarkSubgoalWrapper(make_workshop(), workshop), 10)
    assert bare.success_rate < 0.8
    assert planned.success_rate == 1


def test_a_plan_is_kept_and_shows_each_change(workshop):
    places = [-0.5, 0, 0.5, 0]
    env = LandmarkSubgoalWrapper(make_workshop(), workshop)
    observation, info = env.reset(options={"ends": ([0, 0, 0, *places], [0, 1, 0, *places])})
    assert np.nonzero(env.plans[0].changes)[1].tolist() == [0, 1, 0]
    left = []
    while not info.get("is_success"):
        left.append((len(env.plans[0].route), info["on_subgoal"]))
        observation, *_, info = env.step(handyman(observation))
    assert list(dict.fromkeys(left)) == [(3, True), (2, True), (1, False)]


def test_a_change_that_keeps_failing_is_given_up_for_another():
    presses = np.array([[1, 1], [1, 0], [0, 1]])
    world = worlds.World(lambda rng: rng.integers(2, size=2), lambda s, _: list((s + presses) % 2))
    follower, state, goal = fit(world).follow(), np.zeros(2), np.ones(2)
    for _ in range(200):
        subgoal = follower.subgoal({"achieved_goal": state, "desired_goal": goal})
        state = subgoal if np.abs(subgoal - state).sum() == 1 else state  # The first is broken.
    assert state.tolist() == [1, 1]


def test_no_way_is_left_once_the_only_one_has_failed(workshop):
    places = [-0.5, 0, 0.5, 0]
    env = LandmarkSubgoalWrapper(Workshop(broken=(1,)), workshop)
    observation, info = env.reset(options={"ends": ([1, 0, 0, *places], [1, 1, 0, *places])})
    flags = [info["no_route"]]
    for _ in range(400):
        observation, *_, info = env.step(handyman(observation))
        flags.append(info["no_route"])
    assert not flags[0]
    assert flags[-1]


@pytest.mark.parametrize("held_for", [1, 4, 30])
def test_walking_on_a_grid_is_no_change(held_for):
    rng, rows = np.random.default_rng(0), [np.array([2, 2])]
    for move in np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])[
        rng.integers(4, size=6000 // held_for)
    ]:
        for _ in range(held_for):
            rows.append((rows[-1] + move).clip(0, 6))
    rows = np.array(rows, float)
    ends = np.arange(len(rows)) % 300 == 299
    assert not ChangeGraph.suits(la.Episodes.from_arrays(rows, rows, ends, achieved=[0, 1]))


def test_a_maze_is_places_and_has_no_changes_to_force(maze_data):
    assert not ChangeGraph.suits(la.Episodes.load(maze_data))
    still = la.Episodes.from_arrays(
        np.ones((50, 2)), np.eye(50, 2), np.zeros(50, bool), achieved=[0]
    )
    with pytest.raises(ValueError, match="never changes"):
        la.LandmarkPlanner.from_dataset(still, graph="changes")
