"""The built-in tasks, and what we know about them."""

import contextlib
import io

import gymnasium as gym

# Gymnasium-Robotics prints a notice about Adroit on import, whichever env is wanted.
with contextlib.redirect_stderr(io.StringIO()):
    import gymnasium_robotics

from latent_agents.envs.profiles import ADROIT, MAZE2D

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

for _size, _limit in (("UMaze", 500), ("Large", 1000)):
    gym.register(
        f"LatentAgents/AntMaze-{_size}-v0",
        entry_point="latent_agents.envs.ant_maze:GentleAntMazeEnv",
        max_episode_steps=_limit,
        kwargs={"maze_map": gym.spec(f"AntMaze_{_size}-v5").kwargs["maze_map"]},
    )

for _name, _share in (("BoxDistractor", 0.0), ("PlaceInBox", 0.2)):
    gym.register(
        f"LatentAgents/Fetch{_name}-v0",
        entry_point="latent_agents.envs.fetch_box:FetchBoxEnv",
        max_episode_steps=50,
        kwargs={"in_box_share": _share},
    )

gym.register(
    "LatentAgents/GatedMaze-v0",
    entry_point="latent_agents.envs.gated_maze:GatedMazeEnv",
    max_episode_steps=1600,
)
