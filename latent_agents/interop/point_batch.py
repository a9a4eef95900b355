"""Many PointMaze episodes stepped by one call into MuJoCo."""

from typing import Any, cast

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.utils.seeding import np_random
from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv
from mujoco.rollout import Rollout
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from latent_agents.arrays import Array, Batch, Options
from latent_agents.envs.maze2d import Maze2DEnv
from latent_agents.interop.access import attribute

_MAX_SPEED = 5.0  # PointEnv clips each velocity to this before a step.
_SUCCESS_RADIUS = 0.45


class PointMazeVecEnv(VecEnv):
    """``n_envs`` episodes of a PointMaze or Maze2D env, as ``DummyVecEnv`` would run copies of it.

    Only the physics are batched. The given env supplies the model, draws each start and goal from
    that row's generator, and computes the rewards, so its rules are not written twice. It must
    be as ``gym.make`` built it, since its own ``step`` never runs.
    """

    def __init__(self, env: gym.Env, n_envs: int) -> None:
        self.template = env
        self._maze = cast("PointMazeEnv", env.unwrapped)
        super().__init__(n_envs, env.observation_space, env.action_space)
        self._time_limit = attribute(env, "_max_episode_steps") or np.inf
        self._radius = getattr(self._maze, "success_radius", _SUCCESS_RADIUS)
        self._simulator = Rollout(nthread=0)
        model = attribute(env, "model")
        self._models, self._scratch = [model] * n_envs, [mujoco.MjData(model)]
        self._generators = [np_random()[0] for _ in range(n_envs)]
        self._state = np.zeros((n_envs, 5))  # MuJoCo's layout: time, x, y, vx, vy.
        self._goals = np.zeros((n_envs, 2))
        self._steps = np.zeros(n_envs, dtype=int)

    @staticmethod
    def can_run(spec: EnvSpec) -> bool:
        """Whether a spec makes, without wrappers, a class whose ``step`` this one reproduces."""
        named = spec.entry_point
        creator = load_env_creator(named) if isinstance(named, str) else named
        return (
            creator in (PointMazeEnv, Maze2DEnv)
            and not spec.additional_wrappers
            and spec.kwargs.get("render_mode") in (None, "rgb_array")
        )

    def reset(self) -> Batch:
        """Start every episode, with the seeds and options set since the last reset."""
        for row, (seed, options) in enumerate(zip(self._seeds, self._options, strict=True)):
            self._reset_row(row, seed, options or None)
        self._reset_seeds()
        self._reset_options()
        return self._observe()

    def step_async(self, actions: Array) -> None:
        """Hold the actions for ``step_wait``."""
        self._controls = np.array(actions, dtype=np.float64, order="C").reshape(self.num_envs, 1, 2)

    def step_wait(self) -> VecEnvStepReturn:
        """Step every episode, and restart those that end."""
        self._simulate()
        self._steps += 1
        observation = self._observe()
        positions = observation["achieved_goal"]
        rewards = self._maze.compute_reward(positions, self._goals, {})
        success = np.linalg.norm(positions - self._goals, axis=1) <= self._radius
        terminated = success & (not self._maze.continuing_task)
        timed_out = (self._steps >= self._time_limit) & ~terminated
        dones = terminated | timed_out
        infos = [
            {"success": reached, "TimeLimit.truncated": cut}
            for reached, cut in zip(success.tolist(), timed_out.tolist(), strict=True)
        ]
        for row in np.flatnonzero(success).tolist() if self._maze.reset_target else ():
            self._take_over(row).update_goal(positions[row])
            self._goals[row] = self._maze.goal
        for row in np.flatnonzero(dones).tolist():
            infos[row]["terminal_observation"] = {k: v[row].copy() for k, v in observation.items()}
            self._reset_row(row)
            for key, first in self._observe(row).items():
                observation[key][row] = first
        return observation, rewards, dones, infos

    def get_images(self) -> list[Array | None]:
        """Render each episode through the given env."""
        frames = []
        for row, state in enumerate(self._state):
            self._take_over(row).update_target_site_pos()
            self._maze.point_env.set_state(state[1:3], state[3:])
            frames.append(self._maze.render())
        return frames

    def close(self) -> None:
        """Close the given env."""
        self.template.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the given env's attribute, which all rows share."""
        return [self.template.get_wrapper_attr(attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Set the given env's attribute, for all rows."""
        self.template.set_wrapper_attr(attr_name, value)

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[Any]:
        """Call the given env's method once for each index."""
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Say whether the given env has that wrapper."""
        return [is_wrapped(self.template, wrapper_class) for _ in self._get_indices(indices)]

    def _simulate(self) -> None:
        self._state[:, 3:] = self._state[:, 3:].clip(-_MAX_SPEED, _MAX_SPEED)
        after = np.empty((self.num_envs, 1, 5))
        self._simulator.rollout(
            self._models,
            self._scratch,
            self._state,
            self._controls.clip(-1, 1),
            skip_checks=True,
            nstep=1,
            state=after,
        )
        self._state = after[:, 0]

    def _take_over(self, row: int) -> PointMazeEnv:
        """Give the env one row's generator and goal, and return it."""
        self._maze.np_random, self._maze.goal = self._generators[row], self._goals[row].copy()
        return self._maze

    def _reset_row(self, row: int, seed: int | None = None, options: Options | None = None) -> None:
        first, self.reset_infos[row] = self._take_over(row).reset(seed=seed, options=options)
        self._generators[row] = self._maze.np_random
        self._state[row] = (0, *first["observation"])
        self._goals[row], self._steps[row] = first["desired_goal"], 0

    def _observe(self, rows: int | slice = slice(None)) -> Batch:
        return {
            "achieved_goal": self._state[rows, 1:3].copy(),
            "desired_goal": self._goals[rows].copy(),
            "observation": self._state[rows, 1:].copy(),
        }
