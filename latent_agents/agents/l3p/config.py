"""Settings of L3P. The defaults need no tuning; ``"paper"`` is the method as published."""

import math
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

from latent_agents.interop.task import Task
from latent_agents.landmarks.config import PLANNER_PRESETS, PlannerConfig
from latent_agents.training.presets import Compile, require_choices, require_compile

L3P_PLANNERS = PLANNER_PRESETS | {"default": PlannerConfig(straight_lookahead=2.0)}
"""The planners that an L3P model can fit. Its policy has practised no trip beyond two horizons."""


@dataclass(frozen=True)
class L3PConfig:
    """How L3P collects experience and learns from it."""

    n_envs: int = 16
    """Copies to run, when given an id or a function that makes the env. Unless stated, fewer of
    an env that takes much memory."""
    net_arch: tuple[int, ...] = (64, 64, 64)
    """Hidden layers of the actor and of the critic D."""
    activation: Literal["ReLU", "NormedReLU"] = "ReLU"
    """Of those layers. NormedReLU normalises each layer first."""
    learning_rate: float = 1e-3
    """Of the actor, D and the goal distance V."""
    cooldown: float = 0.0
    """The last share of each learn() call, over which the learning rate falls to almost nothing."""
    batch_size: int = 256
    """Transitions per update."""
    buffer_size: int = 1_000_000
    """Transitions kept for replay."""
    learning_starts: int = 6_400
    """Steps of random actions, from which the units of goals and states are measured. It is
    raised to three horizons for each env."""
    steps_per_update: int = 16
    """Env steps per update of the actor and D."""
    updates_per_landmark_update: int = 8
    """Updates of the actor and D per update of V and the auto-encoder."""
    tau: float = 0.05
    """How far the target networks move in an update."""
    leg_steps: int | None = None
    """The subgoal horizon in steps, by default the task's. It sets the next three, if unset."""
    gamma: float | None = None
    """The discount: 1 - 0.6 / leg_steps."""
    window: int | None = None
    """Hindsight goals lie at most this many steps ahead: two horizons."""
    noise_steps: int | None = None
    """Steps for which one draw of action noise is held: a quarter of a horizon."""
    future_share: float = 0.65
    """Of replayed goals, the share that were really reached later on."""
    nearby_share: float = 0.3
    """The share drawn at random around the agent."""
    borrowed_share: float = 0.0
    """The share that the task set in other episodes. The rest are each episode's own."""
    launch_share: float = 0.0
    """Of replayed steps, up to this share are chosen because the achieved goal then speeds up."""
    return_steps: int = 1
    """The steps of real rewards in the critic's targets."""
    noise: float = 0.3
    """The standard deviation of action noise, for actions scaled to [-1, 1]."""
    random_share: float = 0.1
    """The share of exploring actions that are uniformly random."""
    random_motors: bool = False
    """Make that share of single motors random instead, while the others go on to the goal."""
    action_penalty: float = 0.0
    """The weight of squared actions in the actor's loss."""
    saturation_penalty: float = 0.003
    """The same before the tanh, which keeps the actor from saturating."""
    raw_inputs: bool = False
    """Give the networks unscaled states and goals, and no prior on distance."""
    body: str | None = None
    """The name of a hand-written view and failure test: ant, strong-ant, gripper or your Body's."""
    touch: bool = False
    """The achieved goal is an object that must be touched, so look for a hand in the state."""
    power: float | None = None
    """Steer a jointed robot by its drift, blind to the place, with this share of its actions."""
    foresight: float = 1 / 3
    """With power, the horizons of drift by which it is steered."""
    stride: float | None = None
    """How far the achieved goal moves in a horizon. By default it is measured."""
    least_stride: float = 0.0
    """A measured stride is widened to this many radii of arrival, within the range of the goals."""
    budget: int | None = None
    """The env steps of the command line's runs. By default the task's."""
    exploration: Literal["frontier", "task", "paper"] = "frontier"
    """Trips nearby and journeys to rare landmarks; the task's goal; or that goal, planned half
    the time."""
    refit_every: int = 12_800
    """Env steps between fits of the landmarks."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of updates. auto is bf16 beyond 128 x 128 weights, on CPUs with it, unless raw_inputs."""
    compile: Compile = "auto"
    """Give updates to torch.compile. auto does on a CPU, where a run is long enough to repay it."""
    planner: PlannerConfig = L3P_PLANNERS["default"]
    """How landmarks are chosen, searched and followed."""

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            lowest = 1 if setting.type in (int, int | None) else 0
            if isinstance(value, int | float) and not value >= lowest:
                raise ValueError(f"{setting.name} must be at least {lowest}, got {value}.")
        if self.gamma is not None and not 0 < self.gamma < 1:
            raise ValueError(f"gamma must lie strictly between 0 and 1, got {self.gamma}.")
        if math.fsum(shares := (self.future_share, self.nearby_share, self.borrowed_share)) > 1:
            raise ValueError(
                "future_share, nearby_share and borrowed_share must add up to at most 1, but are "
                f"{shares}."
            )
        if self.buffer_size < max(self.learning_starts, 2 * self.n_envs):
            raise ValueError("buffer_size must hold learning_starts steps, and two of each env.")
        require_choices(self)
        require_compile(self.compile)
        if self.raw_inputs and self.body:
            raise ValueError("raw_inputs leaves no place for a body's view. Pass body=None too.")
        if 0 in (self.stride, self.power) or max(self.cooldown, self.power or 0) > 1:
            raise ValueError("stride and power must be positive, and cooldown and power at most 1.")
        if self.launch_share > 1:
            raise ValueError(f"launch_share must be at most 1, got {self.launch_share}.")
        if self.power and (self.touch or self.raw_inputs or self.return_steps > 1):
            raise ValueError(
                "power goes with neither touch, raw_inputs nor return_steps. Pass power=None."
            )

    def fitted_to(self, task: Task, n_envs: int) -> Self:
        """Fill in the settings that depend on the task and the number of envs."""
        # An object has to be approached first, which a profile would allow for.
        approach = 1.5 if self.touch and not task.profile.leg_steps else 1
        leg_steps = self.leg_steps or round(approach * task.leg_steps)
        warm_up = max(self.learning_starts, 3 * leg_steps * n_envs)
        return replace(
            self,
            n_envs=n_envs,
            learning_starts=warm_up,
            buffer_size=max(self.buffer_size, warm_up),
            leg_steps=leg_steps,
            gamma=self.gamma or 1 - 0.6 / leg_steps,
            window=self.window or 2 * leg_steps,
            noise_steps=self.noise_steps or max(1, round(leg_steps / 4)),
        )


