"""Ready-made work for jobs: training an agent, and measuring it."""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from latent_agents.agents.l3p.algorithm import L3P
from latent_agents.bench.suite import Result
from latent_agents.evaluation import evaluate
from latent_agents.interop.access import EnvSource, env_spec
from latent_agents.interop.agents import AgentSource
from latent_agents.loading import KINDS, load
from latent_agents.storage import atomic_path

MODEL = "model.safetensors"
_CHECKPOINT = "checkpoint.safetensors"
_CURVE_EPISODES = 16
_CURVE_SEED = 10_000  # Curves are drawn from other episodes than final figures.


def figures(agent: AgentSource, env: EnvSource, episodes: int = 100, **options: Any) -> Result:
    """Call ``la.evaluate``, and return what tables show of it."""
    result = evaluate(agent, env, episodes, **options)
    records = result.episodes
    return {
        "success": [int(record.success) for record in records if record.success is not None],
        "return": [float(f"{record.episode_return:.6g}") for record in records],
        "score": [round(record.score, 1) for record in records if record.score is not None],
        "ever_reached": result.ever_reached,
        "at_end": result.at_end,
        "steps": result.mean_steps_to_goal,
        "subgoal_share": result.subgoal_share,
    }


def train_l3p(
    folder: Path,
    seed: int,
    env: str,
    *,
    arguments: Mapping[str, Any] | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    tests: Mapping[str, Mapping[str, Any]] | None = None,
    curve_points: int = 0,
) -> Result:
    """Train L3P, or go on from its checkpoint, then measure it with and without the planner.

    Args:
        folder: Gets the model.
        seed: Of training.
        env: A Gymnasium id.
        arguments: For ``gym.make``.
        steps: By default the task's budget.
        settings: Keywords of ``L3P``.
        tests: Names sets of keywords for ``la.evaluate``. By default one, ``"test"``, with none.
        curve_points: How often to take the first test in brief, for a learning curve.
    """
    tests, checkpoint = tests or {"test": {}}, folder / _CHECKPOINT
    spec = env_spec(env, **arguments or {})
    progress = _Progress(folder / "progress.json", spec, next(iter(tests.values())))
    if not (folder / MODEL).exists():
        if checkpoint.exists():
            model = L3P.load(checkpoint, spec, reached=(settings or {}).get("reached"))
        else:
            model = L3P("MultiInputPolicy", spec, seed=seed, **settings or {})
        for test in tests.values():  # So that a mistake in one shows now, not after training.
            evaluate(model, spec, **_in_brief(test, 1))
        steps = steps or model.budget
        progress.resume(model.num_timesteps, steps, curve_points)
        remaining = steps - model.num_timesteps
        model.learn(remaining, progress, reset_num_timesteps=False, checkpoint=checkpoint)
        progress.take_point(model)
        model.save(folder / MODEL)
        checkpoint.unlink(missing_ok=True)
        model.trainer.env.envs.close()
    model = L3P.load(folder / MODEL)
    return {
        **{name: _with_and_without(model, spec, test) for name, test in tests.items()},
        "env_steps": model.num_timesteps,
        "training_seconds": round(progress.seconds),
        "landmarks": len(model.planner.landmarks),
        "curve": progress.curve,
        "settings": asdict(model.config),
    }


def train_offline(
    folder: Path,
    seed: int,
    agent: str,
    dataset: str,
    *,
    updates: int | None = None,
    settings: Mapping[str, Any] | None = None,
    episodes: int = 100,
) -> Result:
    """Train ``"CLaP"``, ``"DecisionTransformer"`` or ``"CQL"``, and measure it in the data's env.

    A run that resumes from its checkpoint states no CPU seconds, having seen only some of them.
    """
    seconds, checkpoint = folder / "seconds.txt", folder / _CHECKPOINT
    if not (folder / MODEL).exists():
        start, resumed = time.process_time(), checkpoint.exists()
        model = KINDS[agent](dataset, seed=seed, **settings or {})
        model.learn(updates, checkpoint=checkpoint)
        seconds.write_text(json.dumps(None if resumed else round(time.process_time() - start)))
        model.save(folder / MODEL)
        checkpoint.unlink()
    model = load(folder / MODEL)
    return figures(model, model.wrap(model.task.spec()), episodes) | {
        "updates": model.num_timesteps,
        "training_seconds": json.loads(seconds.read_text()),
        "settings": asdict(model.config),
    }


def _in_brief(test: Mapping[str, Any], episodes: int) -> dict[str, Any]:
    """Return a test with fewer episodes, on other seeds."""
    options = test.get("options")
    if isinstance(options, list):
        options, episodes = options[:episodes], min(episodes, len(options))
    return {**test, "options": options, "episodes": episodes, "seed": _CURVE_SEED}


def _with_and_without(model: L3P, env: EnvSource, test: Mapping[str, Any]) -> Result:
    return {"planned": figures(model, model.wrap(env), **test), "bare": figures(model, env, **test)}


class _Progress(BaseCallback):
    """Keeps a run's curve and CPU seconds in a file. Measuring does not count as training.

    The seconds include those that an interruption made it spend twice.
    """

    seconds: float
    curve: list[Result]

    def __init__(self, path: Path, env: EnvSource, test: Mapping[str, Any]) -> None:
        super().__init__()
        self._path, self._env = path, env
        self._test = _in_brief(test, _CURVE_EPISODES)
        self.seconds, self.curve = json.loads(path.read_text()) if path.exists() else (0.0, [])

    def resume(self, done: int, steps: int, points: int) -> None:
        """Start the clock. The points up to ``done`` steps are kept."""
        self.curve = [point for point in self.curve if point["steps"] <= done]
        drawn = self.curve[-1]["steps"] if self.curve else 0
        self._due = [steps * point // points for point in range(1, points)]
        self._due, self._draws_curve = [due for due in self._due if due >= drawn], points > 0
        self._clock = time.process_time()

    def take_point(self, model: L3P) -> None:
        """Add to the curve, if there is one, and save."""
        self._save()
        if self._draws_curve:
            measured = _with_and_without(model, self._env, self._test).items()
            self.curve.append(
                {"steps": model.num_timesteps} | {k: v["success"] for k, v in measured}
            )
        self._clock = time.process_time()
        self._save()

    def _on_step(self) -> bool:
        assert isinstance(self.model, L3P)
        if self._due and self.num_timesteps > self._due[0] and self.model.has_planner:
            self._due = [due for due in self._due if due >= self.num_timesteps]
            self.take_point(self.model)
        elif time.process_time() - self._clock > 5:
            self._save()
        return True

    def _save(self) -> None:
        now = time.process_time()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        with atomic_path(self._path) as draft:
            draft.write_text(json.dumps([self.seconds, self.curve]))
