"""L3P with its defaults on robots under an id that no profile knows, observed in another order."""

import car  # noqa: F401 (registers the id)
import gymnasium as gym
import numpy as np
from robots import TIP_TO_TIP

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


gym.register("Unknown-v0", Disguised)


def runs(
    task: str, env_id: str, limit: int, steps: int, seeds: int, options: dict | None = None
) -> list[Job]:
    """Return a task's jobs, which are tested with these reset options."""
    arguments = {"env_id": env_id, "max_episode_steps": limit}
    config = {"env": "Unknown-v0", "arguments": arguments, "steps": steps}
    config["tests"] = {"test": {"options": options}}
    return [Job(task, "L3P", seed, train_l3p, config) for seed in range(seeds)]


JOBS = [
    *runs("Push", "FetchPush-v4", 50, 120_000, 2),
    *runs("Pick and place", "FetchPickAndPlace-v4", 50, 272_000, 2),
    *runs("Slide", "FetchSlide-v4", 50, 496_000, 1),
    *runs("Ant U-maze", "LatentAgents/AntMaze-UMaze-v0", 500, 1_000_000, 2, TIP_TO_TIP),
    *runs("Hand reach", "HandReach-v3", 50, 300_000, 1),
    *runs("Car", "Car-v0", 400, 200_000, 1, {"ends": True}),
]
COLUMNS = {
    "Ever reached": "test.planned.success",
    "At the last step": "test.planned.at_end",
    "Without the planner": "test.bare.success",
    "Env steps": "env_steps",
    "CPU seconds": "training_seconds",
}
PAGE, REPORTS = "../docs/l3p.md", [Table("robots", JOBS, COLUMNS, provenance=True)]
