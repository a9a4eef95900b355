"""Settings of CLaP, and the presets among which its data chooses."""

from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS, TransformerConfig
from latent_agents.bridge.config import BridgeConfig
from latent_agents.landmarks.config import PlannerConfig

# The bridge rounds corners by itself.
_LANDMARKS = PlannerConfig(graph="places", lookahead=2.5, line_of_sight=False)


@dataclass(frozen=True)
class CLaPConfig(TransformerConfig):
    """The decoder's settings, the updates of each stage, and the two planners."""

    updates: int = 4_000
    """Of fine-tuning, in which the decoder learns to follow the bridge."""
    pretraining_updates: int = 300
    """Of the decoder, before there is a bridge."""
    encoder_updates: int = 3_000
    """Of the bridge's encoder."""
    refinement: Literal["dynamics", "value"] = "dynamics"
    """Improve the decoder by imagining steps towards its goal, which needs data with goals; or
    by a learned value of the data's rewards."""
    model_updates: int = 2_000
    """Of each model that refinement uses."""
    refinement_updates: int = 1_200
    """Of the decoder in those models."""
    plan: Literal["bridge", "offset", "change"] = "bridge"
    """What the decoder is told: the bridge's next step, the offset to the bridge's end, or the
    change that leads there."""
    hindsight: int = 100
    """Bridges in training end at most this many steps ahead. 0 shows the decoder the true next
    latent and the task's goal instead, as in the paper."""
    task_goal_share: float = 0.0
    """The share of those bridges that end at the task's own goal instead."""
    improvement: float = 8.0
    """How far refinement by value moves an action, in standard deviations of the data's noise,
    times the share by which a typical episode falls short of the good ones."""
    imitation_weight: float = 0.1
    """How strongly refinement by dynamics holds the decoder to the data."""
    bridge: BridgeConfig = field(default_factory=BridgeConfig)
    """The latent space, and how its bridges are followed."""
    landmarks: PlannerConfig | None = _LANDMARKS
    """The planner that chooses routes for the bridge, where the data has goals."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if min(self.stage_updates.values()) < 0 or self.hindsight < 0 or self.encoder_updates < 1:
            raise ValueError("Updates and hindsight cannot be negative, and the encoder needs one.")
        if self.refinement_updates and not (self.hindsight and self.model_updates):
            raise ValueError("Refinement needs hindsight and model_updates above 0.")
        if self.landmarks is not None and getattr(self.landmarks, "nodes", None) != "mixture":
            raise ValueError("landmarks must be None, or a PlannerConfig with the default nodes.")
        if self.plan != "bridge" and not self.hindsight:
            raise ValueError(f"plan={self.plan!r} needs hindsight above 0.")
        if self.plan == "change" and self.landmarks and self.landmarks.graph == "places":
            raise ValueError(
                'A decoder of changes cannot follow places. Choose those with preset="default".'
            )
        if self.refinement == "value" and self.refinement_updates and self.chunk > 1:
            raise ValueError(
                "Refinement by value improves one action at a time, so chunk must be 1."
            )
        if not 0 <= self.task_goal_share <= 1:
            raise ValueError("task_goal_share must lie between 0 and 1.")

    @property
    def stage_updates(self) -> dict[str, int]:
        """The updates of each stage, in order."""
        models = ("dynamics",) if self.refinement == "dynamics" else ("value", "advantage")
        return {
            "pretraining": self.pretraining_updates,
            "encoder": self.encoder_updates,
            "finetuning": self.updates,
            **dict.fromkeys(models, self.model_updates if self.refinement_updates else 0),
            "refinement": self.refinement_updates,
        }


CLAP_PRESETS = {
    "default": CLaPConfig(),
    "body": CLaPConfig(
        plan="offset",
        hindsight=20,
        context=1,
        width=128,
        feedforward=256,
        updates=6_000,
        pretraining_updates=0,
        encoder_updates=500,
        refinement_updates=0,
        # Longer lines graze corners, where a walker falls.
        landmarks=PlannerConfig(graph="places", straight_lookahead=1.25),
    ),
    "changes": CLaPConfig(
        plan="change",
        context=1,
        width=192,
        feedforward=384,
        chunk=5,
        chunk_taken=2,
        huber=0.1,
        weight_decay=0.05,
        batch_size=512,
        updates=5_000,
        pretraining_updates=0,
        encoder_updates=200,
        refinement_updates=0,
        landmarks=PlannerConfig(graph="changes"),
    ),
    "expert": CLaPConfig(
        **asdict(replace(TRANSFORMER_PRESETS["expert"], updates=3_000)),
        encoder_updates=500,
        refinement="value",
        model_updates=6_000,
        refinement_updates=2_000,
        task_goal_share=0.75,
        bridge=BridgeConfig(leg_steps=20),
        landmarks=None,
    ),
    "demonstrations": CLaPConfig(
        **asdict(TRANSFORMER_PRESETS["demonstrations"]),
        encoder_updates=500,
        refinement_updates=0,
        task_goal_share=0.75,
        bridge=BridgeConfig(leg_steps=20),
        landmarks=None,
    ),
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
