"""Train the stock agents that ``plug_in.py`` plans for. Nothing here uses latent-agents.

python benchmarks/stock_agents.py runs/benchmarks/stock sac td3 ddpg ppo tqc
"""

import sys
from pathlib import Path

import gymnasium as gym
import gymnasium_robotics
import numpy as np
import torch
from sb3_contrib import TQC
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DDPG, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

gym.register_envs(gymnasium_robotics)

MAZE = "PointMaze_Large-v3"
SHORT_EPISODES = {"max_episode_steps": 200}
HER = {
    "replay_buffer_class": HerReplayBuffer,
    "buffer_size": 400_000,
    "learning_starts": 12_800,
    "gamma": 0.98,
    "tau": 0.05,
    "learning_rate": 1e-3,
    "seed": 0,
}


def train(name: str, folder: Path) -> None:
    """Train one agent and save it as ``folder/name.zip``."""
    networks = {"net_arch": [128, 128]}
    if name == "ppo":
        env = make_vec_env("PointMaze_LargeDense-v3", 16, env_kwargs=SHORT_EPISODES)
        agent = PPO("MultiInputPolicy", env, n_steps=256, batch_size=512, gamma=0.98, seed=0)
        agent.learn(1_000_000)
    elif name == "tqc":  # In the style of rl-zoo's Fetch entries.
        env = VecNormalize(
            make_vec_env(MAZE, 16, wrapper_class=TimeFeatureWrapper, env_kwargs=SHORT_EPISODES)
        )
        agent = TQC("MultiInputPolicy", env, policy_kwargs=networks, **HER).learn(400_000)
        agent.save(folder / "tqc" / "model.zip")
        env.save(str(folder / "tqc" / "vecnormalize.pkl"))
        return
    else:
        env = make_vec_env(MAZE, 16, env_kwargs=SHORT_EPISODES)
        noise = None if name == "sac" else NormalActionNoise(np.zeros(2), np.full(2, 0.3))
        algorithm = {"sac": SAC, "td3": TD3, "ddpg": DDPG}[name]
        agent = algorithm(
            "MultiInputPolicy", env, action_noise=noise, policy_kwargs=networks, **HER
        )
        agent.learn(400_000)
    agent.save(folder / f"{name}.zip")


if __name__ == "__main__":
    torch.set_num_threads(1)
    for agent_name in sys.argv[2:]:
        train(agent_name, Path(sys.argv[1]))
