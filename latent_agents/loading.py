"""Opening any saved or shipped model."""

from typing import Any

from latent_agents.agents.clap.algorithm import CLaP
from latent_agents.agents.cql.algorithm import CQL
from latent_agents.agents.decision_transformer.algorithm import DecisionTransformer
from latent_agents.agents.l3p.algorithm import L3P
from latent_agents.bridge.planner import BridgePlanner
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.storage import ModelFile, ModelFileError, PathLike
from latent_agents.training import journal

KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (L3P, CLaP, CQL, DecisionTransformer, LandmarkPlanner, BridgePlanner)
}


def load(source: PathLike, **kwargs: Any) -> Any:
    """Return the agent or planner that was saved at a path, or the shipped model of that name.

    Keyword arguments go to its class's ``load``: ``device``, or the ``env`` or ``dataset`` on
    which an agent is to be trained further.
    """
    kind = ModelFile.kind_of(source)
    if kind == journal.KIND:
        raise ModelFileError(
            f"{source} is a checkpoint of offline training, not a model. Finish the run with "
            "learn(checkpoint=...) or train --resume, and load what that saves."
        )
    if kind not in KINDS:
        raise ModelFileError(f"{source} holds a {kind!r}, which this release does not know.")
    return KINDS[kind].load(source, **kwargs)
