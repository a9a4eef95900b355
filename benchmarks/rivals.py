"""Ours against SORB, MSS, SGM and L3P as published, on one agent and its replay; and ablations."""

import json
import time
from functools import cache, partial
from typing import Any

from harness import LARGE, RESULTS, Result, figures, run
from matplotlib import pyplot

import latent_agents as la
from latent_agents.envs.access import make_env
from latent_agents.envs.batching import as_vec_env
from latent_agents.wrappers import LandmarkSubgoalWrapper

TUNING_SEED = 10_000
THRESHOLDS = (22, 30, 38, 48, 60)
# Half the published pools, and a third of the clean-up: each costs minutes at full size.
SMALLER = {"sorb": {"n_landmarks": 1000}, "sgm": {"n_landmarks": 1000, "cleanup_steps": 32_000}}
PICTURE = RESULTS.parents[1] / "docs" / "ablations.png"

# For each panel: its title, the setting that it varies, and the values.
ABLATIONS = (
    ("Commitment", "commit", (False, True)),
    ("Landmarks", "n_landmarks", (25, 50, 100, 200, 400)),
    ("Temperature (0: hard minimum)", "temperature", (0.0, 1.1)),
    ("Distance threshold, steps", "max_edge", (22, 30, 38, 48, 60, 80)),
)


@cache
def model() -> Any:
    """Train the agent that all planners share. It keeps its replay, so it is not saved."""
    return la.L3P("MultiInputPolicy", make_env(LARGE), seed=0).learn(200_000)


def episodic(planner: Any, n_envs: int = 20) -> Any:
    """Return a batch of mazes whose episodes end on success."""
    env = make_env(LARGE, continuing_task=False)
    return as_vec_env(env if planner is None else LandmarkSubgoalWrapper(env, planner), n_envs)


def microseconds_per_step(planner: Any) -> float:
    """Time the wrapper alone on one env, searches included, over whole episodes."""
    base = make_env(LARGE, continuing_task=False)
    env, spent, steps = LandmarkSubgoalWrapper(base, planner), 0.0, 0
    relay = env._relay

    def timed(*arguments: Any) -> Any:
        nonlocal spent, steps
        start = time.process_time()
        result = relay(*arguments)
        spent, steps = spent + time.process_time() - start, steps + 1
        return result

    timed.guide, env._relay, env.vector_form, env.one_at_a_time = relay.guide, timed, None, True
    la.evaluate(model(), env, 5, pairs="hard")
    return round(1e6 * spent / steps)


def row(planner: Any) -> Result:
    """Return one row of the table."""
    costs = {"nodes": len(planner.landmarks), "microseconds": microseconds_per_step(planner)}
    return figures(model(), episodic(planner), pairs="hard") | costs


def rival(preset: str) -> Result:
    """Give a rival its best threshold on tuning seeds, then measure it."""
    tried = {}
    for threshold in THRESHOLDS:
        planner = model().fit_planner(preset, max_edge=threshold, **SMALLER.get(preset, {}))
        result = la.evaluate(model(), episodic(planner), 20, TUNING_SEED, pairs="hard")
        tried[threshold] = (result.success_rate, -(result.mean_steps_to_goal or 0), planner)
    best = max(tried, key=lambda threshold: tried[threshold][:2])
    return {
        "max_edge": best,
        "sweep": {key: value[0] for key, value in tried.items()},
        **row(tried[best][2]),
    }


def ablations() -> Result:
    """Vary one setting at a time, from the published planner and from ours."""
    published = json.loads((RESULTS / "rivals" / "paper.json").read_text())["result"]["max_edge"]
    result: Result = {"default": row(model().planner)}
    for _, setting, values in ABLATIONS:
        for preset, base in (("paper", {"max_edge": published}), ("default", {})):
            if (preset, setting) != ("default", "temperature"):  # Ours has no soft search.
                planners = (
                    model().fit_planner(preset, **(base | {setting: value})) for value in values
                )
                rates = [
                    figures(model(), episodic(p, 100), pairs="hard")["success"] for p in planners
                ]
                result[f"{preset}/{setting}"] = rates
    draw(result)
    return result


def draw(result: Result) -> None:
    """Save the four panels."""
    figure, axes = pyplot.subplots(1, 4, figsize=(12, 3), sharey=True, layout="constrained")
    for ax, (title, setting, values) in zip(axes, ABLATIONS, strict=True):
        ax.axhline(result["default"]["success"], color="black", ls="--", lw=1, label="our default")
        for preset, label in (("paper", "L3P as published, varied"), ("default", "ours, varied")):
            if rates := result.get(f"{preset}/{setting}"):
                ax.plot(list(map(str, values)), rates, "o-", label=label)
        ax.set(xlabel=title, ylim=(-0.04, 1.04))
    axes[0].set_ylabel("Success on hard pairs")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(PICTURE, dpi=90)


JOBS = {
    "no-planner": lambda: figures(model(), episodic(None), pairs="hard"),
    "ours": lambda: row(model().planner),
    **{preset: partial(rival, preset) for preset in ("paper", "mss", "sorb", "sgm")},
    "ablations": ablations,
}

if __name__ == "__main__":
    run("rivals", JOBS)
