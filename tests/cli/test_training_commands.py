"""The commands `train`, `retrain` and `personalise`."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from kites import POINT_NAMES, detect_kite, draw_kite, write_coco, write_kites

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68

pytestmark = pytest.mark.xdist_group("training commands")


@pytest.fixture(scope="module")
def training_directory(tmp_path_factory):
    """A kite tracker from COCO labels, in which no object has all of its points."""
    directory = write_kites(tmp_path_factory.mktemp("trained"), range(50))
    shapes = np.stack([draw_kite(seed)[1] for seed in range(50)])
    shapes[np.arange(50), np.arange(50) % 5] = np.nan
    write_coco(directory / "kites.json", shapes)
    options = "kites.json -o model --span 1,4 --statistics sums.npz"
    arguments = f"-m ccr_jax train {options}".split()
    process = subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    (directory / "messages").write_text(process.stderr)
    return directory


def test_training_reports_the_settled_error_and_the_worst_fits(training_directory):
    assert "Settled error on" in (training_directory / "messages").read_text().splitlines()[-1]
    assert (
        json.loads((training_directory / "model/model.json").read_text())["about"]["settled_error"]
        < 4
    )
    assert cv2.imread(training_directory / "model-worst-fits.png").std() > 20
    assert ccr.load_model(training_directory / "model").scheme.span == (1, 4)


def test_non_face_object_is_tracked_from_a_box_or_shape(training_directory, run_cli, write_video):
    image, corners = draw_kite(100)
    background = np.where(image > 110, 65, image).astype(np.uint8)
    write_video(Path("a.mp4"), [*(np.roll(image, 2 * n, 1) for n in range(12)), background])
    np.savetxt("first.pts", corners + 5)
    arguments = ("track", "a.mp4", "-o", "a.csv", "--model", training_directory / "model")
    status, _, (message,) = run_cli(*arguments)
    assert status == 1 and "cannot find faces" in message
    box = ",".join(map(str, [*corners.min(0) - 6, *corners.max(0) + 2]))
    for start in (("--box", box), ("--shape", "first.pts")):
        assert run_cli(*arguments, *start)[0] == 0
        table = pd.read_csv("a.csv")
        assert list(table.success) == [1] * 12 + [0]
        fitted = table.filter(regex="^[xy]_").to_numpy()[:12].reshape(12, 2, 5).mT
        assert np.abs(fitted - corners - np.arange(12)[:, None, None] * [2, 0]).mean() < 1.2


def test_retraining_changes_the_capture_range_without_images(training_directory, run_cli):
    def retrain_model(name, *options):
        arguments = (
            "retrain",
            training_directory / "sums.npz",
            "--model",
            training_directory / "model",
            "-o",
            name,
        )
        assert run_cli(*arguments, *options)[0] == 0
        return ccr.load_model(name)

    original, retrained, low_jolt = (
        ccr.load_model(training_directory / "model"),
        retrain_model("a"),
        retrain_model("b", "--jolt", 0.002),
    )
    original_matrix, retrained_matrix = (
        model.levels[0].regressor.matrix for model in (original, retrained)
    )
    assert np.linalg.norm(retrained_matrix - original_matrix) < 1e-3 * np.linalg.norm(
        original_matrix
    )

    def compute_error(model):
        image, corners = draw_kite(100)
        model = replace(model, confidence=replace(model.confidence, loss_threshold=-1.0))
        fit = ccr.step(model, ccr.init(model, image, corners + 4, adapt=False), image)[1]
        return np.abs(fit.landmarks - corners).mean()

    assert compute_error(retrained) < 1.2 < compute_error(low_jolt)
    status, _, (message,) = run_cli(
        "retrain", training_directory / "sums.npz", "--model", "hog", "-o", "c"
    )
    assert status == 1 and "another model" in message


def test_personalising_fits_the_given_labels(model, clip, run_cli):
    frames, shapes = clip[0], clip[1].copy()
    shapes[:, 17:27] += 0.3 * (shapes[:, 17:27] - shapes[:, 27:28]) * [0, 1]
    Path("person").mkdir()
    for index in range(0, 20, 4):
        cv2.imwrite(f"person/{index}.png", frames[index])
        np.savetxt(f"person/{index}.pts", shapes[index] + 1)
    status, _, messages = run_cli("personalise", "person", "-o", "personalised")
    assert status == 0 and messages[-1].startswith("before: ")
    personalised = ccr.load_model("personalised")
    assert jax.tree.structure(personalised) == jax.tree.structure(model)

    def compute_error(model):
        fitted = ccr.to_arrays(ccr.track_video(frames[20:], model))["landmarks"][:, 0]
        return IBUG_68.compute_errors(fitted, shapes[20:], tuple(range(17, 27))).mean()

    assert compute_error(personalised) < 0.6 * compute_error(model)
    assert run_cli("personalise", "person", "-o", "personalised", "--model", "personalised")[0] == 1


def test_coco_point_names_and_their_mirror_are_saved(training_directory):
    expected = ccr.Scheme(mirror=(0, 4, 3, 2, 1), span=(1, 4), names=POINT_NAMES)
    assert ccr.load_model(training_directory / "model").scheme == expected


def test_fits_of_drawn_corners_have_no_bias(training_directory):
    """The first frame is fitted from a detection, and the last by the scan."""
    model, errors = ccr.load_model(training_directory / "model"), []
    for image, corners in map(draw_kite, range(100, 140)):
        results = ccr.track_video([image] * 3, model, detector=detect_kite)
        errors.append(ccr.to_arrays(results)["landmarks"][:, 0] - corners)
    bias = np.mean(errors, axis=(0, 2))
    assert np.abs(bias).max() < 0.25, bias


def test_mirror_option_is_saved(run_cli, tmp_path, monkeypatch):
    level = ccr.LevelSettings(1, 2.0, components=4, adapted_dimension=8)
    settings = ccr.TrainingSettings((level,), samples=50, initialiser_scales=())
    monkeypatch.setitem(ccr.PRESETS, "hog", ccr.PRESETS["hog"]._replace(settings=settings))
    directory = write_kites(tmp_path / "kites", range(12))
    assert run_cli("train", directory, "-o", "model", "--mirror", "1:4,2:3")[0] == 0
    assert ccr.load_model("model").scheme == ccr.Scheme(mirror=(0, 4, 3, 2, 1))
