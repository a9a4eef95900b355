"""What we know about tasks, looked up by env id, so that no learner has to name one."""

import re
from dataclasses import dataclass, replace
from typing import Any

_FEW_EPISODES = 100


@dataclass(frozen=True)
class D4RLRules:
    """How D4RL scores a task: 0 for the first return and 100 for the second, at one horizon."""

    horizon: int
    min_return: float
    max_return: float

    def score(self, episode_return: float) -> float:
        """Return the normalised score."""
        return 100 * (episode_return - self.min_return) / (self.max_return - self.min_return)


@dataclass(frozen=True)
class TaskProfile:
    """Facts about a family of tasks. What is ``None`` is measured or asked of the env.

    Attributes:
        name: Shown when a run starts.
        leg_steps: The time scale: how many steps a comfortable trip to a nearby goal takes.
        lookahead: How many legs ahead an agent may be sent, where subgoals would disturb it.
        reward_radius: Goals this close count as reached in training, which then runs on the
            device. It is tighter than ``success_radius``, so that agents stop well inside it.
        success_radius: The task's own rule, which a dense reward does not reveal.
        judged_at_end: Whether success means being there at the last step, or at any.
        steps_for_success: How many steps of an episode must be successes, if not the last.
        online_recipe: The name of the L3P settings that suit the task.
        training_steps: L3P's budget of env steps.
        steps_per_cell: What each free cell of a maze adds to that.
        goals_are_places: Whether a goal is a point of the scene, which videos can mark.
        camera: Attributes of the ``MjvCamera`` that films the task.
        close_up: Those of one that follows a robot which is small in that view.
        d4rl: The scoring rules, if the task follows D4RL's.
        dense_reward: Whether the reward, rather than nearness to the goal, tells good from bad.
    """

    name: str
    leg_steps: int | None = None
    reward_radius: float | None = None
    success_radius: float | None = None
    judged_at_end: bool = False
    steps_for_success: int = 1
    online_recipe: str = "default"
    training_steps: int = 200_000
    steps_per_cell: float = 0
    goals_are_places: bool = False
    camera: dict[str, Any] | None = None
    close_up: dict[str, Any] | None = None
    d4rl: D4RLRules | None = None
    dense_reward: bool = False
    lookahead: float | None = None

    def offline_recipe(self, episodes: int) -> str:
        """Return the name of the settings that suit a dataset of this many episodes."""
        if not self.dense_reward:
            return "default"
        return "demonstrations" if episodes < _FEW_EPISODES else "expert"


MAZE2D = {
    "UMaze": D4RLRules(300, 23.85, 161.86),
    "Medium": D4RLRules(600, 13.13, 277.39),
    "Large": D4RLRules(800, 6.7, 273.99),
}

# By the name in our ids. "Long" is the CLaP paper's horizon for human data.
ADROIT = {
    f"{task}{variant}": D4RLRules(horizon, *returns)
    for task, horizons, returns in (
        ("Pen", (100, 200), (96.26, 3076.83)),
        ("Door", (200, 300), (-56.51, 2880.57)),
        ("Hammer", (200, 600), (-274.86, 12794.13)),
        ("Relocate", (200, 500), (-6.43, 4233.88)),
    )
    for variant, horizon in zip(("", "-Long"), horizons, strict=True)
}

_ADROIT_CAMERAS = {
    "Pen": {"lookat": (0.0, -0.2, 0.2), "distance": 0.55, "azimuth": -45, "elevation": -35},
    "Door": {"lookat": (0.0, -0.05, 0.25), "distance": 1.25, "azimuth": 50, "elevation": -30},
    "Hammer": {"lookat": (-0.05, -0.1, 0.12), "distance": 0.85, "azimuth": -60, "elevation": -25},
    "Relocate": {"lookat": (0.0, 0.0, 0.15), "distance": 0.95, "azimuth": -120, "elevation": -25},
}


def _adroit(task: str) -> TaskProfile:
    return TaskProfile(
        "Adroit",
        leg_steps=80,  # The goal stands still while the hand reaches and grasps.
        steps_for_success=21 if task == "Pen" else 26,
        goals_are_places=task == "Relocate",
        camera=_ADROIT_CAMERAS[task],
        dense_reward=True,
        lookahead=6,  # Each task is one skill, which a moving target disturbs.
    )


_ANT = TaskProfile(
    "ant maze",
    leg_steps=20,
    reward_radius=0.4,
    success_radius=0.45,
    online_recipe="ant",
    training_steps=160_000,
    steps_per_cell=2000,
    close_up={"distance": 3.2, "azimuth": 90, "elevation": -74},
)
_FETCH = TaskProfile(
    "Fetch",
    reward_radius=0.04,
    success_radius=0.05,
    judged_at_end=True,
    training_steps=30_000,
    goals_are_places=True,
    camera={"lookat": (1.3, 0.7, 0.55), "distance": 1.05, "azimuth": 160, "elevation": -28},
)
_GRIPPER = replace(
    _FETCH, leg_steps=15, online_recipe="gripper", training_steps=180_000, lookahead=6
)

_PROFILES = {
    **{f"AdroitHand{task}.*": _adroit(task) for task in _ADROIT_CAMERAS},
    **{
        f"LatentAgents/Adroit-{name}-v0": replace(_adroit(name.removesuffix("-Long")), d4rl=rules)
        for name, rules in ADROIT.items()
    },
    r"PointMaze_.*|LatentAgents/GatedMaze-v0": TaskProfile(
        "point maze", 30, 0.3, 0.45, training_steps=0, steps_per_cell=200_000 / 46
    ),
    **{
        f"LatentAgents/Maze2D-{size}-v0": TaskProfile("Maze2D", 30, 0.3, 0.5, d4rl=rules)
        for size, rules in MAZE2D.items()
    },
    r"LatentAgents/AntMaze-.*": _ANT,
    r"AntMaze_.*": replace(_ANT, leg_steps=40, online_recipe="strong-ant", training_steps=200_000),
    r"FetchReach.*": _FETCH,
    # Sliding is slow to learn, and its table is too long for the gripper's camera.
    r"FetchSlide.*": replace(_GRIPPER, training_steps=450_000, camera=None),
    r"(LatentAgents/)?Fetch.*": _GRIPPER,
}


def profile_for(env_id: str | None) -> TaskProfile:
    """Return the preset of an env id, or one that states nothing."""
    matches = (preset for ids, preset in _PROFILES.items() if re.fullmatch(ids, env_id or ""))
    return next(matches, TaskProfile("unknown task, measured from its own data"))
