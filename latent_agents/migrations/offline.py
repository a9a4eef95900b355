"""The offline agents' models, and the description of a run in their checkpoints."""

import ast
import json
from contextlib import suppress

import numpy as np

from latent_agents.arrays import Batch, Json

_OF_TRANSFORMERS = {"timed": False, "chunk": 1, "chunk_taken": 1, "huber": None, "compile": "auto"}
_ADDED_SETTINGS: dict[str, Json] = {
    "CQL": {"compile": "auto"},
    "DecisionTransformer": _OF_TRANSFORMERS,
    "CLaP": _OF_TRANSFORMERS | {"plan": "bridge"},
}
_NO_SETTINGS = ("agent", "dataset", "seed", "number of updates", "device", "starting point")


def from_format_1(content: Json, arrays: Batch) -> None:
    """Rewrite this part of a file in place, before its task is."""
    if content["kind"] in _ADDED_SETTINGS:
        policy = content["sections"]["policy"]
        policy["config"] |= _ADDED_SETTINGS[content["kind"]]
        space = content["task"]["action_space"]
        policy["action_bounds"] = [np.ravel(space[side]).tolist() for side in ("low", "high")]
        policy["achieved"] = None
    elif content["kind"] == "OfflineCheckpoint":
        run = content["sections"]["run"]
        config = {name: _value(run.pop(name)) for name in [*run] if name not in _NO_SETTINGS}
        run["config"] = config | _ADDED_SETTINGS[run["agent"]]
        run["dataset prefix"] = _as_printed(content["task"])


def _value(text: str) -> object:
    with suppress(ValueError, SyntaxError):  # Words were stored without quotes.
        return json.loads(json.dumps(ast.literal_eval(text)))
    return text


def _as_printed(task: Json) -> str:
    """Return the text with which the data's checksum began. JSON has made lists of its tuples."""
    maze = task["maze"] and task["maze"] | {"rows": tuple(task["maze"]["rows"])}
    return str(task | {"unsaved_arguments": tuple(task["unsaved_arguments"]), "maze": maze})
