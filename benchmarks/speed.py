"""Our speed beside each peer's, measured in turns on one thread. Run it on an idle machine.

    python benchmarks/speed.py [RACE ...] [--peers PYTHON] [--device cuda]

The transformer race needs the Python of a venv that has torch, d3rlpy and transformers.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from common import LARGE, PAPER_THRESHOLD, adapted
from stable_baselines3 import DDPG, SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv
from transformer_peers import ACTION, EPISODES, LENGTH, STATE

import latent_agents as la
from latent_agents.agents.l3p.config import L3P_PLANNERS
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import make_env
from latent_agents.interop.batching import as_vec_env
from latent_agents.interop.task import Task
from latent_agents.landmarks.places.graph import PlaceGraph as LandmarkGraph
from latent_agents.training.products import has_bf16
from latent_agents.video import gl
from latent_agents.wrappers import RecordPlanVideo

SHIPPED = "l3p/pointmaze-large"
PRECISIONS = ("fp32", "bf16") if has_bf16() else ("fp32",)
Work = Callable[[], Any]


def race(name: str, count: int, ours: Work, *peers: Work, turns: int = 5) -> None:
    """Print our median rate for work of ``count`` units, each peer's, and the ratios."""
    seconds: dict[Work, list[float]] = {work: [] for work in (ours, *peers)}
    for _ in range(turns):
        for work, times in seconds.items():
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    mine, *theirs = (count / statistics.median(times) for times in seconds.values())
    rates = ", ".join(f"{rate:.1f}" for rate in theirs)
    ratios = ", ".join(f"{mine / rate:.2f}x" for rate in theirs)
    print(f"{name:<56} ours {mine:8.1f}/s   peer {rates}/s   {ratios}", flush=True)


def training(options: Any) -> None:
    """L3P against stock DDPG with HER: 16 envs, and an update of 256 for each 16 steps."""
    filled, steps = 12_800, 12_800
    for width, precision in itertools.product((64, 256), PRECISIONS):
        layers, shared = [width] * 3, {"learning_starts": filled, "device": options.device}
        stock = DDPG(
            "MultiInputPolicy",
            DummyVecEnv([partial(make_env, LARGE)] * 16),
            replay_buffer_class=HerReplayBuffer,
            policy_kwargs={"net_arch": layers},
            **shared,
        )
        settings = {"net_arch": tuple(layers), "precision": precision, **shared}
        ours = la.L3P("MultiInputPolicy", make_env(LARGE), seed=0, **settings)
        agents = [agent.learn(filled + 160) for agent in (ours, stock)]
        learning = (partial(agent.learn, steps, reset_num_timesteps=False) for agent in agents)
        sizes = f"3 x {width}, {precision}"
        race(f"Env steps of training, {sizes}", steps, *learning, turns=2)
        race(f"Updates alone, {sizes}", 100, *(partial(agent.train, 100, 256) for agent in agents))


class _Stop(Exception):
    """Leaves ``learn`` without its closing work."""


class _Every(BaseCallback):
    """Calls a function each time that so many more steps have been taken."""

    def __init__(self, steps: int, function: Work) -> None:
        super().__init__()
        self._steps, self._function = steps, function

    def _on_step(self) -> bool:
        if self.n_calls * self.model.n_envs % self._steps == 0:
            self._function()
        return True


def _seconds_to_solve(limit: float, **settings: Any) -> tuple[float, int, float]:
    """Return the seconds and steps of training until 0.95 or the limit, and the best success."""
    model, spent, best = la.L3P("MultiInputPolicy", make_env(LARGE), seed=0, **settings), 0.0, 0.0

    def check() -> None:
        nonlocal spent, best, start
        spent += time.process_time() - start
        if model.has_planner:
            env = model.wrap(make_env(LARGE, continuing_task=False))
            best = max(best, la.evaluate(model, env, pairs="hard").success_rate)
        if best >= 0.95 or spent >= limit:
            raise _Stop
        start = time.process_time()

    start = time.process_time()
    with suppress(_Stop):
        model.learn(10**9, _Every(6_400, check))
    return spent, model.num_timesteps, best


