"""Tables and learning curves from a suite's results, with bootstrap intervals."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from filelock import FileLock
from matplotlib.figure import Figure

from latent_agents.bench.suite import Curves, Job, Result, Suite, Table
from latent_agents.storage import atomic_path

_RESAMPLES = 2000
_PANELS_IN_A_ROW = 3
_NOT_FIGURES = ("curve", "settings")

_MISSING = "n/a"

Rows = dict[tuple[str, str], list[Result]]  # Each task and method, by seed. Unfinished is empty.


def bootstrap(seeds: Sequence[Any]) -> tuple[float, float, float]:
    """Return the mean over seeds and its 95% percentile interval.

    Seeds are drawn with replacement, and then each one's episodes, if it is a list of them.
    """
    rng, samples = np.random.default_rng(0), [np.atleast_1d(seed).astype(float) for seed in seeds]
    size = (_RESAMPLES, len(samples))
    means = [rng.choice(sample, (*size, len(sample))).mean(axis=2) for sample in samples]
    drawn = np.take_along_axis(np.array(means), rng.integers(len(samples), size=(1, *size)), 0)
    low, high = np.quantile(drawn[0].mean(axis=1), [0.025, 0.975])
    return float(np.mean([sample.mean() for sample in samples])), float(low), float(high)


def write_reports(suite: Suite) -> Path:
    """Put each report between its markers in the suite's page, or at the end, and return that."""
    blocks = {report.name: block for report in suite.reports if (block := _block(suite, report))}
    # Several commands may share a suite's work, and several suites a page.
    with FileLock(suite.path.parent / "results" / ".lock"):
        text = suite.page.read_text("utf-8") if suite.page.exists() else ""
        for name, block in blocks.items():
            opening, closing = (
                f"<!-- {side}bench {suite.path.stem} {name} -->" for side in ("", "/")
            )
            before, opened, rest = text.partition(opening)
            if opened and closing not in rest:
                raise ValueError(f"{suite.page} has {opening} without {closing}. Put that back.")
            after = rest.partition(closing)[2] if opened else "\n\n"
            text = f"{before}{opening}\n\n{block}\n\n{closing}{after}"
        with atomic_path(suite.page) as draft:
            draft.write_text(text, "utf-8")
    return suite.page


def _block(suite: Suite, report: Table | Curves) -> str | None:
    """Return a report's Markdown, having saved any picture, or nothing if it has no results."""
    rows = _rows(suite, report.jobs)
    if isinstance(report, Table):
        return _table(rows, report.columns) if rows else None
    curves = {key: [s for s in seeds if _has_curve(s)] for key, seeds in rows.items()}
    if not (rows := {key: seeds for key, seeds in curves.items() if seeds}):
        return None
    with atomic_path(suite.page.with_name(f"{report.name}.png")) as draft:
        _draw_curves(rows, report.label).savefig(draft, dpi=90)
    return f"![Learning curves]({quote(report.name)}.png)"


def _has_curve(result: Result) -> bool:
    curve = result.get("curve") or []
    if isinstance(curve, list) and all(isinstance(p, dict) and "steps" in p for p in curve):
        return bool(curve)
    warnings.warn('A curve is left out. List points like {"steps": 9, "x": 0.5}.', stacklevel=2)
    return False


def _rows(suite: Suite, jobs: Sequence[Job]) -> Rows:
    rows: Rows = {}
    for job in jobs:
        rows.setdefault((str(job.task), str(job.method)), []).append(suite.result(job) or {})
    return {key: seeds for key, seeds in rows.items() if any(seeds)}


