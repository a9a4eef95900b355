"""The landmark planner's section and settings."""

import numpy as np

from latent_agents.arrays import Batch, Json

_TRUSTED = 3.0  # An edge up to this many typical edges long counts as walked.
_STANDING_BACK = 6  # From this look-ahead on, a planner showed the task's goal until a stall.


def from_format_1(content: Json, arrays: Batch) -> None:
    """Rewrite this part of a file in place."""
    sections = content["sections"]
    for section in sections.values():
        config = section.get("config") or {}
        for planner in (config, config.get("planner"), config.get("landmarks")):
            if isinstance(planner, dict) and "follower" in planner:
                _drop_what_had_no_effect(planner)
    if (settings := sections.get("landmarks")) is None:
        return
    config, typical = settings["config"], settings.pop("reach")
    settings |= {
        "kind": "places" if config["follower"] == "route" else config["follower"],
        "typical_edge": typical,
        "step_scale": 1.0,
        "contexts": {"variables": [], "levels": [[]]},
        "direct_steps": 0 if (config["lookahead"] or 0) >= _STANDING_BACK else None,
    }
    landmarks, edges, steps = (
        arrays[f"landmarks/{name}"] for name in ("landmarks", "edges", "edge_steps")
    )
    trusted = edges[steps <= (config["max_edge"] or _TRUSTED * typical)]
    added = {
        "edge_penalties": np.zeros(len(steps)),
        "edge_jumps": np.zeros(len(steps), bool),
        "passes": np.zeros(len(landmarks), np.int64),
        "walks": np.column_stack([trusted, np.ones(len(trusted), np.int64)]),
        "jumps": np.empty((0, 3), np.int64),
        "pushes": np.zeros(landmarks.shape),
    }
    arrays |= {f"landmarks/{name}": array for name, array in added.items()}


def _drop_what_had_no_effect(config: Json) -> None:
    """Reset the values that were accepted and ignored, and are refused now."""
    if config["follower"] != "greedy" or config["local_horizon"] < 0:
        config["local_horizon"] = 0.0
    if config["follower"] != "waypoint" or config["cleanup_steps"] < 0:
        config["cleanup_steps"] = 0
    if config["straight_lookahead"] <= 0:
        config["straight_lookahead"] = config["lookahead"] or 1.25
