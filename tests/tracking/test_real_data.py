"""Checks on the research data, which is not in the repository."""

import numpy as np
import pytest

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.datasets.discovery import find_labelled_images
from ccr_jax.evaluation.metrics import compute_score
from ccr_jax.io.labels.pts import read_pts


@pytest.mark.parametrize("name", ["webcam_720p.mp4", "lighting.wmv", "interview_4.avi"])
def test_real_clips_are_tracked_throughout(model, data_directory, name):
    path = data_directory / "clips" / name
    results = list(ccr.track_video(path, model))
    track = np.array([result.faces[0].landmarks for result in results])
    assert (
        IBUG_68.compute_errors(track, np.load(path.with_suffix(".npy")), IBUG_68.subsets[1]).max()
        < 8
    )
    assert (np.diff([result.timestamp for result in results]) > 0).all()


def test_real_stills_are_fitted_accurately_and_without_bias(model, data_directory):
    pairs = find_labelled_images(data_directory / "faces" / "common")[::12]
    fitted = np.array([ccr.align(image, model)[0].landmarks for image, _ in pairs])
    truth = np.array([read_pts(labels) for _, labels in pairs])
    result = compute_score(IBUG_68.compute_errors(fitted, truth))
    assert result.found > 97
    assert result.nme < 3.7
    # The signed mean error in x and y, in percent of the distance between the outer eye corners.
    bias = 100 * ((fitted - truth).mean(1) / IBUG_68.compute_normaliser(truth)[:, None]).mean(0)
    assert np.abs(bias).max() < 1, bias


@pytest.mark.parametrize(
    ("name", "fraction"), [("no_face.mp4", 0), ("cut_to_no_face.mov", 72 / 169)]
)
def test_frames_without_a_face_are_not_tracked(model, data_directory, name, fraction):
    is_tracked = [
        bool(result.faces) for result in ccr.track_video(data_directory / "odd" / name, model)
    ]
    assert np.mean(is_tracked) == pytest.approx(fraction, abs=0.001)


@pytest.mark.parametrize("name", ["invalid.mp4", "audio_only.mp4"])
def test_error_names_the_unreadable_video(model, data_directory, name):
    with pytest.raises(ccr.InputError, match=name):
        next(ccr.track_video(data_directory / "odd" / name, model))
