"""Bringing files of an earlier format up to today's, so that no other code knows of them."""

from latent_agents.arrays import Batch, Json
from latent_agents.migrations import l3p, landmarks, offline, optimizers, task


def from_format_1(content: Json, arrays: Batch) -> None:
    """Rewrite a file's JSON content and its ``section/name`` arrays in place."""
    for part in (optimizers, offline, task, landmarks, l3p):
        part.from_format_1(content, arrays)