def solving(options: Any) -> None:
    """CPU seconds to 0.95 on hard pairs. The paper's recipe gets ten times as long as ours."""
    ours = _seconds_to_solve(600, device=options.device)
    print("Ours: {:.0f} s, {} steps, success {}".format(*ours), flush=True)
    planner = replace(L3P_PLANNERS["paper"], **adapted(PAPER_THRESHOLD))
    settings = {"preset": "paper", "planner": planner, "window": 60, "refit_every": 800}
    paper = _seconds_to_solve(10 * ours[0], device=options.device, **settings)
    verdict = f"{paper[0] / ours[0]:.1f}x" if min(ours[2], paper[2]) >= 0.95 else "not reached"
    print("The paper's: {:.0f} s, {} steps, best success {}:".format(*paper), verdict)


def _random_episodes() -> Episodes:
    rng = np.random.default_rng(0)
    records = (
        SimpleNamespace(
            id=index,
            observations=rng.random((LENGTH + 1, STATE)),
            actions=rng.random((LENGTH, ACTION)),
            rewards=rng.random(LENGTH),
            terminations=[False],
        )
        for index in range(EPISODES)
    )
    boxes = (gym.spaces.Box(-1, 1, (size,)) for size in (STATE, ACTION))
    return Episodes.join(records, Task(*boxes))


def transformer(options: Any) -> None:
    """The original three tokens a step, with dropout, against d3rlpy and then Hugging Face."""
    command = [options.peers, Path(__file__).with_name("transformer_peers.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def ask(*request: Any) -> None:
        print(json.dumps([*request, options.device]), file=server.stdin, flush=True)
        if server.stdout.readline() != "done\n":
            raise RuntimeError(f"{options.peers} cannot run the peers.")

    def act(model: Any, count: int) -> None:
        seen, state = {"observation": np.zeros(STATE), "return_to_go": np.ones(1)}, None
        for step in range(count):
            state = model.predict(seen | {"timestep": np.array([step])}, state)[1]

    cases = ((2, 64, 5, 200), (3, 128, 20, 30))
    with subprocess.Popen(command, **pipes) as server:
        for (layers, width, context, updates), precision in itertools.product(cases, PRECISIONS):
            shape = {"layers": layers, "width": width, "feedforward": 4 * width, "context": context}
            settings = {"preset": "paper", "precision": precision, "device": options.device}
            model = la.DecisionTransformer(_random_episodes(), **shape, **settings)
            sizes, name = (layers, width, context, 64), f"{layers} x {width}, context {context}"
            for label, verb, count, ours in (
                (f"Transformer updates, {name}, {precision}", "update", updates, model.learn),
                (f"Transformer actions, {name}", "act", 300, partial(act, model)),
            ):
                peers = [partial(ask, peer, sizes, verb) for peer in ("d3rlpy", "Hugging Face")]
                for peer in peers:
                    peer(2)
                race(label, count, *(partial(work, count) for work in (ours, *peers)), turns=3)


def video(options: Any) -> None:
    """Whole clips against ``RecordVideo``: as it comes, then without effects, as ours are."""
    frames = 100
    gl.working_backend()

    def roll(agent: Any, env: gym.Env[Any, Any]) -> None:
        with env:
            observation, state = env.reset(seed=0)[0], None
            for _ in range(frames):
                action, state = agent.predict(observation, state, deterministic=True)
                observation = env.step(action)[0]

    def ours(agent: Any, size: int) -> None:
        env = agent.wrap(agent.task.make(max_episode_steps=frames))
        roll(agent, RecordPlanVideo(env, folder, size=size))

    def peer(agent: Any, size: int, effects: bool) -> None:
        screen = {"render_mode": "rgb_array", "width": size, "height": size}
        env = agent.wrap(agent.task.make(max_episode_steps=frames, **screen))
        if not effects:
            model = env.unwrapped.model
            model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
            model.mat_reflectance[:] = 0
        clips = tempfile.mkdtemp(dir=folder) + "/clips"
        roll(agent, gym.wrappers.RecordVideo(env, clips, lambda _: True))

    bodies = (SHIPPED, "l3p/antmaze-large", "l3p/fetch-pick-and-place", "clap/door-expert")
    with tempfile.TemporaryDirectory() as folder:
        for name, size in itertools.product(bodies, (240, 480)):
            agent = la.load(name)
            peers = (partial(peer, agent, size, effects) for effects in (True, False))
            race(
                f"Video frames, {name}, {size} px",
                frames,
                partial(ours, agent, size),
                *peers,
                turns=1,
            )


def rollout(options: Any) -> None:
    """A stock SB3 agent's steps under the wrapper, against its bare steps."""

    def roll(env: gym.Env[Any, Any]) -> None:
        observation, _ = env.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (7, 4)})
        for action in actions:
            agent.predict(observation, deterministic=True)
            observation = env.step(action)[0]

    for driver in map(la.load, (SHIPPED, "l3p/antmaze-large")):
        bare, wrapped = driver.task.make(), driver.wrap(driver.task.make())
        agent, actions = SAC("MultiInputPolicy", bare, buffer_size=1, device="cpu"), []
        observation, _ = wrapped.reset(seed=0, options={"reset_cell": (7, 1), "goal_cell": (7, 4)})
        for _ in range(400):  # The untrained agent is timed, but a good one's actions are taken.
            actions.append(driver.predict(observation)[0])
            observation = wrapped.step(actions[-1])[0]
        name = f"Steps of SAC, wrapped against bare, {driver.task.name}"
        race(name, 400, partial(roll, wrapped), partial(roll, bare), turns=15)


