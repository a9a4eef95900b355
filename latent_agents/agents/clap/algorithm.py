"""CLaP: "Conditional Latent Planners for Offline Reinforcement Learning" (Shin and Wang, 2022)."""

from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch

from latent_agents.agents.clap.config import CLAP_PRESETS, CLaPConfig
from latent_agents.agents.clap.improvement import Improvement
from latent_agents.agents.clap.plans import PlannedWindows, drift_features
from latent_agents.agents.clap.refinement import Dynamics, refinement_stage
from latent_agents.agents.decision_transformer.algorithm import DecisionTransformer
from latent_agents.agents.decision_transformer.network import Decoder
from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.arrays import Batch, state_keys
from latent_agents.bridge.encoder import BridgeEncoder
from latent_agents.bridge.guide import bridge_points
from latent_agents.bridge.planner import BridgePlanner
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import EnvSource
from latent_agents.landmarks.nodes import farthest_points
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.networks.layers import in_chunks
from latent_agents.networks.seeding import draw_seed
from latent_agents.storage import ModelFile, Section
from latent_agents.training.offline import Stage
from latent_agents.wrappers.goal_bridge import GoalBridgeWrapper, VecGoalBridgeWrapper
from latent_agents.wrappers.guided import wrap_any
from latent_agents.wrappers.landmark_subgoal import (
    LandmarkSubgoalWrapper,
    VecLandmarkSubgoalWrapper,
)

_ANCHORS = 1000
_FEWEST_UPDATES = 20


