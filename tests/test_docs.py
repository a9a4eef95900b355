import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import pytest
from helpers import python

import latent_agents as la
from latent_agents.video import gl
from latent_agents.wrappers import landmark_subgoal

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Blocks marked "py" are fragments. Those marked "python" run, one after another on each page.
SAMPLES = [
    pytest.param("\n".join(blocks), id=page.name)
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.slow
@pytest.mark.parametrize("code", SAMPLES)
def test_each_pages_samples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "sample"})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own_robot", "own_arrays", "control_loop", "manipulation_plan"])
def test_each_example_succeeds(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert float(capsys.readouterr().out.rpartition("Success:")[2]) >= 0.9


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert {*la.__all__, *la.wrappers.__all__} - {*listed} == {"envs"}


@pytest.mark.slow
def test_the_rl_zoo3_entry_gives_an_env_that_the_shipped_policy_crosses():
    code = """
import gymnasium as gym, rl_zoo3, yaml
import latent_agents as la

class Untimed:
    def predict(self, seen, *args, **kwargs):
        return model.predict(seen | {"observation": seen["observation"][:, :-1]}, *args, **kwargs)

((env_id, entry),) = yaml.safe_load(open("examples/rl_zoo3.yml")).items()
wrap, model = rl_zoo3.get_wrapper_class(entry), la.load("l3p/pointmaze-large")
print(la.evaluate(Untimed(), lambda: wrap(gym.make(env_id)), 4, pairs="hard").success_rate)
"""
    assert python(code, cwd=ROOT) == "1.0\n"  # In a process of its own: the zoo patches Gymnasium.


@pytest.mark.slow
def test_the_gallery_script_remakes_every_clip(tmp_path):
    if not gl.working_backend():
        pytest.skip("There is no OpenGL here.")
    subprocess.run(
        [sys.executable, ROOT / "examples/gallery.py", tmp_path, "--size", "64"], check=True
    )
    kept = sorted((ROOT / "videos").iterdir())
    assert sum(clip.stat().st_size for clip in kept) < 6e6
    for clip in kept:
        frames = imageio.imread(tmp_path / clip.name)
        assert len(frames) > 10 and (frames[0] != frames[-1]).any()


def test_the_docstring_example_runs():
    assert doctest.testmod(landmark_subgoal) == (0, 3)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
        assert not anchor or anchor in anchors
