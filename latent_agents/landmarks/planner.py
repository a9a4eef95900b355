"""``LandmarkPlanner``: a graph, the task that it was learned on, and ways to get and use one."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from stable_baselines3.common.vec_env import VecNormalize

from latent_agents.arrays import Array
from latent_agents.data.episodes import DatasetSource, Episodes
from latent_agents.interop.access import EnvSource
from latent_agents.interop.agents import AgentSource
from latent_agents.interop.arrival import Reached
from latent_agents.interop.matching import check_matches
from latent_agents.interop.normalization import Normalized
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import beneath_observation_wrappers
from latent_agents.landmarks.changes.graph import ChangeGraph
from latent_agents.landmarks.config import PLANNER_PRESETS, PlannerConfig
from latent_agents.landmarks.guide import EpisodeFollower, LandmarkGuide, as_batch
from latent_agents.landmarks.interface import Graph, Route
from latent_agents.landmarks.places.agent_fitting import MIN_STEPS, graph_from_trials
from latent_agents.landmarks.places.critic import CriticSteps
from latent_agents.landmarks.places.dataset_fitting import graph_from_episodes
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.places.trials import ResetOptions, trials_in
from latent_agents.landmarks.places.validation import FitReport, validate
from latent_agents.landmarks.published.graph import PUBLISHED_GRAPHS
from latent_agents.planning import Plan, Planner, WithGoal
from latent_agents.storage import Section
from latent_agents.training.presets import choose

if TYPE_CHECKING:
    import networkx

_FITTING_ENVS = 32
_GRAPHS: dict[str, type[Graph]] = {"places": PlaceGraph, "changes": ChangeGraph, **PUBLISHED_GRAPHS}


@dataclass(frozen=True, eq=False, repr=False)
class LandmarkPlanner(Planner):
    """Plans routes over learned landmarks. It is immutable, so any number of envs can share it.

    Attributes:
        graph: The nodes and edges, of whichever kind.
        task: What it was learned on.
        report: What a fit that had an env found out.
        with_goal: The hook that ``from_agent`` was given. Code is never saved.
        needs_with_goal: Whether it was given one, which a loaded planner must be given again.
        reached: The test of arrival that ``from_agent`` was given. It is not saved either.
    """

    section_name = "landmarks"

    graph: Graph
    task: Task
    report: FitReport | None = None
    with_goal: WithGoal | None = None
    needs_with_goal: bool = False
    reached: Reached | None = None

    def __repr__(self) -> str:
        return f"LandmarkPlanner({self.graph} for {self.task.name})"

    @property
    def kind(self) -> str:
        """``"places"`` or ``"changes"``, or the follower of a published planner."""
        return self.graph.kind

    @property
    def landmarks(self) -> Array:
        """The graph's nodes in the env's goal units, shape ``(nodes, goal_size)``."""
        return self.graph.landmarks

    @classmethod
    def from_agent(
        cls,
        agent: AgentSource,
        env: EnvSource,
        seed: int | None = None,
        *,
        steps: int = 300_000,
        reachability: Literal["rollouts", "critic"] = "rollouts",
        reached: Reached | None = None,
        normalize: VecNormalize | None = None,
        with_goal: WithGoal | None = None,
        reset_options: ResetOptions | None = None,
        preset: str | PlannerConfig = "default",
        **settings: object,
    ) -> Self:
        """Learn landmarks and routes for an agent by watching it. Nothing in it is changed.

        It ends by comparing the agent with and without routes, and warns if plans are likely to
        fail. ``report`` has the figures.

        Args:
            agent: Anything with SB3's ``predict``, or a function from an observation to an action.
            env: The goal env as the agent knows it, but for ``VecNormalize``. An id, a function
                that makes it or a ``VecEnv`` is faster than one env.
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
        config = _without_networks(choose(PLANNER_PRESETS, preset, settings))
        if config.graph == "changes":
            raise ValueError("A graph of changes is learned from play data: use from_dataset.")
        if reachability not in ("rollouts", "critic"):
            raise ValueError(f'reachability must be "rollouts" or "critic", got {reachability!r}.')
        if steps < MIN_STEPS:
            raise ValueError(f"Fitting needs at least {MIN_STEPS} steps, got {steps}.")
        n_envs, rng = min(_FITTING_ENVS, int(steps) // MIN_STEPS), np.random.default_rng(seed)
        with trials_in(agent, env, n_envs, rng, reached, with_goal, normalize) as trials:
            trials.reset_options = reset_options
            trials.leg_steps = config.leg_steps or trials.leg_steps
            critic = None
            if reachability == "critic":
                critic = CriticSteps(trials.agent, trials.envs, trials.with_goal)
            graph, report = graph_from_trials(trials, config, int(steps), critic)
            task = beneath_observation_wrappers(trials.envs)
        if isinstance(trials.agent, Normalized):
            trials.agent.warn_if_clipped(graph.landmarks)
        if report.problem:
            warnings.warn(str(report), stacklevel=2)
        return cls(graph, task, report, with_goal, with_goal is not None, reached)

    @classmethod
    def from_dataset(
        cls,
        dataset: DatasetSource,
        seed: int | None = None,
        *,
        preset: str | PlannerConfig = "default",
        **settings: object,
    ) -> Self:
        """Learn a graph of places or of changes, whichever suits the data; ``kind`` says which.

        Args:
            dataset: ``Episodes`` with goals, or what ``Episodes.load`` takes.
            seed: Decides the fit.
            preset: A config to start from.
            **settings: Any field of ``PlannerConfig``.
        """
        config = _without_networks(choose(PLANNER_PRESETS, preset, settings))
        episodes, rng = Episodes.load(dataset), np.random.default_rng(seed)
        episodes.task.require_goals("LandmarkPlanner.from_dataset")
        if config.graph == "changes" or (config.graph == "auto" and ChangeGraph.suits(episodes)):
            return cls(ChangeGraph.from_episodes(episodes, config, rng), episodes.task)
        return cls(graph_from_episodes(episodes, config, rng), episodes.task)

    def validated(
        self,
        agent: AgentSource,
        env: EnvSource,
        seed: int | None = None,
        *,
        steps: int = 66_000,
        reached: Reached | None = None,
    ) -> Self:
        """Compare an agent with and without routes, and return a planner that acts on the result.

        Where landmarks do not help, it shows the task's goal and keeps them for stalls.

        Args:
            agent: As in ``from_agent``.
            env: Likewise.
            seed: Decides the episodes, which are the same both ways.
            steps: The most env steps to take. No more than 64 or so episodes are played each way.
            reached: As in ``from_agent``.
        """
        if not isinstance(self.graph, PlaceGraph):
            raise TypeError("Only a graph of places can stand back. Compare with la.evaluate.")
        rng, reached = np.random.default_rng(seed), reached or self.reached
        with trials_in(agent, env, _FITTING_ENVS, rng, reached, self.with_goal) as trials:
            graph, report = validate(self.graph, trials, steps)
        return replace(self, graph=graph, report=report)

    def updated(self, data: DatasetSource, seed: int | None = 0) -> Self:
        """Return a planner that also knows these episodes. It belongs to their env, if any."""
        episodes = Episodes.load(data)
        episodes.task.require_goals("updated")
        if episodes.task.goal_size != self.task.goal_size:
            raise ValueError(
                f"These episodes' goals have {episodes.task.goal_size} numbers, and the planner's "
                f"have {self.task.goal_size}. Give episodes of the task that it was fitted on."
            )
        graph = self.graph.updated(episodes, np.random.default_rng(seed))
        task = episodes.task if episodes.task.env_id else self.task
        return replace(self, graph=graph, task=task, report=None)

    def route(self, start: ArrayLike | Mapping[str, ArrayLike], goal: ArrayLike) -> Route | None:
        """Return the cheapest way from an achieved goal to a goal, or ``None`` if there is none.

        ``start`` may be a whole observation, which also tells the context, such as a key held.
        """
        seen = start if isinstance(start, Mapping) else {"achieved_goal": start}
        batch = as_batch({**seen, "desired_goal": goal}, self.task.goal_size)
        ends = {key: batch[key].astype(float) for key in ("achieved_goal", "desired_goal")}
        if not np.isfinite(np.append(*ends.values())).all():
            raise ValueError(f"A route needs a finite start and goal, got {start!r} and {goal!r}.")
        return self.graph.route(batch | ends)

    def follow(self, seed: int | None = None) -> EpisodeFollower:
        """Start one episode without a wrapper. Only planners that sample need a ``seed``."""
        return EpisodeFollower(self.graph, seed)

    def to_networkx(self) -> networkx.DiGraph[int]:
        """Return the graph for NetworkX, with nodes numbered like ``landmarks``.

        Nodes have a ``goal`` and, if there are several, a ``context``. Edges have ``steps``,
        ``jump`` and the ``weight`` that search pays.
        """
        import networkx

        if isinstance(self.graph, ChangeGraph):
            raise TypeError("A graph of changes makes its nodes while it searches. Use route().")
        plan, graph = self.overview(), networkx.DiGraph()
        graph.add_nodes_from((node, {"goal": goal}) for node, goal in enumerate(self.landmarks))
        if plan.contexts is not None and plan.context_names:
            names = {node: plan.context_names[at] for node, at in enumerate(plan.contexts)}
            networkx.set_node_attributes(graph, names, "context")
        pairs = [*map(tuple, np.asarray(plan.edges).tolist())]
        graph.add_edges_from(pairs)
        columns = {"weight": plan.edge_costs, "steps": plan.edge_steps, "jump": plan.jumps}
        for name, column in columns.items():
            if column is not None:
                values = dict(zip(pairs, column.tolist(), strict=True))
                networkx.set_edge_attributes(graph, values, name)
        return graph

    def start(self, task: Task, n_envs: int, with_goal: WithGoal | None = None) -> LandmarkGuide:
        """Return fresh episode state for ``n_envs`` envs of ``task``, if the planner fits it."""
        task.require_goals("A landmark planner")
        check_matches(self.task, task, "This planner")
        if self.needs_with_goal and with_goal is None:
            raise ValueError(
                "This planner was fitted with a with_goal hook, which a file cannot hold. "
                "Pass the same with_goal= to the wrapper."
            )
        guide = LandmarkGuide(self.graph, n_envs, with_goal)
        guide.observation_space, guide.reached = task.observation_space, self.reached
        return guide

    def overview(self, goal: ArrayLike | None = None) -> Plan:
        """Return the nodes, edges and costs, with each node's steps to ``goal`` if one is given."""
        return self.graph.overview(None if goal is None else np.asarray(goal, float))

    def to_section(self) -> Section:
        """Return the planner as part of a model file."""
        section = self.graph.to_section()
        fit = {
            "kind": self.kind,
            "report": self.report and asdict(self.report),
            "needs_with_goal": self.needs_with_goal,
        }
        return Section(section.settings | fit, section.arrays)

    @classmethod
    def from_section(cls, section: Section, task: Task) -> Self:
        """Invert ``to_section``."""
        graph = _GRAPHS[section.settings["kind"]].from_section(section)
        report, needs_with_goal = section.settings["report"], section.settings["needs_with_goal"]
        return cls(graph, task, report and FitReport(**report), needs_with_goal=needs_with_goal)


def _without_networks(config: PlannerConfig) -> PlannerConfig:
    """Return ``config``, unless its nodes need L3P's critic or latent space."""
    if config.nodes != "mixture" or config.cleanup_steps:
        raise ValueError("Other nodes, and clean-up, need an L3P model: use its fit_planner().")
    return config
