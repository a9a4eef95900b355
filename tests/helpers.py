import subprocess
import sys

import numpy as np
import pytest
import torch

from latent_agents.interop.access import make_env

LARGE = "PointMaze_Large-v3"
SHIPPED = "l3p/pointmaze-large"
ACROSS = {"reset_cell": (7, 1), "goal_cell": (7, 4)}  # Three cells apart, and 17 by the corridors.

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU here.")


def large(**kwargs):
    return make_env(LARGE, **kwargs)


def rollout(agent, env, steps, seed=0, options=None):
    """Return the observation, reward and info of the reset and of each step."""
    observation, info = env.reset(seed=seed, options=options)
    seen, state = [(observation, 0.0, info)], None
    for _ in range(steps):
        action, state = agent.predict(observation, state, deterministic=True)
        observation, reward, terminated, truncated, info = env.step(action)
        seen.append((observation, reward, info))
        if terminated or truncated:
            break
    return seen


def assert_same(one, other, tolerance=0.0):
    assert one.keys() == other.keys()
    for key in one:
        np.testing.assert_allclose(one[key], other[key], rtol=0, atol=tolerance, err_msg=key)


def python(code, **kwargs):
    """Run code in a new interpreter, and return what it printed."""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **kwargs)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    return result.stdout
