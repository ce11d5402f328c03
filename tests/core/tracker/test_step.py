"""The tracker's step and scan."""

from dataclasses import replace

import chex
import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.core.tracker.scan import SKIP, track_buffer

both_modes = pytest.mark.parametrize("adapt", [False, True])


def init_state(model, clip, adapt=True, frame_index=0):
    return ccr.init(model, clip[0][frame_index], clip[1][frame_index], adapt=adapt)


def stack_trees(trees):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@both_modes
def test_tracker_follows_a_known_warp(model, clip, adapt, strict_promotion):
    state, results = ccr.track(model, init_state(model, clip, adapt), clip[0])
    assert results.success.all()
    assert IBUG_68.compute_errors(np.asarray(results.landmarks), clip[1]).max() < 4
    if adapt:
        assert state.adaptation.updates == len(range(0, 40, model.adaptation.spacing))
        assert state.adaptation.refused == 0


def test_init_stores_landmarks_and_the_state_is_small(model, clip):
    np.testing.assert_array_equal(init_state(model, clip).landmarks, clip[1][0])
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(init_state(model, clip))) < 8e6
    assert init_state(model, clip, adapt=False).adaptation is None


@both_modes
def test_scan_equals_repeated_steps(model, clip, adapt):
    first = state = init_state(model, clip, adapt)
    results = []
    for frame in clip[0]:
        state, result = ccr.step(model, state, frame)
        results.append(result)
    chex.assert_trees_all_equal_shapes_and_dtypes(first, state)
    chex.assert_trees_all_close(
        ccr.track(model, first, clip[0]), (state, stack_trees(results)), atol=0.01
    )


@both_modes
def test_vmap_equals_a_loop(model, clip, adapt):
    videos = np.stack([clip[0], clip[0][::-1], clip[0]])
    videos[2, 6:20] = 0
    states = [init_state(model, clip, adapt, frame_index) for frame_index in (0, -1, 0)]
    batched = jax.jit(jax.vmap(ccr.track, in_axes=(None, 0, 0)))(model, stack_trees(states), videos)
    looped = stack_trees([ccr.track(model, *pair) for pair in zip(states, videos, strict=True)])
    chex.assert_trees_all_close(batched, looped, atol=0.02)


def test_gradients_through_step_are_finite_on_faces_and_flat_frames(model, clip):
    always_accept = replace(model.confidence, loss_threshold=-1.0, update_threshold=-1.0)

    @jax.jit
    @jax.grad
    def compute_gradients(inputs):
        frame, landmarks, levels, lambdas = inputs
        settings = replace(model.adaptation, lambdas=lambdas)
        changed = replace(model, levels=levels, adaptation=settings, confidence=always_accept)
        state, result = ccr.step(changed, ccr.init(changed, frame, landmarks), frame)
        correction_norm = sum((level.correction**2).sum() for level in state.adaptation.levels)
        return result.landmarks.sum() + result.confidence + correction_norm

    face = np.float32(clip[0][0] / 255)
    for frame in (np.zeros_like(face), np.ones_like(face), face):
        actual = compute_gradients((frame, clip[1][0], model.levels, model.adaptation.lambdas))
        chex.assert_tree_all_finite(actual)
    assert all(np.any(part) for part in (*actual[:2], actual[2][0].regressor.matrix, actual[3]))


def test_float_and_uint8_frames_agree(model, clip):
    state = init_state(model, clip)
    as_float = ccr.step(model, state, clip[0][1] / 255)[1]
    chex.assert_trees_all_close(as_float, ccr.step(model, state, clip[0][1])[1], atol=1e-3)


@given(st.floats(-3.1, 3.1), st.floats(0.9, 5.0), st.floats(-40, 40), st.floats(-40, 40))
def test_fit_is_equivariant_to_similarities(model, clip, angle, scale, x, y):
    frame, landmarks = clip[0][1], clip[1][0]
    matrix = cv2.getRotationMatrix2D(landmarks.mean(0).tolist(), np.degrees(angle), scale)
    matrix[:, 2] += np.array([512 + x, 512 + y]) - landmarks.mean(0)
    moved = cv2.warpAffine(frame, matrix, (1024, 1024), flags=cv2.INTER_CUBIC)

    def transform_points(points):
        return cv2.transform(np.asarray(points)[None], matrix)[0]

    baseline = ccr.step(model, ccr.init(model, frame, landmarks, adapt=False), frame)[1]
    actual = ccr.step(
        model, ccr.init(model, moved, transform_points(landmarks), adapt=False), moved
    )[1]
    assert (
        IBUG_68.compute_errors(np.asarray(actual.landmarks), transform_points(baseline.landmarks))
        < 0.6
    )


