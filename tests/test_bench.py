import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import pytest
from scipy import stats

from latent_agents.bench.curves import draw_curves
from latent_agents.bench.intervals import bootstrap
from latent_agents.bench.report import write_reports
from latent_agents.bench.suite import Suite
from latent_agents.bench.tables import table
from latent_agents.cli import main

ROOT = Path(__file__).parents[1]
HEAD = "import os, time\nfrom pathlib import Path\nfrom latent_agents.bench import *\n"
COINS = """
def toss(seed, heads, crash=False):
    if crash:
        os._exit(9)
    print("tossed", file=open("calls.txt", "a"))
    return {"success": [1] * (heads + seed) + [0] * (10 - heads - seed), "coins": {"count": 10}}

def typo():
    print("So far, so good.")
    return {}["missing"]

JOBS = [Job("coin", "fair", seed, toss, {"heads": 4}) for seed in range(3)]
JOBS += [Job("coin", "<b>|*odd*", 0, toss, {"heads": 10})]
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    """Write a suite file, in a folder of its own, and go there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda code: Path("suite.py").write_text(HEAD + code)


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def start_bench(*arguments, **kwargs):
    command = [sys.executable, "-m", "latent_agents", "bench", "suite.py", *arguments]
    return subprocess.Popen(command, **kwargs)


def test_failed_jobs_are_reported_the_rest_kept_and_none_run_twice(suite, capsys):
    broken = 'JOBS += [Job("a", "b", 0, typo), Job("c", "d", 0, toss, {"heads": 1, "crash": True})]'
    suite(COINS + broken)
    assert main(["bench", "suite.py"]) == 1
    printed = capsys.readouterr().err
    assert re.search("a-b-0: failed: exit status 1.* ends with: KeyError: 'missing'", printed)
    assert "c-d-0: failed: exit status 9" in printed
    kept = json.loads(Path("results/suite/coin-fair-2.json").read_text())
    assert kept["job"] == {"task": "coin", "method": "fair", "seed": 2, "config": {"heads": 4}}
    assert {"python", "torch", "latent-agents"} <= kept["versions"].keys()

    suite(COINS)
    assert main(["bench", "suite.py"]) == 0
    assert Path("calls.txt").read_text().count("tossed") == 4
    head, _, fair, odd = Path("results/suite/README.md").read_text().splitlines()[2:6]
    assert head == "| Method | success | By seed | coins.count |"
    assert fair.startswith("| fair | 0.50 (0.30 to 0.70) | 0.40, 0.50, 0.60 | 10 |")
    assert odd == r"| \<b\>\|\*odd\* | 1.00 | 1.00 | 10 |"

    suite(COINS.replace('"heads": 4', '"heads": 5'))
    assert main(["bench", "suite.py"]) == 1
    assert "measured with another config" in capsys.readouterr().err


def test_a_suite_that_is_edited_meanwhile_stores_nothing_under_the_old_config(suite, capsys):
    suite("""
def edit(rate):
    Path(__file__).write_text(Path(__file__).read_text().replace('"rate": 1', '"rate": 2'))
    return {"rate": rate / 1000, "grid": [[1, 2]]}

JOBS = [Job("a", 0.5, 0, edit, {"rate": 3}), Job("a", 0.5, 1, edit, {"rate": 1})]
""")
    assert main(["bench", "suite.py", "--workers", "1"]) == 1
    assert "The suite has changed" in capsys.readouterr().err
    assert "| a | 0.003 | 0.003, n/a |" in Path("results/suite/README.md").read_text()


def test_a_copied_suite_takes_nothing_from_the_originals_folders(suite):
    for name in ("first", "second"):
        suite(f"""
def work(folder):
    if not (folder / "model").exists():
        (folder / "model").write_text("{name}")
    return {{"trained by": (folder / "model").read_text()}}

JOBS = [Job("a", "b", 0, work)]
""")
        Path(name).mkdir()
        assert main(["bench", str(Path("suite.py").rename(f"{name}/suite.py"))]) == 0
        assert f"| a | {name} |" in Path(f"{name}/results/suite/README.md").read_text()


