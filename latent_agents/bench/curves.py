"""Results as learning curves."""

import math
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from latent_agents.arrays import Array
from latent_agents.bench.intervals import Measured, bootstrap
from latent_agents.bench.suite import Result, Rows

_PANELS_IN_A_ROW = 3
_MOST_POINTS = 500  # More than a panel has pixels.


def has_curve(result: Result) -> bool:
    """Whether a result holds a curve that can be drawn. One of another form is warned of."""
    curve = result.get("curve") or []
    if isinstance(curve, list) and all(isinstance(p, dict) and "steps" in p for p in curve):
        return bool(curve)
    warnings.warn('A curve is left out. List points like {"steps": 9, "x": 0.5}.', stacklevel=2)
    return False


def draw_curves(rows: Rows, label: str) -> Figure:
    """Draw a panel for each task, with a line and its interval for each method's figures."""
    tasks, methods = (list(dict.fromkeys(labels)) for labels in zip(*rows, strict=True))
    across = min(len(tasks), _PANELS_IN_A_ROW)
    down = math.ceil(len(tasks) / across)
    figure = Figure((1 + 3.4 * across, 0.4 + 2.5 * down), layout="constrained")
    axes = {task: figure.add_subplot(down, across, at) for at, task in enumerate(tasks, 1)}
    points = (point for seeds in rows.values() for seed in seeds for point in seed["curve"])
    names = list(dict.fromkeys(key for point in points for key in point if key != "steps"))
    lines = {}
    for (task, method), seeds in rows.items():
        axes[task].set_title(task, fontsize="medium", parse_math=False)
        for index, name in enumerate(names):
            curves = [
                {p["steps"]: p[name] for p in seed["curve"] if p.get(name) not in (None, [])}
                for seed in seeds
            ]
            if not any(curves):
                continue
            steps, mean, low, high = _pooled([curve for curve in curves if curve])
            style = ("-", "--", ":", "-.")[index % 4]
            colour = f"C{index if len(methods) == 1 else methods.index(method)}"
            lines[f"{method}, {name}"] = axes[task].plot(steps / 1000, mean, style, c=colour)[0]
            axes[task].fill_between(steps / 1000, low, high, color=colour, alpha=0.15, lw=0)
    for panel in axes.values():
        are_shares = panel.dataLim.ymin >= 0 and panel.dataLim.ymax <= 1
        panel.set(xlim=(0, None), ylim=(-0.03, 1.03) if are_shares else None)
    figure.supxlabel("Thousands of env steps", fontsize="medium")
    figure.supylabel(label, fontsize="medium", parse_math=False)
    legend = figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=4)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _pooled(curves: Sequence[Mapping[float, Measured]]) -> Array:
    """Return steps, means, lows and highs. A seed counts from its first point to its last."""
    steps = sorted(set[float]().union(*curves))
    steps = [*steps[: -1 : math.ceil(len(steps) / _MOST_POINTS)], steps[-1]]
    found: list[list[Measured]] = [[] for _ in steps]
    for curve in curves:
        own = sorted(curve)
        between = np.interp(steps, own, [np.mean(curve[step]) for step in own])
        for seeds, step, value in zip(found, steps, between, strict=True):
            if own[0] <= step <= own[-1]:
                seeds.append(curve.get(step, value))
    return np.array([(s, *bootstrap(seeds)) for s, seeds in zip(steps, found, strict=True)]).T
