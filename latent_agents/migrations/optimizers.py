"""Checkpoints of format 1 numbered their weights and AdamW's state. Today's name them."""

from ast import literal_eval
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from latent_agents.arrays import Batch, Json

_KINDS = ("exp_avg", "exp_avg_sq", "step")
_BLOCK = ("attention_norm", "feedforward_norm", "attention_in", "attention_out")


def from_format_1(content: Json, arrays: Batch) -> None:
    """Rewrite an offline checkpoint in place."""
    if content["kind"] != "OfflineCheckpoint":
        return
    run = content["sections"]["run"]
    for stage in content["sections"].keys() - {"run"}:
        count = sum(key.removeprefix(f"{stage}/").isdecimal() for key in arrays)
        generators = ["batches", "cpu", "cuda"][: 3 if run["device"] == "cuda" else 2]
        networks = _networks(run, stage, count - len(generators))
        names = [f"{network}.{name}" for network, names in networks.items() for name in names]
        for index, name in enumerate(names + [f"generator.{name}" for name in generators]):
            arrays[f"{stage}/{name}"] = arrays.pop(f"{stage}/{index}")
        networks.pop("followers", None)
        name_states(arrays, stage, networks, stage)


def name_states(
    arrays: Batch, section: str, networks: Mapping[str, Sequence[str]], weights: str
) -> None:
    """Name the state of one update step's optimisers, and say that the run was not compiled.

    Args:
        arrays: A whole file's.
        section: Where the state is.
        networks: The names of each objective's weights, in order.
        weights: The section that holds those. One that had no gradient yet had no state.
    """
    for network, names in networks.items():
        for index, name in enumerate(names):
            like = arrays[f"{weights}/{network}.{name}"]
            for kind in _KINDS:
                unused = np.zeros(() if kind == "step" else like.shape, np.float32)
                state = arrays.pop(f"{section}/{network}.{index}.{kind}", unused)
                arrays[f"{section}/{network}.{name}.{kind}"] = state
    arrays[f"{section}/{next(iter(networks))}.compiling"] = np.zeros(3, np.int64)


def perceptron(layers: int, prefix: str = "") -> list[str]:
    """Return the names of the weights of so many linear layers, with activations between."""
    return _weights(f"{prefix}{2 * index}" for index in range(layers))


def _weights(layers: Iterable[str]) -> list[str]:
    return [f"{layer}.{part}" for layer in layers for part in ("weight", "bias")]


def _networks(run: Mapping[str, str], stage: str, count: int) -> dict[str, list[str]]:
    """Return the names of the ``count`` weights that a stage stored, by network."""
    if run["agent"] == "CQL":
        layers = len(literal_eval(run["net_arch"])) + 1
        critics = perceptron(layers, "0.") + perceptron(layers, "1.")
        actor = perceptron(layers)
        return {"critic": critics, "actor": actor, "factors": ["0", "1"], "followers": critics}
    if stage in ("encoder", "dynamics"):
        return {"training": perceptron(count // 2, "network.")}
    if stage in ("value", "advantage"):
        return {"training": perceptron(count // 2)}
    interleaved = run["tokens"] != "state"
    names = ["places"] * (not interleaved) + _weights(["embed_state", "embed_return"])
    names += ["embed_plan.weight"] * (run["agent"] == "CLaP")
    if interleaved:
        names += [*_weights(["embed_action"]), "embed_time.weight", *_weights(["input_norm"])]
    for block in (f"blocks.{index}." for index in range(int(run["layers"]))):
        names += _weights(block + name for name in _BLOCK) + perceptron(2, f"{block}feedforward.")
    return {"training": names + _weights(["output_norm", "head"])}
