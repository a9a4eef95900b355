"""Fits compare the agent with and without routes, and name the cause of a poor result."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from dungeon import Dungeon, Steering, dungeon, success
from helpers import rollout

import latent_agents as la
from latent_agents.landmarks.places.validation import FitReport
from latent_agents.wrappers import LandmarkSubgoalWrapper

HALL = ["########", "#S.....#", "#......#", "#......#", "#.....G#", "########"]
HAIRPIN = ["#########", "#S......#", "#######.#", "#G......#", "#########"]
TIP_TO_TIP = {"start": "S", "goal": "G"}


@pytest.fixture(scope="module")
def planner():
    return la.LandmarkPlanner.from_agent(Steering(), dungeon(HAIRPIN, 120), 0, steps=30_000)


def test_where_routes_help_the_report_has_both_figures_and_they_are_followed(planner):
    assert planner.report.planned_success == 1 and planner.report.bare_success < 0.8
    env = LandmarkSubgoalWrapper(dungeon(HAIRPIN)(), planner)
    assert env.reset(options=TIP_TO_TIP)[1]["on_subgoal"]


def test_where_they_do_not_the_goal_is_shown_and_landmarks_are_kept_for_stalls(planner):
    class Nearby(Dungeon):
        def reset(self, **kwargs):
            super().reset(**kwargs)
            self.goal[0] = self.point[0] = 1
            return self._observe(), {}

    judged = planner.validated(Steering(), lambda: gym.wrappers.TimeLimit(Nearby(HAIRPIN), 120), 0)
    assert judged.report.bare_success == 1 and not judged.report.landmarks_help
    env = LandmarkSubgoalWrapper(dungeon(HAIRPIN)(), judged)
    shown = [info["on_subgoal"] for *_, info in rollout(Steering(), env, 60, options=TIP_TO_TIP)]
    assert not any(shown[:15]) and shown[-1]
    assert success(dungeon(HAIRPIN), judged) == 1


@pytest.mark.slow
@pytest.mark.parametrize("always_plan", [False, True])
def test_in_the_open_an_agent_acts_as_it_does_bare_unless_the_user_insists(always_plan):
    make = dungeon(HALL, 60)
    planner = la.LandmarkPlanner.from_agent(
        Steering(), make, 0, steps=20_000, always_plan=always_plan, straight_lookahead=1
    )
    result = la.evaluate(Steering(), make, 20, planner=planner)
    assert (result.subgoal_share > 0) == always_plan


@pytest.mark.slow
def test_demonstrations_of_one_skill_give_a_planner_that_stands_back():
    rng, arc = np.random.default_rng(0), np.linspace(0, 1, 60)[:, None] ** [1, 3]
    seen = np.vstack([arc * rng.uniform(0.9, 1.1, 2) for _ in range(40)])
    data = la.Episodes.from_arrays(seen, seen, np.arange(len(seen)) % 60 == 59, achieved=[0, 1])
    follower = la.LandmarkPlanner.from_dataset(data, 0).follow()
    for position in arc:
        assert (follower.subgoal({"achieved_goal": position, "desired_goal": arc[-1]}) == 1).all()


def test_too_short_episodes_are_named_as_the_cause(planner):
    report = planner.validated(Steering(), dungeon(HAIRPIN, 20), 0).report
    assert "time limit" in report.problem


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"trip_success": 0.1}, "too weak"),
        ({"covered": 0.5}, "never came near"),
        ({"no_route": 0.9}, "began where"),
        ({}, "does not keep to them"),
        ({"trip_success": 0.1, "bare_success": 1.0, "landmarks_help": False}, None),
    ],
)
def test_advice_follows_the_figures(changes, cause):
    problem = replace(FitReport(1000, 0.9, 1.0, 1.0, 0.4, 0.1), **changes).problem
    assert problem is None if cause is None else cause in problem


@pytest.mark.slow
def test_fitting_rides_out_a_position_that_is_missing_for_a_while():
    class Blind(gym.ObservationWrapper):
        def observation(self, seen):
            lost = 30 <= self.env._elapsed_steps < 40
            return seen | {"achieved_goal": seen["achieved_goal"] * np.nan} if lost else seen

    make = dungeon(HAIRPIN, 120)
    planner = la.LandmarkPlanner.from_agent(Steering(), lambda: Blind(make()), 0, steps=30_000)
    assert success(make, planner) == 1
