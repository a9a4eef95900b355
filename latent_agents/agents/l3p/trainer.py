"""What an L3P model has only while it has an env: replay, optimisers and a way to explore."""

import math
from copy import deepcopy

import numpy as np
from torch import nn

from latent_agents.agents.l3p.behaviour import BEHAVIOURS
from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.agents.l3p.learner import LandmarkNetworks, Learner
from latent_agents.agents.l3p.policy import L3PPolicy
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.agents.l3p.training_env import TrainingEnv
from latent_agents.arrays import Array, Batch
from latent_agents.landmarks.config import PlannerConfig
from latent_agents.landmarks.from_networks import graph_from_networks
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.landmarks.planner import LandmarkPlanner
from latent_agents.networks.layers import load_arrays, to_arrays
from latent_agents.networks.seeding import draw_seed

_VISITED_SAMPLE = 20_000
_PAPER_TEMPORARY_NODES = 150
_PAPER_WARM_UP = 5  # The paper plans in training after this many times learning_starts.


class Trainer:
    """Trains L3P's networks in rounds of whole episodes.

    A round begins by resetting all envs and generators from one seed, so the ``state`` between
    two rounds resumes exactly.

    Attributes:
        episode_steps: The time limit, or what stands in for one.
        round_steps: The env steps of a round.
        rng: The round's generator.
        starting: Which envs have just been reset.
    """

    def __init__(
        self, env: TrainingEnv, config: L3PConfig, policy: L3PPolicy, networks: LandmarkNetworks
    ) -> None:
        self.env, self._config, self._policy, self._networks = env, config, policy, networks
        self.replay = HindsightReplay(env.task, config, policy.device, env.reached, env.rewarded)
        self.learner = Learner(policy, networks, self.replay, config)
        self._targets = nn.ModuleDict(
            {"actor": policy.actor_target.mu, "critic": policy.critic_target.q_networks[0]}
        )
        # Beside a GPU, envs follow a copy of the actor, and so step while the next updates run.
        on_cpu = policy.device.type == "cpu"
        self.actor = policy.actor if on_cpu else deepcopy(policy.actor).cpu()
        self.episode_steps = env.task.time_limit or 1000
        episodes = config.n_envs * self.episode_steps
        self.round_steps = math.ceil(config.refit_every / episodes) * episodes

    @property
    def has_experience(self) -> bool:
        """Whether replay holds enough to learn from."""
        return self.replay.steps > self._config.learning_starts

    def begin_round(self, rng: np.random.Generator) -> Batch:
        """Start everything afresh from this generator, and return the first observations."""
        self.rng, config = rng, self._config
        self.learner.seed(draw_seed(rng))
        self.env.envs.seed(draw_seed(rng))
        self.behaviour = BEHAVIOURS[config.exploration](
            self.actor, config, config.n_envs, self.env.reached, rng
        )
        return self.restart()

    def restart(self) -> Batch:
        """Begin new episodes, and return their first observations."""
        self.replay.end_episodes()
        self.starting = np.ones(self._config.n_envs, dtype=bool)
        self._succeeded = ~self.starting
        observation = self.env.envs.reset()
        assert isinstance(observation, dict)
        return observation

    def note_step(self, flags: list[bool | None], dones: Array) -> list[bool]:
        """Take in a step's success flags. Return how the attempts at the task that ended went."""
        self._succeeded |= np.array(flags, dtype=bool)
        ended = np.flatnonzero(dones & self.behaviour.on_task)
        outcomes = [bool(self._succeeded[row]) for row in ended if flags[row] is not None]
        self._succeeded &= ~dones
        self.starting = dones
        return outcomes

    def finish_updates(self) -> dict[str, float]:
        """Wait for the updates that were started, and return their mean losses."""
        losses = self.learner.finish_updates()
        if self.actor is not self._policy.actor:
            self.actor.load_state_dict(self._policy.actor.state_dict())
        return losses

    def refit(self, planner: LandmarkPlanner | None, has_learned: bool) -> LandmarkPlanner | None:
        """Fit the landmarks if the networks have learned, explore by them, and return them."""
        config, graph = self._config, None
        if not self.has_experience:
            if planner and isinstance(planner.graph, PlaceGraph):
                # The model was loaded without replay, and refills it by the saved routes.
                self.behaviour.inform(planner.landmarks, planner.graph)
            return planner
        if has_learned:
            fitted = self.graph(config.planner, self.rng)
            planner = LandmarkPlanner(fitted, self.env.task)
            if config.exploration == "frontier":
                graph = fitted
            elif config.exploration == "paper" and (
                self.replay.steps >= _PAPER_WARM_UP * config.learning_starts
            ):
                graph = self.graph(config.planner, self.rng, _PAPER_TEMPORARY_NODES)
        visited = self.replay.moves(min(_VISITED_SAMPLE, self.replay.steps), 1)[1]
        self.behaviour.inform(visited["achieved_goal"], graph)
        return planner

    def graph(
        self,
        config: PlannerConfig,
        rng: np.random.Generator,
        temporary_nodes: int = 0,
    ) -> PlaceGraph:
        """Return a graph of replay's places, on frozen CPU copies of the networks."""
        frozen = deepcopy(self._networks).cpu().requires_grad_(False)
        networks = frozen.distance, frozen.autoencoder, self._policy.state_distance
        episodes = self.replay.episodes()
        return graph_from_networks(config, episodes, *networks, rng, temporary_nodes)

    def state(self) -> dict[str, Batch]:
        """Return what a checkpoint holds beyond a saved model."""
        return {
            "targets": to_arrays(self._targets),
            "optimizers": self.learner.state_arrays(),
            "replay": self.replay.state_arrays(),
        }

    def load_state(self, state: dict[str, Batch]) -> None:
        """Restore ``state``."""
        load_arrays(self._targets, state["targets"])
        self.learner.load_state_arrays(state["optimizers"])
        self.replay.load_state_arrays(state["replay"])
