"""The Decision Transformer (Chen et al., 2021), trained offline on recorded episodes."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch

from latent_agents.agents.decision_transformer.config import TRANSFORMER_PRESETS, TransformerConfig
from latent_agents.agents.decision_transformer.network import Decoder, Window
from latent_agents.agents.decision_transformer.windows import RecordedSteps, slide
from latent_agents.agents.offline import OfflineAgent
from latent_agents.arrays import Array, Batch, Observation, State, as_floats, side_by_side
from latent_agents.data.episodes import Episodes
from latent_agents.interop.access import EnvSource
from latent_agents.networks.inference import Inference
from latent_agents.networks.layers import from_arrays, to_arrays
from latent_agents.networks.seeding import seeded_torch
from latent_agents.storage import ModelFile, Section
from latent_agents.training.offline import Stage
from latent_agents.training.update import Objective, warmup_cosine
from latent_agents.wrappers.goal_bridge import ReturnToGoWrapper, VecReturnToGoWrapper
from latent_agents.wrappers.guided import wrap_any


class DecisionTransformer(OfflineAgent):
    """Imitates a dataset, given the return that is still to be earned.

    It keeps no episode state: ``wrap`` puts the return-to-go into the observation, and the
    context travels in ``predict``'s ``state``.

    It takes ``OfflineAgent``'s arguments, with the settings of ``TransformerConfig``. Its presets
    are ``"default"``, ``"expert"`` for noisy rollouts under a dense reward,
    ``"demonstrations"`` for a few human ones, and ``"paper"``. Each stage's ``losses`` are the mean
    ``training`` loss and the final ``held_out`` loss on a twentieth of the episodes.
    """

    presets: ClassVar[Mapping[str, TransformerConfig]] = TRANSFORMER_PRESETS
    _added_keys: ClassVar[tuple[str, ...]] = ("return_to_go", "timestep")

    config: TransformerConfig
    _held_out: list[int] | None = None

    def predict(
        self,
        observation: Observation,
        state: State = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, tuple[Array, ...]]:
        """Return the action for one observation or a batch, and the ``state`` to pass next time."""
        if not isinstance(observation, dict) or not observation.keys() >= set(self._added_keys):
            raise ValueError(f"Observations lack {self._added_keys}. Act in agent.wrap(env).")
        single = np.ndim(observation["timestep"]) == 1
        seen = {
            key: np.asarray(part)[None] if single else part for key, part in observation.items()
        }
        step, config = self._decoder_inputs(seen), self.config
        # A stale ``state`` must not leak into an episode whose start the caller did not flag.
        starting = (step["times"] == 0) | (False if episode_start is None else episode_start)
        history = dict(zip(step, state[:-1], strict=True)) if state else None
        window = slide(history, step, starting, config.context)
        chunks = self._next_action(*window.values())
        chunks = chunks.reshape(len(chunks), config.chunk, -1)
        if state and config.chunk_taken > 1:
            holding = ~starting & (step["times"] % config.chunk_taken > 0)
            chunks[holding] = np.roll(state[-1][holding], -1, axis=1)
        outputs = chunks[:, 0]
        if self._code.is_discrete:  # With Gumbel noise, the best score is a draw from the softmax.
            outputs = outputs + (0 if deterministic else self._rng.gumbel(size=outputs.shape))
            outputs = outputs.argmax(axis=1, keepdims=True) == np.arange(self._code.size)
        window["actions"][:, -1] = outputs
        actions = self._code.decode(outputs)
        return actions[0] if single else actions, (*window.values(), chunks)

    def wrap(self, env: EnvSource, target_return: float | None = None) -> Any:
        """Return an env or a ``VecEnv`` with the observations that this model needs.

        ``target_return`` is what an episode should earn. By default it is the data's best.
        """
        target = self.target_return if target_return is None else target_return
        return wrap_any(super().wrap(env), ReturnToGoWrapper, VecReturnToGoWrapper, target)

    @cached_property
    def _next_action(self) -> Inference:
        return Inference(self._decide, self.device)

    def _decide(self, *arrays: torch.Tensor) -> torch.Tensor:
        """Return the actions for a window of ``_decoder_inputs``."""
        return self.decoder.next_action(Window(*arrays))

    def _initialize(self, episodes: Episodes) -> None:
        self.target_return = _best_return(episodes)
        self.decoder = self._build_decoder().to(self.device).eval()

    def _train(self, episodes: Episodes, updates: int | None) -> None:
        steps = RecordedSteps(
            episodes, self._state_keys, self._code, self.config, self.device, self._rng
        )
        self._held_out = steps.hold_out(self._held_out)
        with seeded_torch(self._rng, self.device):  # For dropout and new networks.
            if self.num_timesteps == 0:  # Else it has learned in some units already.
                self._measure(steps)
            elif (best := _best_return(episodes)) > self.target_return:
                self.target_return = best
                if self.decoder.return_range.any():  # Else it is not shown returns.
                    self.decoder.measure_returns(steps.returns, steps.times)
            self._run_stages(episodes, steps, updates)

    def _build_decoder(self) -> Decoder:
        return Decoder(self.config, *self._sizes, 0, self._code.is_discrete)

    def _decoder_inputs(self, observation: Batch) -> Batch:
        """Return the fields of a ``Window`` for the current step."""
        times = observation["timestep"][:, 0]
        return {
            "states": as_floats(side_by_side(observation, self._state_keys)),
            "returns": observation["return_to_go"],
            "times": times,
            "actions": np.zeros((len(times), self._code.size), np.float32),
        }

    def _run_stages(self, episodes: Episodes, steps: RecordedSteps, updates: int | None) -> None:
        stage = self._imitation(steps.with_actions)
        self._run("imitation", steps, stage, updates or self.config.updates)

    def _measure(self, steps: RecordedSteps) -> None:
        """Take the decoder's units from the data."""
        self.decoder.states.fit(steps.typical_states())
        self.decoder.measure_returns(steps.returns, steps.times)

    def _imitation(self, sample: Callable[[torch.Tensor], tuple[Window, torch.Tensor]]) -> Stage:
        """Return the stage that fits the decoder to ``sample``'s windows and actions."""
        config = self.config
        objective = Objective(
            self.decoder.loss,
            self.decoder,
            config.learning_rate,
            config.weight_decay,
            config.max_grad_norm,
        )
        return Stage(sample, objective, config.batch_size)

    def _run(self, name: str, steps: RecordedSteps, stage: Stage, updates: int) -> None:
        if updates == 0:
            return
        self.decoder.train()
        try:
            step = stage.update_step(steps, self.config.precision, self.config.compile)
            losses = self._journal.run(name, step, updates, warmup_cosine)
        finally:
            self.decoder.eval()
        self._record(name, updates, {**losses, "held_out": stage.held_out_loss(steps)})

    def _sections(self) -> dict[str, Section]:
        own = {"target_return": self.target_return, "held_out": self._held_out}
        return {"policy": Section(self._settings() | own, to_arrays(self.decoder))}

    def _restore(self, file: ModelFile) -> None:
        policy = file.section("policy")
        self.target_return = float(policy.settings["target_return"])
        self._held_out = policy.settings["held_out"]
        self.decoder = from_arrays(self._build_decoder, policy.arrays).to(self.device).eval()


def _best_return(episodes: Episodes) -> float:
    return float(episodes.returns_to_go()[episodes.starts].max())
