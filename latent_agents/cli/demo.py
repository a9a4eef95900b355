"""The whole product in one command."""

from pathlib import Path

import latent_agents as la
from latent_agents.cli.common import learn_with_progress, require_budget, save_plot, show
from latent_agents.cli.envs import EnvFlags
from latent_agents.cli.runs import run_folder


def demo(
    out: Path | None = None,
    steps: int | None = None,
    episodes: int = 100,
    maze: Path | None = None,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Learn a maze from nothing, plan across it, and film the agent with and without the plan.

    Args:
        out: The folder for the model, plot and video. By default a new one under runs/.
        steps: Env steps to train for. By default 200,000 for the large maze.
        episodes: Hard pairs to evaluate on.
        maze: A maze file of your own, in place of PointMaze_Large-v3.
        seed: Of training.
        json: Print the results as JSON.
    """
    from latent_agents.video.writer import join_clips
    from latent_agents.wrappers import RecordPlanVideo

    if episodes < 1:
        raise ValueError(f"--episodes must be at least 1, got {episodes}.")
    model = la.L3P("MultiInputPolicy", EnvFlags(maze=maze).recipe("PointMaze_Large-v3"), seed=seed)
    task = model.task
    steps = require_budget(model, steps)
    with run_folder(out, "demo") as folder:
        learn_with_progress(model, steps)
        model.save(folder / "model.safetensors")
        save_plot(la.plot(model), folder / "landmarks.png")

        clips, success = [], {}
        for name, wrap in (("without planner", lambda env: env), ("with planner", model.wrap)):
            success[name] = la.evaluate(
                model, wrap(task.spec()), episodes, pairs="hard"
            ).success_rate
            filmed = wrap(task.make(continuing_task=False))
            with RecordPlanVideo(
                filmed, folder, name=name.replace(" ", "-"), label=name
            ) as recorder:
                la.evaluate(model, recorder, 1, pairs="hard")
            clips += recorder.paths
        join_clips(clips, folder / "side-by-side.mp4")
    files = {"model": "model.safetensors", "plot": "landmarks.png", "video": "side-by-side.mp4"}
    show(
        {"success_on_hard_pairs": success, **{key: folder / name for key, name in files.items()}},
        json,
    )
