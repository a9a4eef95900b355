"""Planners as Gymnasium wrappers.

Importing the package registers the Gymnasium-Robotics env ids and ours. Public names resolve on
first use, so the import loads neither torch nor a GL context.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING

from latent_agents import envs as envs

if TYPE_CHECKING:
    from latent_agents import wrappers as wrappers
    from latent_agents.agents.clap.algorithm import CLaP as CLaP
    from latent_agents.agents.clap.config import CLaPConfig as CLaPConfig
    from latent_agents.agents.cql.algorithm import CQL as CQL
    from latent_agents.agents.cql.config import CQLConfig as CQLConfig
    from latent_agents.agents.decision_transformer.algorithm import (
        DecisionTransformer as DecisionTransformer,
    )
    from latent_agents.agents.l3p.algorithm import L3P as L3P
    from latent_agents.agents.l3p.config import L3PConfig as L3PConfig
    from latent_agents.bridge.config import BridgeConfig as BridgeConfig
    from latent_agents.bridge.planner import BridgePlanner as BridgePlanner
    from latent_agents.data.collect import collect as collect
    from latent_agents.data.episodes import Episodes as Episodes
    from latent_agents.envs.bodies import Body as Body
    from latent_agents.evaluation import evaluate as evaluate
    from latent_agents.interop.access import env_spec as env_spec
    from latent_agents.landmarks.config import PlannerConfig as PlannerConfig
    from latent_agents.landmarks.planner import LandmarkPlanner as LandmarkPlanner
    from latent_agents.loading import load as load
    from latent_agents.plotting import plot as plot

__version__ = version("latent-agents")

_HOMES = {
    "Body": "envs.bodies",
    "BridgeConfig": "bridge.config",
    "BridgePlanner": "bridge.planner",
    "CLaP": "agents.clap.algorithm",
    "CLaPConfig": "agents.clap.config",
    "CQL": "agents.cql.algorithm",
    "CQLConfig": "agents.cql.config",
    "DecisionTransformer": "agents.decision_transformer.algorithm",
    "Episodes": "data.episodes",
    "L3P": "agents.l3p.algorithm",
    "L3PConfig": "agents.l3p.config",
    "LandmarkPlanner": "landmarks.planner",
    "PlannerConfig": "landmarks.config",
    "collect": "data.collect",
    "env_spec": "interop.access",
    "evaluate": "evaluation",
    "load": "loading",
    "plot": "plotting",
}

if not TYPE_CHECKING:  # Type checkers read the imports above, and so catch a misspelt name.
    __all__ = ["envs", *_HOMES]

    def __getattr__(name: str) -> object:
        if name == "wrappers":
            return import_module(f"{__name__}.wrappers")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(["envs", *_HOMES])
