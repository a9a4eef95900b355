"""L3P's models and checkpoints."""

from typing import Any

from latent_agents.arrays import Batch
from latent_agents.migrations.optimizers import name_states, perceptron


def from_format_1(content: dict[str, Any], arrays: Batch) -> None:
    """Rewrite this part of a file in place."""
    if content["kind"] == "L3P" and "optimizers" in content["sections"]:
        _name_optimizers(arrays)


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
