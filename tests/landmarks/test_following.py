from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from helpers import ACROSS, LARGE, large, rollout

import latent_agents as la
from latent_agents.interop.access import make_env
from latent_agents.landmarks.config import PLANNER_PRESETS, PlannerConfig
from latent_agents.landmarks.places.failures import FailureMemory
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.tracks import Tracks
from latent_agents.landmarks.published.graph import PUBLISHED_GRAPHS
from latent_agents.networks.distances import GoalDistance, Reachability
from latent_agents.wrappers import LandmarkSubgoalWrapper

pytestmark = pytest.mark.filterwarnings("ignore:.*now runs on")

ROW = np.array([0])
DETOUR = {"reset_cell": (3, 1), "goal_cell": (7, 6), "block_cell": (3, 3)}
NO_WAY = {"reset_cell": (3, 1), "goal_cell": (7, 6), "block_cell": (3, 5)}


class Ruler(Reachability):
    """Ten steps a unit, in a straight line."""

    def __init__(self, leg_steps=30):
        super().__init__(GoalDistance({"state_size": 0, "goal_size": 2, "leg_steps": leg_steps}))

    def steps(self, starts, goals, states=None):
        return 10 * np.linalg.norm(goals - starts, axis=-1)


def walked(config, landmarks, path, leg_steps=30):
    """Return the graph that a walk along ``path`` and back gives."""
    path = np.vstack([path, path[::-1]])
    tracks = Tracks(path, {}, np.arange(len(path)) < len(path) - 1)
    return PlaceGraph.connect(config, Ruler(leg_steps), landmarks, tracks, np.random.default_rng(0))


def chain(config, leg_steps=30):
    landmarks = np.column_stack([np.arange(10.0), np.zeros(10)])
    if config.follower in PUBLISHED_GRAPHS:
        return PUBLISHED_GRAPHS[config.follower].by_threshold(config, Ruler(leg_steps), landmarks)
    return walked(config, landmarks, landmarks, leg_steps)


def aims(follower, positions):
    """Return the x of each subgoal for an agent at each x in turn, with its goal at x = 10."""
    follower.reset(ROW, [0])
    at = [np.array([[x, 0.0]]) for x in positions]
    seen = [
        {"observation": p, "achieved_goal": p, "desired_goal": np.array([[10.0, 0]])} for p in at
    ]
    return [follower.subgoals(ROW, each)[0, 0] for each in seen]


def test_the_paper_follower_commits_then_drops_the_subgoal_just_tried():
    config = replace(PLANNER_PRESETS["paper"], max_edge=12, temperature=0)
    chosen = aims(chain(config).follower(1), [0.25] * 12)
    assert chosen[:9] == [1] * 9  # 7.5 steps away: held for ceil(7.5) + 1.
    assert chosen[9] == 0


def test_the_paper_follower_takes_the_goal_within_its_local_horizon():
    assert aims(chain(PLANNER_PRESETS["paper"]).follower(1), [9.1]) == [10]


def test_sorb_chooses_again_at_every_step():
    config = replace(PLANNER_PRESETS["sorb"], max_edge=10)
    assert aims(chain(config).follower(1), [0.25, 5.25, 2.25]) == [1, 6, 3]


def test_sgm_visits_nodes_in_turn_and_deletes_an_edge_that_takes_too_long():
    follower = chain(replace(PLANNER_PRESETS["sgm"], max_edge=21)).follower(1)
    chosen = aims(follower, [0.3, 0, *[0.2] * 70])
    assert chosen[:3] == [0, 2, 2]  # Fewest hops.
    assert follower.graph.edges[follower.deleted[0]].tolist() == [[0, 2]]


@pytest.mark.parametrize("x", [2.9, 3.0, 3.1])
def test_a_stalled_agent_is_sent_another_way_for_a_while_and_then_on(x):
    chosen = np.array(aims(chain(PlannerConfig()).follower(1), [x] * 70))
    aside = np.flatnonzero(chosen < x)
    assert set(chosen[aside]) == {2}  # Not 3, where it is already, nor 4 or 5, which lie ahead.
    assert aside[0] >= 1.25 * 30 and aside.tolist() == [*range(aside[0], aside[0] + 15)]
    assert (np.delete(chosen, aside) >= 4).all()


@pytest.mark.parametrize("pace", [0.15, 0.25, 0.5])
def test_an_agent_that_is_only_slow_is_never_sent_back(pace):
    positions = np.arange(0, 9, pace / 10)
    assert (aims(chain(PlannerConfig()).follower(1), positions) > positions).all()


@pytest.mark.parametrize("leg_steps", [2, 3, 30])
def test_an_agent_that_cannot_move_is_told_in_the_end_that_there_is_no_route(leg_steps):
    follower = chain(PlannerConfig(), leg_steps).follower(1)
    assert aims(follower, [3.1] * 20 * leg_steps + [3.1] * 40)[-1] == 10
    assert follower.no_route[0]


