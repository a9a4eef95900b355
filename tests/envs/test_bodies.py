import numpy as np
import pytest
from helpers import rollout

import latent_agents as la
from latent_agents.envs.fetch_box import BOX_CENTRE
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task

PLACE = "LatentAgents/FetchPlaceInBox-v0"


class Gripper:
    """Grasps the cube and carries it to the goal, at a safe height or straight."""

    def __init__(self, height):
        self.height = height

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        hand, cube = observation["observation"][..., :3], observation["achieved_goal"]
        goal = observation["desired_goal"]

        def apart(one, other, axes):
            return np.linalg.norm((one - other)[..., :axes], axis=-1, keepdims=True)

        def raised(point, height):
            return np.concatenate([point[..., :2], np.maximum(point[..., 2:], height)], -1)

        near = apart(hand, cube, 3) < 0.025
        held = near & (observation["observation"][..., 9:10] < 0.028)
        fetch = np.where(apart(hand, cube, 2) > 0.015, raised(cube, 0.54), cube)
        lift = np.where(cube[..., 2:] < self.height - 0.02, cube, goal)
        carry = np.where(apart(cube, goal, 2) > 0.03, raised(lift, self.height), goal)
        move = np.where(held, carry - cube, fetch - hand)
        return np.concatenate([(18 * move).clip(-1, 1), np.where(near, -1.0, 0.3)], -1), None


@pytest.mark.parametrize(
    ("env_id", "options"), [("LatentAgents/FetchBoxDistractor-v0", {}), (PLACE, {"in_box": True})]
)
def test_a_scripted_gripper_solves_both_box_tasks(env_id, options):
    assert la.evaluate(Gripper(0.56), env_id, 16, options=options).success_rate >= 0.85


def test_the_box_blocks_a_cube_that_is_carried_low():
    assert la.evaluate(Gripper(0.0), PLACE, 8, options={"in_box": True}).ever_reached == 0


def test_a_fifth_of_placing_goals_are_in_the_box_and_nothing_starts_in_a_wall():
    env = make_env(PLACE)
    seen = [env.reset(seed=seed)[0] for seed in range(2000)]
    in_box = [np.allclose(each["desired_goal"], (1.25, 0.53, 0.445)) for each in seen]
    assert np.mean(in_box) == pytest.approx(0.2, abs=0.03)
    assert min(np.abs(each["achieved_goal"] - BOX_CENTRE)[:2].max() for each in seen) > 0.135


class Twitch:
    rng = np.random.default_rng(0)

    def predict(self, observation, state=None, deterministic=True):
        return self.rng.uniform(-1, 1, 8), None


def test_the_papers_ant_takes_long_steps_and_stays_upright_where_the_stock_one_jumps():
    ours, stock = make_env("LatentAgents/AntMaze-Large-v0"), make_env("AntMaze_Large-v5")
    assert Task.of(ours).maze == Task.of(stock).maze
    heights = [
        max(o["observation"][0] for o, *_ in rollout(Twitch(), e, 100)) for e in (ours, stock)
    ]
    assert heights[0] < 1 < heights[1]
    assert ours.unwrapped.data.time == pytest.approx(10)
    assert ours.observation_space["observation"].shape == (27,)
