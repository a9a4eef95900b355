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


@pytest.mark.parametrize("rest", [3, 9])
def test_a_switch_that_most_changes_work_lasts_too_but_a_gripper_does_not(rest):
    data = worlds.hanoi(4).play(rest=rest)
    seen = data.observations["observation"]
    closed = np.diff(seen[:, 2:], axis=0, prepend=0).any(axis=1)
    assert lasting_coordinates(np.column_stack([seen, closed]), data.ends) == [2, 3, 4, 5]


def test_in_a_maze_the_position_lasts(maze_data):
    data = la.Episodes.load(maze_data)
    assert lasting_coordinates(data.observations["observation"], data.ends) == [0, 1]


def test_noise_has_nothing_that_lasts():
    with pytest.raises(ValueError, match="List the indices"):
        lasting_coordinates(np.random.default_rng(0).normal(size=(1000, 3)), np.array([499, 999]))
