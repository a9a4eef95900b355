"""Dividing a route among the contexts that it passes through."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from latent_agents.arrays import Array
from latent_agents.planning import Plan


def part_in_context(plan: Plan, graph: Plan, context: int | None) -> Plan:
    """Return what a plan has in one context, or all of it for ``None``. Other points are NaN."""
    if context is None or plan.context is None:
        return plan
    part = plan if plan.context == context else Plan(goal=plan.goal)
    if plan.route is None:
        return part
    is_here = _contexts_along(plan.route, plan.context, graph) == context
    is_here[1:] |= is_here[:-1]  # The hop into another context belongs to the one that it leaves.
    return replace(part, route=np.where(is_here[:, None], plan.route, np.nan))


def _contexts_along(route: Array, first: int, graph: Plan) -> Array:
    """Return the context at each point of a route, by finding the edge that leads to it."""
    if graph.edges is None or graph.jumps is None or graph.steps_to_goal is None:
        return np.full(len(route), first)
    assert graph.landmarks is not None and graph.contexts is not None
    (starts, ends), contexts = graph.edges.T, [first]
    for before, point in pairwise(route):
        at_before, at_point = ((graph.landmarks == each).all(axis=1) for each in (before, point))
        ways = (graph.contexts[starts] == contexts[-1]) & at_point[ends]
        # Before a jump, a route holds the point to aim at, and not the landmark that it leaves.
        arrivals = ends[ways & (at_before[starts] if at_before.any() else graph.jumps)]
        best = min(arrivals, key=graph.steps_to_goal.item, default=None)
        contexts.append(contexts[-1] if best is None else graph.contexts[best])
    return np.array(contexts)
