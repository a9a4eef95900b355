"""The task that a Minari dataset names."""

import json
from dataclasses import replace
from typing import Any

import gymnasium as gym
import minari

from latent_agents.interop.task import Task, plain_arguments

_KNOWN_PACKAGES = ("gymnasium_robotics.", "latent_agents.")


def task_of(dataset: minari.MinariDataset) -> Task:
    """Describe the dataset's evaluation env. Its spec is read as data, never as code."""
    metadata = dataset.storage.metadata
    spec: dict[str, Any] = json.loads(
        metadata.get("eval_env_spec") or metadata.get("env_spec") or "{}"
    )
    task = Task(
        dataset.observation_space,
        dataset.action_space,
        spec.get("id"),
        spec.get("max_episode_steps"),
        arguments=plain_arguments(spec.get("kwargs", {})),
    )
    registered = gym.registry.get(task.env_id or "")
    if (
        registered
        and "Maze" in registered.id
        and str(registered.entry_point).startswith(_KNOWN_PACKAGES)
    ):
        with task.make() as env:
            return replace(task, maze=Task.of(env).maze)
    return task
