"""CQL: "Conservative Q-Learning for Offline Reinforcement Learning" (Kumar et al., 2020)."""

import numpy as np

from latent_agents.agents.cql.config import CQL_PRESETS, CQLConfig
from latent_agents.agents.cql.learner import Learner, Networks
from latent_agents.agents.offline import OfflineAgent
from latent_agents.agents.steps import StepTable
from latent_agents.arrays import Array, Observation, State, as_parts, side_by_side
from latent_agents.data.episodes import Episodes
from latent_agents.networks.inference import Inference
from latent_agents.networks.layers import from_arrays, to_arrays
from latent_agents.networks.seeding import seeded_torch
from latent_agents.storage import ModelFile, Section


class CQL(OfflineAgent):
    """Soft actor-critic on a dataset, kept from overrating the actions that it never saw.

    It takes ``OfflineAgent``'s arguments, with the settings of ``CQLConfig``.
    """

    presets = CQL_PRESETS

    config: CQLConfig

    def predict(
        self,
        observation: Observation,
        state: State = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Array, None]:
        """Return the action for one observation or a batch."""
        parts, key = as_parts(observation), self._state_keys[0]
        single = np.shape(parts[key]) == self.task.shapes[key]
        seen = {name: np.asarray([part] if single else part) for name, part in parts.items()}
        states = side_by_side(seen, self._state_keys)
        shape = (len(states), self._code.size)
        noise = np.zeros(shape) if deterministic else self._rng.normal(size=shape)
        actions = self._code.decode(Inference(self.networks, self.device)(states, noise))
        return actions[0] if single else actions, None

    def _initialize(self, episodes: Episodes) -> None:
        if self._code.is_discrete:
            raise TypeError("CQL needs continuous actions. Use CLaP or DecisionTransformer.")
        if not episodes.rewards.any():
            raise ValueError("CQL learns from rewards, and these data have none. Pass rewards=.")
        self.networks = Networks(self.config, *self._sizes).to(self.device)

    def _train(self, episodes: Episodes, updates: int | None) -> None:
        steps = StepTable(episodes, self._state_keys, self._code, self.device, self._rng)
        if self.num_timesteps == 0:
            self.networks.states.fit(steps.typical_states())
        step = Learner(self.networks, steps, self.config).step
        updates, targets = updates or self.config.updates, self.networks.targets
        with seeded_torch(self._rng, self.device):
            losses = self._journal.run("training", step, updates, followers=targets)
        self._record("training", updates, {**losses})

    def _sections(self) -> dict[str, Section]:
        return {"policy": Section(self._settings(), to_arrays(self.networks))}

    def _restore(self, file: ModelFile) -> None:
        arrays = file.section("policy").arrays
        networks = from_arrays(lambda: Networks(self.config, *self._sizes), arrays)
        self.networks = networks.to(self.device)
