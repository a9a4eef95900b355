"""Settings of a latent Brownian bridge."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BridgeConfig:
    """How the latent space is learned, and how a bridge in it is followed."""

    latent_size: int = 16
    """Numbers in a latent."""
    hidden: tuple[int, ...] = (128, 128, 128)
    """The encoder's hidden layers. With none, it is affine."""
    span: int = 400
    """The most steps between the ends of a training triplet."""
    batch_size: int = 256
    """Triplets per update, and so the number of middles that each must choose among."""
    learning_rate: float = 3e-3
    """Of the encoder."""
    leg_steps: int | None = None
    """The subgoal horizon: steps added to an estimated length, for coming to rest. By default the
    task's."""
    repin: bool = True
    """Start the bridge again from the current latent at every step, not once per goal."""
    sample: bool = False
    """Draw the bridge instead of taking its mean."""
    length: int | Literal["distance", "episode"] = "distance"
    """Steps to the goal: given, estimated from the latent distance, or the data's mean episode."""

    def __post_init__(self) -> None:
        if min(self.latent_size, *self.hidden, 1) < 1 or min(self.span, self.batch_size) < 2:
            raise ValueError("Sizes must be at least 1, and span and batch_size at least 2.")
        given = isinstance(self.length, int) and self.length >= 1
        if not given and self.length not in ("distance", "episode"):
            raise ValueError(f'length must be steps, "distance" or "episode", got {self.length!r}.')
