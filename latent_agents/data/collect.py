"""Recording an agent, or the scripted maze controller, as a Minari dataset."""

import math
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Literal

import minari
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.type_aliases import PolicyPredictor
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from latent_agents.data.minari_io import DatasetDraft, require_free_id
from latent_agents.data.recording import Recording
from latent_agents.data.tours import controller_for, for_touring, moving_goals
from latent_agents.interop.access import EnvSource, attribute, env_spec, layers
from latent_agents.interop.agents import AgentSource, as_agent
from latent_agents.interop.batching import borrowed
from latent_agents.interop.task import Task
from latent_agents.interop.wrapper_order import PlanningWrapper

_STEPS_PER_ENV = 10_000  # Each env leaves one cut-off episode, so short runs use few.
_MAX_ENVS = 64
_FIRST_ENV_SEED = 2**30  # Far above the seeds that people evaluate on.
_ADDED_KEYS = frozenset({"latent", "latent_target", "return_to_go", "timestep"})  # By our wrappers.


def collect(
    dataset_id: str,
    env: EnvSource,
    agent: AgentSource | Literal["shortest", "depth-first"] = "shortest",
    steps: int = 1_000_000,
    seed: int = 0,
    *,
    normalize: VecNormalize | None = None,
    infos: bool = False,
    progress_bar: bool = False,
) -> minari.MinariDataset:
    """Write a new local dataset of exactly ``steps`` steps, with every value as the env gave it.

    If an error or Ctrl-C stops it midway, the dataset is written with the steps so far.

    Args:
        dataset_id: Such as ``local/maze2d-large-v0``.
        env: Where to act. Under a planning wrapper the task's goal is recorded, not the subgoal.
        agent: Anything with SB3's ``predict``, a function or a torch module. Or the name of a path
            search for the scripted controller, which tours a point maze's random goals as in the
            public datasets.
        steps: How many.
        seed: Decides the data, also where the agent samples its actions with torch.
        normalize: The ``VecNormalize`` that the agent was trained under.
        infos: Also store the numeric info values that every step has.
        progress_bar: Show one.
    """
    require_free_id(dataset_id)
    if steps < 1 or seed < 0:
        raise ValueError(f"Need steps >= 1 and seed >= 0, got {steps} and {seed}.")
    steps, seed = int(steps), int(seed)
    n_envs = min(_MAX_ENVS, math.ceil(steps / _STEPS_PER_ENV))
    with ExitStack() as stack:
        batch = stack.enter_context(borrowed(env, n_envs, frugal=False))  # The seed decides.
        task, spec = _described(batch)
        acting, acting_spec = task, spec
        actor: PolicyPredictor
        if isinstance(agent, str):
            name, actor = f"{agent} waypoints", controller_for(task, agent, seed)
            if isinstance(env, str | EnvSpec):
                tour = for_touring(env_spec(env) if isinstance(env, str) else env, task)
                batch = stack.enter_context(borrowed(tour, n_envs, frugal=False))
                acting, acting_spec = _described(batch)
            stack.enter_context(moving_goals(batch))
        else:
            name = getattr(agent, "__name__", type(agent).__name__)
            actor = as_agent(agent, task.action_space, normalize)
        draft = stack.enter_context(DatasetDraft(dataset_id, task, acting_spec, spec, name))
        draft.require_room(steps)
        recording = Recording(batch, acting, steps, infos)
        batch.seed(_FIRST_ENV_SEED + seed * _MAX_ENVS)
        try:
            with torch.random.fork_rng():
                torch.manual_seed(seed)
                recording.run(actor, progress_bar)
        except BaseException as error:
            if recording.steps:
                note = f"The {recording.steps} steps so far are kept as {dataset_id}."
                with _finishing_first(note):
                    draft.finish(recording.episodes(isinstance(agent, str)))
                error.add_note(note)
            raise
        with _finishing_first(f"All {steps} steps are kept as {dataset_id}."):
            return draft.finish(recording.episodes(isinstance(agent, str)))


def _described(batch: VecEnv) -> tuple[Task, EnvSpec | None]:
    """Return the task beneath any planning wrappers, and a spec that would rebuild its env."""
    if unwrap_vec_normalize(batch) is not None:
        raise ValueError(
            "A dataset holds raw observations and rewards. Pass the env without VecNormalize, "
            "and the statistics as normalize=."
        )
    task, spec = Task.of(batch), attribute(batch, "spec")
    base = attribute(batch, "unwrapped").observation_space
    space = _without_added_keys(task.observation_space, base)
    task = replace(task, observation_space=space)
    if not spec or space != _without_added_keys(attribute(batch, "observation_space"), base):
        return task, None
    onlookers = {
        f"{kind.__module__}:{kind.__name__}"
        for kind in (Monitor, *map(type, layers(batch)))
        if kind is Monitor or issubclass(kind, PlanningWrapper) or hasattr(kind, "one_at_a_time")
    }
    kept = tuple(each for each in spec.additional_wrappers if each.entry_point not in onlookers)
    return task, replace(spec, max_episode_steps=task.time_limit, additional_wrappers=kept)


def _without_added_keys(space: spaces.Space, base: object) -> spaces.Space:
    added = _ADDED_KEYS.difference(base if isinstance(base, spaces.Dict) else ())
    if not (isinstance(space, spaces.Dict) and space.keys() & added):
        return space
    parts = [(key, part) for key, part in space.items() if key not in added]
    return spaces.Dict(parts) if isinstance(base, spaces.Dict) or len(parts) > 1 else parts[0][1]


@contextmanager
def _finishing_first(note: str) -> Iterator[None]:
    """Hold back one Ctrl-C, or a signal that acts like it, until the block is over."""
    is_main = threading.current_thread() is threading.main_thread()
    stops = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    held = [stop for stop in stops if signal.getsignal(stop) is signal.default_int_handler]
    for stop in held:
        signal.signal(stop, lambda number, _: signal.signal(number, signal.default_int_handler))
    try:
        yield
    finally:
        handlers = [signal.signal(stop, signal.default_int_handler) for stop in held]
    if signal.default_int_handler in handlers:
        interruption = KeyboardInterrupt()
        interruption.add_note(note)
        raise interruption
