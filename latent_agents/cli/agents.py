"""The flags that say who acts."""

import pkgutil
import re
import zipfile
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import tyro

import latent_agents as la
from latent_agents.cli.envs import EnvFlags, FlatEnvFlags, Recipe, wrapped
from latent_agents.interop.access import env_spec
from latent_agents.interop.matching import check_matches
from latent_agents.interop.sealed import Wrap
from latent_agents.interop.task import Task
from latent_agents.storage import ModelFile, locate


@dataclass(frozen=True)
class AgentFlags:
    """An agent, and how its env is made."""

    agent: str | None = None
    """A model file, a shipped name, an SB3 zip, or MODULE:NAME for a function, a torch module or
    an object with predict."""
    normalize: str | None = None
    """For an SB3 zip, the file of its VecNormalize statistics, or none if it had none."""
    making: FlatEnvFlags = field(default_factory=EnvFlags)

    def open(
        self,
        env_id: str | None,
        planner: str | None = None,
        plan: bool = True,
        render_mode: str | None = None,
    ) -> tuple[Any, Any]:
        """Return the agent, and its envs under the given planner, its own, or none."""
        from latent_agents.wrappers import GoalBridgeWrapper, VecGoalBridgeWrapper
        from latent_agents.wrappers.adroit_goals import in_form_of
        from latent_agents.wrappers.guided import wrap_any

        chosen = None if planner is None else ModelFile.read(planner)
        agent, recipe = self._bare(env_id, chosen, render_mode)
        is_ours = isinstance(getattr(agent, "task", None), Task)
        if plan and planner is None and is_ours:
            return agent, wrapped(recipe, agent.wrap)
        if is_ours:
            recipe = wrapped(recipe, partial(in_form_of, agent.task))
        if is_ours and not isinstance(agent, la.DecisionTransformer):  # Its wrapper checks.
            check_matches(agent.task, Task.of(recipe), "This model")
        if plan and planner is not None and chosen is not None:
            recipe = wrapped(recipe, _planning_layer(planner, chosen))
        if isinstance(agent, la.CLaP):  # A decoder cannot act without its own inputs.
            forms = GoalBridgeWrapper, VecGoalBridgeWrapper
            recipe = wrapped(recipe, lambda env: wrap_any(env, *forms, agent.planner))
        elif isinstance(agent, la.DecisionTransformer):
            recipe = wrapped(recipe, agent.wrap)
        return agent, recipe

    def _bare(
        self, env_id: str | None, planner: ModelFile | None, render_mode: str | None = None
    ) -> tuple[Any, Recipe]:
        """Return the agent, and the env that is named or else the model's or the planner's."""
        from latent_agents.interop.sb3_zip import load_sb3_zip
        from latent_agents.planning import Planner

        assert self.agent is not None
        is_zip = not is_code(self.agent) and zipfile.is_zipfile(locate(self.agent))
        if self.normalize and not is_zip:
            raise ValueError("--normalize goes with an SB3 zip.")
        if is_zip or is_code(self.agent):
            saved = Task.from_json(planner.task) if planner else None
            recipe = self.making.recipe(env_id, saved, None, render_mode)
            if not is_zip:
                return imported(self.agent), recipe
            statistics = self.normalize not in ("none", "false", "False") and self.normalize
            return load_sb3_zip(self.agent, Task.of(recipe), statistics), recipe
        if env_id and ":" in env_id:  # Its module may define the model's Body.
            env_spec(env_id)
        agent = la.load(self.agent)
        if isinstance(agent, Planner):
            raise ValueError(
                f"{self.agent} holds a planner alone. Give it as --planner, with an --agent."
            )
        achieved = getattr(agent, "achieved", None)
        return agent, self.making.recipe(env_id, agent.task, achieved, render_mode)


FlatAgentFlags = Annotated[AgentFlags, tyro.conf.arg(name="")]


def is_code(name: str) -> bool:
    """Whether a name has the form ``module:name``, and is no file's."""
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", name)) and not Path(name).exists()


def imported(name: str) -> Any:
    """Return what ``module:name`` stands for."""
    try:
        return pkgutil.resolve_name(name)
    except AttributeError as error:
        raise ValueError(f"Cannot find {name}: {error}.") from error


def _planning_layer(source: str, file: ModelFile) -> Wrap:
    from latent_agents import wrappers
    from latent_agents.wrappers.guided import wrap_any

    if "landmarks" in file.sections:
        forms = wrappers.LandmarkSubgoalWrapper, wrappers.VecLandmarkSubgoalWrapper
        landmarks = la.LandmarkPlanner.load(source)
        return lambda env: wrap_any(env, *forms, landmarks)
    bridge = la.BridgePlanner.load(source)
    return lambda env: wrap_any(
        env, wrappers.GoalBridgeWrapper, wrappers.VecGoalBridgeWrapper, bridge, "goal"
    )
