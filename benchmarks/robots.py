"""L3P with its defaults on the ant mazes and on Fetch."""

from typing import Any

from common import RESULTS_PAGE

from latent_agents.bench import Curves, Job, Table
from latent_agents.bench.work import train_l3p

TIP_TO_TIP = {"reset_cell": (1, 1), "goal_cell": (3, 1)}


def runs(
    task: str, env: str, seeds: int, options: dict[str, Any] | None = None, **more: Any
) -> list[Job]:
    """Return a task's jobs, which are tested with these reset options."""
    config = {"env": env, "tests": {"test": {"options": options}}, "curve_points": 6}
    return [Job(task, "L3P", seed, train_l3p, config | more) for seed in range(seeds)]


ANTS = [
    *runs("Ant U-maze", "LatentAgents/AntMaze-UMaze-v0", 3, TIP_TO_TIP),
    *runs("Ant large maze", "LatentAgents/AntMaze-Large-v0", 2),
    *runs("Stock ant U-maze", "AntMaze_UMaze-v5", 1, TIP_TO_TIP),
]
FETCH = [
    *runs("Pick and place", "FetchPickAndPlace-v4", 2),
    *runs("Box as distractor", "LatentAgents/FetchBoxDistractor-v0", 1),
    *runs("Place in the box", "LatentAgents/FetchPlaceInBox-v0", 1, {"in_box": True}),
    *runs("Push", "FetchPush-v4", 1),
    *runs("Slide", "FetchSlide-v4", 1),
    *runs("Reach", "FetchReach-v4", 1),
]
COSTS = {
    "Without the planner": "test.bare.success",
    "Steps on a subgoal": "test.planned.subgoal_share",
    "Env steps": "env_steps",
    "CPU seconds": "training_seconds",
}
ANT_RULES = {"Ever reached": "test.planned.success", "At the last step": "test.planned.at_end"}

JOBS, PAGE = ANTS + FETCH, RESULTS_PAGE
REPORTS = [
    Table("ants", ANTS, ANT_RULES | COSTS),
    Table("fetch", FETCH, {"At the last step": "test.planned.success"} | COSTS),
    Curves("robot-curves", JOBS, "Success"),
]
