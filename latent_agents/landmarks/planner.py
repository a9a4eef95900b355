"""``LandmarkPlanner``: a landmark graph, the task that it was learned on, and ways to get one."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecNormalize

from latent_agents.arrays import Array
from latent_agents.data.episodes import DatasetSource, Episodes
from latent_agents.interop.access import EnvSource, attribute, wrapper_names
from latent_agents.interop.arrival import Reached
from latent_agents.interop.batching import borrowed
from latent_agents.interop.normalization import Normalized, with_statistics
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import (
    PLANNING_WRAPPERS,
    beneath_observation_wrappers,
    refuse_inner,
)
from latent_agents.landmarks.agent_fitting import (
    MIN_STEPS,
    FitReport,
    arrival_test,
    graph_from_trials,
)
from latent_agents.landmarks.config import PLANNER_PRESETS, PlannerConfig
from latent_agents.landmarks.critic import CriticSteps
from latent_agents.landmarks.fitting import graph_from_episodes, require_goal_nodes
from latent_agents.landmarks.graph import LandmarkGraph
from latent_agents.landmarks.guide import LandmarkGuide
from latent_agents.landmarks.trials import ResetOptions, Trials
from latent_agents.planning import Plan, Planner, WithGoal
from latent_agents.storage import Section
from latent_agents.training.presets import choose

_FITTING_ENVS = 32


@dataclass(frozen=True, eq=False, repr=False)
class LandmarkPlanner(Planner):
    """Plans routes over learned landmarks. It is immutable, so any number of envs can share it.

    Attributes:
        graph: The landmarks and the legs between them.
        task: What it was learned on.
        report: What ``from_agent`` found out.
        with_goal: The hook that ``from_agent`` was given. Code is never saved.
        needs_with_goal: Whether it was given one, which a loaded planner must be given again.
        reached: The test of arrival that ``from_agent`` was given. It is not saved either.
    """

    section_name = "landmarks"

    graph: LandmarkGraph
    task: Task
    report: FitReport | None = None
    with_goal: WithGoal | None = None
    needs_with_goal: bool = False
    reached: Reached | None = None

    def __repr__(self) -> str:
        return f"LandmarkPlanner({len(self.landmarks)} landmarks for {self.task.name})"

    @property
    def landmarks(self) -> Array:
        """The graph's nodes in the env's goal units, shape ``(nodes, goal_size)``."""
        return self.graph.landmarks

    @classmethod
    def from_agent(
        cls,
        agent: PolicyPredictor,
        env: EnvSource,
        seed: int | None = None,
        *,
        steps: int = 276_000,
        reachability: Literal["rollouts", "critic"] = "rollouts",
        reached: Reached | None = None,
        normalize: VecNormalize | None = None,
        with_goal: WithGoal | None = None,
        reset_options: ResetOptions | None = None,
        preset: str | PlannerConfig = "default",
        **settings: Any,
    ) -> Self:
        """Learn landmarks and routes for an agent by watching it. Nothing in it is changed.

        It warns if the agent is too weak or the graph leaves out goals; ``report`` has the figures.

        Args:
            agent: Anything with SB3's ``predict``.
            env: The goal env as the agent knows it, but for ``VecNormalize``. A function that
                makes it, or a ``VecEnv``, is faster than one env with wrappers of your own.
            seed: Decides the fit.
            steps: The most env steps to take.
            reachability: Measure the agent's trips, or read their steps from its HER critic.
            reached: Maps batches of achieved and desired goals to booleans, where a dense reward
                does not tell.
            normalize: The ``VecNormalize`` that the agent was trained under. It is not updated.
            with_goal: Maps one observation and a goal to the observation under that goal, where
                it holds the goal in a second form.
            reset_options: Draws ``reset`` options from a NumPy generator, to spread the starts.
            preset: A config to start from.
            **settings: Any field of ``PlannerConfig``.
        """
        config = require_goal_nodes(choose(PLANNER_PRESETS, preset, settings))
        if reachability not in ("rollouts", "critic"):
            raise ValueError(f'reachability must be "rollouts" or "critic", got {reachability!r}.')
        if steps < MIN_STEPS:
            raise ValueError(f"Fitting needs at least {MIN_STEPS} steps, got {steps}.")
        steps = int(steps)
        if isinstance(env, VecNormalize):
            normalize = normalize or env
            env = env.venv
        actor = with_statistics(agent, normalize)
        with borrowed(env, min(_FITTING_ENVS, steps // MIN_STEPS)) as envs:
            task = Task.of(envs)
            if {"FrameStackObservation", "VecFrameStack"} & set(wrapper_names(envs)):
                raise ValueError(
                    "Fitting cannot substitute goals in stacked frames. Fit on the plain env, "
                    "with an agent whose predict() stacks them in its state."
                )
            task.require_goals("LandmarkPlanner.from_agent")
            refuse_inner(envs, "Fitting", PLANNING_WRAPPERS | {"VecNormalize"})
            rng = np.random.default_rng(seed)
            arrived = reached or arrival_test(envs, task)
            hook = with_goal or attribute(envs, "with_goal")
            trials = Trials(actor, envs, arrived, hook, task.leg_steps, rng, reset_options)
            critic = CriticSteps(actor, envs, hook) if reachability == "critic" else None
            graph, report = graph_from_trials(trials, config.fitted_to(task), steps, critic)
            task = beneath_observation_wrappers(envs)
        if isinstance(actor, Normalized):
            actor.warn_if_clipped(graph.landmarks)
        return cls(graph, task, report, with_goal, with_goal is not None, reached)

    @classmethod
    def from_dataset(
        cls,
        dataset: DatasetSource,
        seed: int | None = None,
        *,
        preset: str | PlannerConfig = "default",
        **settings: Any,
    ) -> Self:
        """Learn landmarks and routes from where a Minari dataset's episodes went.

        Args:
            dataset: A Minari id or a ``MinariDataset``, of a goal env.
            seed: Decides the fit.
            preset: A config to start from.
            **settings: Any field of ``PlannerConfig``.
        """
        config = require_goal_nodes(choose(PLANNER_PRESETS, preset, settings))
        episodes = Episodes.load(dataset)
        return cls(
            graph_from_episodes(episodes, config, np.random.default_rng(seed)), episodes.task
        )

    def start(self, task: Task, n_envs: int, with_goal: WithGoal | None = None) -> LandmarkGuide:
        """Return fresh episode state for ``n_envs`` envs of ``task``, if the planner fits it."""
        task.require_goals("A landmark planner")
        self.task.check_matches(task, "This planner")
        if self.needs_with_goal and with_goal is None:
            raise ValueError(
                "This planner was fitted with a with_goal hook, which a file cannot hold. "
                "Pass the same with_goal= to the wrapper."
            )
        assert isinstance(task.observation_space, spaces.Dict)
        guide = LandmarkGuide(self.graph, n_envs, task.observation_space, with_goal)
        guide.reached = self.reached
        return guide

    def overview(self) -> Plan:
        """Return the graph."""
        return Plan(landmarks=self.landmarks, edges=self.graph.edges)

    def to_section(self) -> Section:
        """Return the planner as part of a model file."""
        section = self.graph.to_section()
        fit = {
            "report": self.report and asdict(self.report),
            "needs_with_goal": self.needs_with_goal,
        }
        return Section(section.settings | fit, section.arrays)

    @classmethod
    def from_section(cls, section: Section, task: Task) -> Self:
        """Invert ``to_section``."""
        graph, report = LandmarkGraph.from_section(section), section.settings["report"]
        needs_with_goal = section.settings["needs_with_goal"]
        return cls(graph, task, report and FitReport(**report), needs_with_goal=needs_with_goal)