def test_a_users_own_figures_keep_their_digits_and_an_odd_curve_costs_no_table(suite, capsys):
    suite("""
import numpy as np

def work(seed):
    curve = [{"steps": 0, "return": -50}, {"steps": 10, "return": 20}] if seed else [0.1, 0.5]
    return {"loss": 0.012 + 0.002 * seed, "count": 1 + seed, "curve": curve}

JOBS = [Job("a", "b", seed, work) for seed in np.arange(2)]
""")
    assert main(["bench", "suite.py"]) == 0
    assert "A curve is left out" in capsys.readouterr().err
    assert "| a | 0.013 | 0.012, 0.014 | 1.5 |" in Path("results/suite/README.md").read_text()
    red, _, blue = imageio.imread("results/suite/curves.png").astype(int).T[:3]
    assert (blue - red > 100).any(axis=1).mean() > 0.6  # The line is in view from left to right.


def test_a_report_replaces_only_what_lies_between_its_markers(suite):
    suite(COINS + 'PAGE, REPORTS = "page.md", [Table("one", JOBS[3:], {"Heads": "success"})]')
    frame = "Before é\n<!-- bench suite one -->{}<!-- /bench suite one -->\nAfter\n"
    Path("page.md").write_text(frame.format("stale"), "utf-8")
    assert main(["bench", "suite.py", "--only", "*odd*"]) == 0
    table = "\n\n| Task | Heads |\n|---|---|\n| coin | 1.00 |\n\n"
    assert Path("page.md").read_text("utf-8") == frame.format(table)


