"""Planners as Gymnasium wrappers.

Importing the package registers the Gymnasium-Robotics env ids and ours. Public names resolve on
first use, so the import loads neither torch nor a GL context.
"""

from importlib import import_module
from importlib.metadata import version
from typing import Any

from latent_agents import envs

__version__ = version("latent-agents")

_HOMES = {
    "BridgeConfig": "bridge.config",
    "BridgePlanner": "bridge.planner",
    "CLaP": "agents.clap.algorithm",
    "CLaPConfig": "agents.clap.config",
    "CQL": "agents.cql.algorithm",
    "CQLConfig": "agents.cql.config",
    "DecisionTransformer": "agents.decision_transformer.algorithm",
    "L3P": "agents.l3p.algorithm",
    "L3PConfig": "agents.l3p.config",
    "LandmarkPlanner": "landmarks.planner",
    "PlannerConfig": "landmarks.config",
    "collect": "data.collect",
    "evaluate": "evaluation",
    "load": "loading",
    "plot": "plotting",
}

__all__ = ["envs"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return import_module(f"{__name__}.wrappers")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
