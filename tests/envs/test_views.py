import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from stable_baselines3.common.vec_env import DummyVecEnv

from latent_agents.envs.bodies import Ant, Gripper
from latent_agents.interop.access import make_env
from latent_agents.interop.accidents import VecAccidents

ANT = "LatentAgents/AntMaze-UMaze-v0"


def view(body, states, offsets):
    return body.view(
        *(torch.tensor(np.atleast_2d(x), dtype=torch.float32) for x in (states, offsets))
    )


def test_an_ant_walks_alike_in_each_of_the_eight_directions_that_it_sees_alike():
    """The same actions, taken in its view, must give the same view again: MuJoCo is the judge."""
    env, ant, rng = make_env(ANT), Ant(), np.random.default_rng(0)
    actions = torch.tensor(rng.uniform(-1, 1, (4, 1, 8)), dtype=torch.float32)
    angles = [k * np.pi / 2 + side * 0.4 for k in range(4) for side in (1, -1)]
    views, frames = [], set()
    for angle, heading in zip(angles, rng.uniform(0, 2 * np.pi, 8), strict=True):
        env.reset(options={"reset_cell": (2, 3), "goal_cell": (1, 1)})
        data = env.unwrapped.data
        data.qpos[:7] = 4, 0, 0.56, *Rotation.from_euler("z", heading).as_quat(scalar_first=True)
        data.qpos[7:] = 0, 0.9, 0, -0.9, 0, -0.9, 0, 0.9
        mujoco.mj_forward(env.unwrapped.model, data)
        # The friction pyramid is square, so only an elliptic cone knows no headings.
        env.unwrapped.model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        goal = data.qpos[:2] + 3 * np.array([np.cos(angle + heading), np.sin(angle + heading)])
        seen = view(ant, [*data.qpos[2:], *data.qvel], goal - data.qpos[:2])
        frames.add(int(seen.frames))
        for action in actions:
            motors = ant.to_env(action, seen.frames)
            assert torch.allclose(ant.from_env(motors, seen.frames), action)
            after = env.step(motors[0].numpy())[0]
            seen = view(ant, after["observation"], goal - after["achieved_goal"])
        views.append(seen.inputs[0])
    assert len(frames) == 8 and views[0][13:].abs().mean() > 0.2
    np.testing.assert_allclose(views, [views[0]] * 8, atol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_an_ant_sees_gravity_and_its_velocity_in_its_own_axes(seed):
    turn, velocity = Rotation.random(rng=seed), np.array([0.3, -1.0, 0.5])
    state = np.r_[0.55, turn.as_quat(scalar_first=True), np.zeros(8), velocity, np.zeros(11)]
    goal = turn.inv().apply([1, 0, 0])
    inputs = view(Ant(), state, [1, 0]).inputs[0].numpy()
    up, own = inputs[1:4] * 0.25 + (0, 0, 1), turn.inv().apply(velocity)
    assert up[2] == pytest.approx(turn.as_matrix()[2, 2], abs=1e-5)
    assert up @ inputs[4:7] == pytest.approx(0.5, abs=1e-5)
    assert inputs[6] == pytest.approx(own[2], abs=1e-5)
    np.testing.assert_allclose(inputs[7:9], np.sort(np.abs(goal[:2]))[::-1], atol=1e-5)


def test_a_grippers_detour_is_its_way_to_a_cube_that_is_not_yet_placed():
    seen = make_env("FetchPickAndPlace-v4").reset(seed=0)[0]
    gap = np.linalg.norm(seen["observation"][:3] - seen["achieved_goal"])
    detours = view(Gripper(), [seen["observation"]] * 2, [(0, 0, 0.2), (0, 0, 0)]).detours
    assert detours[:, 0].tolist() == pytest.approx([gap, 0])


@pytest.mark.parametrize(
    ("env_id", "body", "joint", "pose"),
    [
        (ANT, Ant, "root", (4, 0, 0.4, 0, 1, 0, 0)),
        ("FetchPickAndPlace-v4", Gripper, "object0:joint", (2, 2, 0.03, 1, 0, 0, 0)),
    ],
)
def test_an_accident_ends_that_episode_alone_and_the_next_begins(env_id, body, joint, pose):
    inner = DummyVecEnv([lambda: make_env(env_id)] * 2)
    envs = VecAccidents(inner, body().is_lost)
    envs.reset()
    inner.envs[1].unwrapped.data.joint(joint).qpos[:] = pose
    seen, _, dones, infos = envs.step(np.zeros((2, body.action_size)))
    assert dones.tolist() == [False, True] and not infos[1]["TimeLimit.truncated"]
    assert body().is_lost(infos[1]["terminal_observation"]["observation"][None])
    assert not body().is_lost(seen["observation"]).any()
