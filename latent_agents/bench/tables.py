"""Results as Markdown tables."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from latent_agents.bench.intervals import Estimate, Measured, bootstrap
from latent_agents.bench.suite import Result, Rows

_NOT_FIGURES = ("curve", "settings")
_MISSING = "n/a"
_MOST_EXTRA_DIGITS = 6

Figure = Measured | str


def table(
    rows: Rows, columns: Mapping[str, str] | None, labels: tuple[str, str] = ("Task", "Method")
) -> str:
    """Return a table with a line for each row, as ``Table`` describes it."""
    flat = [[dict(_figures(result)) for result in seeds] for seeds in rows.values()]
    columns = columns or {name: name for seeds in flat for seed in seeds for name in seed}
    names = {name for seeds in flat for seed in seeds for name in seed}
    tasks, methods = zip(*rows, strict=True)
    shown: list[tuple[str, Sequence[str]]] = []
    if len(set(tasks)) > 1 or len(set(methods)) == 1:
        shown.append((labels[0], tasks))
    if len(set(methods)) > 1:
        shown.append((labels[1], methods))
    for index, (heading, asked) in enumerate(columns.items()):
        name, form = (asked, "") if asked in names or ":" not in asked else asked.rsplit(":", 1)
        if name not in names:
            warnings.warn(f"No finished job has the figure {name!r}.", stacklevel=2)
        values = [[seed.get(name) for seed in seeds] for seeds in flat]
        pooled = [[seed for seed in seeds if seed is not None] for seeds in values]
        shown.append((heading, _cells(pooled, form)))
        if index == 0 and max(map(len, values)) > 1:
            shown.append(("By seed", [_by_seed(seeds, form) for seeds in values]))
    lines = zip(*([heading, *cells] for heading, cells in shown), strict=True)
    head, *body = (f"| {' | '.join(map(as_text, line))} |" for line in lines)
    return "\n".join([head, "|---" * len(shown) + "|", *body])


def as_text(label: str) -> str:
    """Keep Markdown from reading anything into a label."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(label.split()))


def _figures(result: Result, prefix: str = "") -> Iterator[tuple[str, Figure]]:
    for key, value in result.items():
        if key in _NOT_FIGURES or value in (None, []):
            continue
        if isinstance(value, dict):
            yield from _figures(value, f"{prefix}{key}.")
        elif not isinstance(value, list) or all(isinstance(part, int | float) for part in value):
            yield f"{prefix}{key}", value


def _by_seed(seeds: Sequence[Figure | None], form: str) -> str:
    cells = _cells([[] if seed is None else [seed] for seed in seeds], form, intervals=False)
    return ", ".join(cell or _MISSING for cell in cells)


def _cells(rows: Sequence[Sequence[Figure]], form: str, intervals: bool = True) -> list[str]:
    """Return each row's mean and, if it was measured by episode and varies, its interval.

    Without a ``form``, digits are added until rows whose intervals are apart read differently.
    """
    cells = [", ".join(map(str, seeds)) for seeds in rows]
    numbers = {at: [s for s in seeds if not isinstance(s, str)] for at, seeds in enumerate(rows)}
    numbers = {at: seeds for at, seeds in numbers.items() if 0 < len(seeds) == len(rows[at])}
    estimates = {at: bootstrap(seeds) for at, seeds in numbers.items()}
    apart = [
        (one, other)
        for (one, a), (other, b) in combinations(estimates.items(), 2)
        if (a.high < b.low or b.high < a.low) and not math.isclose(a.mean, b.mean)
    ]
    for extra in range(_MOST_EXTRA_DIGITS + 1):
        forms = {at: form or _form(numbers[at], estimates[at], extra) for at in numbers}
        means = {at: format(estimates[at].mean, forms[at]) for at in numbers}
        if all(means[one] != means[other] for one, other in apart):
            break
    for at, (_, low, high) in estimates.items():
        cells[at] = means[at]
        if intervals and low < high and all(isinstance(seed, list) for seed in numbers[at]):
            cells[at] += f" ({low:{forms[at]}} to {high:{forms[at]}})"
    return cells


def _form(seeds: Sequence[Measured], estimate: Estimate, extra_digits: int) -> str:
    size = max(abs(estimate.low), abs(estimate.high))
    if all(isinstance(seed, int) for seed in seeds):
        decimals = 0 if estimate.mean.is_integer() or size >= 10 else 1
    elif 0 < size < 0.1 and not np.isin(np.hstack(seeds), (0, 1)).all():
        return f".{2 + extra_digits}g"
    else:
        decimals = 1 if size >= 10 else 2
    return f",.{decimals + extra_digits}f"
