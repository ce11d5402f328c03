"""Automatic tracking of one video."""

import cv2
import numpy as np
import pytest

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.tracking.chunks import get_bucket_size


def stack_landmarks(results):
    missing = np.full((68, 2), np.nan)
    return np.array([result.faces[0].landmarks if result.faces else missing for result in results])


@pytest.fixture(scope="module")
def frames_with_gaps(clip):
    """The face is absent at first, and again in the middle."""
    frames = clip[0].copy()
    frames[np.r_[0:5, 20:26]] = np.random.default_rng(0).integers(100, 140, frames[0].shape)
    return frames


def test_track_video_yields_each_frame_with_its_timestamp(model, video, clip):
    results = list(ccr.track_video(video, model))
    assert [result.frame for result in results] == list(range(1, 41))
    np.testing.assert_allclose([result.timestamp for result in results], np.arange(40) / 25)
    assert IBUG_68.compute_errors(stack_landmarks(results), clip[1]).max() < 4


def test_face_is_reported_exactly_in_its_frames(model, frames_with_gaps, clip):
    results = list(ccr.track_video(frames_with_gaps, model))
    errors = IBUG_68.compute_errors(stack_landmarks(results), clip[1])
    np.testing.assert_array_equal(np.flatnonzero(errors < 4), np.r_[5:20, 26:40])
    assert [face.face_id for result in results for face in result.faces] == [0] * 29


@pytest.mark.parametrize("chunk_size", [1, 7])
def test_results_do_not_depend_on_the_chunk_size(model, frames_with_gaps, chunk_size):
    expected = stack_landmarks(ccr.track_video(frames_with_gaps, model))
    actual = stack_landmarks(ccr.track_video(frames_with_gaps, model, chunk_size=chunk_size))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_long_absence_starts_a_new_id(model, frames_with_gaps):
    results = list(ccr.track_video(frames_with_gaps, model, rate=2))
    assert (results[19].faces[0].face_id, results[26].faces[0].face_id) == (0, 1)


def test_face_that_jumps_is_recovered_without_a_gap(model, clip):
    blank = np.full_like(clip[0][0], 128)
    frames = [np.hstack([f, blank] if i < 13 else [blank, f]) for i, f in enumerate(clip[0])]
    truth = clip[1] + (np.arange(40) >= 13)[:, None, None] * np.array([360, 0])
    assert IBUG_68.compute_errors(stack_landmarks(ccr.track_video(frames, model)), truth).max() < 4


def test_frame_size_may_change(model, clip):
    frames = [*clip[0][:10], *np.pad(clip[0][10:20], ((0, 0), (0, 33), (0, 7)))]
    assert (
        IBUG_68.compute_errors(stack_landmarks(ccr.track_video(frames, model)), clip[1][:20]).max()
        < 4
    )


def test_largest_face_is_selected_first(model, clip):
    small = [np.pad(cv2.resize(f, (270, 225)), ((0, 75), (0, 0)), "edge") for f in clip[0]]
    frames = np.concatenate([small, clip[0]], 2)
    assert (
        IBUG_68.compute_errors(
            stack_landmarks(ccr.track_video(frames, model)), clip[1] + [270, 0]
        ).max()
        < 4
    )
    for result, truth in zip(ccr.track_video(frames, model, faces=3), clip[1], strict=True):
        assert [face.face_id for face in result.faces] == [0, 1]
        assert IBUG_68.compute_errors(result.faces[1].landmarks, 0.75 * truth) < 5


def test_custom_detector_receives_whole_frames(model, clip):
    image_shapes = []

    def detector(image):
        image_shapes.append(image.shape)
        return [(*clip[1][0].min(0), *clip[1][0].max(0))]

    assert (
        IBUG_68.compute_errors(
            stack_landmarks(ccr.track_video(clip[0], model, detector=detector)), clip[1]
        ).max()
        < 4
    )
    assert image_shapes == [(300, 360)]
    assert not any(
        result.faces for result in ccr.track_video(clip[0], model, detector=lambda image: [])
    )


def test_buffering_of_a_video_without_faces_is_bounded(model):
    read_indices = []

    def generate_frames():
        for index in range(200):
            read_indices.append(index)
            yield np.zeros((60, 80), np.uint8)

    for result in ccr.track_video(generate_frames(), model):
        assert not result.faces
        assert len(read_indices) - result.frame <= model.tracking.max_backfill_frames + 3 * 32


def test_buckets_are_few_and_large_enough():
    lengths = 999 * np.arange(1, 33_000)
    sizes = np.array([get_bucket_size(length) for length in lengths])
    assert (sizes >= lengths).all()
    assert len(set(sizes)) == 3
