"""Make Minari datasets of DAPG's Adroit policies and door demonstrations.

    python benchmarks/adroit_data.py FOLDER pen door hammer relocate door-human

FOLDER holds ``{task}_expert_policy.npz`` and ``door_human.npz``, as described in docs/adroit.md.
The policies and demonstrations are by Rajeswaran, Kumar, Gupta, Vezzani, Schulman, Todorov and
Levine, "Learning Complex Dexterous Manipulation with Deep Reinforcement Learning and
Demonstrations" (RSS 2018), from aravindr93/hand_dapg under the Apache-2.0 licence.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from minari.data_collector import EpisodeBuffer

import latent_agents as la
from latent_agents.arrays import Array
from latent_agents.data.minari_io import write_dataset
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task

STEPS = {"pen": 500_000, "door": 200_000, "hammer": 200_000, "relocate": 300_000}


class Expert:
    """One of DAPG's Gaussian policies."""

    def __init__(self, path: Path, seed: int = 0) -> None:
        self._weights, self._rng = dict(np.load(path)), np.random.default_rng(seed)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, None]:
        """Return the mean action or, as in D4RL's expert data, a noisy one."""
        w = self._weights
        hidden = (observation["observation"] - w["in_shift"]) / (w["in_scale"] + 1e-8)
        for layer in "01":
            hidden = np.tanh(hidden @ w[f"W{layer}"].T + w[f"b{layer}"])
        actions = w["out_shift"] + w["out_scale"] * (hidden @ w["W2"].T + w["b2"])
        if not deterministic:
            actions += np.exp(w["log_std"]) * self._rng.normal(size=actions.shape)
        return actions.clip(-1, 1).astype(np.float32), None


def replayed_demonstrations(path: Path, env: Any) -> Iterator[EpisodeBuffer]:
    """Replay the clipped actions from each recorded start, as D4RL and Minari do."""
    recorded = np.load(path)
    episodes = np.split(
        recorded["actions"].clip(-1, 1), np.cumsum(recorded["episode_lengths"])[:-1]
    )
    for index, actions in enumerate(episodes):
        start = {key[5:]: recorded[key][index] for key in recorded if key.startswith("init_")}
        first, _ = env.reset(options={"initial_state_dict": start})
        steps = [env.step(action) for action in actions]
        seen = [first, *(step[0] for step in steps)]
        yield EpisodeBuffer(
            observations={key: np.array([each[key] for each in seen]) for key in first},
            actions=actions,
            rewards=[step[1] for step in steps],
            terminations=[False] * len(steps),
            truncations=[False] * (len(steps) - 1) + [True],
        )


def main(folder: Path, names: list[str]) -> None:
    """Write ``local/{task}-expert-v0`` for each task named, or ``local/{task}-human-v0``."""
    for name in names:
        env = make_env(f"LatentAgents/Adroit-{name.split('-')[0].title()}-v0")
        if name.endswith("-human"):
            episodes = replayed_demonstrations(
                folder / f"{name.replace('-', '_')}.npz", env.unwrapped
            )
            write_dataset(f"local/{name}-v0", episodes, Task.of(env), env.spec, env.spec, "human")
        else:
            expert = Expert(folder / f"{name}_expert_policy.npz")
            la.collect(f"local/{name}-expert-v0", env, expert, STEPS[name])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
