"""What we know about tasks, looked up by env id, so that no learner has to name one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

Camera = Mapping[str, float | tuple[float, ...]]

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
        leg_steps: The subgoal horizon: how many steps an easy trip to a nearby goal takes.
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
    camera: Camera | None = None
    close_up: Camera | None = None
    d4rl: D4RLRules | None = None
    dense_reward: bool = False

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

_ADROIT_CAMERAS: dict[str, Camera] = {
    "Pen": {"lookat": (0.0, -0.2, 0.2), "distance": 0.55, "azimuth": -45, "elevation": -35},
    "Door": {"lookat": (0.0, -0.05, 0.25), "distance": 1.25, "azimuth": 50, "elevation": -30},
    "Hammer": {"lookat": (-0.05, -0.1, 0.12), "distance": 0.85, "azimuth": -60, "elevation": -25},
    "Relocate": {"lookat": (0.0, 0.0, 0.15), "distance": 0.95, "azimuth": -120, "elevation": -25},
}


def _adroit(task: str, d4rl: D4RLRules | None = None) -> TaskProfile:
    return TaskProfile(
        "Adroit",
        leg_steps=80,  # The goal stands still while the hand reaches and grasps.
        steps_for_success=21 if task == "Pen" else 26,
        goals_are_places=task == "Relocate",
        camera=_ADROIT_CAMERAS[task],
        d4rl=d4rl,
        dense_reward=True,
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
_GRIPPER = replace(_FETCH, leg_steps=15, online_recipe="gripper", training_steps=180_000)

_MAZES = [
    f"{layout}{goals}{reward}"
    for layout in ("Open", "UMaze", "Medium", "Large")
    for goals in (("",) if layout == "UMaze" else ("", "_Diverse_G", "_Diverse_GR"))
    for reward in ("", "Dense")
]
_POINT = TaskProfile("point maze", 30, 0.3, 0.45, training_steps=0, steps_per_cell=200_000 / 46)
_STRONG_ANT = replace(_ANT, leg_steps=40, online_recipe="strong-ant", training_steps=200_000)
_STOCK_FETCH = {
    "Reach": _FETCH,
    "Push": _GRIPPER,
    "PickAndPlace": _GRIPPER,
    # Sliding is slow to learn, and its table is too long for the gripper's camera.
    "Slide": replace(_GRIPPER, training_steps=450_000, camera=None),
}

_PROFILES = {
    **{f"PointMaze_{maze}-v3": _POINT for maze in _MAZES},
    **{f"AntMaze_{maze}-v{version}": _STRONG_ANT for maze in _MAZES for version in (3, 4, 5)},
    **{
        f"Fetch{task}{reward}-v{version}": profile
        for task, profile in _STOCK_FETCH.items()
        for reward in ("", "Dense")
        for version in (1, 2, 3, 4)
    },
    **{f"AdroitHand{task}Sparse-v1": _adroit(task) for task in _ADROIT_CAMERAS},
    **{f"AdroitHand{task}-v1": _adroit(task, ADROIT[task]) for task in _ADROIT_CAMERAS},
    **{
        f"LatentAgents/Adroit-{name}-v0": _adroit(name.removesuffix("-Long"), rules)
        for name, rules in ADROIT.items()
    },
    **{
        f"LatentAgents/Maze2D-{size}-v0": TaskProfile("Maze2D", 30, 0.3, 0.5, d4rl=rules)
        for size, rules in MAZE2D.items()
    },
    "LatentAgents/GatedMaze-v0": _POINT,
    "LatentAgents/AntMaze-UMaze-v0": _ANT,
    "LatentAgents/AntMaze-Large-v0": _ANT,
    "LatentAgents/FetchBoxDistractor-v0": _GRIPPER,
    "LatentAgents/FetchPlaceInBox-v0": _GRIPPER,
}
_UNKNOWN = TaskProfile("unknown task, measured from its own data")


def profile_for(env_id: str | None) -> TaskProfile:
    """Return the profile of exactly this id, or one that states nothing."""
    return _PROFILES.get(env_id or "", _UNKNOWN)