@pytest.mark.parametrize(("second", "failures"), [(3.1, 1), (0.1, 0)])
def test_a_second_stall_in_one_place_is_a_failure_however_long_after(second, failures):
    follower = chain(PlannerConfig()).follower(1)
    aims(follower, [*[3.1] * 50, *np.linspace(3.1, 8.5, 130), *[second] * 90])
    assert len(follower.failures.get(0, ())) == failures


def test_a_failure_is_noted_where_progress_ended_and_not_where_the_agent_slid_to():
    follower = chain(PlannerConfig()).follower(1)
    aims(follower, [*[3.1] * 60, *[3.4] * 20, *[2.2] * 60])
    starts, ends = np.array([[[3.0, 0], [2.0, 0], [3.0, 0]], [[4.0, 0], [3.0, 0], [1.0, 0]]])
    assert (follower.failures[0].penalties(ROW, starts, ends) > 0).tolist() == [True, False, False]


def test_a_way_that_nothing_ever_crossed_is_no_edge():
    sides = np.array(
        [(x, y) for x in (0, 2.5) for y in np.arange(0, 6, 0.5)] + [(0.8, 5.5), (1.7, 5.5)]
    )
    path = sides[[*range(12), 24, 25, *range(23, 11, -1)]]
    graph = walked(PlannerConfig(), sides, path)
    starts, ends = sides[graph.edges.T]
    assert np.abs(starts - ends)[:, 0].max() < 2
    assert graph.main_component().all()


def test_a_barrier_penalises_trips_through_it_in_its_direction_only():
    memory, added = FailureMemory(chain(PlannerConfig())), []
    starts = np.array([[2, 0], [3, 1], [3, 5], [5, 0], [4, 0]])
    ends = np.array([[5, 0], [4, 1], [4, 5], [2, 0], [5, 0]])
    for _ in range(3):
        memory.add(0, np.array([3.0, 0]), np.array([4.0, 0]))
        added.append(memory.penalties(ROW, starts, ends))
    assert 0 < added[0][0] == added[0][1] < added[1][0] < added[2][0] == np.inf
    assert not np.any(np.array(added)[:, 2:])


def gated(planner, **settings):
    graph = replace(planner.graph, config=replace(planner.graph.config, **settings))
    return LandmarkSubgoalWrapper(
        make_env("LatentAgents/GatedMaze-v0"), replace(planner, graph=graph)
    )


@pytest.mark.parametrize("remember", [True, False])
def test_only_the_memory_of_failures_gets_round_a_blocked_passage(shipped, remember):
    seen = rollout(shipped, gated(shipped.planner, remember_failures=remember), 900, options=DETOUR)
    assert seen[-1][2]["is_success"] == remember


class Wobble(gym.Wrapper):
    """Moves the goal a little at every step, and so by many spacings in all."""

    def step(self, action):
        self.time += 1
        self.unwrapped.goal = self.home + 0.35 * np.sin(self.time / 5)
        return super().step(action)

    def reset(self, **kwargs):
        result = super().reset(**kwargs)
        self.time, self.home = 0, self.unwrapped.maze.cell_rowcol_to_xy(DETOUR["goal_cell"])
        return result


def test_a_drifting_goal_does_not_wipe_the_memory(shipped):
    env = shipped.wrap(Wobble(make_env("LatentAgents/GatedMaze-v0")))
    assert any(info["is_success"] for *_, info in rollout(shipped, env, 900, options=DETOUR))


def test_with_no_route_left_info_says_so_and_the_agent_gets_the_task_goal(shipped):
    env = gated(shipped.planner)
    seen = rollout(shipped, env, 900, options=NO_WAY)
    observation, _, info = seen[-1]
    assert not seen[0][2]["no_route"]
    assert info["no_route"] and not info["on_subgoal"]
    assert (observation["desired_goal"] == info["task_goal"]).all()
    assert rollout(shipped, env, 500, options=ACROSS)[-1][2]["is_success"]  # A reset forgets.


def test_a_goal_off_the_graph_is_flagged(shipped):
    env = shipped.wrap(large())
    assert not env.reset(seed=0)[1]["goal_off_graph"]
    env.unwrapped.goal = np.array([30.0, 0.0])
    assert env.step(np.zeros(2))[4]["goal_off_graph"]


def test_the_shipped_model_needs_its_planner_and_succeeds_with_it(shipped):
    assert la.evaluate(shipped, shipped.wrap(LARGE), 50, pairs="hard").success_rate >= 0.98
    assert la.evaluate(shipped, LARGE, 50, pairs="hard").success_rate <= 0.2
