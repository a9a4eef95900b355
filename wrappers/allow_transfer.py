"""Saying that a model is meant to run on another task than it was made for."""

import gymnasium as gym
from gymnasium.utils import RecordConstructorArgs


class AllowTransfer(gym.Wrapper, RecordConstructorArgs):
    """Lets in models and planners that were made with another id, other arguments or other walls.

    Their spaces must still fit. The env itself behaves as before.
    """

    allows_transfer = True

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)
