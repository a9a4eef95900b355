"""Settings of CLaP. One default recipe serves every maze; ``"paper"`` is the method as published."""

from dataclasses import asdict, dataclass, field

from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS, TransformerConfig
from latent_agents.bridge.config import BridgeConfig
from latent_agents.landmarks.config import PlannerConfig

_LANDMARKS = PlannerConfig(lookahead=2.5)  # The bridge rounds corners by itself.


@dataclass(frozen=True)
class CLaPConfig(TransformerConfig):
    """The decoder's settings, the updates of each stage, and the two planners."""

    updates: int = 4_000
    """Of fine-tuning, in which the decoder learns to follow the bridge."""
    pretraining_updates: int = 300
    """Of the decoder, before there is a bridge."""
    encoder_updates: int = 3_000
    """Of the bridge's encoder."""
    dynamics_updates: int = 2_000
    """Of the one-step model that refinement imagines in."""
    refinement_updates: int = 1_200
    """Of the decoder, towards its goal in that model. Only data with goals is refined."""
    hindsight: int = 100
    """Bridges in training end at most this many steps ahead. 0 shows the decoder the true next
    latent and the task's goal instead, as in the paper."""
    imitation_weight: float = 0.1
    """How strongly refinement holds the decoder to the data."""
    bridge: BridgeConfig = field(default_factory=BridgeConfig)
    """The latent space, and how its bridges are followed."""
    landmarks: PlannerConfig | None = _LANDMARKS
    """The planner that chooses routes for the bridge, where the data has goals."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.stage_updates.values()) < 0 or self.hindsight < 0 or self.encoder_updates < 1:
            raise ValueError("Updates and hindsight cannot be negative, and the encoder needs one.")
        if self.refinement_updates and not (self.hindsight and self.dynamics_updates):
            raise ValueError("Refinement needs hindsight and dynamics_updates above 0.")

    @property
    def stage_updates(self) -> dict[str, int]:
        """The updates of each stage, in order."""
        return {
            "pretraining": self.pretraining_updates,
            "encoder": self.encoder_updates,
            "finetuning": self.updates,
            "dynamics": self.dynamics_updates if self.refinement_updates else 0,
            "refinement": self.refinement_updates,
        }


CLAP_PRESETS = {
    "default": CLaPConfig(),
    "paper": CLaPConfig(
        **asdict(TRANSFORMER_PRESETS["paper"]),
        pretraining_updates=100_000,
        encoder_updates=14_000,
        refinement_updates=0,
        hindsight=0,
        bridge=BridgeConfig(8, (), 1000, 32, repin=False, sample=True, length="episode"),
        landmarks=None,
    ),
}
