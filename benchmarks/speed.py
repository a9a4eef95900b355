"""Our speed beside each peer's: short turns on one thread, measured in CPU time.

The transformers' jobs need a venv with torch, d3rlpy and transformers. Its Python is
``$PEERS_PYTHON``, by default ``runs/peers/bin/python``.
"""

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import speed_acting as acting
from common import LARGE
from stable_baselines3 import DDPG, HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv
from transformer_peers import ACTION, EPISODES, LENGTH, STATE

import latent_agents as la
from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.timing import seconds_in_turns
from latent_agents.interop.access import make_env
from latent_agents.training.journal import Journal

PEERS_PYTHON = Path(os.environ.get("PEERS_PYTHON", "runs/peers/bin/python")).absolute()
PEERS = ("d3rlpy", "Hugging Face")
ROUND = 12_800  # L3P's env steps between two fits of its landmarks.


def compiling_seconds(folder: Path, first_updates: Callable[[], object]) -> float:
    """Return the CPU seconds of work that compiles, with a new, empty cache."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / f"cache-{time.time_ns()}")
    return seconds_in_turns({"": first_updates}, 1, acting.cpu_seconds)[""]


def compared(count: int, seconds: dict[str, float]) -> Result:
    """Return the peer's rate, and each of ours as a multiple of it."""
    peer = seconds["peer"]
    return {name: peer / taken for name, taken in seconds.items()} | {"peer": count / peer}


def l3p(folder: Path, width: int, precision: str) -> Result:
    """L3P against stock DDPG with HER: 16 envs, and an update of 256 for each 16 steps.

    Only ``batched`` has the batched simulator. The others step 16 envs in turn, as SB3 does, and
    know them by no id, so that they ask the envs for every reward.
    """

    def unknown() -> object:
        env = make_env(LARGE)
        env.unwrapped.spec = replace(env.unwrapped.spec, id="Unknown-v0")
        return env

    settings = {"net_arch": (width,) * 3, "precision": precision, "learning_starts": ROUND}
    ours = partial(la.L3P, "MultiInputPolicy", seed=0, preset="default", leg_steps=30, **settings)
    agents = {
        "compiled": ours(unknown, compile=True),
        "eager": ours(unknown, compile=False),
        "batched": ours(LARGE, compile=False),
        "peer": DDPG(
            "MultiInputPolicy",
            DummyVecEnv([unknown] * 16),
            learning_starts=ROUND,
            replay_buffer_class=HerReplayBuffer,
            policy_kwargs={"net_arch": [width] * 3},
        ),
    }
    # SB3's own loop, without the fit and the validation episodes that end L3P's.
    steps = {n: partial(DDPG.learn, a, reset_num_timesteps=False) for n, a in agents.items()}
    for learn in steps.values():
        learn(ROUND)
    compiling = compiling_seconds(folder, partial(steps["compiled"], 160))
    for learn in steps.values():
        learn(160)

    learning: Counter[str] = Counter()
    for _ in range(16):  # One whole round.
        learning.update(seconds_in_turns({n: partial(f, ROUND // 16) for n, f in steps.items()}, 1))
    del agents["batched"]
    updating = seconds_in_turns({n: partial(a.train, 32, 256) for n, a in agents.items()}, 7)
    results = {"steps": compared(ROUND, learning), "updates": compared(32, updating)}
    return results | {"compiling": compiling}


def transformer(folder: Path, layers: int, width: int, context: int, precision: str) -> Result:
    """The original three tokens a step, with dropout, against the faster of the two peers."""
    rng, rows, peers_seconds = np.random.default_rng(0), EPISODES * LENGTH, 0.0
    ends = np.arange(1, rows + 1) % LENGTH == 0
    observations, actions = (rng.random((rows, size), np.float32) for size in (STATE, ACTION))
    data = la.Episodes.from_arrays(observations, actions, ends, rng.random(rows))
    shape = {"layers": layers, "width": width, "feedforward": 4 * width, "context": context}
    ours = partial(la.DecisionTransformer, data, preset="paper", precision=precision, **shape)
    count = max(2, 2**18 // (width**2 * context))

    def enter(name: str, model: la.DecisionTransformer) -> None:
        """Make the first updates, and keep their step for the race."""
        with mock.patch.object(Journal, "run", autospec=True, side_effect=Journal.run) as run:
            model.learn(2)
        model.decoder.train()
        works[name] = partial(run.call_args.args[2].run, count)

    def ask(peer: str, verb: str, count: int) -> None:
        nonlocal peers_seconds
        request = [peer, (layers, width, context, 64), verb, count]
        print(json.dumps(request), file=server.stdin, flush=True)
        peers_seconds += float(server.stdout.readline())

    def act() -> None:
        seen, state = {"observation": np.zeros(STATE), "return_to_go": np.ones(1)}, None
        for step in range(100):
            state = eager.predict(seen | {"timestep": np.array([step])}, state)[1]

    def race(works: dict[str, Callable[[], object]], verb: str, count: int) -> Result:
        for peer in PEERS:
            ask(peer, verb, 2)
        works = works | {peer: partial(ask, peer, verb, count) for peer in PEERS}
        seconds = seconds_in_turns(works, 7, lambda: time.process_time() + peers_seconds)
        return compared(count, seconds | {"peer": min(seconds[peer] for peer in PEERS)})

    works: dict[str, Callable[[], object]] = {}
    enter("eager", eager := ours(compile=False))
    compiling = compiling_seconds(folder, partial(enter, "compiled", ours(compile=True)))
    command = [PEERS_PYTHON, Path(__file__).with_name("transformer_peers.py")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as server:
        result = {"updates": race(works, "update", count), "compiling": compiling}
        eager.decoder.eval()
        return result | {"actions": race({"eager": act}, "act", 100)}


L3P = [
    Job(f"3 x {width}, {precision}", "L3P", 0, l3p, {"width": width, "precision": precision})
    for width, precision in ((64, "fp32"), (256, "fp32"))
]
TRANSFORMERS = [
    Job(
        f"{layers} x {width}, context {context}, {precision}",
        "Transformer",
        0,
        transformer,
        {"layers": layers, "width": width, "context": context, "precision": precision},
    )
    for layers, width, context in ((2, 64, 5), (3, 128, 20))
    for precision in ("fp32", "bf16")
]
UPDATES = {
    "Updates, compiled": "updates.compiled:.1f",
    "Updates, eager": "updates.eager:.1f",
    "The peer's updates a second": "updates.peer:.1f",
    "CPU seconds to compile": "compiling:.0f",
}
STEPS = {
    "Env steps, compiled": "steps.compiled:.1f",
    "Eager": "steps.eager:.1f",
    "Eager, with the batched simulator": "steps.batched:.1f",
    "SB3's steps a second": "steps.peer:,.0f",
}

JOBS, PAGE, WORKERS = L3P + TRANSFORMERS + acting.JOBS, "../docs/speed.md", 1
REPORTS = [
    Table("l3p-updates", L3P, UPDATES),
    Table("l3p-steps", L3P, STEPS, provenance=True),
    Table("transformer", TRANSFORMERS, UPDATES | {"Actions": "actions.eager:.1f"}, provenance=True),
    *acting.REPORTS,
]
