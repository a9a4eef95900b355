"""L3P with its defaults on robots under an id that no profile knows, observed in another order.

The jobs on parking and the Panda need highway-env and panda-gym.
"""

import resource
import time
from pathlib import Path

import car  # noqa: F401 (registers the id)
import gymnasium as gym
import numpy as np
from robots import TIP_TO_TIP
from sb3_contrib import TQC
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import ConvertCallback

from latent_agents.bench import Job, Table
from latent_agents.bench.suite import Result
from latent_agents.bench.work import figures, train_l3p
from latent_agents.interop.access import env_spec, make_env

PARKING = "highway_env:parking-v0"


class Disguised(gym.Env):
    """A goal env that shows neither its class nor the order of its observation."""

    def __init__(self, env_id: str) -> None:
        self._env = env = make_env(env_id).unwrapped
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.compute_reward, self.close = env.compute_reward, env.close
        self._order = np.random.default_rng(0).permutation(
            *env.observation_space["observation"].shape
        )

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        """Start an episode."""
        return self._shuffled(*self._env.reset(seed=seed, options=options))

    def step(self, action: np.ndarray) -> tuple:
        """Take a step."""
        return self._shuffled(*self._env.step(action))

    def _shuffled(self, seen: dict, *rest: object) -> tuple:
        return seen | {"observation": seen["observation"][self._order]}, *rest


gym.register("Unknown-v0", Disguised)


def parked(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """Apply parking's own rule of success, which its dense reward does not reveal."""
    return np.sqrt(np.abs(achieved - desired) @ [1, 0.3, 0, 0, 0.02, 0.02]) < 0.12


def l3p(folder: Path, seed: int, arguments: dict, steps: int, options: dict | None) -> Result:
    """Train with the defaults, and test with these reset options."""
    settings = {"reached": parked} if arguments["env_id"] == PARKING else {}
    run = {"arguments": arguments, "steps": steps, "tests": {"test": {"options": options}}}
    return train_l3p(folder, seed, "Unknown-v0", settings=settings, **run) | peak_memory()


def tqc(seed: int, arguments: dict, seconds: int) -> Result:
    """Train TQC with HER for so many CPU seconds, with rl-zoo3's settings for Fetch."""
    spec, start = env_spec("Unknown-v0", **arguments), time.process_time()
    agent = TQC(
        "MultiInputPolicy",
        make_env(spec),
        learning_rate=1e-3,
        batch_size=2048,
        tau=0.05,
        gamma=0.95,
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"goal_selection_strategy": "future", "n_sampled_goal": 4},
        policy_kwargs={"net_arch": [512] * 3, "n_critics": 2},
        seed=seed,
        device="cpu",
    )
    agent.learn(10**6, ConvertCallback(lambda *_: time.process_time() - start < seconds))
    cost = {
        "env_steps": agent.num_timesteps,
        "training_seconds": round(time.process_time() - start),
    }
    return {"test": dict.fromkeys(("planned", "bare"), figures(agent, spec))} | cost | peak_memory()


def peak_memory() -> Result:
    """Return the most that this job has held, in training or testing. Linux counts it in KiB."""
    return {"gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9}


def runs(
    task: str,
    env_id: str,
    limit: int,
    steps: int,
    seeds: int = 1,
    options: dict | None = None,
    rival_seconds: int = 0,
) -> list[Job]:
    """Return a task's jobs, with one of TQC if it is given seconds."""
    env = {"arguments": {"env_id": env_id, "max_episode_steps": limit}}
    config = env | {"steps": steps, "options": options}
    rival = (
        [Job(task, "TQC+HER", 0, tqc, env | {"seconds": rival_seconds})] if rival_seconds else []
    )
    return [Job(task, "L3P", seed, l3p, config) for seed in range(seeds)] + rival


ARMS = [
    *runs("Push", "FetchPush-v4", 50, 120_000, 2, rival_seconds=360),
    *runs("Pick and place", "FetchPickAndPlace-v4", 50, 272_000, 2, rival_seconds=930),
    *runs("Slide", "FetchSlide-v4", 50, 240_000),
    *runs("Hand reach", "HandReach-v3", 50, 296_000),
    *runs("Panda push", "panda_gym:PandaPush-v3", 50, 120_000),
]
TRAVELLERS = [
    *runs("Ant U-maze", "LatentAgents/AntMaze-UMaze-v0", 500, 500_000, 2, TIP_TO_TIP),
    *runs("Car", "Car-v0", 400, 200_000, options={"ends": True}),
    *runs("Parking", PARKING, 100, 60_000),
]
EVER = {"Ever reached": "test.planned.success"}
COSTS = {"Env steps": "env_steps", "CPU seconds": "training_seconds", "Peak GB": "gigabytes:.1f"}

JOBS, PAGE = ARMS + TRAVELLERS, "../docs/l3p.md"
REPORTS = [
    Table("arms", ARMS, {"At the last step": "test.planned.at_end"} | EVER | COSTS, True),
    Table(
        "travellers", TRAVELLERS, EVER | {"Without the planner": "test.bare.success"} | COSTS, True
    ),
]
