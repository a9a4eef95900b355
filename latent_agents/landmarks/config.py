"""Settings of the landmark pipeline, and the published planners as presets of it."""

import math
from dataclasses import dataclass
from typing import Literal

from latent_agents.training.presets import require_choices

MAX_LANDMARKS = 10_000
LOOKAHEAD = 1.25  # Subgoal horizons.
_ONLY_FOR = {"temperature": "greedy", "local_horizon": "greedy", "cleanup_steps": "waypoint"}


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
    """The route follower aims at most this many subgoal horizons ahead: 1.25 by default."""
    straight_lookahead: float = 3.5
    """Or this many where the route is straight, so that it never slows an agent in the open."""
    remember_failures: bool = True
    """The route follower acts on stalls: it steps aside, and a way that fails again costs more for
    the rest of the episode."""
    cleanup_steps: int = 0
    """Env steps in which the waypoint follower finds edges to delete before it is used."""
    graph: Literal["auto", "places", "changes"] = "auto"
    """Whether ``from_dataset`` plans between places or over changes. By default the data decide."""
    leg_steps: int | None = None
    """The subgoal horizon of ``from_agent`` and ``from_dataset``: the steps of a comfortable trip
    to a nearby goal. By default it is the task's, or measured from data that name no env."""
    contexts: bool = True
    """Make state that decides where the agent can go, such as a key held, part of each node."""
    line_of_sight: bool = True
    """``from_dataset`` has seen no agent round a corner, so it aims only along straight lines that
    stay where the data went."""
    always_plan: bool = False
    """Follow routes from the first step, even where fitting finds that landmarks do not help."""
    search_budget: int = 200_000
    """The most states that one search over changes may make."""

    def __post_init__(self) -> None:
        require_choices(self)
        if self.n_landmarks is not None and not 2 <= self.n_landmarks <= MAX_LANDMARKS:
            raise ValueError(f"n_landmarks must be 2 to {MAX_LANDMARKS}, got {self.n_landmarks}.")
        for name in ("max_edge", "lookahead", "straight_lookahead", "leg_steps", "search_budget"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be positive and finite, got {value}.")
        if self.nodes != "mixture" and self.n_landmarks is None:
            raise ValueError(f"nodes={self.nodes!r} needs n_landmarks.")
        if self.max_edge is None and (self.follower != "route" or self.nodes == "merged"):
            raise ValueError("The greedy and waypoint followers and merged nodes need max_edge.")
        for name, follower in _ONLY_FOR.items():
            if (value := getattr(self, name)) and not (value > 0 and self.follower == follower):
                raise ValueError(f"{name} must be 0, or positive with follower={follower!r}.")

    @property
    def may_stand_back(self) -> bool:
        """Whether fitting may decide to show the task's goal. A short look-ahead forbids it."""
        is_short = (self.lookahead or LOOKAHEAD) < LOOKAHEAD
        return self.follower == "route" and not (self.always_plan or is_short)


PLANNER_PRESETS = {
    "default": PlannerConfig(),
    "paper": PlannerConfig("decoded", 50, "greedy", 20, temperature=1.1, local_horizon=10),
    "mss": PlannerConfig("farthest", 200, "greedy", 4, 1 / 0.9, local_horizon=10, commit=False),
    "sorb": PlannerConfig("random", 2000, "greedy", 6, commit=False),
    "sgm": PlannerConfig("merged", 2000, "waypoint", 10, cleanup_steps=100_000),
}
