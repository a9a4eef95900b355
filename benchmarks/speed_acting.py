"""The jobs of ``speed.py`` that time acting: wrapped steps, evaluation and video."""

import tempfile
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.timing import seconds_in_turns
from latent_agents.interop.batching import as_vec_env
from latent_agents.video import gl
from latent_agents.wrappers import RecordPlanVideo

BALL, ANT = "l3p/pointmaze-large", "l3p/antmaze-large"
NEARBY = {"reset_cell": (7, 1), "goal_cell": (7, 4)}


def cpu_seconds() -> float:
    """Return the CPU time of this process and its ended children: compilers and encoders."""
    usages = map(getrusage, (RUSAGE_SELF, RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def rollout(model: str) -> Result:
    """A stock SB3 agent's steps under the wrapper, against its bare steps."""

    def roll(env: gym.Env) -> None:
        observation, _ = env.reset(seed=0, options=NEARBY)
        for action in actions:
            agent.predict(observation, deterministic=True)
            observation = env.step(action)[0]

    driver = la.load(model)
    bare, wrapped = driver.task.make(), driver.wrap(driver.task.make())
    agent, actions = SAC("MultiInputPolicy", bare, buffer_size=1, device="cpu"), []
    observation, _ = wrapped.reset(seed=0, options=NEARBY)
    for _ in range(400):  # The untrained agent is timed, but a good one's actions are taken.
        actions.append(driver.predict(observation)[0])
        observation = wrapped.step(actions[-1])[0]
    seconds = seconds_in_turns({"ours": partial(roll, wrapped), "bare": partial(roll, bare)}, 15)
    return {"ratio": seconds["ours"] / seconds["bare"], "bare": 400 / seconds["bare"]}


def vector(model: str) -> Result:
    """Planning alone for 64 envs in one batch, against 64 batches of one."""

    def plan(batches: list[slice]) -> None:
        for batch in batches:
            rows = np.arange(64)[batch] - batch.start
            follower = agent.planner.graph.follower(len(rows))
            follower.reset(rows, [0] * len(rows))
            for observation in seen:
                follower.subgoals(rows, {key: part[batch] for key, part in observation.items()})

    agent, seen = la.load(model), []
    guided = agent.wrap(as_vec_env(agent.task.spec(), 64))
    guided.seed(0)
    observation = guided.reset()
    for _ in range(100):
        observation, _, _, infos = guided.step(agent.predict(observation)[0])
        seen.append(observation | {"desired_goal": np.array([i["task_goal"] for i in infos])})
    singles = [slice(row, row + 1) for row in range(64)]
    works = {"ours": partial(plan, [slice(0, 64)]), "peer": partial(plan, singles)}
    return _lead(6400, seconds_in_turns(works, 3))


def evaluation(model: str) -> Result:
    """100 episodes, against SB3's ``evaluate_policy`` on a ``DummyVecEnv`` of 100."""
    agent = la.load(model)
    envs = DummyVecEnv([lambda: agent.wrap(agent.task.make())] * 100)
    ours = partial(la.evaluate, agent, agent.wrap(agent.task.spec()), 100)
    peer = partial(evaluate_policy, agent, envs, 100, warn=False)
    return _lead(100, seconds_in_turns({"ours": ours, "peer": peer}, 1))


def video(folder: Path, model: str, frames: int = 60, size: int = 480) -> Result:
    """Whole clips against ``RecordVideo``: as it comes, then without effects, as ours are."""

    def roll(env: gym.Env) -> None:
        with env:
            observation, state = env.reset(seed=0)[0], None
            for _ in range(frames):
                action, state = agent.predict(observation, state, deterministic=True)
                observation = env.step(action)[0]

    def ours() -> None:
        env = agent.wrap(agent.task.make(max_episode_steps=frames))
        roll(RecordPlanVideo(env, folder, size=size))

    def peer(effects: bool) -> None:
        screen = {"render_mode": "rgb_array", "width": size, "height": size}
        env = agent.wrap(agent.task.make(max_episode_steps=frames, **screen))
        if not effects:
            scene = env.unwrapped.model
            scene.vis.quality.shadowsize = scene.vis.quality.offsamples = 0
            scene.mat_reflectance[:] = 0
        roll(gym.wrappers.RecordVideo(env, f"{tempfile.mkdtemp(dir=folder)}/clips", lambda _: True))

    agent = la.load(model)
    gl.working_backend()
    works = {"ours": ours, "peer": partial(peer, True), "plain": partial(peer, False)}
    seconds = seconds_in_turns(works, 1, cpu_seconds)
    return _lead(frames, seconds) | {"to_plain": seconds["plain"] / seconds["ours"]}


def _lead(count: int, seconds: dict[str, float]) -> Result:
    return {"ours": count / seconds["ours"], "ratio": seconds["peer"] / seconds["ours"]}


MAZES = {"Ball": BALL, "Ant": ANT}
ROLLOUTS = [Job(name, "Rollout", 0, rollout, {"model": model}) for name, model in MAZES.items()]
BATCHES = [
    *(
        Job(f"Planning steps, {name.lower()}", "Batch", 0, vector, {"model": model})
        for name, model in MAZES.items()
    ),
    Job("CLaP's episodes, U-maze", "Batch", 0, evaluation, {"model": "clap/maze2d-umaze"}),
]
VIDEOS = [
    Job(name, "Video", 0, video, {"model": model})
    for name, model in (MAZES | {"Fetch": "l3p/fetch-pick-and-place"}).items()
]
OF_VIDEOS = {
    "Ratio": "ratio:.1f",
    "Without its effects": "to_plain:.1f",
    "Frames a second": "ours:.0f",
}

JOBS = ROLLOUTS + BATCHES + VIDEOS
REPORTS = [
    Table("rollout", ROLLOUTS, {"Time": "ratio:.2f", "Bare steps a second": "bare:,.0f"}),
    Table("batches", BATCHES, {"Ratio": "ratio:.1f", "Ours, a second": "ours:,.0f"}),
    Table("video", VIDEOS, OF_VIDEOS, provenance=True),
]
