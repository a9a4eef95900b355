"""The kinds of training that the command line offers."""

from collections.abc import Callable, Sequence

from latent_agents.agents.clap.config import CLAP_PRESETS
from latent_agents.agents.cql.config import CQL_PRESETS
from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS
from latent_agents.agents.l3p.config import L3P_PRESETS
from latent_agents.cli.settings import Settings
from latent_agents.cli.train_offline import offline_command
from latent_agents.cli.train_online import online_command


def train_commands(argv: Sequence[str]) -> dict[str, Callable[..., None]]:
    """Train an agent: l3p in an env, or clap, dt or cql on a dataset."""
    return {
        "l3p": online_command(Settings(L3P_PRESETS, argv)),
        "clap": offline_command("CLaP", Settings(CLAP_PRESETS, argv)),
        "dt": offline_command("DecisionTransformer", Settings(TRANSFORMER_PRESETS, argv)),
        "cql": offline_command("CQL", Settings(CQL_PRESETS, argv)),
    }
