"""Registered tasks, what we know about them, and ways to run many copies at once."""

import contextlib
import io

import gymnasium as gym

# Gymnasium-Robotics prints a notice about Adroit on import, whichever env is wanted.
with contextlib.redirect_stderr(io.StringIO()):
    import gymnasium_robotics

from latent_agents.envs.presets import ADROIT, MAZE2D

gym.register_envs(gymnasium_robotics)

for _size, _rules in MAZE2D.items():
    gym.register(
        f"LatentAgents/Maze2D-{_size}-v0",
        entry_point="latent_agents.envs.maze2d:Maze2DEnv",
        max_episode_steps=_rules.horizon,
        kwargs={"size": _size},
    )

for _name, _rules in ADROIT.items():
    gym.register(
        f"LatentAgents/Adroit-{_name}-v0",
        entry_point=f"latent_agents.envs.adroit:{_name.removesuffix('-Long')}Env",
        max_episode_steps=_rules.horizon,
    )

gym.register(
    "LatentAgents/GatedMaze-v0",
    entry_point="latent_agents.envs.gated_maze:GatedMazeEnv",
    max_episode_steps=1600,
)