def _figures(result: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in result.items():
        if key in _NOT_FIGURES:
            continue
        if isinstance(value, Mapping):
            yield from _figures(value, f"{prefix}{key}.")
        elif value not in (None, []) and _is_flat(value):
            yield f"{prefix}{key}", value


def _is_flat(value: Any) -> bool:
    return not isinstance(value, list) or all(isinstance(part, int | float) for part in value)


def _table(rows: Rows, columns: Mapping[str, str] | None) -> str:
    flat = {key: [dict(_figures(result)) for result in seeds] for key, seeds in rows.items()}
    columns = columns or {name: name for seeds in flat.values() for seed in seeds for name in seed}
    tasks, methods = zip(*rows, strict=True)
    table: list[tuple[str, Sequence[str]]] = []
    if len(set(tasks)) > 1 or len(set(methods)) == 1:
        table.append(("Task", tasks))
    if len(set(methods)) > 1:
        table.append(("Method", methods))
    for index, (heading, figure) in enumerate(columns.items()):
        values = [[seed.get(figure) for seed in seeds] for seeds in flat.values()]
        table.append((heading, [_cell([s for s in seeds if s is not None]) for seeds in values]))
        if not any(table[-1][1]):
            warnings.warn(f"No finished job has the figure {figure!r}.", stacklevel=2)
        if index == 0 and max(map(len, values)) > 1:
            cells = ((_MISSING if s is None else _cell([s], False) for s in row) for row in values)
            table.append(("By seed", [", ".join(row) for row in cells]))
    lines = zip(*([heading, *cells] for heading, cells in table), strict=True)
    head, *body = (f"| {' | '.join(map(_as_text, line))} |" for line in lines)
    return "\n".join([head, "|---" * len(table) + "|", *body])


def _cell(seeds: Sequence[Any], interval: bool = True) -> str:
    """Return a figure's mean and, if it was measured by episode and varies, its interval."""
    if not all(np.asarray(seed).dtype.kind in "biuf" for seed in seeds) or not seeds:
        return ", ".join(map(str, seeds))
    mean, low, high = bootstrap(seeds)
    by_episode = all(isinstance(seed, list) for seed in seeds)
    size, form = max(abs(low), abs(high)), ".2f"
    if all(isinstance(seed, int) for seed in seeds) and (mean.is_integer() or size >= 10):
        form = ",.0f"
    elif size > 1:
        form = ",.1f"
    elif 0 < size < 0.1 and not (by_episode and np.isin(np.concatenate(seeds), (0, 1)).all()):
        form = ".2g"
    spread = f" ({low:{form}} to {high:{form}})" if interval and by_episode and low < high else ""
    return f"{mean:{form}}{spread}"


def _as_text(label: str) -> str:
    """Keep Markdown from reading anything into a label."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(label.split()))


def _draw_curves(rows: Rows, label: str) -> Figure:
    tasks, methods = (list(dict.fromkeys(labels)) for labels in zip(*rows, strict=True))
    across = min(len(tasks), _PANELS_IN_A_ROW)
    down = math.ceil(len(tasks) / across)
    figure = Figure((1 + 3.4 * across, 0.4 + 2.5 * down), layout="constrained")
    axes = {task: figure.add_subplot(down, across, at) for at, task in enumerate(tasks, 1)}
    lines = {}
    for (task, method), seeds in rows.items():
        points = list(zip(*(seed["curve"] for seed in seeds), strict=False))
        steps = [point[0]["steps"] / 1000 for point in points]
        for index, series in enumerate(key for key in points[0][0] if key != "steps"):
            mean, low, high = np.transpose([bootstrap([s[series] for s in p]) for p in points])
            style = ("-", "--", ":", "-.")[index % 4]
            colour = f"C{index if len(methods) == 1 else methods.index(method)}"
            lines[f"{method}, {series}"] = axes[task].plot(steps, mean, style, c=colour)[0]
            axes[task].fill_between(steps, low, high, color=colour, alpha=0.15, lw=0)
        axes[task].set_title(task, fontsize="medium", parse_math=False)
    for panel in axes.values():
        are_shares = panel.dataLim.ymin >= 0 and panel.dataLim.ymax <= 1
        panel.set(xlim=(0, None), ylim=(-0.03, 1.03) if are_shares else None)
    figure.supxlabel("Thousands of env steps", fontsize="medium")
    figure.supylabel(label, fontsize="medium", parse_math=False)
    legend = figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=4)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
