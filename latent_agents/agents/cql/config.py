"""Settings of CQL."""

from dataclasses import dataclass
from typing import Literal

from latent_agents.training.presets import require_choices


@dataclass(frozen=True)
class CQLConfig:
    """Soft actor-critic, and a penalty on the value of actions that the data does not hold."""

    net_arch: tuple[int, ...] = (128, 128)
    """Hidden layers of the actor and of both critics."""
    updates: int = 20_000
    """How many learn() makes by default."""
    batch_size: int = 256
    """Transitions per update."""
    learning_rate: float = 1e-3
    """Of the critics."""
    actor_learning_rate: float = 3e-4
    """Also of the entropy's weight."""
    gamma: float = 0.99
    """The discount."""
    tau: float = 0.02
    """How far the target critics move in an update."""
    samples: int = 2
    """Actions that the penalty draws from each of: uniform, the policy now, the policy next."""
    penalty: float = 1.0
    """The weight of the gap between those actions' values and the recorded one's."""
    target_gap: float | None = None
    """If given, that weight is scaled by a learned factor, so as to hold the gap here."""
    precision: Literal["auto", "fp32", "bf16"] = "fp32"
    """Of updates. bf16 rounds large values by more than one action changes them."""
    compile: bool | Literal["auto"] = "auto"
    """Give updates to torch.compile. auto does so where a stage is long enough to repay it."""

    def __post_init__(self) -> None:
        if min(*self.net_arch, self.updates, self.batch_size, self.samples) < 1:
            raise ValueError("net_arch, updates, batch_size and samples must be at least 1.")
        if min(self.learning_rate, self.actor_learning_rate, self.tau, self.penalty) < 0:
            raise ValueError("Learning rates, tau and penalty cannot be negative.")
        if not 0 <= self.gamma < 1:
            raise ValueError(f"gamma must be at least 0 and below 1, got {self.gamma}.")
        require_choices(self)


CQL_PRESETS = {
    "default": CQLConfig(penalty=10.0, target_gap=5.0),
    "expert": CQLConfig(penalty=10.0),
    "demonstrations": CQLConfig(),
    "paper": CQLConfig((256, 256, 256), 1_000_000, 256, 3e-4, 1e-4, tau=0.005, samples=10),
}
