import numpy as np
import pytest
from helpers import ACROSS, large
from matplotlib import pyplot
from matplotlib.quiver import Quiver

import latent_agents as la
from latent_agents.interop.access import make_env
from latent_agents.interop.task import Task
from latent_agents.planning import Plan

SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def labelled(ax, label):
    return next(artist for artist in ax.get_children() if artist.get_label() == label)


def test_a_maze_shows_its_walls_the_route_and_the_steps_to_the_goal(shipped):
    env = shipped.wrap(large())
    env.reset(seed=0, options=ACROSS)
    ax, plan = la.plot(shipped.planner, env), env.plans[0]
    assert (ax.images[0].get_array() == Task.of(env).maze.walls).all()
    assert (labelled(ax, "Route").get_xydata() == plan.route).all()
    dots = labelled(ax, "Landmark")
    assert (dots.get_offsets() == shipped.planner.landmarks).all()
    nearest = np.linalg.norm(shipped.planner.landmarks - plan.goal, axis=1).argmin()
    assert dots.get_array()[nearest] < 0.1 * dots.get_array().max()
    assert dots.colorbar.ax.get_ylabel() == "Steps to the goal"
    assert ax.get_title() == f"{len(shipped.planner.landmarks)} landmarks in PointMaze_Large-v3"
    with pytest.raises(ValueError, match="another maze"):
        la.plot(shipped.planner, make_env("PointMaze_UMaze-v3"))


def test_a_bridge_is_drawn_in_the_maze_and_in_its_latent_space(shipped_clap):
    assert [len(panel.lines) for panel in la.plot(shipped_clap).figure.axes] == [1, 1]


def test_coordinates_and_projections_choose_the_plane():
    planner = la.LandmarkPlanner.load("l3p/fetch-pick-and-place")
    ax = la.plot(planner, coordinates=(0, 2), names=("x", "y", "$height"))
    assert (labelled(ax, "Landmark").get_offsets() == planner.landmarks[:, [0, 2]]).all()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "$height")
    ax.figure.canvas.draw()
    ax = la.plot(planner, projection=lambda goals: 2 * goals[:, 1:])
    assert (labelled(ax, "Landmark").get_offsets() == 2 * planner.landmarks[:, 1:]).all()
    for wrong in ({"coordinates": (0, 3)}, {"projection": np.sum}, {"names": "xyz"}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            la.plot(planner, **wrong)


def test_contexts_get_a_panel_each_and_one_way_edges_an_arrow(shipped, monkeypatch):
    graph = Plan(
        landmarks=SQUARE,
        edges=np.array([[0, 1], [1, 2], [2, 3], [3, 2]]),
        contexts=np.array([0, 0, 1, 1]),
        context_names=("no key", "key"),
    )
    monkeypatch.setattr(la.LandmarkPlanner, "overview", lambda *_: graph)
    before, after = la.plot(shipped).figure.axes
    assert (before.get_title(), after.get_title()) == graph.context_names
    assert (labelled(after, "Landmark").get_offsets() == SQUARE[2:]).all()
    assert labelled(before, "Way to another context").get_offsets().tolist() == [[1, 0]]
    (arrows,) = (each for each in before.collections if isinstance(each, Quiver))
    assert np.ravel([arrows.X, arrows.Y, arrows.U, arrows.V]).tolist() == [0, 0, 1, 0]
    assert not any(isinstance(each, Quiver) for each in after.collections)


@pytest.mark.parametrize("take_off", [SQUARE[1], SQUARE[1] + 0.1])
def test_each_context_shows_its_own_part_of_the_route(shipped, monkeypatch, take_off):
    graph = Plan(
        landmarks=SQUARE.repeat(2, axis=0),
        edges=np.array([[0, 2], [2, 5], [5, 7]]),
        jumps=np.array([False, True, False]),
        contexts=np.arange(8) % 2,
        context_names=("no key", "key"),
        steps_to_goal=np.arange(8.0)[::-1],
    )
    monkeypatch.setattr(la.LandmarkPlanner, "overview", lambda *_: graph)
    env, route = large(), np.array([SQUARE[0], take_off, *SQUARE[2:]])
    env.plans = [Plan(route[-1], route[0], route, context=0)]
    ax = la.plot(shipped, env)
    drawn = [labelled(panel, "Route").get_xydata()[:, 0] for panel in ax.figure.axes[:2]]
    assert np.isfinite(drawn).astype(int).tolist() == [[1, 1, 1, 0], [0, 0, 1, 1]]
    assert ax.figure.get_suptitle().startswith("4 landmarks")


def test_a_start_may_be_an_observation_and_a_missing_route_is_stated(shipped, monkeypatch):
    observation, _ = large().reset(seed=0, options=ACROSS)
    goal = observation["desired_goal"]
    ax = la.plot(shipped, start=observation, goal=goal)
    route = shipped.planner.route(observation, goal)
    assert (labelled(ax, "Route").get_xydata() == route.subgoals).all()
    assert (labelled(ax, "Start").get_offsets() == observation["achieved_goal"]).all()
    monkeypatch.setattr(la.LandmarkPlanner, "route", lambda *_: None)
    assert la.plot(shipped, start=observation, goal=goal).get_title().startswith("No route")


def test_a_plan_that_nobody_asked_for_is_called_an_example():
    assert la.plot("clap/cube-triple").get_title().startswith("An example plan of")


def test_a_plan_over_changes_is_a_table_of_steps(shipped):
    env, changes = large(), np.array([[True, False], [False, True]])
    env.plans = [Plan(SQUARE[2], route=SQUARE[1:3], changes=changes, position=SQUARE[0])]
    ax = la.plot(shipped, env)
    rows = [label.get_text() for label in ax.get_yticklabels()]
    assert rows == ["Start", "Change 1", "Change 2", "Goal"]
    assert [patch.get_center().tolist() for patch in ax.patches] == [[0, 1], [1, 2]]
    assert ax.get_title().startswith("A plan of 2 changes")
