"""``route``, ``follow``, ``updated`` and the graph as data."""

from dataclasses import replace

import gymnasium as gym
import networkx
import numpy as np
import pytest
import torch
from dungeon import SPEED, Dungeon, Steering, dungeon, success, wandering
from helpers import ACROSS, large, rollout

import latent_agents as la
from latent_agents.networks.distances import GoalDistance, Reachability
from latent_agents.wrappers import LandmarkSubgoalWrapper

HAIRPIN = ["#########", "#S......#", "#######.#", "#G......#", "#########"]
OPENED = ["#########", "#S......#", "#.#####.#", "#G......#", "#########"]
START, GOAL = map(Dungeon(HAIRPIN).where, "SG")
TIP_TO_TIP = {"start": "S", "goal": "G"}


@pytest.fixture(scope="module")
def planner():
    return la.LandmarkPlanner.from_dataset(wandering(dungeon(HAIRPIN)(), 150), 0)


def test_a_route_ends_at_the_goal_and_tells_about_the_steps_that_it_takes(planner):
    route = planner.route(START, GOAL)
    assert (route.subgoals[-1] == GOAL).all() and route.subgoals[:, 1].max() > 6.4
    assert route.steps == pytest.approx(13 / SPEED, rel=0.3)
    nearest = np.linalg.norm(planner.landmarks - START, axis=1).argmin()
    assert planner.overview(GOAL).steps_to_goal[nearest] == pytest.approx(route.steps, rel=0.1)


def test_a_datasets_subgoals_stay_in_sight_however_far_ahead_they_may_be(planner):
    def most_wall(**changes):
        """The longest stretch of wall between the agent and a subgoal, in tiles."""
        config = replace(planner.graph.config, lookahead=5)
        graph = replace(planner.graph, config=config, **changes)
        env, walls = LandmarkSubgoalWrapper(dungeon(HAIRPIN)(), replace(planner, graph=graph)), []
        for seen, *_ in rollout(Steering(), env, 90, options=TIP_TO_TIP):
            line = np.linspace(seen["achieved_goal"], seen["desired_goal"])
            share = np.mean(env.unwrapped.tiles[tuple(np.rint(line).astype(int).T)] == "#")
            walls.append(share * np.linalg.norm(line[-1] - line[0]))
        return max(walls)

    assert most_wall() < 0.5 and most_wall(footprint=None) > 1


def test_a_follower_gives_what_the_wrapper_gives(shipped):
    follower = shipped.planner.follow()
    for seen, _, info in rollout(shipped, shipped.wrap(large()), 450, options=ACROSS):
        subgoal = follower.subgoal(seen | {"desired_goal": info["task_goal"]})
        assert (subgoal == seen["desired_goal"]).all()
        assert follower.info.items() <= info.items()
    assert info["is_success"] and (follower.plan.position == seen["achieved_goal"]).all()


@pytest.mark.parametrize("episodes", ["many", "one, and one way"])
def test_a_loaded_planner_uses_a_passage_once_it_is_updated(planner, episodes, tmp_path):
    data = wandering(dungeon(OPENED)(), 40, seed=1000)
    if episodes != "many":
        line = np.linspace(GOAL, START, 11)
        data = la.Episodes.from_arrays(line, line, np.arange(11) == 10, achieved=[0, 1])
    planner.save(tmp_path / "planner")
    la.load(tmp_path / "planner").updated(data).save(tmp_path / "planner")
    updated = la.load(tmp_path / "planner")
    assert updated.route(START, GOAL).subgoals[:, 1].max() < 2
    assert success(dungeon(OPENED, 25), updated) == 1
    assert success(dungeon(OPENED, 25), planner) == 0


def test_a_shipped_planner_can_be_updated(shipped):
    maze = large().unwrapped.maze
    start, goal = (maze.cell_rowcol_to_xy(np.array(cell)) for cell in ((7, 2), (7, 4)))
    line = np.linspace(start, goal, 50)
    data = la.Episodes.from_arrays(line, line, np.arange(50) == 49, achieved=[0, 1])
    assert shipped.planner.updated(data).route(start, goal).steps < 100
    assert shipped.planner.route(start, goal).steps > 250


def test_networkx_finds_the_planners_routes(planner):
    graph, route = planner.to_networkx(), planner.route(START, GOAL)
    nodes = [(planner.landmarks == point).all(axis=1).argmax() for point in route.subgoals[:-1]]
    assert networkx.shortest_path(graph, nodes[0], nodes[-1], weight="weight") == nodes
    assert (graph.nodes[nodes[0]]["goal"] == route.subgoals[0]).all()


@pytest.mark.parametrize("key", ["desired_goal", "achieved_goal"])
@pytest.mark.parametrize("steps", [range(5), range(10, 20)])
def test_a_goal_or_position_that_is_missing_for_a_while_is_ridden_out(planner, key, steps):
    class Blind(gym.ObservationWrapper):
        def observation(self, seen):
            return seen | {key: seen[key] * np.nan} if self.env._elapsed_steps in steps else seen

    def agent(seen):
        return np.nan_to_num(Steering().predict(seen)[0])

    env = LandmarkSubgoalWrapper(Blind(dungeon(HAIRPIN, 100)()), planner)
    assert la.evaluate(agent, env, 2, options=TIP_TO_TIP).success_rate == 1


def test_wrong_shapes_are_named(planner):
    with pytest.raises(ValueError, match=r"achieved_goal has shape \(2,\), but got shape \(3,\)"):
        planner.route(np.zeros(3), GOAL)
    with pytest.raises(ValueError, match="finite"):
        planner.route(START, [np.nan, 0])
    with pytest.raises(ValueError, match="as a dict"):
        planner.follow().subgoal(START)


@pytest.mark.slow
def test_routes_do_not_depend_on_the_origin_the_units_or_the_default_dtype(planner):
    far = {"origin": np.array([139.7, 35.7]), "unit": 1e-6}
    data, default = wandering(dungeon(HAIRPIN, **far)(), 150), torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        other = la.LandmarkPlanner.from_dataset(data, 0)
        assert success(dungeon(HAIRPIN, 90, **far), other, unit=1e-6) == 1
    finally:
        torch.set_default_dtype(default)
    steps = other.route(*map(Dungeon(HAIRPIN, **far).where, "SG")).steps
    assert steps == pytest.approx(planner.route(START, GOAL).steps, rel=0.1)


def test_the_followers_copy_of_the_network_equals_it():
    network = GoalDistance({"state_size": 0, "goal_size": 3, "leg_steps": 20})
    starts, goals = np.random.default_rng(0).normal(50, 3, (2, 5000, 3))
    stride = np.array([1.0, 2.0, 0.5])
    network.features.measure(stride, starts)
    expected = network(torch.tensor(starts), torch.tensor(goals)).detach().numpy().clip(0)
    expected += 20 / 3 * np.linalg.norm((goals - starts) / stride, axis=1)
    np.testing.assert_allclose(Reachability(network).steps(starts, goals), expected, atol=1e-3)


@pytest.mark.parametrize(
    "settings", [{"straight_lookahead": -1}, {"local_horizon": 5}, {"lookahead": np.nan}]
)
def test_settings_that_could_have_no_effect_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        la.PlannerConfig(**settings)
