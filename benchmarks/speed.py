"""Our speed beside each peer's, measured in turns in one process. Run it on an idle machine.

python benchmarks/speed.py [updates] [video] [rollout] [vector] [evaluation]
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from harness import LARGE
from stable_baselines3 import DDPG, SAC, HerReplayBuffer
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import latent_agents as la
from latent_agents.envs.access import make_env
from latent_agents.envs.batching import as_vec_env
from latent_agents.training.update import has_bf16
from latent_agents.video import gl
from latent_agents.wrappers import LandmarkSubgoalWrapper, RecordPlanVideo

SHIPPED = "l3p/pointmaze-large"


def race(
    name: str, count: int, ours: Callable[[], Any], peer: Callable[[], Any], turns: int = 5
) -> None:
    """Print both median rates, for work of ``count`` units, and their ratio."""
    seconds: dict[Any, list[float]] = {ours: [], peer: []}
    for _ in range(turns):
        for work, times in seconds.items():
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    mine, theirs = (count / statistics.median(times) for times in seconds.values())
    print(
        f"{name:<58} ours {mine:8.1f}/s   peer {theirs:8.1f}/s   {mine / theirs:5.2f}x", flush=True
    )


def updates() -> None:
    """L3P's updates, those of V and the auto-encoder included, against stock DDPG with HER."""
    for width in (64, 256):
        layers, filled = [width] * 3, 51_200
        stock = DDPG(
            "MultiInputPolicy",
            as_vec_env(make_env(LARGE), 16),
            replay_buffer_class=HerReplayBuffer,
            learning_starts=filled,
            policy_kwargs={"net_arch": layers},
        ).learn(filled)
        for precision in ("fp32", "bf16") if has_bf16() else ("fp32",):
            settings = {
                "net_arch": tuple(layers),
                "learning_starts": filled,
                "precision": precision,
            }
            ours = la.L3P("MultiInputPolicy", make_env(LARGE), seed=0, **settings).learn(
                filled + 1000
            )
            name = f"Updates, 3 x {width}, batch 256, {precision}"
            race(name, 160, partial(ours.train, 160), partial(stock.train, 160, 256))


def _roll(agent: Any, env: gym.Env[Any, Any], steps: int) -> None:
    observation, _ = env.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (7, 4)})
    for _ in range(steps):
        observation = env.step(agent.predict(observation, deterministic=True)[0])[0]


def video() -> None:
    """Whole clips, encoding included, against Gymnasium's ``RecordVideo``."""
    gl.working_backend()
    agent, steps = la.load(SHIPPED), 200

    def ours(size: int, effects: bool) -> None:
        with RecordPlanVideo(
            agent.wrap(make_env(LARGE)), folder, size=size, effects=effects
        ) as env:
            _roll(agent, env, steps)

    def peer(size: int, effects: bool) -> None:
        env = make_env(LARGE, render_mode="rgb_array", width=size, height=size)
        if not effects:
            model = env.unwrapped.model
            model.vis.quality.shadowsize = model.vis.quality.offsamples = model.mat_reflectance[
                :
            ] = 0
        with gym.wrappers.RecordVideo(
            env, tempfile.mkdtemp(dir=folder) + "/clips", lambda _: True
        ) as env:
            _roll(agent, env, steps)

    with tempfile.TemporaryDirectory() as folder:
        for size in (240, 480):
            race(
                f"Video frames, {size} px, defaults",
                steps,
                partial(ours, size, False),
                partial(peer, size, True),
                3,
            )
        for effects in (False, True):
            name = f"Video frames, 480 px, effects {'on' if effects else 'off'} in both"
            race(name, steps, partial(ours, 480, effects), partial(peer, 480, effects), 3)


def rollout() -> None:
    """A stock SB3 agent's steps under the wrapper, against its bare steps."""
    agent, bare = SAC("MultiInputPolicy", make_env(LARGE), buffer_size=1), make_env(LARGE)
    driver, wrapped = la.load(SHIPPED), LandmarkSubgoalWrapper(make_env(LARGE), SHIPPED)
    observation, _ = wrapped.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (7, 4)})
    actions = []
    for _ in range(400):  # The untrained agent is timed, but a good one's actions move the ball.
        actions.append(driver.predict(observation)[0])
        observation = wrapped.step(actions[-1])[0]

    def roll(env: gym.Env[Any, Any]) -> None:
        observation, _ = env.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (7, 4)})
        for action in actions:
            agent.predict(observation, deterministic=True)
            observation = env.step(action)[0]

    race(
        "Steps of SAC under the wrapper, against bare",
        400,
        partial(roll, wrapped),
        partial(roll, bare),
        15,
    )


def vector() -> None:
    """Planning alone for 64 envs in one batch, against 64 batches of one."""
    agent = la.load(SHIPPED)
    envs = as_vec_env(make_env(LARGE), 64)
    guided = la.wrappers.VecLandmarkSubgoalWrapper(envs, agent.planner)
    guided.seed(0)
    observation, seen = guided.reset(), []
    for _ in range(200):
        observation, _, _, infos = guided.step(agent.predict(observation)[0])
        seen.append(
            (observation | {"desired_goal": np.array([i["task_goal"] for i in infos])}, infos)
        )
    infos = [{"success": False}] * 64

    def batched() -> None:
        rows = np.arange(64)
        guided._relay.guide.reset(rows, [0] * 64)
        for observation, _ in seen:
            guided._relay(rows, observation, np.zeros(64), infos)

    singles = [agent.wrap(envs.template) for _ in range(64)]

    def one_by_one() -> None:
        for row, env in enumerate(singles):
            env._relay.guide.reset(np.zeros(1, int), [0])
            for observation, _ in seen:
                env._rewrite({key: part[row] for key, part in observation.items()}, 0.0, infos[0])

    race("Planning steps, 64 envs, against 64 single wrappers", 200 * 64, batched, one_by_one, 3)


def evaluation() -> None:
    """100 Maze2D episodes, against SB3's ``evaluate_policy`` on a ``DummyVecEnv`` of 100."""
    agent = la.load("clap/maze2d-umaze")
    env = agent.wrap(agent.task.make())
    envs = DummyVecEnv([lambda: agent.wrap(agent.task.make())] * 100)
    ours, peer = (
        partial(la.evaluate, agent, env, 100),
        partial(evaluate_policy, agent, envs, 100, warn=False),
    )
    race("Episodes of CLaP on the U-maze", 100, ours, peer, 1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for race_name in sys.argv[1:] or ("updates", "video", "rollout", "vector", "evaluation"):
        globals()[race_name]()
