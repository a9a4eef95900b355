import doctest
import re
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import pytest
from helpers import python

from latent_agents.video import gl
from latent_agents.wrappers import landmark_subgoal

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Blocks marked "py" are fragments; those marked "python" run as they stand.
SAMPLES = [
    pytest.param(code, id=page.name)
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", SAMPLES)
def test_each_sample_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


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


def test_the_gallery_script_remakes_every_clip(tmp_path):
    if not gl.working_backend():
        pytest.skip("There is no OpenGL here.")
    subprocess.run(
        [sys.executable, ROOT / "examples/gallery.py", tmp_path, "--size", "64"], check=True
    )
    kept = sorted((ROOT / "videos").iterdir())
    assert sum(clip.stat().st_size for clip in kept) < 4e6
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
        assert not anchor or anchor in [title.lower().replace(" ", "-") for title in headings]
