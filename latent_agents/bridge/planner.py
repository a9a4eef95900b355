"""``BridgePlanner``: a learned latent space, and what else it takes to pin a bridge in it."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from latent_agents.arrays import Array
from latent_agents.bridge.config import BridgeConfig
from latent_agents.bridge.encoder import BridgeEncoder
from latent_agents.interop.task import Task
from latent_agents.networks.inference import Inference
from latent_agents.networks.layers import from_arrays, to_arrays
from latent_agents.planning import Plan, Planner
from latent_agents.storage import Section
from latent_agents.training.presets import config_from_json

_DRAWN_POINTS = 24


@dataclass(frozen=True, eq=False, repr=False)
class BridgePlanner(Planner):
    """Plans Brownian bridges. It is immutable, so any number of envs can share it.

    Attributes:
        config: How bridges are pinned and drawn.
        encoder: Frozen, on the CPU.
        task: What it was learned on.
        final_point: The mean of the data's last points: the goal where the env gives none.
        mean_length: The mean steps of the data's episodes.
        target_return: The return that a decoder should be asked for.
        anchors: Visited goals, through which latents are read back; none without goals.
    """

    section_name = "bridge"

    config: BridgeConfig
    encoder: BridgeEncoder
    task: Task
    final_point: Array
    mean_length: float
    target_return: float
    anchors: Array

    def __repr__(self) -> str:
        return f"BridgePlanner({self.config.latent_size} latents for {self.task.name})"

    def with_settings(self, **settings: Any) -> Self:
        """Return this planner with another ``repin``, ``sample`` or ``length``."""
        if unknown := settings.keys() - {"repin", "sample", "length"}:
            raise TypeError(f"Only repin, sample and length can change after training: {unknown}.")
        return replace(self, config=replace(self.config, **settings))

    def encode(self, points: Array) -> Array:
        """Map goals, or flat observations where there are no goals, to latents."""
        return Inference(self.encoder)(np.asarray(points))

    def decode(self, latents: Array) -> Array:
        """Return the visited goal nearest to each latent."""
        return self.anchors[cdist(latents, self._anchor_latents).argmin(axis=1)]

    def waypoints(self, latents: Array, goal_latents: Array, goals: Array) -> Array:
        """Return a goal one hop along each bridge, or the goal itself if it is that close.

        A straight bridge soon leaves the latents of real goals. So of the visited goals within a
        hop, this is the one that gets closest to the bridge's end.
        """
        away = cdist(latents, self._anchor_latents)
        in_reach = away <= np.maximum(self._hop, away.min(axis=1, keepdims=True))
        best = np.where(in_reach, cdist(goal_latents, self._anchor_latents), np.inf).argmin(axis=1)
        last_hop = np.linalg.norm(goal_latents - latents, axis=1, keepdims=True) <= self._hop
        return np.where(last_hop, goals, self.anchors[best])

    def plan(self, latent: Array, goal_latent: Array) -> Plan:
        """Return the mean bridge between two latents, and where it leads if there are goals."""
        bridge = np.linspace(latent, goal_latent, _DRAWN_POINTS)
        if not len(self.anchors):
            return Plan(latent_bridge=bridge)
        return Plan(
            bridge=self.decode(bridge),
            latent_bridge=bridge,
            anchors=self.anchors,
            latent_anchors=self._anchor_latents,
        )

    def overview(self) -> Plan:
        """Return the visited goals, and a bridge from the first of them to one a few hops away."""
        if not len(self.anchors):
            return Plan()
        latents = self._anchor_latents
        away = np.linalg.norm(latents - latents[0], axis=1)
        return self.plan(latents[0], latents[np.abs(away - 3 * self._hop).argmin()])

    def to_section(self) -> Section:
        """Return the planner as part of a model file."""
        settings = {
            "config": asdict(self.config),
            "leg_steps": self.encoder.leg_steps,
            "mean_length": self.mean_length,
            "target_return": self.target_return,
        }
        arrays = {"final_point": self.final_point, "anchors": self.anchors}
        return Section(settings, arrays | to_arrays(self.encoder, "encoder."))

    @classmethod
    def from_section(cls, section: Section, task: Task) -> Self:
        """Invert ``to_section``."""
        settings, arrays = section.settings, section.arrays
        config = config_from_json(BridgeConfig, settings["config"])
        final_point, anchors = arrays["final_point"], arrays["anchors"]
        if anchors.shape[1:] != final_point.shape:
            raise ValueError("the bridge's arrays do not fit each other")
        sizes = len(final_point), config.hidden, config.latent_size, settings["leg_steps"]
        encoder = from_arrays(lambda: BridgeEncoder(*sizes), arrays, "encoder.")
        length, target = float(settings["mean_length"]), float(settings["target_return"])
        return cls(config, encoder, task, final_point, length, target, anchors)

    @cached_property
    def _hop(self) -> float:
        """The latent distance that the data covers in ``leg_steps`` steps."""
        return float(self.encoder.speed) * self.encoder.leg_steps

    @cached_property
    def _anchor_latents(self) -> Array:
        return self.encode(self.anchors)