def vector(options: Any) -> None:
    """Planning alone for 64 envs in one batch, against 64 batches of one."""
    rows, unsolved = np.arange(64), [{"success": False}] * 64

    def batched() -> None:
        guided._relay.guide.reset(rows, [0] * 64)
        for observation in seen:
            guided._relay(rows, observation, np.zeros(64), unsolved)

    def one_by_one() -> None:
        for row, env in enumerate(singles):
            env._relay.guide.reset(rows[:1], [0])
            for observation in seen:
                env._rewrite({key: part[row] for key, part in observation.items()}, 0, unsolved[0])

    for agent in map(la.load, (SHIPPED, "l3p/antmaze-large")):
        guided, seen = agent.wrap(as_vec_env(agent.task.make(), 64)), []
        guided.seed(0)
        observation = guided.reset()
        for _ in range(200):
            observation, _, _, infos = guided.step(agent.predict(observation)[0])
            seen.append(observation | {"desired_goal": np.array([i["task_goal"] for i in infos])})
        env = agent.task.make()
        singles = [agent.wrap(env) for _ in rows]
        race(f"Planning steps, 64 envs, {agent.task.name}", 200 * 64, batched, one_by_one, turns=3)


def evaluation(options: Any) -> None:
    """100 Maze2D episodes, against SB3's ``evaluate_policy`` on a ``DummyVecEnv`` of 100."""
    for size in ("umaze", "medium"):
        agent = la.load(f"clap/maze2d-{size}")
        envs = DummyVecEnv([lambda agent=agent: agent.wrap(agent.task.make())] * 100)
        ours = partial(la.evaluate, agent, agent.wrap(agent.task.make()), 100)
        peer = partial(evaluate_policy, agent, envs, 100, warn=False)
        race(f"Episodes of CLaP, {size}", 100, ours, peer, turns=1)


def scaling(options: Any) -> None:
    """The time to plan for a new goal, and the memory to build and search ever larger graphs."""
    base, rng = la.load(SHIPPED).planner.graph, np.random.default_rng(0)
    for count in (200, 500, 1000, 2000, 4000):
        side = base.spacing * base.stride * count**0.5  # An open square, as densely covered.
        landmarks, starts = (rng.random((size, 2)) * side for size in (count, 50_000))
        moves = np.stack([starts, starts + rng.normal(0, base.spacing, starts.shape) * base.stride])
        tracemalloc.start()
        graph = LandmarkGraph.connect(base.config, base.reachability, landmarks, moves)
        follower, seconds = graph.follower(1), []
        for turn, (start, goal) in enumerate(rng.random((200, 2, 1, 2)) * side):
            if turn == 10:
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            began = time.perf_counter()
            follower.reset(np.zeros(1, int), [0])
            follower.subgoals(np.zeros(1, int), {"achieved_goal": start, "desired_goal": goal})
            seconds.append(time.perf_counter() - began)
        milliseconds = 1e3 * statistics.median(seconds)
        print(
            f"{count:5} landmarks: {milliseconds:.2f} ms a new goal, {peak / 1e6:.0f} MB of arrays"
        )
    print(f"Peak memory of the process: {getrusage(RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


RACES = {
    work.__name__: work
    for work in (scaling, training, solving, transformer, evaluation, rollout, vector, video)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", help=f"Among {', '.join(RACES)}. By default, all.")
    parser.add_argument("--peers", default="runs/peers/bin/python")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for race_name in arguments.races or RACES:
        RACES[race_name](arguments)
