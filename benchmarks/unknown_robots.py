"""L3P with its defaults on Fetch under ids that no profile knows, with shuffled observations."""

import gymnasium as gym
import numpy as np

from latent_agents.bench import Job, Table
from latent_agents.bench.work import train_l3p
from latent_agents.interop.access import make_env


class Disguised(gym.Env):
    """A goal env that shows neither its class nor the order of its observation."""

    def __init__(self, env_id: str) -> None:
        self._env = env = make_env(env_id).unwrapped
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.compute_reward = env.compute_reward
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


gym.register("Unknown-v0", Disguised, max_episode_steps=50)

JOBS = [
    Job(
        task,
        "L3P",
        0,
        train_l3p,
        {"env": "Unknown-v0", "arguments": {"env_id": env_id}, "steps": 64_000},
    )
    for task, env_id in (("Push", "FetchPush-v4"), ("Pick and place", "FetchPickAndPlace-v4"))
]
COLUMNS = {
    "Ever reached": "test.planned.success",
    "At the last step": "test.planned.at_end",
    "Without the planner": "test.bare.success",
    "Env steps": "env_steps",
    "CPU seconds": "training_seconds",
}
PAGE, REPORTS = "../docs/l3p.md", [Table("fetch", JOBS, COLUMNS, provenance=True)]
