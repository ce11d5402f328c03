"""The examples in the docs and in `examples/` run, and give their documented results."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from kites import draw_kite, write_kites
from scenes import render_nod

import ccr_jax as ccr
from ccr_jax.cli import demo
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.training.data.augmentation import close_eyes

ROOT = Path(__file__).parents[1]


def run_page(name):
    page, namespace = (ROOT / "docs" / name).read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)
    return namespace


def load_example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    demo.run_command(directory := tmp_path_factory.mktemp("demo"))
    return directory


def test_python_examples_run(demo_directory, monkeypatch):
    monkeypatch.chdir(demo_directory)
    assert run_page("python.md")["results"].success.all()


def test_readout_example_runs(restore_registry):
    table = run_page("research.md")["table"]
    np.testing.assert_allclose(table.centroid_0, table.filter(regex="^x_").mean(axis=1), atol=0.01)


def test_recipe_counts_blinks_and_nods(run_cli, portrait, write_video):
    degrees = np.zeros(150)
    for first in (20, 90):
        degrees[first : first + 12] = 8 * np.hanning(12)
    frames = render_nod(portrait, degrees)
    for first in (5, 55, 125):
        for index, opening in enumerate((0.6, 0.1, 0.1, 0.6), first):
            frames[index] = np.uint8(
                255 * close_eyes(frames[index] / 255, portrait[1], IBUG_68, opening)[0]
            )
    run_cli("track", write_video(Path("clip.mp4"), frames), "-o", "clip.csv")
    assert run_page("getting-started.md")["counts"].to_dict("list") == {"blinks": [3], "nods": [2]}


def test_many_videos_example(demo_directory, tmp_path, capsys):
    load_example("many_videos")(demo_directory / "demo.mp4", tmp_path)
    stdout = capsys.readouterr().out
    assert "done=2" in stdout
    assert stdout.count("[1. 1. 1.]") == 2


def test_learn_adaptation_example(hog_model, tmp_path):
    losses, gradients = load_example("learn_adaptation")(tmp_path / "model")
    assert losses[-1] < 0.99 * losses[0]
    assert gradients["log_lambdas"][:2].all() and gradients["gate"].weights.all()
    learned = ccr.load_model(tmp_path / "model")
    assert learned.adaptation.gate.weights.all()
    assert not np.allclose(learned.adaptation.lambdas, hog_model.adaptation.lambdas)


def test_custom_feature_map_example(tmp_path):
    faces = write_kites(tmp_path / "kites", range(40))
    losses = load_example("own_feature_map")(faces, tmp_path / "model", samples=600, steps=6)
    assert losses[-1] < 0.9 * losses[0]
    image, corners = draw_kite(100)
    box = (*corners.min(0), *corners.max(0))
    *_, last = ccr.track_video([image] * 4, ccr.load_model(tmp_path / "model"), box=box)
    assert np.abs(last.faces[0].landmarks - corners).mean() < 1.5
