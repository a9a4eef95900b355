"""Choosing a preset for an env that no profile knows, from a few random steps in it."""

import math

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from latent_agents.arrays import Array
from latent_agents.envs.profiles import profile_for
from latent_agents.interop.task import Task

_TRIES = 16
_DIRECT = 0.6  # Arms and balls measure 0.8 or more, and cars and ants under 0.2.
_FAR = 2.0  # Goals lie far beyond this many random tries, or spreads of an object's starts.
_PLACE_SIZE = 3  # A goal with more coordinates is no place, and is never hit by chance.
_AT_REST = 1e-3  # Of the goals' spread, in half a subgoal horizon.
_MOVING = 0.01  # Of that spread, in one step.
_COAST_STEPS = 3
_COASTING = 0.5  # After those, pucks keep 0.6 or more of their velocity, and cubes under 0.4.


def preset_for(task: Task, envs: VecEnv | None) -> str:
    """Return the name of the preset that the task's profile states, or that its envs call for."""
    if envs is None or task.profile != profile_for(None):
        return task.profile.online_recipe
    starts, desired, paths, actions = _random_tries(task, envs, _TRIES, task.leg_steps)
    spread = _spread(np.vstack([starts, desired]))
    if _share_at_rest(paths, spread) > 0.5:
        is_far = np.linalg.norm((desired - starts).mean(axis=0)) > _FAR * _spread(starts)
        return "sliding" if is_far and _speed_kept(task, envs, spread) > _COASTING else "object"
    # An arm may have as many motors as a walker, but its goals lie where it flails.
    strayed = np.linalg.norm(np.nan_to_num(paths - paths[:, :1]), axis=-1).max(axis=1)
    travels = spread > _FAR * np.median(strayed)
    if _directness(paths, actions) > _DIRECT:
        return "default" if travels or task.goal_size <= _PLACE_SIZE else "posture"
    return "legged" if travels and actions.shape[-1] > task.goal_size else "indirect"


def _random_tries(task: Task, envs: VecEnv, tries: int, steps: int) -> tuple[Array, ...]:
    """Return the tries' starts and goals, and their achieved goals and actions by try and step."""
    space, rng = task.action_space, np.random.default_rng(0)
    assert isinstance(space, spaces.Box)
    starts, goals, paths, actions = [], [], [], []
    for _ in range(math.ceil(tries / envs.num_envs)):
        envs.seed(int(rng.integers(2**30, 2**31)))
        seen, path, is_over = envs.reset(), [], np.zeros(envs.num_envs, bool)
        assert isinstance(seen, dict)
        starts.append(seen["achieved_goal"].astype(float))
        goals.append(seen["desired_goal"].astype(float))
        drawn = rng.uniform(space.low, space.high, (steps, envs.num_envs, *space.shape))
        for action in drawn:
            seen, _, ended, _ = envs.step(action.astype(space.dtype))
            assert isinstance(seen, dict)
            is_over |= ended
            path.append(np.where(is_over[:, None], np.nan, seen["achieved_goal"].astype(float)))
        paths.append(np.stack(path, axis=1))
        actions.append(drawn.reshape(*drawn.shape[:2], -1).swapaxes(0, 1))
    return tuple(map(np.concatenate, (starts, goals, paths, actions)))


def _spread(goals: Array) -> float:
    return float(np.linalg.norm(goals.std(axis=0)))


def _share_at_rest(paths: Array, spread: float) -> float:
    """Return the share of tries that leave the achieved goal where it was.

    A robot that is its own goal moves in all of them, and an object only when it is touched.
    """
    # The first steps are left out, in which an object may still be settling.
    moves = np.linalg.norm(np.ptp(paths[:, paths.shape[1] // 2 :], axis=1), axis=1)
    return float(np.mean(moves <= _AT_REST * spread))


def _speed_kept(task: Task, envs: VecEnv, spread: float) -> float:
    """Return the share of its velocity that a moving object typically still has a little later.

    Touches are rare, so this takes more and longer tries.
    """
    paths = _random_tries(task, envs, 4 * _TRIES, 5 * task.leg_steps)[2]
    moves = np.diff(paths[:, task.leg_steps // 2 :], axis=1)
    now, later = moves[:, :-_COAST_STEPS], moves[:, _COAST_STEPS:]
    squares, products = (np.sum(now * each, axis=-1) for each in (now, later))
    moving = (squares > (_MOVING * spread) ** 2) & np.isfinite(products)
    return float(np.median(products[moving] / squares[moving])) if moving.any() else 0.0


def _directness(paths: Array, actions: Array) -> float:
    """Return the share of the goal's changes of pace that one linear map of actions explains.

    That is nearly all for a ball or a gripper. What a car's or a walker's actions do depends on
    its heading and pose.
    """
    moves = np.diff(paths, axis=1)
    columns = moves[:, 1:], moves[:, :-1], actions[:, 2:], actions[:, 1:-1]
    known = np.isfinite(columns[0] + columns[1]).all(axis=-1)
    if known.sum() < _TRIES + 4 * actions.shape[-1]:
        return 1.0
    move, before, *pushes = (each[known] - each[known].mean(axis=0) for each in columns)
    coasting, driven = (
        _typical_error(np.hstack(each), move) for each in ([before], [before, *pushes])
    )
    moved = coasting > 0
    return 1 - float(np.mean(np.square(driven[moved] / coasting[moved]))) if moved.any() else 1.0


def _typical_error(inputs: Array, outputs: Array) -> Array:
    """Return each output's median error under a linear fit, which a few collisions do not sway."""
    inputs = inputs / (inputs.std(axis=0) + 1e-300)
    return np.median(np.abs(outputs - inputs @ np.linalg.lstsq(inputs, outputs)[0]), axis=0)
