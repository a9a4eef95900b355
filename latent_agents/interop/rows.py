"""Reading and replacing single envs' rows in a batch of observations."""

from collections.abc import Mapping, Sequence

from latent_agents.arrays import Batch, as_parts


def last_observations(observation: object, infos: Sequence[Mapping[str, object]]) -> Batch:
    """Return what a ``VecEnv``'s step led to, where it shows the next episode's start instead."""
    ended = [row for row, info in enumerate(infos) if "terminal_observation" in info]
    return with_rows(
        as_parts(observation), {row: infos[row]["terminal_observation"] for row in ended}
    )


def with_rows(batch: Batch, replacements: Mapping[int, object]) -> Batch:
    """Return the batch with some rows replaced by single observations, leaving it unchanged."""
    if replacements:
        batch = {key: part.copy() for key, part in batch.items()}
    for row, observation in replacements.items():
        for key, part in as_parts(observation).items():
            batch[key][row] = part
    return batch
