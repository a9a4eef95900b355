"""What an evaluation found: each episode's record, and their summary."""

from dataclasses import asdict, dataclass, field

import numpy as np
from scipy import stats

from latent_agents.arrays import Json, Options


@dataclass(frozen=True)
class EpisodeRecord:
    """One evaluated episode. ``steps_to_goal`` is ``None`` if the goal was never reached.

    ``success`` and ``score`` follow the same rules as those of the whole ``Evaluation``.
    """

    seed: int
    options: Options
    episode_return: float
    length: int
    steps_to_goal: int | None
    steps_at_goal: int
    at_end: bool | None
    subgoal_steps: int
    success: bool | None
    score: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """The outcome of ``evaluate``. Intervals are 95%: Wilson's for rates, Student's for means.

    Attributes:
        success_rate: By the task's rule: ``ever_reached`` in mazes and unknown tasks, ``at_end``
            on Fetch, and D4RL's count of successful steps on Adroit. It and the other rates are
            ``None`` for an env that has no notion of success.
        ever_reached: The share of episodes in which some step was a success.
        at_end: The share whose last step was.
        score: D4RL's normalised score, or ``None`` unless its rules were followed.
        mean_steps_to_goal: Over the episodes that reached it, if any did.
        subgoal_share: The share of all steps at which the agent was given a landmark.
    """

    success_rate: float | None
    success_interval: tuple[float, float] | None
    ever_reached: float | None
    at_end: float | None
    mean_return: float
    return_interval: tuple[float, float] | None
    score: float | None
    score_interval: tuple[float, float] | None
    mean_steps_to_goal: float | None
    subgoal_share: float
    episodes: list[EpisodeRecord] = field(repr=False)

    def __str__(self) -> str:
        figures = (
            ("success", self.success_rate, self.success_interval),
            ("return", self.mean_return, self.return_interval),
            ("score", self.score, self.score_interval),
            ("steps to the goal", self.mean_steps_to_goal, None),
        )
        return f"{len(self.episodes)} episodes: " + ", ".join(
            f"{name} {mean:.4g}" + (" ({:.3g} to {:.3g})".format(*interval) if interval else "")
            for name, mean, interval in figures
            if mean is not None
        )

    def to_json(self) -> Json:
        """Return the result as plain values."""
        return asdict(self)


def summarize(records: list[EpisodeRecord]) -> Evaluation:
    """Return the means and intervals of some episodes."""
    count = len(records)
    arrivals = [record.steps_to_goal for record in records if record.steps_to_goal]
    mean_return, return_interval = _mean([record.episode_return for record in records])
    scores = [record.score for record in records if record.score is not None]
    score, score_interval = _mean(scores) if len(scores) == count else (None, None)
    successes = sum(bool(record.success) for record in records)
    wilson = stats.binomtest(successes, count).proportion_ci(method="wilson")
    is_known = records[0].success is not None
    return Evaluation(
        success_rate=successes / count if is_known else None,
        success_interval=(float(wilson.low), float(wilson.high)) if is_known else None,
        ever_reached=len(arrivals) / count if is_known else None,
        at_end=sum(bool(record.at_end) for record in records) / count if is_known else None,
        mean_return=mean_return,
        return_interval=return_interval,
        score=score,
        score_interval=score_interval,
        mean_steps_to_goal=float(np.mean(arrivals)) if arrivals else None,
        subgoal_share=sum(r.subgoal_steps for r in records) / sum(r.length for r in records),
        episodes=records,
    )


def _mean(values: list[float]) -> tuple[float, tuple[float, float] | None]:
    """Return the mean and, for more than one value, Student's 95% interval."""
    mean = float(np.mean(values))
    if len(values) == 1:
        return mean, None
    margin = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, (mean - margin, mean + margin)
