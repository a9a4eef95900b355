"""Settings of the landmark pipeline, and the published planners as presets of it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from latent_agents.interop.task import Task
from latent_agents.training.presets import require_choices

MAX_LANDMARKS = 10_000


@dataclass(frozen=True)
class PlannerConfig:
    """Which nodes to use, how to search them and how to follow the result."""

    nodes: Literal["mixture", "decoded", "farthest", "random", "merged"] = "mixture"
    """Mixture means moved onto visited goals, or as decoded (L3P); stored states chosen by
    farthest-point sampling (MSS), at random (SORB) or by merging equivalent ones (SGM)."""
    n_landmarks: int | None = None
    """By default, as many as cover the visited goals. SGM scans this many states."""
    follower: Literal["route", "greedy", "waypoint"] = "route"
    """Look ahead along the route; pick the best node in reach (L3P, MSS, SORB); or visit each
    node in turn (SGM)."""
    max_edge: float | None = None
    """The papers' d_max, in steps. By default long edges cost more instead of being cut."""
    temperature: float = 0.0
    """Of the soft minimum, in steps, for the greedy follower. 0 is exact."""
    local_horizon: float = 0.0
    """The greedy follower aims at the goal itself from within this many steps."""
    commit: bool = True
    """Hold each subgoal for a while, and do not choose it twice in a row."""
    lookahead: float | None = None
    """The route follower aims at most this many legs ahead: 1.25, unless the task says more."""
    straight_lookahead: float = 3.5
    """Or this many where the route is straight, so that it never slows an agent in the open."""
    remember_failures: bool = True
    """The route follower acts on stalls: it steps aside, and a leg that fails again costs more for
    the rest of the episode."""
    cleanup_steps: int = 0
    """Env steps in which the waypoint follower finds edges to delete before it is used."""

    def __post_init__(self) -> None:
        require_choices(self)
        if self.n_landmarks is not None and not 2 <= self.n_landmarks <= MAX_LANDMARKS:
            raise ValueError(f"n_landmarks must be 2 to {MAX_LANDMARKS}, got {self.n_landmarks}.")
        if self.max_edge is not None and not self.max_edge > 0:
            raise ValueError(f"max_edge must be positive, got {self.max_edge}.")
        if self.lookahead is not None and not self.lookahead > 0:
            raise ValueError(f"lookahead must be positive, got {self.lookahead}.")
        if self.nodes != "mixture" and self.n_landmarks is None:
            raise ValueError(f"nodes={self.nodes!r} needs n_landmarks.")
        if self.max_edge is None and (self.follower != "route" or self.nodes == "merged"):
            raise ValueError("The greedy and waypoint followers and merged nodes need max_edge.")
        if self.temperature < 0 or (self.temperature and self.follower != "greedy"):
            raise ValueError("temperature must be 0, or positive with follower='greedy'.")

    def fitted_to(self, task: Task) -> Self:
        """Fill in what the task's preset states."""
        return replace(self, lookahead=self.lookahead or task.profile.lookahead)


PLANNER_PRESETS = {
    "default": PlannerConfig(),
    "paper": PlannerConfig("decoded", 50, "greedy", 20, temperature=1.1, local_horizon=10),
    "mss": PlannerConfig("farthest", 200, "greedy", 4, 1 / 0.9, local_horizon=10, commit=False),
    "sorb": PlannerConfig("random", 2000, "greedy", 6, commit=False),
    "sgm": PlannerConfig("merged", 2000, "waypoint", 10, cleanup_steps=100_000),
}