class CLaP(DecisionTransformer):
    """A Decision Transformer that follows a Brownian bridge in a learned latent space.

    It takes ``OfflineAgent``'s arguments, with the settings of ``CLaPConfig``. ``learn()``
    runs every stage and fits the landmarks; ``learn(n)`` shares ``n`` updates among the stages.
    A later call keeps the bridge, and repeats fine-tuning and refinement.

    Attributes:
        landmarks: The planner that ``wrap`` puts under the bridge, if the data has goals.
    """

    presets: ClassVar[dict[str, Any]] = CLAP_PRESETS
    _added_keys = (*DecisionTransformer._added_keys, "latent", "latent_target")

    config: CLaPConfig
    landmarks: LandmarkPlanner | None = None
    _planner: BridgePlanner | None = None

    @property
    def planner(self) -> BridgePlanner:
        """The bridge planner that the decoder was trained with."""
        if self._planner is None:
            raise RuntimeError("This model has no bridge yet. Call learn() first.")
        return self._planner

    def wrap(self, env: EnvSource) -> Any:
        """Return an env or a ``VecEnv`` under the landmarks, if there are any, and the bridge."""
        if self.landmarks is not None:
            env = wrap_any(env, LandmarkSubgoalWrapper, VecLandmarkSubgoalWrapper, self.landmarks)
        return wrap_any(env, GoalBridgeWrapper, VecGoalBridgeWrapper, self.planner)

    @property
    def _by_hindsight(self) -> bool:
        """Whether the bridge alone tells the decoder where to go."""
        return self.task.has_goals and self.config.hindsight > 0

    @property
    def _state_keys(self) -> list[str]:
        keys = super()._state_keys
        if not self._by_hindsight:
            return keys
        return ["achieved_goal", *state_keys(keys)]

    def _build_decoder(self, plan_size: int = 0) -> Decoder:
        return super()._build_decoder(self.config.bridge.latent_size + bool(self.config.hindsight))

    def _decoder_inputs(self, observation: Batch) -> Batch:
        plans = observation["latent_target"]
        if self.config.hindsight:
            latents = torch.tensor(observation["latent"])
            plans = drift_features(self.planner.encoder, latents, torch.tensor(plans)).numpy()
        return {**super()._decoder_inputs(observation), "plans": plans}

    def _run_stages(self, episodes: Episodes, steps: RecordedSteps, updates: int | None) -> None:
        config, counts = self.config, self._share(updates)
        # The data's returns belong to the goals that it pursued, not to hindsight ones; and
        # a decoder that saw them would explain away the luck that refinement by value learns from.
        self._measure(steps, use_returns=not self._by_hindsight and config.refinement != "value")
        self._run("pretraining", steps, self._imitation(steps.with_actions), counts["pretraining"])

        points = torch.as_tensor(
            bridge_points(episodes.observations, self.task), dtype=torch.float32, device=self.device
        )
        final_point = points[torch.as_tensor(episodes.ends)].mean(0)
        if self._planner is None:
            encoder = self._learn_encoder(steps, points, counts["encoder"])
            self._planner = self._bridge_planner(episodes, steps, encoder, points, final_point)
        encoder = deepcopy(self._planner.encoder).to(self.device).requires_grad_(False)

        task_goals = final_point.expand_as(points)
        if self.task.has_goals:
            task_goals = torch.as_tensor(
                episodes.part("desired_goal"), dtype=torch.float32, device=self.device
            )
        else:  # Bridges will end at or near this one point.
            config = replace(config, task_goal_share=max(config.task_goal_share, 0.5))
        data = PlannedWindows(steps, encoder, points, task_goals, config)
        self._run("finetuning", steps, self._imitation(data), counts["finetuning"])
        if counts["refinement"]:
            refine = self._imagine if config.refinement == "dynamics" else self._improve
            self._run("refinement", steps, refine(data, counts), counts["refinement"])
        if config.landmarks is not None and self.task.has_goals:
            seed = draw_seed(self._rng)
            self.landmarks = LandmarkPlanner.from_dataset(episodes, seed, preset=config.landmarks)

    def _imagine(self, data: PlannedWindows, counts: dict[str, int]) -> Stage:
        """Fit the dynamics, and return the refinement in them."""
        steps = data.steps
        dynamics = Dynamics(steps.states.shape[1], steps.actions.shape[1]).to(self.device)
        self._run("dynamics", steps, dynamics.stage(steps), counts["dynamics"])
        dynamics.requires_grad_(False)
        return refinement_stage(self.decoder, dynamics, data, self.config.imitation_weight)

    def _improve(self, data: PlannedWindows, counts: dict[str, int]) -> Stage:
        """Fit the value and its slope, and return the imitation of the improved actions."""

        def mean_actions(rows: torch.Tensor) -> torch.Tensor:
            window = data(rows, data.encoder(data.task_goals[rows]))[0]
            return self.decoder(window, last_only=True)[:, 0]

        steps = data.steps
        means = in_chunks(mean_actions, torch.arange(len(steps.actions), device=self.device))
        improvement = Improvement(steps, means)
        self._run("value", steps, improvement.value_stage(), counts["value"])
        self._run("advantage", steps, improvement.slope_stage(), counts["advantage"])
        steps.actions = improvement.better_actions(self.config.improvement)
        return self._imitation(data)

    def _share(self, updates: int | None) -> dict[str, int]:
        """Return each stage's updates: the config's, or ``updates`` split in their proportions."""
        counts = self.config.stage_updates
        if self.config.refinement == "dynamics" and not self.task.has_goals:
            counts |= {"dynamics": 0, "refinement": 0}
        if self._planner is not None:  # Envs are wrapped with this bridge, so it stays.
            counts |= {"pretraining": 0, "encoder": 0}
        if updates is None:
            return counts
        if updates < _FEWEST_UPDATES:
            raise ValueError(
                f"CLaP's stages need at least {_FEWEST_UPDATES} updates, got {updates}."
            )
        bounds = np.round(np.cumsum([0, *counts.values()]) * updates / sum(counts.values()))
        return dict(zip(counts, np.diff(bounds).astype(int).tolist(), strict=True))

    def _learn_encoder(
        self, steps: RecordedSteps, points: torch.Tensor, updates: int
    ) -> BridgeEncoder:
        bridge = self.config.bridge
        leg_steps = bridge.leg_steps or self.task.leg_steps
        encoder = BridgeEncoder(points.shape[1], bridge.hidden, bridge.latent_size, leg_steps)
        encoder.to(self.device).inputs.fit(points[steps.draw(100_000)])
        self._run("encoder", steps, encoder.stage(steps, points, bridge), updates)
        encoder.requires_grad_(False).measure_speed(steps, points)
        return encoder

    def _bridge_planner(
        self,
        episodes: Episodes,
        steps: RecordedSteps,
        encoder: BridgeEncoder,
        points: torch.Tensor,
        final_point: torch.Tensor,
    ) -> BridgePlanner:
        visited = points[steps.draw(20 * _ANCHORS)]
        spread = farthest_points(encoder.inputs(visited).numpy(force=True), _ANCHORS)
        anchors = visited.numpy(force=True)[spread if self.task.has_goals else spread[:0]]
        return BridgePlanner(
            self.config.bridge,
            deepcopy(encoder).cpu(),
            self.task,
            final_point.numpy(force=True),
            float(episodes.lengths.mean()),
            self.target_return,
            anchors,
        )

    def _sections(self) -> dict[str, Section]:
        planners = [planner for planner in (self._planner, self.landmarks) if planner is not None]
        return super()._sections() | {p.section_name: p.to_section() for p in planners}

    def _restore(self, file: ModelFile) -> None:
        super()._restore(file)
        if "bridge" in file.sections:
            self._planner = BridgePlanner.from_section(file.sections["bridge"], self.task)
        if "landmarks" in file.sections:
            self.landmarks = LandmarkPlanner.from_section(file.sections["landmarks"], self.task)