@pytest.mark.parametrize(
    ("code", "arguments", "message"),
    [
        ("", ["nowhere"], "no suite at"),
        ("JOBS = {}", ["suite.py"], "must define JOBS"),
        (COINS + "JOBS *= 2", ["suite.py"], "2 jobs are named"),
        (COINS, ["suite.py", "--only", "dice*"], "No job matches"),
        (COINS, ["suite.py", "--workers", "0"], "at least 1"),
    ],
)
def test_mistakes_are_named_before_any_job_runs(suite, capsys, code, arguments, message):
    suite(code)
    assert main(["bench", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_the_bootstrap_agrees_with_theory_and_counts_both_kinds_of_spread():
    episodes = np.random.default_rng(1).normal(5, 2, 400)
    expected = stats.norm.interval(0.95, episodes.mean(), stats.sem(episodes))
    assert bootstrap([episodes])[1:] == pytest.approx(expected, abs=0.02)
    assert bootstrap([[0] * 50, [1] * 200]) == (0.5, 0, 1)


def test_the_bootstrap_of_many_episodes_takes_little_memory():
    tracemalloc.start()
    bootstrap([[0, 1] * 1000] * 10)
    assert tracemalloc.get_traced_memory()[1] < 30e6
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("values", "figure", "cells"),
    [
        ((1.04, 1.01), "x", ["1.04", "1.01"]),
        ((250.004, 250.001, float("nan")), "x", ["250.004", "250.001", "nan"]),
        ((3e-5, 3.02e-5), "x", ["3e-05", "3.02e-05"]),
        ((0.1 + 0.2, 0.3, "none"), "x", ["0.30", "0.30", "none"]),
        ((2.04, 2.01), "x:.1f", ["2.0", "2.0"]),
    ],
)
def test_a_column_has_the_digits_that_tell_its_figures_apart(values, figure, cells):
    rows = {("task", str(index)): [{"x": value}] for index, value in enumerate(values)}
    assert [line.split()[3] for line in table(rows, {"X": figure}).splitlines()[2:]] == cells


def test_seeds_that_were_measured_at_other_steps_are_paired_by_step():
    steps = (3000, 1000, 2000), (2500, 6000, 10_000)
    seeds = [{"curve": [{"steps": s, "y": s / 500} for s in own]} for own in steps]
    x, y = draw_curves({("task", "method"): seeds}, "").axes[0].lines[0].get_data()
    assert x.tolist() == [1, 2, 2.5, 3, 6, 10]
    np.testing.assert_allclose(y, 2 * x)


def test_a_result_names_the_commit_that_measured_it(suite):
    suite(COINS + 'WORKERS, REPORTS = 1, [Table("all", JOBS, provenance=True)]')
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ("init -q", "add suite.py", "commit -qm Begin"):
        subprocess.run([*git, *command.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True)[:10]
    assert main(["bench", "suite.py", "--only", "*fair-0"]) == 0
    Path("suite.py").write_text(Path("suite.py").read_text() + "\n# Edited.")
    assert main(["bench", "suite.py", "--only", "*odd*"]) == 0
    assert f"Commit: {commit}, {commit}-dirty." in Path("results/suite/README.md").read_text()


@pytest.mark.slow
def test_a_killed_suite_resumes_its_run_and_draws_the_whole_curve(suite):
    suite("""
from latent_agents.bench.work import train_l3p
CONFIG = {"env": "PointMaze_UMaze-v3", "steps": 48_000, "curve_points": 3}
CONFIG["tests"] = {"hard": {"pairs": "hard", "episodes": 40}}
JOBS = [Job("U $\\\\maze$", "L3P", 0, train_l3p, CONFIG)]
""")
    first = start_bench()
    checkpoint = wait_for(lambda: next(Path().glob("runs/bench/*/*/checkpoint.*"), None))
    size = checkpoint.stat().st_size
    wait_for(lambda: checkpoint.stat().st_size > size)  # The second follows the first point.
    first.kill()
    first.wait()
    time.sleep(0.5)
    early = json.loads(checkpoint.with_name("progress.json").read_text())[1][0]
    early["bare"] = [7] * 16  # Only a resumed run keeps this.
    checkpoint.with_name("progress.json").write_text(json.dumps([0, [early]]))
    assert main(["bench", "suite.py"]) == 0
    result = json.loads(Path("results/suite/u-maze-l3p-0.json").read_text())["result"]
    assert [point["steps"] // 10_000 for point in result["curve"]] == [1, 3, 4]
    assert result["curve"][0] == early
    assert np.mean(result["hard"]["planned"]["success"]) >= 0.95
    assert result["settings"]["batch_size"] == 256
    assert imageio.imread("results/suite/curves.png").std() > 10


@pytest.mark.parametrize("name", sorted(p.name for p in ROOT.glob("benchmarks/results/[!.]*")))
def test_the_docs_tables_are_those_of_the_kept_results(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    ours = Suite.read(ROOT / "benchmarks" / f"{name}.py")
    assert all(ours.result(job) for job in ours.jobs.values())
    (copy := tmp_path / "page.md").write_bytes(ours.page.read_bytes())
    assert write_reports(replace(ours, page=copy)).read_bytes() == ours.page.read_bytes()


@pytest.fixture
def ray_address(monkeypatch):
    """Start two Ray nodes of one CPU each on loopback, with no dashboard or usage statistics."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Else it looks for an outer IP.
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # Socket paths must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(dir="/tmp") as temp:
        command = [sys.executable, Path(__file__).with_name("ray_cluster.py"), temp]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **pipes) as cluster:
            address = cluster.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


@pytest.mark.slow
def test_ray_runs_on_both_nodes_and_a_killed_workers_job_goes_on_from_its_files(suite, ray_address):
    Path("beside.py").write_text("ANSWER = 42")
    suite("""
from beside import ANSWER

def work(folder, seed):
    resumed = (folder / "worker.txt").exists()
    if seed == 0 and not resumed:
        (folder / "worker.txt").write_text(f"{os.environ['TMPDIR']}\\n{os.getppid()}")
        time.sleep(600)
    return {"resumed": resumed, "node": os.environ["TMPDIR"], "file": __file__, "answer": ANSWER}

JOBS = [Job("a", "b", seed, work) for seed in range(3)]
""")
    bench = start_bench("--ray", ray_address)
    try:
        marker = wait_for(lambda: next(Path().glob("runs/bench/*/*/worker.txt"), None))
        wait_for(lambda: len(list(Path("results/suite").glob("a-*.json"))) == 2)
        first_node, worker = marker.read_text().splitlines()
        os.kill(int(worker), signal.SIGKILL)
        assert bench.wait(240) == 0
    finally:
        bench.kill()
    files = sorted(Path("results/suite").glob("*.json"))
    results = [json.loads(file.read_text())["result"] for file in files]
    assert [(r["resumed"], r["answer"]) for r in results] == [(True, 42), (False, 42), (False, 42)]
    assert all(result["node"] in result["file"] for result in results)  # Its own copy of the suite.
    assert any(result["node"] != first_node for result in results[1:])
