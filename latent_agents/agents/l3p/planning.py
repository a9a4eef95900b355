"""The planners of an L3P model: fitting them, and trying the agent with and without them."""

from dataclasses import replace

import numpy as np

from latent_agents.agents.l3p.config import L3P_PLANNERS
from latent_agents.agents.l3p.rounds import DDPGInRounds
from latent_agents.interop.access import has_wrapper
from latent_agents.interop.wrapper_order import PLANNING_WRAPPERS
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.landmarks.published.cleanup import cleaned
from latent_agents.training.presets import choose

# Validation episodes take up to these shares of the steps of training: at its end, and for logs.
_FINAL_SHARE, _LOGGED_SHARE = 0.2, 0.25


class PlanningDDPG(DDPGInRounds):
    """Makes planners of what training has gathered."""

    _compared_at: int | None = None  # In the steps that replay has been given.
    _direct_steps: int | None = None  # The verdict of then.

    @property
    def planner(self) -> LandmarkPlanner:
        """The latest planner. It is a snapshot: further training does not change it."""
        if self._planner is None:
            raise RuntimeError(
                "This model has no landmarks yet. Call learn() for more than learning_starts "
                f"({self.config.learning_starts}) steps."
            )
        return self._planner

    @property
    def has_planner(self) -> bool:
        """Whether training has gone far enough to give a ``planner``."""
        return self._planner is not None

    def fit_planner(
        self, preset: str | PlannerConfig | None = None, seed: int = 0, **settings: object
    ) -> LandmarkPlanner:
        """Return another planner on this model's networks and replay, leaving the model as it is.

        Args:
            preset: ``"default"``, ``"paper"``, ``"sorb"``, ``"mss"``, ``"sgm"`` or a config.
                By default the model's own.
            seed: Decides which stored states are used.
            **settings: Any field of ``PlannerConfig``, such as ``max_edge``.
        """
        config = choose(L3P_PLANNERS, preset or self.config.planner, settings)
        if not (self._n_updates and self._trainer and self._trainer.has_experience):
            raise RuntimeError("Fitting needs replay: call learn() or load a checkpoint first.")
        rng = np.random.default_rng(seed)
        graph = self.trainer.graph(config, rng)
        if config.follower == "waypoint":
            graph, self._last_obs = cleaned(graph, self, self.trainer.env.given, rng), None
        return LandmarkPlanner(graph, self.task, reached=self.reached)

    def _conclude(self) -> None:
        """Fit the model's own planner, which stands back wherever it does not help."""
        self._finish_updates()
        if not (self._n_updates and self.trainer.has_experience):
            return
        self._planner = planner = self.fit_planner(seed=self._n_updates)
        is_long = self._run_steps >= self._least_validation
        if self._can_compare and (is_long or self._compared_at is None or self._is_due(1.0)):
            self._planner = self._compared(planner, _FINAL_SHARE * self._run_steps)
        elif isinstance(planner.graph, PlaceGraph):  # A short call keeps the episodes running.
            graph = replace(planner.graph, direct_steps=self._direct_steps)
            self._planner = replace(planner, graph=graph)

    def _log_success(self) -> None:
        """Compare now and then, if anything is logged. Training does not depend on it."""
        is_ready = self._n_updates and self.trainer.has_experience and self._can_compare
        if is_ready and self.logger.output_formats and self._is_due(_LOGGED_SHARE):
            self._compared(self.fit_planner(), 0)

    @property
    def _can_compare(self) -> bool:
        is_planned_for = has_wrapper(self.trainer.env.given, *PLANNING_WRAPPERS)
        return self.config.planner.follower == "route" and not is_planned_for

    @property
    def _least_validation(self) -> int:
        """The steps of one episode in each env, with and without the planner."""
        return 2 * self.n_envs * self.trainer.episode_steps

    def _is_due(self, share: float) -> bool:
        steps = self.trainer.replay.steps - (self._compared_at or 0)
        return share * steps >= self._least_validation

    def _compared(self, planner: LandmarkPlanner, steps: float) -> LandmarkPlanner:
        env, steps = self.trainer.env, max(int(steps), self._least_validation)
        judged = planner.validated(
            self, env.given, self._n_updates, steps=steps, reached=env.reached
        )
        assert judged.report and isinstance(judged.graph, PlaceGraph)
        self._last_obs, self._direct_steps = None, judged.graph.direct_steps
        self._compared_at = self.trainer.replay.steps
        self.logger.record("eval/success_with_planner", judged.report.planned_success)
        self.logger.record("eval/success_without_planner", judged.report.bare_success)
        if self.logger.output_formats:
            self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
            self.logger.dump(self.num_timesteps)
        return judged
