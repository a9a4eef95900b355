"""Recording episodes, and replaying them with other goals."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict
from hypothesis import given
from hypothesis import strategies as st

import latent_agents as la
from latent_agents.agents.l3p.replay import HindsightReplay
from latent_agents.data.ring import EpisodeRing
from latent_agents.interop.task import Task

FAR = 5e6 + 0.001  # Float32 would lose the thousandth.
GOALS = {key: Box(-np.inf, np.inf, (2,), np.float64) for key in ("achieved_goal", "desired_goal")}
TASK = Task(Dict(GOALS | {"observation": Box(0, 9, (1,), np.int8)}), Box(-1, 1, (1,)))


def steps(lengths, count):
    """Yield steps of envs whose achieved goal counts the step and the episode."""
    lengths, lanes = np.array(lengths), np.arange(len(lengths))

    def seen(step, episode):
        achieved = np.column_stack([step, 1000 * lanes + episode]) + FAR
        return {"achieved_goal": achieved, "desired_goal": -achieved, "observation": step % 9}

    for time in range(count):
        episode, step = np.divmod(time, lengths)
        yield seen(step, episode), seen(step + 1, episode), step + 1 == lengths, episode % 3 == 0


def recorded(lengths, count, size):
    ring = EpisodeRing(TASK, len(lengths), size)
    for before, after, ended, terminated in steps(lengths, count):
        ring.add(before, before["observation"] / 10, before["observation"] + 1, after)
        ring.end(ended, terminated)
    return ring


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3), st.integers(1, 80), st.integers(6, 90))
def test_a_ring_holds_the_latest_steps_exactly_and_in_order(lengths, count, size):
    ring = recorded(lengths, count, size)
    episodes, lanes = ring.episodes()
    assert episodes.lengths.min() >= 1 and episodes.observations["observation"].dtype == np.int8
    step, episode = (episodes.observations["achieved_goal"] - FAR).T
    acts = np.setdiff1d(np.arange(len(step)), episodes.ends)
    assert (step[acts + 1] == step[acts] + 1).all() and (episode[acts + 1] == episode[acts]).all()
    assert (episodes.rewards[acts] == step[acts] % 9 + 1).all()
    for lane, length in enumerate(lengths):
        newest = episodes.ends[lanes == lane][-1]
        assert (episode[newest] % 1000) * length + step[newest] == count
    whole = step[episodes.ends] == np.array(lengths)[lanes]
    assert (episodes.terminated == whole & (episode[episodes.ends] % 1000 % 3 == 0)).all()

    rows = ring.draw(2000).numpy()
    drawn = ring.observations["achieved_goal"][ring.slots(rows)] - FAR
    assert set(map(tuple, drawn)) == set(zip(step[acts], episode[acts], strict=True))


@given(st.lists(st.integers(1, 30), min_size=2, max_size=2), st.integers(1, 80), st.integers(6, 90))
def test_a_ring_that_is_read_back_goes_on_alike(lengths, count, size):
    original, copy, draws = recorded(lengths, count, size), EpisodeRing(TASK, 2, size), []
    original.end(np.ones(2, bool), np.zeros(2, bool))
    copy.extend(*original.episodes())
    for ring in (original, copy):
        for before, after, ended, terminated in steps(lengths, 3):
            ring.add(before, np.zeros(2), np.zeros(2), after)
            ring.end(ended, terminated)
        ring.generator.manual_seed(0)
        later = ring.later(ring.draw(50), 5).numpy()
        draws.append(ring.observations["achieved_goal"][ring.slots(later)])
    np.testing.assert_array_equal(*draws)


@pytest.mark.parametrize("lanes", [1, 5])
def test_another_number_of_envs_takes_over_every_step(lanes):
    episodes, written_by = recorded([7, 11], 40, 1000).episodes()
    other = EpisodeRing(TASK, lanes, 1000)
    other.extend(episodes, written_by)
    held = (each.observations["achieved_goal"].tolist() for each in (episodes, other.episodes()[0]))
    assert sorted(next(held)) == sorted(next(held))


def replayed(count, recording=None, **settings):
    def reached(achieved, desired):
        return (achieved == desired).all(axis=1)

    sizes = {"buffer_size": 200, "learning_starts": 200, "window": 6, "n_envs": 2, "gamma": 0.5}
    config = la.L3PConfig(**sizes | settings)
    replay = HindsightReplay(TASK, config, torch.device("cpu"), reached, reached)
    for before, after, ended, terminated in recording or steps([17, 17], count):
        infos = [{"TimeLimit.truncated": not flag} for flag in terminated]
        replay.add(before, after, np.zeros((2, 1)), np.zeros(2), ended, infos)
    return replay


def test_hindsight_stays_in_its_episode_and_window_after_the_buffer_wraps():
    replay = replayed(264, future_share=0.5, nearby_share=0.25)
    before, after, _, returns, _, failed, _ = replay.draw(4, 1000, np.array([1, 0.01]))
    ahead = (before["desired_goal"] - before["achieved_goal"]).reshape(4, 1000, 2)
    assert np.unique(ahead[:, :500, 0]).tolist() == [1, 2, 3, 4, 5, 6]
    assert not ahead[:, :500, 1].any()
    np.testing.assert_allclose(ahead[:, 500:750].std((0, 1)), [1.06, 0.0106], rtol=0.1)
    assert (ahead[:, 750:] < -FAR).all()
    assert ((returns == 0) == (ahead[..., 0].ravel() == 1)).all()
    step, episode = (after["achieved_goal"] - FAR).T
    assert (failed == (step == 17) & (episode % 1000 % 3 == 0)).all() and failed.any()


def test_returns_sum_several_steps_but_never_pass_the_end_of_an_episode():
    drawn = replayed(85, future_share=1.0, nearby_share=0.0, return_steps=3).draw(1, 2000, None)
    start, goal, end, moved_to = (
        each[:, 0] - FAR
        for each in (*map(drawn.before.get, GOALS), drawn.after["achieved_goal"], drawn.moved_to)
    )
    assert (end == np.minimum(start + 3, 17)).all() and (moved_to == start + 1).all()
    assert (drawn.discounts == 0.5 ** (end - start)).all()
    # By the steps that were taken and those to the goal, which is passed and not stayed at.
    found = set(zip(end - start, np.minimum(goal - start, 4), drawn.returns, strict=True))
    whole = {(3, 1, -0.75), (3, 2, -1.25), (3, 3, -1.5), (3, 4, -1.75)}
    assert found == whole | {(2, 1, -0.5), (2, 2, -1), (1, 1, 0)}
    episode = (drawn.before["achieved_goal"][:, 1] - FAR) % 1000
    assert (drawn.failed == (end == 17) & (episode % 3 == 0)).all()


def test_borrowed_goals_are_the_tasks_own_from_any_episode():
    replay = replayed(85, future_share=0.0, nearby_share=0.0, borrowed_share=0.5)
    seen = replay.draw(1, 2000, None).before
    assert (seen["desired_goal"] < 0).all()
    is_own = seen["desired_goal"][:, 1] == -seen["achieved_goal"][:, 1]
    assert is_own[1000:].all() and is_own[:1000].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("speed", [1.0, 0.0])
def test_the_steps_that_launch_an_object_are_replayed_more_often(speed):
    def thrown(seen):  # It rests until step 9, and coasts from then on.
        step = seen["achieved_goal"][:, :1] - FAR
        achieved = speed * (step - 9).clip(0) * [1, 0]
        return seen | {"achieved_goal": achieved, "observation": step}

    recording = [(thrown(a), thrown(b), *ends) for a, b, *ends in steps([17, 17], 85)]
    replay = replayed(85, recording, launch_share=0.5)
    drawn = replay.draw(2, 4000, None).before["observation"].reshape(2, -1)
    leads_up = np.isin(drawn, [6, 7, 8, 9]).mean(axis=1)
    np.testing.assert_allclose(leads_up, 4 / 17 + speed * 0.5 * 13 / 17, atol=0.03)
