"""L3P's models and checkpoints."""

import numpy as np

from latent_agents.arrays import Array, Batch, Json, state_keys
from latent_agents.migrations.optimizers import name_states, perceptron

# For each body: its symmetries, and the column of a critic's input that told the frame.
_FRAMES = {"ant": (8, 67), "strong-ant": (8, 67), "gripper": (1, 68)}


def from_format_1(content: Json, arrays: Batch) -> None:
    """Rewrite this part of a file in place."""
    sections = content["sections"]
    from_state = sections.get("landmarks", {}).get("reachability", {}).get("from_state")
    if from_state:
        _frames_as_one_hot(arrays, ("landmarks/",), from_state["features"].get("body"))
    if content["kind"] != "L3P":
        return
    policy = sections["policy"]
    policy["cadence"] = [policy.pop(k) for k in ("train_freq", "train_freq_unit", "gradient_steps")]
    policy["run_began"] = sections.get("optimizers", {}).pop("run_began", 0)
    policy["own_reached"] = False
    if "replay" in sections:
        _name_optimizers(arrays)
        _replay_as_episodes(content["task"]["observation_space"]["parts"], arrays)
    _frames_as_one_hot(arrays, ("policy/", "targets/", "optimizers/"), policy["config"]["body"])


def _frames_as_one_hot(arrays: Batch, sections: tuple[str, ...], body: str | None) -> None:
    """A critic read frame k as k / 64, and now reads 1 / 8 at place k. Its values stay the same."""
    for key, array in arrays.items() if body in _FRAMES else ():
        if key.startswith(sections) and "critic.0.weight" in key and array.ndim == 2:
            frames, column = _FRAMES[str(body)]
            factors = np.arange(frames) / 8 if key.endswith("weight") else np.zeros(frames)
            spread = array[:, [column]] * factors
            arrays[key] = np.hstack([array[:, :column], spread, array[:, column + 1 :]], dtype="f4")


def _name_optimizers(arrays: Batch) -> None:
    def weights(network: str, *parts: str) -> list[str]:
        names = []
        for part in parts:
            stored = (key for key in arrays if key.startswith(f"policy/{network}.{part}"))
            names += perceptron(sum(key.endswith("bias") for key in stored), part)
        return names

    policy = {"critic": weights("critic", ""), "actor": weights("actor", "")}
    landmarks = {
        "distance": weights("distance", "network."),
        "autoencoder": weights("autoencoder", "encoder.", "decoder."),
    }
    for networks in (policy, landmarks):
        name_states(arrays, "optimizers", networks, "policy")


def _replay_as_episodes(spaces: Json, arrays: Batch) -> None:
    """Turn a ring of ``(time, env)`` transitions into whole episodes, env after env."""
    old = {key[7:]: arrays.pop(key) for key in [*arrays] if key.startswith("replay/")}
    steps, (held, n_envs) = int(old["steps"]), old["rewards"].shape
    times = np.arange(steps - held, steps)

    def by_env(ring: Array) -> Array:
        return np.concatenate(ring[times % max(held, 1)].swapaxes(0, 1))

    last = np.flatnonzero(by_env(old["last_step"]) == np.tile(times, n_envs))
    keys = ["achieved_goal", *state_keys(spaces)]
    sizes = [np.size(spaces[key]["low"]) for key in (*keys, *keys, "desired_goal")]
    *parts, rest = np.split(by_env(old["table"]), np.cumsum(sizes), axis=1)
    before = dict(zip([*keys, "desired_goal"], [*parts[: len(keys)], parts[-1]], strict=True))
    after = [*parts[len(keys) : -1], by_env(old["after.desired_goal"])]
    new = {
        f"observations.{key}": np.insert(part, last + 1, final[last], axis=0)
        for (key, part), final in zip(before.items(), after, strict=True)
    }
    new |= {
        "actions": np.insert(rest[:, :-1], last + 1, 0, axis=0),
        "rewards": np.insert(by_env(old["rewards"]), last + 1, 0),
        "lengths": np.diff(last, prepend=-1),
        "terminated": rest[last, -1] > 0,
        "lanes": last // max(held, 1),
        "steps": np.array(steps * n_envs),
    }
    arrays.update({f"replay/{key}": array for key, array in new.items()})
