"""Unusual arguments of the Python functions give the right result, or a clear error."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from kites import make_labelled_face

import ccr_jax as ccr

FORK_SCRIPT = """
import multiprocessing, ccr_jax as ccr
ccr.load_model("hog")
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(ccr.align, [ccr.PORTRAIT])
"""


@pytest.mark.parametrize(("gain", "offset"), [(1 / 127.5, -1), (1, 0)])
def test_float_frames_on_another_scale_are_refused(model, clip, gain, offset):
    frames = np.float32(clip[0][:2] * gain + offset)
    state = ccr.init(model, clip[0][0], clip[1][0])
    for call in (
        lambda: ccr.init(model, frames[0], clip[1][0]),
        lambda: ccr.track(model, state, frames),
        lambda: ccr.align(frames[0], model),
        lambda: list(ccr.track_video(frames, model)),
    ):
        with pytest.raises((ValueError, ccr.InputError), match=r"\[0, 1\]"):
            call()


def test_measures_of_unsigned_landmarks_equal_those_of_floats(portrait):
    landmarks = portrait[1].astype(np.uint16)
    assert ccr.measures(landmarks) == pytest.approx(ccr.measures(landmarks.astype(float)))


@pytest.mark.parametrize("weight", [np.nan, np.inf, -1])
def test_personalise_refuses_an_invalid_weight(model, portrait, weight):
    with pytest.raises(ValueError, match="weight"):
        ccr.personalise(model, [make_labelled_face(*portrait, 0)], weight)


def test_personalised_model_aligns_with_x64_enabled(hog_model, portrait):
    with jax.enable_x64(True):
        model = ccr.personalise(hog_model, [make_labelled_face(*portrait, 0)])
        (face,) = ccr.align(portrait[0], model)
    assert np.abs(face.landmarks - portrait[1]).mean() < 3


def test_model_may_be_given_by_name(hog_model, clip):
    by_name, by_value = (ccr.to_arrays(ccr.track_video(clip[0], m)) for m in ("hog", hog_model))
    np.testing.assert_array_equal(by_name["landmarks"], by_value["landmarks"])


def test_zero_frames_are_named_in_the_error(model, clip):
    with pytest.raises(ValueError, match="frame"):
        ccr.track(model, ccr.init(model, clip[0][0], clip[1][0]), clip[0][:0])
    with pytest.raises(ccr.InputError, match="frame"):
        list(ccr.track_video([], model))


def test_detector_that_returns_none_finds_no_face(model, clip):
    results = ccr.track_video(clip[0][:2], model, detector=lambda frame: None)
    assert [result.faces for result in results] == [(), ()]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires os.fork")
def test_forked_pool_raises_an_error_that_names_the_start_method():
    arguments = [sys.executable, "-c", FORK_SCRIPT]
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert "RuntimeError" in process.stderr and "'spawn'" in process.stderr
