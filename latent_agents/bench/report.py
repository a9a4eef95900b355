"""Writing a suite's tables and learning curves into its page."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from latent_agents.bench.curves import draw_curves, has_curve
from latent_agents.bench.suite import Curves, Job, Rows, Suite, Table
from latent_agents.bench.tables import as_text, table
from latent_agents.storage import atomic_path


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
        note = f"\n\n{_provenance(suite, report.jobs)}" if report.provenance else ""
        return table(rows, report.columns, report.labels) + note if rows else None
    curves = {key: [s for s in seeds if has_curve(s)] for key, seeds in rows.items()}
    if not (rows := {key: seeds for key, seeds in curves.items() if seeds}):
        return None
    with atomic_path(suite.page.with_name(f"{report.name}.png")) as draft:
        draw_curves(rows, report.label).savefig(draft, dpi=90)
    return f"![Learning curves]({quote(report.name)}.png)"


def _rows(suite: Suite, jobs: Sequence[Job]) -> Rows:
    rows: Rows = {}
    for job in jobs:
        rows.setdefault((str(job.task), str(job.method)), []).append(suite.result(job) or {})
    return {key: seeds for key, seeds in rows.items() if any(seeds)}


def _provenance(suite: Suite, jobs: Sequence[Job]) -> str:
    records = [record for job in jobs if (record := suite.record(job))]
    commits, processors = (
        ", ".join(dict.fromkeys(record.get(key) or "unknown" for record in records))
        for key in ("commit", "processor")
    )
    return as_text(f"Commit: {commits}. Processor: {processors}.")
