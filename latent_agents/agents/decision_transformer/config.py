"""Settings of the Decision Transformer."""

from dataclasses import dataclass
from typing import Literal

from latent_agents.training.presets import require_choices


@dataclass(frozen=True)
class TransformerConfig:
    """A causal transformer, and how it is trained to imitate."""

    layers: int = 2
    """Transformer blocks."""
    width: int = 64
    """Numbers in a token."""
    heads: int = 1
    """Attention heads."""
    feedforward: int = 128
    """The hidden size in each block."""
    context: int = 2
    """Steps that it sees, the current one included."""
    tokens: Literal["state", "return-state-action"] = "state"
    """One token a step, with the return added in; or the original three with a time embedding.
    Given its own actions, a small model learns to repeat them and ignores everything else."""
    timed: bool = True
    """With one token a step, also show the time step, without which a return-to-go says little."""
    chunk: int = 1
    """Actions that it learns to give at once: this step's and those after it."""
    chunk_taken: int = 1
    """How many of them are taken before it is asked again."""
    dropout: float = 0.0
    """On tokens, attention weights and each block's outputs."""
    state_noise: float = 0.0
    """Added to standardised states in training, so that few episodes cover more ground."""
    action_lead: int = 0
    """Imitate the action this many steps later. Under position control, that hurries a slow
    demonstrator."""
    huber: float | None = None
    """Errors beyond this count linearly, so that continuous actions follow the data's majority."""
    updates: int = 8_000
    """How many learn() makes by default."""
    batch_size: int = 256
    """Windows per update."""
    learning_rate: float = 2e-3
    """At its peak: it warms up, then falls along a cosine."""
    weight_decay: float = 1e-4
    """AdamW's."""
    max_grad_norm: float = 1.0
    """Gradients are clipped to this."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of updates. auto is bf16 beyond 128 x 128 weights, on CPUs that have it."""
    compile: bool | Literal["auto"] = "auto"
    """Give updates to torch.compile. auto does so where a stage is long enough to repay it."""

    def __post_init__(self) -> None:
        for name in ("layers", "width", "heads", "feedforward", "context", "updates", "batch_size"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, got {getattr(self, name)}.")
        if min(self.dropout, self.state_noise, self.action_lead, self.learning_rate) < 0:
            raise ValueError(
                "dropout, state_noise, action_lead and learning_rate cannot be negative."
            )
        if self.dropout >= 1:
            raise ValueError(f"dropout must be below 1, got {self.dropout}.")
        if not 1 <= self.chunk_taken <= self.chunk <= 1000:
            raise ValueError("Need 1 <= chunk_taken <= chunk <= 1000.")
        if self.layers > 100 or self.context > 1000:
            raise ValueError("At most 100 layers and a context of 1000 steps are supported.")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        require_choices(self)


TRANSFORMER_PRESETS = {
    "default": TransformerConfig(),
    "expert": TransformerConfig(width=96, feedforward=192, timed=False),
    "demonstrations": TransformerConfig(
        width=96,
        feedforward=192,
        state_noise=0.2,
        action_lead=6,
        timed=False,
        weight_decay=0.05,
        updates=4_000,
    ),
    "paper": TransformerConfig(
        layers=3,
        width=128,
        feedforward=512,
        context=20,
        tokens="return-state-action",
        timed=False,
        dropout=0.1,
        updates=100_000,
        batch_size=64,
        learning_rate=1e-4,
        max_grad_norm=0.25,
    ),
}
