"""Plan how to stack three cubes, and carry the plan out. It needs `pip install ogbench`."""

import gymnasium as gym
import numpy as np

import latent_agents as la
from latent_agents.wrappers import AsGoalEnv

# To learn a model from play of your own, list the observation's coordinates that hold the things:
# la.CLaP(la.Episodes.load("play.npz", achieved=[19, 20, 21, ...])).learn()
agent, task = la.load("clap/cube-triple"), {"task_id": 5}


def make_env() -> gym.Env[object, object]:
    """Make a goal env of OGBench's flat one, which gives its goal in ``reset``'s info."""
    return AsGoalEnv(gym.make("ogbench:cube-triple-v0"), agent.achieved, "goal", radius=0.5)


# A subgoal holds the places of all three cubes, as they will be after one more move.
observation, _ = make_env().reset(seed=0, options=task)
cubes = observation["achieved_goal"]
for subgoal in agent.landmarks.route(cubes, observation["desired_goal"]).subgoals:
    moved = np.abs(subgoal - cubes).argmax() // 3
    cubes = subgoal
    print(f"Move cube {moved} to {cubes.reshape(3, 3)[moved].round(2)}")

result = la.evaluate(agent, lambda: agent.wrap(make_env()), episodes=2, options=task)
print("Success:", result.success_rate)