def test_padding_the_frames_only_translates_the_result(model, clip):
    frames = np.pad(clip[0], ((0, 0), (37, 5), (61, 9)), "edge")
    padded = ccr.track(model, ccr.init(model, frames[0], clip[1][0] + [61, 37]), frames)[1]
    baseline = ccr.track(model, init_state(model, clip), clip[0])[1]
    np.testing.assert_allclose(padded.landmarks - np.array([61, 37]), baseline.landmarks, atol=0.02)


@pytest.mark.parametrize("fill", ["black", "noise", "nan"])
def test_lost_frame_keeps_the_last_shape_and_makes_no_update(model, clip, fill):
    frame = np.random.default_rng(0).random(clip[0][0].shape)
    frame = {"black": 0 * frame, "noise": frame, "nan": np.nan * frame}[fill]
    before = init_state(model, clip)
    after, result = ccr.step(model, before, frame)
    assert not result.success
    np.testing.assert_array_equal(result.landmarks, before.landmarks)
    chex.assert_trees_all_equal(after.adaptation.levels, before.adaptation.levels)
    chex.assert_tree_all_finite((after, result))
    assert ccr.step(model, after, clip[0][1])[1].success


@pytest.mark.parametrize("lambda_", [np.nan, -0.5])
def test_invalid_update_is_refused_and_counted(model, clip, lambda_):
    lambdas = model.adaptation.lambdas.at[1].set(lambda_)
    invalid_model = replace(model, adaptation=replace(model.adaptation, lambdas=lambdas))
    before = init_state(invalid_model, clip)
    after, result = ccr.step(invalid_model, before, clip[0][0])
    assert result.success
    assert (after.adaptation.updates, after.adaptation.refused) == (0, 1)
    chex.assert_trees_all_equal(after.adaptation.levels, before.adaptation.levels)


def test_reseeding_keeps_the_adaptation(model, clip):
    state = ccr.track(model, init_state(model, clip), clip[0])[0]
    moved = ccr.reseed(state, clip[1][0])
    np.testing.assert_array_equal(moved.landmarks, clip[1][0])
    chex.assert_trees_all_equal(moved.adaptation, state.adaptation)


def test_adapted_dimension_is_configurable(model, clip):
    small = replace(model, adaptation=replace(model.adaptation, dimensions=(8, 0, 16)))
    state, result = ccr.step(small, init_state(small, clip), clip[0][0])
    assert state.adaptation.levels[-1].inverse_covariance.shape == (16, 16)
    assert result.success and state.adaptation.updates == 1


def test_masked_frames_are_skipped_and_a_loss_stops_the_scan(model, clip):
    buffer = clip[0].copy()
    buffer[[1, 30]] = 0
    buffer = np.pad(buffer.ravel(), (0, 999), constant_values=255)
    offsets = np.where(np.arange(40) >= 3, np.arange(40) * 360 * 300, SKIP)
    first = init_state(model, clip, frame_index=3)
    state, (results, _, _) = track_buffer(
        model, first, buffer, np.int32([360, 300]), offsets, stop_at_loss=True
    )
    np.testing.assert_array_equal(np.flatnonzero(results.success), np.arange(3, 30))
    assert state.adaptation.frames == 28
    expected = ccr.track(model, first, clip[0][3:30])[1].landmarks
    np.testing.assert_allclose(results.landmarks[3:30], expected, atol=0.01)


def test_large_numpy_array_tracks_like_a_jax_array(model, clip):
    frames = np.pad(clip[0], ((0, 0), (0, 420), (0, 920)))
    frames[17] = 0
    state = init_state(model, clip)
    expected = ccr.track(model, state, jnp.asarray(frames))
    chex.assert_trees_all_close(ccr.track(model, state, frames), expected, atol=0.01)
    traced = jax.eval_shape(lambda: ccr.track(model, state, frames))
    chex.assert_trees_all_equal_shapes(traced, expected)


def test_invalid_arrays_are_rejected(model, clip):
    state, colour = init_state(model, clip), np.dstack([clip[0][0]] * 3)
    for call, pixels in [(ccr.step, colour), (ccr.track, colour), (ccr.track, colour[None])]:
        with pytest.raises(ValueError, match="grey"):
            call(model, state, pixels)
    with pytest.raises(ValueError, match="uint8"):
        ccr.step(model, state, clip[0][0].astype(np.uint16))
    with pytest.raises(ValueError, match="68, 2"):
        ccr.init(model, clip[0][0], clip[1][0, :5])
