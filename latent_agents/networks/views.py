"""Features for a robot whose state is read through a hand-written view."""

import torch
from torch import Tensor, nn

from latent_agents.arrays import Json
from latent_agents.envs.bodies import Body, View, body_named
from latent_agents.networks.features import Features, Seen
from latent_agents.networks.limbs import LimbFeatures
from latent_agents.networks.touch import TouchFeatures

_KINDS = ("body", "touch", "power")
_FRAME_HINT = 1 / 8  # A critic is told the frame faintly, so that frames share what it learns.


def features_from(settings: Json) -> Features:
    """Invert ``Features.settings``. A body's view takes the place of any other kind."""
    sizes = {name: value for name, value in settings.items() if name not in _KINDS}
    body = body_named(settings["body"]) if settings.get("body") else Body
    if body.view is not Body.view:
        return ViewedFeatures(body, **sizes)
    if settings.get("power"):
        return LimbFeatures(**sizes, power=settings["power"])
    return (TouchFeatures if settings.get("touch") and not sizes.get("raw") else Features)(**sizes)


class ViewedFeatures(Features):
    """A body's view replaces the state and is all that an actor reads, so one skill serves all."""

    def __init__(
        self, body: type[Body], state_size: int, goal_size: int, leg_steps: int, raw: bool = False
    ) -> None:
        super().__init__(state_size, goal_size, leg_steps, raw)
        with torch.device("cpu"):  # Also where the networks are being built without memory.
            self.body = body()
            view = self._view(torch.ones(2, state_size), torch.ones(2, goal_size))
        self.actor_size = view.inputs.shape[1]
        self.size += body.frames + self.actor_size - state_size

    @property
    def settings(self) -> Json:
        """What builds these features again."""
        return super().settings | {"body": self.body.name}

    def see(self, starts: Tensor, goals: Tensor, states: Tensor | None = None) -> Seen:
        """Return the features, and the frames with shape ``(..., 1)``."""
        assert states is not None
        distances, *parts = self._of_goals(starts, goals)
        inputs, frames, detours = self._view(states.flatten(0, -2), (goals - starts).flatten(0, -2))
        if detours is not None:
            distances = distances + detours.float().view_as(distances) / self.strides.std.mean()
        frames = torch.zeros_like(distances).long() if frames is None else frames.view_as(distances)
        hint = _FRAME_HINT * nn.functional.one_hot(frames[..., 0], self.body.frames).float()
        inputs = inputs.float().unflatten(0, states.shape[:-1])
        return Seen(torch.cat([distances, *parts, hint, inputs], -1), frames)

    def to_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Map an actor's ``(n, action_size)`` actions to the env's."""
        assert frames is not None
        return self.body.to_env(actions, frames)

    def from_env(self, actions: Tensor, frames: Tensor | None) -> Tensor:
        """Invert ``to_env``."""
        assert frames is not None
        return self.body.from_env(actions, frames)

    def _view(self, states: Tensor, offsets: Tensor) -> View:
        seen = self.body.view(states.double(), offsets.double())
        view = seen if isinstance(seen, View) else View(seen)
        if not isinstance(view.inputs, Tensor) or view.inputs.shape[:-1] != (len(states),):
            raise TypeError(
                f"{self.body.name}.view must return a torch tensor with one row for each state."
            )
        return view
