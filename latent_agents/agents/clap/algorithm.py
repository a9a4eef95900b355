"""CLaP: "Conditional Latent Planners for Offline Reinforcement Learning" (Shin and Wang, 2022)."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from latent_agents.agents.clap.briefing import Briefing, OffsetBriefing, drift_features
from latent_agents.agents.clap.change_windows import ChangeWindows
from latent_agents.agents.clap.changes import ChangeBriefing
from latent_agents.agents.clap.config import CLAP_PRESETS, CLaPConfig
from latent_agents.agents.clap.improvement import Improvement
from latent_agents.agents.clap.plans import PlannedWindows
from latent_agents.agents.clap.refinement import TRUSTED_ERROR, Dynamics, refinement_stage
from latent_agents.agents.decision_transformer.algorithm import DecisionTransformer
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps
from latent_agents.arrays import Array, Batch, Observation, State, as_floats, as_parts, state_keys
from latent_agents.bridge.encoder import BridgeEncoder
from latent_agents.bridge.guide import bridge_points
from latent_agents.bridge.planner import BridgePlanner
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import EnvSource
from latent_agents.landmarks.changes.graph import ChangeGraph
from latent_agents.landmarks.places.nodes import farthest_points
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.networks.layers import from_arrays, in_chunks, to_arrays
from latent_agents.networks.seeding import draw_seed
from latent_agents.storage import ModelFile, Section
from latent_agents.training.offline import Stage
from latent_agents.wrappers.adroit_goals import in_form_of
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

    presets = CLAP_PRESETS
    _added_keys = (*DecisionTransformer._added_keys, "latent", "latent_target")

    config: CLaPConfig
    briefing: Briefing
    landmarks: LandmarkPlanner | None = None
    _planner: BridgePlanner | None = None

    @classmethod
    def preset_for(cls, episodes: Episodes) -> str:
        """Return the name of the preset that ``"auto"`` stands for on these episodes."""
        name, task = super().preset_for(episodes), episodes.task
        if name != "default" or not task.has_goals:
            return name
        if ChangeGraph.suits(episodes):
            return "changes"
        # More motors than goal coordinates mean a gait, and a latent step is too indirect for one.
        return "body" if spaces.flatdim(task.action_space) > task.goal_size else name

    @property
    def planner(self) -> BridgePlanner:
        """The bridge planner that the decoder was trained with."""
        if self._planner is None:
            raise RuntimeError("This model has no bridge yet. Call learn() first.")
        return self._planner

    def predict(
        self,
        observation: Observation,
        state: State = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, tuple[Array, ...]]:
        """Return the action for one observation or a batch, and the ``state`` to pass next time."""
        if state and self.config.plan == "change":  # Actions for one change must not outlast it.
            *_, goals, _ = state
            begins = (goals[:, -1] != as_parts(observation)["desired_goal"]).any(axis=1)
            episode_start = begins if episode_start is None else begins | episode_start
        return super().predict(observation, state, episode_start, deterministic)

    def wrap(self, env: EnvSource, target_return: float | None = None) -> Any:
        """Return an env or a ``VecEnv`` under the landmarks, if there are any, and the bridge.

        ``target_return`` is what an episode should earn, where the decoder reads returns.
        """
        env = in_form_of(self.task, env)
        if self.landmarks is not None:
            env = wrap_any(env, LandmarkSubgoalWrapper, VecLandmarkSubgoalWrapper, self.landmarks)
        single = partial(GoalBridgeWrapper, target_return=target_return)
        vector = partial(VecGoalBridgeWrapper, target_return=target_return)
        return wrap_any(env, single, vector, self.planner)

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

    def _build_briefing(self) -> Briefing:
        config, state_size = self.config, self._sizes[0]
        if config.plan == "offset":
            self.task.require_goals('CLaP with plan="offset"')
            return OffsetBriefing(state_size, self.task.goal_size, config.hindsight)
        return Briefing(state_size, config.bridge.latent_size + bool(config.hindsight))

    def _initialize(self, episodes: Episodes) -> None:
        if self.config.plan == "change":
            self.task.require_goals('CLaP with plan="change"')
            self.briefing = ChangeBriefing.fit(episodes, self._state_keys).to(self.device)
        else:
            self.briefing = self._build_briefing().to(self.device)
        super()._initialize(episodes)

    def _build_decoder(self) -> Decoder:
        sizes = self.briefing.state_size, self._code.size, self.briefing.plan_size
        return Decoder(self.config, *sizes, self._code.is_discrete)

    def _decide(self, *arrays: Tensor) -> Tensor:
        """Brief the decoder on a window of raw steps, and return its actions."""
        *raw, latents, targets, goals = arrays
        window = Window(*raw, plans=targets)  # type: ignore[misc]
        if self.config.hindsight:
            drift = drift_features(self.planner.encoder, latents.cpu(), targets.cpu())
            states, plans = self.briefing(window.states, goals, drift.to(self.device))
            window = window._replace(states=states, plans=plans)
        return self.decoder.next_action(window)

    def _decoder_inputs(self, observation: Batch) -> Batch:
        latents, targets = observation["latent"], observation["latent_target"]
        goals = as_floats(observation.get("desired_goal", targets))
        ours = {"latents": latents, "targets": targets, "goals": goals}
        return super()._decoder_inputs(observation) | ours

    def _run_stages(self, episodes: Episodes, steps: RecordedSteps, updates: int | None) -> None:
        config, counts = self.config, self._share(updates)
        points = torch.as_tensor(
            bridge_points(episodes.observations, self.task), device=self.device
        )

        def unplanned(rows: Tensor) -> tuple[Window, Tensor]:
            window, actions = steps.with_actions(rows)
            return window._replace(states=self.briefing.states_of(window.states)), actions

        self._run("pretraining", steps, self._imitation(unplanned), counts["pretraining"])

        final_point = points[torch.as_tensor(episodes.ends)].mean(0)
        if self._planner is None:
            encoder = self._learn_encoder(steps, points, counts["encoder"])
            self._planner = self._bridge_planner(episodes, steps, encoder, points, final_point)
        elif self._planner.target_return != self.target_return:  # Further data were better.
            self._planner = replace(self._planner, target_return=self.target_return)
        encoder = deepcopy(self._planner.encoder).to(self.device).requires_grad_(False)

        task_goals = final_point.expand_as(points)
        if self.task.has_goals:
            task_goals = torch.as_tensor(
                episodes.part("desired_goal"), dtype=points.dtype, device=self.device
            )
        else:  # Bridges will end at or near this one point.
            config = replace(config, task_goal_share=max(config.task_goal_share, 0.5))
        data = PlannedWindows(steps, self.briefing, encoder, points, task_goals, config)
        lessons = ChangeWindows(data, episodes) if config.plan == "change" else data
        self._run("finetuning", steps, self._imitation(lessons), counts["finetuning"])
        if counts.get("refinement"):
            refine = self._imagine if config.refinement == "dynamics" else self._improve
            if stage := refine(data, counts):
                self._run("refinement", steps, stage, counts["refinement"])
        if config.landmarks is not None and self.task.has_goals:
            seed = draw_seed(self._rng)
            self.landmarks = LandmarkPlanner.from_dataset(episodes, seed, preset=config.landmarks)

    def _measure(self, steps: RecordedSteps) -> None:
        self.briefing.measure(steps)
        states = steps.states[steps.draw(100_000)]
        self.decoder.states.fit(self.briefing.states_of(states))
        # The data's returns belong to the goals that it pursued, not to hindsight ones; and
        # a decoder that saw them would explain away the luck that refinement by value learns from.
        if not self._by_hindsight and self.config.refinement != "value":
            self.decoder.measure_returns(steps.returns, steps.times)

    def _imagine(self, data: PlannedWindows, counts: dict[str, int]) -> Stage | None:
        """Fit the dynamics, and return the refinement in them if they can be trusted that far."""
        steps = data.steps
        dynamics = Dynamics(steps.states.shape[1], steps.actions.shape[1]).to(self.device)
        self._run("dynamics", steps, dynamics.stage(steps), counts["dynamics"])
        dynamics.requires_grad_(False)
        error = dynamics.imagining_error(steps, data.encoder.leg_steps)
        self.losses.setdefault("dynamics", {})["imagined"] = error
        if error > TRUSTED_ERROR:
            return None
        return refinement_stage(self.decoder, dynamics, data, self.config.imitation_weight)

    def _improve(self, data: PlannedWindows, counts: dict[str, int]) -> Stage:
        """Fit the value and its slope, and return the imitation of the improved actions."""

        def mean_actions(rows: Tensor) -> Tensor:
            window = data(rows, data.task_goals[rows])[0]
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
        imagines = self.config.refinement == "dynamics"
        if self._code.is_discrete or (imagines and not self.task.has_goals):
            counts = {name: counts[name] for name in ("pretraining", "encoder", "finetuning")}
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

    def _learn_encoder(self, steps: RecordedSteps, points: Tensor, updates: int) -> BridgeEncoder:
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
        points: Tensor,
        final_point: Tensor,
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
        sections = super()._sections()
        sections["policy"].arrays.update(to_arrays(self.briefing, "briefing."))
        return sections | {planner.section_name: planner.to_section() for planner in planners}

    def _restore(self, file: ModelFile) -> None:
        arrays = file.section("policy").arrays
        if self.config.plan == "change":
            self.briefing = ChangeBriefing.from_arrays(arrays, "briefing.").to(self.device)
        else:
            self.briefing = from_arrays(self._build_briefing, arrays, "briefing.").to(self.device)
        super()._restore(file)
        if "bridge" in file.sections:
            self._planner = BridgePlanner.from_section(file.sections["bridge"], self.task)
        if "landmarks" in file.sections:
            self.landmarks = LandmarkPlanner.from_section(file.sections["landmarks"], self.task)
