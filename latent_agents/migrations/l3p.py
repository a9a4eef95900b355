"""L3P's models and checkpoints."""

from typing import Any

from latent_agents.arrays import Batch


def from_format_1(content: dict[str, Any], arrays: Batch) -> None:
    """Rewrite this part of a file in place."""
