import change_worlds as worlds
import numpy as np
import pytest

import latent_agents as la
from latent_agents.data.lasting import lasting_coordinates


def test_the_worlds_coordinates_last_and_the_robots_do_not():
    data = worlds.workshop_play(20)
    seen = data.observations["observation"]
    pressed = np.diff(seen[:, 3], prepend=0) != 0
    turned = np.column_stack([np.cos(3 * seen[:, 6]), np.sin(3 * seen[:, 6])])
    extras = np.column_stack([1 - seen[:, 3], pressed, turned, np.full(len(seen), 7)])
    assert lasting_coordinates(np.hstack([seen, extras]), data.ends) == list(range(3, 10))


def test_in_a_maze_the_position_lasts(maze_data):
    data = la.Episodes.load(maze_data)
    assert lasting_coordinates(data.observations["observation"], data.ends) == [0, 1]


def test_noise_has_nothing_that_lasts():
    with pytest.raises(ValueError, match="List the indices"):
        lasting_coordinates(np.random.default_rng(0).normal(size=(1000, 3)), np.array([499, 999]))
