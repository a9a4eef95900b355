"""Plan how to stack three cubes, and carry the plan out. It needs `pip install ogbench`."""

import gymnasium as gym
import numpy as np

import latent_agents as la
from latent_agents.wrappers import AsGoalEnv

# For a model of your own: la.CLaP(la.Episodes.load("play.npz", achieved="auto")).learn()
agent, task = la.load("clap/cube-triple"), {"task_id": 5}
env = AsGoalEnv(gym.make("ogbench:cube-triple-v0"), agent.achieved, "goal", radius=0.5)

observation, _ = env.reset(seed=0, options=task)
cubes = observation["achieved_goal"]
for subgoal in agent.landmarks.route(cubes, observation["desired_goal"]).subgoals:
    moved = np.abs(subgoal - cubes).argmax() // 3
    cubes = subgoal
    print(f"Move cube {moved} to {cubes.reshape(3, 3)[moved].round(2)}")

print("Success:", la.evaluate(agent, agent.wrap(env), episodes=2, options=task).success_rate)
