"""Small worlds of switches and things. Each is a first state and the states that can follow one."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import latent_agents as la


@dataclass(frozen=True)
class World:
    start: Callable
    moves: Callable
    travelling: tuple = ()
    """The coordinates that pass through the values between, where the others jump."""

    def play(self, episodes=60, changes=25, seed=0, noise=0.0, rest=9):
        """Record random changes. A hand, in the first two numbers, wanders between them."""
        rng, rows, ends = np.random.default_rng(seed), [], []
        for _ in range(episodes):
            state = np.array(self.start(rng), float)
            travels = np.isin(np.arange(len(state)), self.travelling)
            for _ in range(changes):
                rows += [state] * rest
                if not (moves := self.moves(state, rng)):
                    break
                after = np.array(moves[rng.integers(len(moves))], float)
                if (after != state)[travels].any():
                    rows += list(np.where(travels, np.linspace(state, after, 7)[1:-1], state))
                state = after
            rows += [state] * 4
            ends.append(len(rows) - 1)
        goals = np.array(rows) + noise * rng.normal(size=np.shape(rows))
        hand = np.sin(np.arange(len(rows))[:, None] * [0.4, 0.7])
        last = np.isin(np.arange(len(rows)), ends)
        achieved = list(range(2, 2 + goals.shape[1]))
        return la.Episodes.from_arrays(np.hstack([hand, goals]), hand, last, achieved=achieved)

    def allows(self, start, subgoals):
        """Whether each subgoal can follow the one before, in a world without chance."""
        steps = pairwise([np.array(start, float), *subgoals])
        return all(
            any(np.allclose(move, after, atol=0.1) for move in self.moves(before, None))
            for before, after in steps
        )


def _with(state, index, value):
    state = np.array(state, float)
    state[index] = value
    return state


def crosses(rows, columns):
    cells = np.indices((rows, columns)).reshape(2, -1).T
    return (np.abs(cells[:, None] - cells).sum(axis=-1) <= 1).astype(int)


def lights(rows, columns, levels=2):
    """A press advances a light and its neighbours."""
    presses = crosses(rows, columns)
    return World(
        lambda rng: rng.integers(levels, size=rows * columns),
        lambda state, _: list((state + presses) % levels),
    )


def guarded_lights(rows, columns):
    """As ``lights``, with one more switch that must be on for the first row to be pressed."""
    presses = np.pad(crosses(rows, columns), (0, 1))
    presses[-1, -1] = 1
    return World(
        lambda rng: rng.integers(2, size=len(presses)),
        lambda state, _: list((state + presses[0 if state[-1] else columns :]) % 2),
    )


def rings(count):
    """Chinese rings: one moves only if the one before is on, and all before that are off."""

    def moves(state, _):
        free = [0] + [i for i in range(1, count) if state[i - 1] and not state[: i - 1].any()]
        return [_with(state, i, 1 - state[i]) for i in free]

    return World(lambda rng: rng.integers(2, size=count), moves)


def hanoi(discs):
    """Each number is the peg of one disc, the smallest first."""

    def moves(state, _):
        tops = [disc for disc in range(discs) if state[disc] not in state[:disc]]
        pegs = [(disc, peg) for disc in tops for peg in range(3) if peg not in state[: disc + 1]]
        return [_with(state, disc, peg) for disc, peg in pegs]

    return World(lambda rng: rng.integers(3, size=discs), moves)


def keys(count):
    """Keys and doors by turns. Each needs the one before, and nothing can be undone."""

    def moves(state, _):
        return [_with(state, int(state.sum()), 1)] if not state.all() else []

    return World(lambda rng: np.arange(count) < rng.integers(count), moves)


def sliding(rows, columns):
    """Each number is the tile in one cell. Tile 0 is the gap."""
    beside = crosses(rows, columns) - np.eye(rows * columns)

    def moves(state, _):
        gap = state.argmin()
        return [_with(state, [gap, at], [state[at], 0]) for at in np.flatnonzero(beside[gap])]

    return World(lambda rng: rng.permutation(rows * columns), moves)


def pieces(rows, columns, count):
    """The same puzzle, or one with more gaps, told by the row and column of each piece."""
    cells = np.indices((rows, columns)).reshape(2, -1).T

    def moves(state, _):
        apart = np.abs(state.reshape(-1, 1, 2) - cells).sum(axis=-1)
        steps = np.argwhere((apart == 1) & (apart > 0.5).all(axis=0))
        return [_with(state, [2 * piece, 2 * piece + 1], cells[to]) for piece, to in steps]

    return World(lambda rng: rng.permutation(cells)[:count].ravel(), moves)


def crafting():
    """Counts of wood, planks, sticks and tools, of which each is made from the ones before."""
    recipes = np.array([(1, 0, 0, 0), (-1, 1, 0, 0), (0, -2, 1, 0), (-1, 0, -1, 1)])
    return World(
        lambda rng: np.zeros(4),
        lambda state, _: [each for each in state + recipes if 0 <= each.min() <= each.max() <= 4],
    )


def lorry():
    """A lorry on a road with four stops, and two parcels. It takes one, whose place is then 4."""

    def moves(state, _):
        found = [_with(state, 0, stop) for stop in range(4) if abs(stop - state[0]) == 1]
        if 4 in state:
            return [*found, _with(state, state.argmax(), state[0])]
        return found + [_with(state, parcel, 4) for parcel in (1, 2) if state[parcel] == state[0]]

    return World(lambda rng: rng.integers(4, size=3), moves)


def blocks(count):
    """Blocks of side 1, each with a place along a table and a height. They can be stacked."""

    def moves(state, rng):
        at, found = state.reshape(-1, 2), []
        tops = [
            i for i, (x, z) in enumerate(at) if not ((abs(at[:, 0] - x) < 1) & (at[:, 1] > z)).any()
        ]
        for i in tops:
            spots = [(x, 0) for x in rng.uniform(0, 15, 4) if (abs(at[:, 0] - x) > 1.2).all()]
            spots += [at[j] + (0, 1) for j in tops if j != i]
            found += [_with(state, [2 * i, 2 * i + 1], spot) for spot in spots]
        return found

    def start(rng):
        return np.column_stack([3.0 * rng.permutation(6)[:count], np.zeros(count)]).ravel()

    return World(start, moves, tuple(range(2 * count)))


def ferry():
    """A ferry at 2 or 8 takes along a crate that is aboard. A hand reaches only as far as 3.

    The ferry moves only while a switch is on, and a crate on the spot at -4 lights a lamp.
    """

    def moves(state, rng):
        boat, crate, switch, _ = state
        found = [_with(state, 2, 1 - switch)]
        if switch:
            found.append(_with(state, [0, 1], [10 - boat, 10 - boat if crate == boat else crate]))
        if crate < 3:
            spots = [rng.uniform(-3, 0), -4, *[2] * int(boat == 2)]
            found += [_with(state, [1, 3], [x, x == -4]) for x in spots if x != crate]
        return found

    return World(lambda rng: [rng.choice([2, 8]), rng.uniform(-3, 0), 0, 0], moves, (0, 1))


class Workshop(gym.Env):
    """A hand in a square, three pads and two blocks. The last action grips and presses.

    Pad 0 toggles a lock, and the others toggle their lamps while it is open. The goal is the three
    switches and the blocks' places. A pad in ``broken`` does nothing.
    """

    PADS = np.array([[-0.8, 0.9], [0.0, 0.9], [0.8, 0.9]])

    def __init__(self, broken=()):
        self.broken = broken
        goal = spaces.Box(-2, 2, (7,), np.float64)
        own = spaces.Box(-2, 2, (10,), np.float64)
        self.observation_space = spaces.Dict(observation=own, achieved_goal=goal, desired_goal=goal)
        self.action_space = spaces.Box(-1, 1, (3,))

    def draw(self):
        places = self.np_random.uniform([-0.9, -0.9, 0.2, -0.9], [-0.2, 0.4, 0.9, 0.4]).reshape(
            2, 2
        )
        return np.append(self.np_random.integers(2, size=3), self.np_random.permutation(places))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = (options or {}).get("ends") or (self.draw(), self.draw())
        self.state, self.hand, self.closed = np.array(self.state, float), np.zeros(2), False
        self.held = None
        return self.observe(), {}

    def observe(self):
        own = np.concatenate([self.hand, [self.closed], self.state])
        return {
            "observation": own,
            "achieved_goal": own[3:].copy(),
            "desired_goal": np.array(self.goal, float),
        }

    def step(self, action):
        places, closing = self.state[3:].reshape(2, 2), action[2] > 0
        if closing and not self.closed:
            for pad in np.flatnonzero(np.linalg.norm(self.PADS - self.hand, axis=1) < 0.2):
                if pad not in self.broken and (pad == 0 or self.state[0]):
                    self.state[pad] = 1 - self.state[pad]
            apart = np.linalg.norm(places - self.hand, axis=1)
            self.held = apart.argmin() if apart.min() < 0.15 else None
        move = (self.hand + 0.1 * np.clip(action[:2], -1, 1)).clip(-1, 1) - self.hand
        self.hand, self.closed = self.hand + move, closing
        if closing and self.held is not None:
            places[self.held] += move
        success = bool(self.compute_reward(self.state, self.goal, {}))
        return self.observe(), float(success), success, False, {"is_success": success}

    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired).max(axis=-1) < 0.15).astype(float)


def make_workshop(**arguments):
    return gym.wrappers.TimeLimit(Workshop(**arguments), 400)


def handyman(observation):
    """Act on the last switch that is wrong, or else on a block. It knows nothing of the lock."""
    hand, closed = observation["observation"][:2], observation["observation"][2]
    state, goal = observation["achieved_goal"], observation["desired_goal"]
    wrong = np.flatnonzero(np.abs(goal - state)[:3] > 0.5)
    lacks = (goal - state)[3:].reshape(2, 2)
    block = np.abs(lacks).max(axis=1).argmax()
    target = Workshop.PADS[wrong[-1]] if len(wrong) else state[3:].reshape(2, 2)[block]
    there = np.linalg.norm(target - hand) < 0.06
    if len(wrong) or np.abs(lacks).max() < 0.02:
        return np.append(
            (10 * (target - hand)).clip(-1, 1), 1 if there and not closed and len(wrong) else -1
        )
    move = lacks[block] if there and closed else target - hand
    return np.append((10 * move).clip(-1, 1), 1 if there else -1)


def workshop_play(episodes=40, seed=0):
    """Record the handyman at one random change after another."""
    env, rng, rows = Workshop(), np.random.default_rng(seed), []
    for episode in range(episodes):
        env.reset(seed=seed + episode)
        for _ in range(14):
            part = rng.choice([0, 3, 5, *[1, 2] * int(env.state[0])])
            env.goal = _with(env.state, part, 1 - env.state[part])
            if part > 2:
                env.goal = _with(env.state, [part, part + 1], env.draw()[3:5])
            arrived = 0
            for _ in range(60):
                action = handyman(observation := env.observe()) + rng.normal(0, [0.15, 0.15, 0])
                rows.append((observation["observation"], action.clip(-1, 1), False))
                env.step(action)
                arrived += np.abs(env.state - env.goal).max() < 0.03
                if arrived > 2 * (part > 2):
                    break
        rows.append((env.observe()["observation"], np.zeros(3), True))
    return la.Episodes.from_arrays(*map(np.array, zip(*rows, strict=True)), achieved=range(3, 10))
