"""How L3P acts while it collects experience."""

import numpy as np
from torch import Tensor

from latent_agents.agents.l3p.config import L3PConfig
from latent_agents.agents.l3p.policy import GoalActor
from latent_agents.arrays import Array, Batch, state_of
from latent_agents.interop.arrival import Reached
from latent_agents.landmarks.interface import Follower
from latent_agents.landmarks.places.exploration import Explorer
from latent_agents.landmarks.places.graph import PlaceGraph
from latent_agents.networks.inference import Inference
from latent_agents.networks.seeding import draw_seed

_TASK_GOAL_SHARE = 0.3  # Of episodes, those that begin with a journey to the task's own goal.


def _task_goals(observation: Batch) -> tuple[Array, Array]:
    """Aim every env at the task's own goal, with noise."""
    goals = observation["desired_goal"]
    return goals, np.ones(len(goals), dtype=bool)


class Behaviour:
    """Chooses actions in [-1, 1] for a batch of envs: random ones until ``inform`` is called.

    After that it aims at the task's goals, with noise. The actor is on the CPU.

    Attributes:
        on_task: Which envs' episodes set out for the task's own goal.
    """

    def __init__(
        self,
        actor: GoalActor,
        config: L3PConfig,
        n_envs: int,
        reached: Reached,
        rng: np.random.Generator,
    ) -> None:
        self._config, self._reached, self._rng = config, reached, rng
        self._actor, self._features = actor, actor.features_extractor.features
        self._act = Inference(self._noisy_actions)
        self._rows, self.on_task = np.arange(n_envs), np.ones(n_envs, dtype=bool)
        self._shape = (n_envs, int(np.prod(actor.action_space.shape or ())))
        self._steps, self._informed = 0, False

    def inform(self, visited: Array, graph: PlaceGraph | None) -> None:
        """Take in the goals visited so far and the newest graph, if there is one."""
        self._informed = True

    def act(self, observation: Batch, starting: Array) -> Array:
        """Return the next actions, given which envs have just been reset."""
        if self._steps % (self._config.noise_steps or 1) == 0:
            self._noise = self._rng.normal(0, self._config.noise, self._shape)
            self._uniform = self._rng.uniform(-1, 1, self._shape)
            shape = self._shape if self._config.random_motors else (len(self._rows), 1)
            self._use_uniform = self._rng.random(shape) < self._config.random_share
        self._steps += 1
        if self._informed:
            goals, noisy = self._aim(observation, self._rows[starting])
        else:
            goals, noisy = _task_goals(observation)
        random = (self._use_uniform | (not self._informed)) & noisy[:, None]
        noise = np.where(random, self._uniform, self._noise * noisy[:, None]).astype(np.float32)
        return self._act(observation["achieved_goal"], goals, state_of(observation), ~random, noise)

    def _noisy_actions(
        self, positions: Tensor, goals: Tensor, states: Tensor, weights: Tensor, noise: Tensor
    ) -> Tensor:
        """Add the noise in the actor's own frame. At weight 0 it is all of the action."""
        features, frames = self._features.see(positions, goals, states)
        actions = noise.addcmul_(weights, self._actor.logits(features).tanh_()).clamp_(-1, 1)
        return self._features.to_env(actions, frames)

    def _aim(self, observation: Batch, starting: Array) -> tuple[Array, Array]:
        """Return each env's goal, and whether its action gets noise."""
        return _task_goals(observation)


class FrontierBehaviour(Behaviour):
    """Practises short trips, and follows landmarks to where it has been least."""

    def inform(self, visited: Array, graph: PlaceGraph | None) -> None:
        """Take in the goals visited so far and the newest graph, if there is one."""
        if not self._informed:
            stride = self._features.strides.std.numpy().copy()
            self._explorer = Explorer(len(self._rows), stride, self._features.leg_steps, self._rng)
        self._explorer.update(visited, graph)
        super().inform(visited, graph)

    def _aim(self, observation: Batch, starting: Array) -> tuple[Array, Array]:
        explorer = self._explorer
        arrived = self._reached(observation["achieved_goal"], explorer.targets)
        if len(starting):
            arrived[starting] = False
            explorer.restart(starting)
            self.on_task[starting] = self._rng.random(len(starting)) < _TASK_GOAL_SHARE
            sent = starting[self.on_task[starting]]
            explorer.send(sent, observation["desired_goal"][sent])
        return explorer.goals(observation, arrived), np.ones(len(self._rows), dtype=bool)


class PaperBehaviour(Behaviour):
    """Tosses a coin at each step: the planner's subgoal, or the task's goal with noise."""

    _follower: Follower | None = None

    def inform(self, visited: Array, graph: PlaceGraph | None) -> None:
        """Take in the newest graph, if there is one."""
        if graph is not None:
            self._follower = graph.follower(len(self._rows))
            self._follower.reset(self._rows, [draw_seed(self._rng) for _ in self._rows])
        super().inform(visited, graph)

    def _aim(self, observation: Batch, starting: Array) -> tuple[Array, Array]:
        goals, planned = observation["desired_goal"].copy(), np.zeros(len(self._rows), dtype=bool)
        if self._follower is not None:
            self._follower.reset(starting, [None] * len(starting))
            planned = self._rng.random(len(self._rows)) < 0.5
            seen = {key: part[planned] for key, part in observation.items()}
            goals[planned] = self._follower.subgoals(self._rows[planned], seen)
        return goals, ~planned


BEHAVIOURS = {"frontier": FrontierBehaviour, "task": Behaviour, "paper": PaperBehaviour}