_ROBOT = L3PConfig(
    net_arch=(128, 128, 128),
    activation="NormedReLU",
    cooldown=0.4,
    buffer_size=500_000,
    refit_every=32_000,
)
_WALKER = replace(
    _ROBOT,
    steps_per_update=8,
    future_share=0.5,
    nearby_share=0.5,
    noise=0.2,
    noise_steps=1,
    random_share=0.05,
)
_ANT = replace(_WALKER, body="ant", stride=2.5)
_GRIPPER = replace(
    _ROBOT,
    body="gripper",
    stride=0.15,
    learning_starts=3200,
    steps_per_update=3,
    future_share=0.6,
    nearby_share=0.15,
    noise_steps=2,
    exploration="task",
)
_OBJECT = replace(
    _GRIPPER, body=None, stride=None, touch=True, learning_starts=4800, budget=275_000
)

L3P_PRESETS = {
    "default": L3PConfig(),
    "ant": _ANT,
    "strong-ant": replace(_ANT, body="strong-ant", noise_steps=2),
    "gripper": _GRIPPER,
    "object": _OBJECT,
    "sliding": replace(
        _OBJECT,
        net_arch=(256, 256, 256),
        learning_rate=6e-4,
        cooldown=0.6,
        steps_per_update=4,
        tau=0.02,
        window=60,
        future_share=0.5,
        nearby_share=0.0,
        borrowed_share=0.25,
        launch_share=0.3,
        return_steps=3,
        budget=240_000,
    ),
    "indirect": replace(
        _WALKER, least_stride=5, steps_per_update=6, noise=0.3, noise_steps=4, random_share=0.15
    ),
    "legged": replace(
        _WALKER, least_stride=5, power=0.5, updates_per_landmark_update=4, budget=500_000
    ),
    "posture": replace(
        _WALKER,
        power=1.0,
        foresight=0.2,
        buffer_size=100_000,
        steps_per_update=4,
        updates_per_landmark_update=4,
        nearby_share=0.0,
        noise=0.08,
        noise_steps=3,
        random_share=0.1,
        random_motors=True,
        saturation_penalty=0.01,
        exploration="task",
        budget=300_000,
    ),
    "paper": L3PConfig(
        n_envs=1,
        net_arch=(256, 256, 256),
        learning_rate=2e-4,
        batch_size=512,
        learning_starts=20_000,
        steps_per_update=2,
        updates_per_landmark_update=1,
        tau=0.0005,
        gamma=0.98,
        window=80,
        noise_steps=1,
        future_share=0.85,
        nearby_share=0.0,
        noise=0.2,
        random_share=0.2,
        action_penalty=0.5,
        saturation_penalty=0.0,
        raw_inputs=True,
        exploration="paper",
        refit_every=200,
        planner=PLANNER_PRESETS["paper"],
    ),
}
