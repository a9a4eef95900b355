"""Learn to cross a maze from logs of a ball that was only pushed about at random."""

import gymnasium as gym
import numpy as np

import latent_agents as la

ENV, EPISODES, STEPS = "PointMaze_UMaze-v3", 300, 150

# Any logs will do: the observation before each action, and a mark on each episode's last row.
env, rng, observations = gym.make(ENV), np.random.default_rng(0), []
actions = rng.uniform(-1, 1, (EPISODES, STEPS // 15, 2)).repeat(15, axis=1)
for episode, pushes in enumerate(actions):
    seen, _ = env.reset(seed=1000 + episode)
    for push in pushes:
        observations.append(seen["observation"])
        seen, *_ = env.step(push)
ends = np.arange(EPISODES * STEPS) % STEPS == STEPS - 1

# `achieved` says which coordinates of an observation a goal refers to: here the ball's x and y.
data = la.Episodes.from_arrays(observations, actions.reshape(-1, 2), ends, achieved=[0, 1])
agent = la.CLaP(data, seed=0).learn(3_000)
print("Success:", la.evaluate(agent, agent.wrap(ENV), pairs="hard").success_rate)
