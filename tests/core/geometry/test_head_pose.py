"""Head pose, and the measures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import render_nod, render_scene
from scipy.spatial.transform import Rotation

import ccr_jax as ccr
from ccr_jax.core.geometry.head_pose import estimate_head_pose
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.training.components.head import train_head
from ccr_jax.training.data.augmentation import close_eyes


def get_head_points(model):
    points = np.zeros((68, 3))
    points[list(model.head.indices)] = model.head.points
    return points


@given(st.tuples(*[st.floats(-0.6, 0.6)] * 3), st.tuples(*[st.floats(-100, 100)] * 2))
def test_pose_of_a_projected_head(model, angles, offset):
    shift = np.array([*offset, 600])
    points = Rotation.from_euler("XYZ", angles).apply(get_head_points(model)) + shift
    pose = estimate_head_pose(
        model.head, 500 * points[:, :2] / points[:, 2:] + [320, 240], (480, 640)
    )
    np.testing.assert_allclose(pose[:3], shift, atol=1)
    np.testing.assert_allclose(pose[3:], angles, atol=0.005)


@pytest.mark.parametrize(("nose_shift", "axis"), [((0, 5), 3), ((-5, 0), 4)])
def test_looking_down_and_to_the_image_left_are_positive(model, nose_shift, axis):
    frontal = np.asarray(model.shape_model.mean) + np.array([255, 175])
    rotated = frontal.copy()
    rotated[28:36] += nose_shift
    before, after = (
        estimate_head_pose(model.head, shape, (480, 640)) for shape in (frontal, rotated)
    )
    assert after[axis] > before[axis] + 0.03


def test_factorisation_recovers_a_head_from_its_views(model):
    head = get_head_points(model)
    angles = np.random.default_rng(0).normal(0, 0.25, (200, 3))
    rotations = Rotation.from_euler("XYZ", np.vstack([angles, -angles]))
    views = (rotations * Rotation.from_euler("X", [0.1])).as_matrix().reshape(-1, 3, 3) @ head.T
    actual = np.asarray(train_head(2 * views.mT[..., :2] + 50, IBUG_68).points)
    expected = np.asarray(model.head.points)
    np.testing.assert_allclose(actual - actual.mean(0), expected - expected.mean(0), atol=1)


def test_pose_follows_translation_scale_roll_and_intrinsics(model, portrait):
    def estimate_pose(centre=(240, 150), size=100, degrees=0, **options):
        frames, _ = render_scene(1, lambda t: (portrait, centre, size, degrees))
        return ccr.align(frames[0], model, **options)[0].pose

    baseline = estimate_pose()
    assert (estimate_pose(centre=(280, 170)) - baseline)[:2].min() > 20
    assert estimate_pose(size=150)[2] / baseline[2] == pytest.approx(2 / 3, abs=0.04)
    assert (estimate_pose(degrees=-20) - baseline)[5] == pytest.approx(np.radians(20), abs=0.04)
    assert estimate_pose(intrinsics=(687.5, 687.5, 240, 150))[2] / baseline[2] == pytest.approx(
        2, abs=0.1
    )


def track_pitch(model, frames):
    return np.degrees(ccr.to_arrays(ccr.track_video(frames, model))["pose"][:, 0, 3])


@pytest.mark.parametrize(("name", "fraction"), [("model", 0.3), ("hog_model", 0.45)])
def test_pitch_retains_the_amplitude_of_a_fast_nod(request, portrait, name, fraction):
    wave = np.sin(2 * np.pi * 2 * np.arange(50) / 25)
    actual = track_pitch(request.getfixturevalue(name), render_nod(portrait, 3 * wave))
    assert actual.std() > fraction * 3 * wave.std()
    assert np.corrcoef(actual, wave)[0, 1] > 0.85


def test_blinking_and_mouth_opening_barely_change_pitch(model, portrait):
    image, landmarks = portrait
    closed = np.uint8(255 * close_eyes(np.float32(image / 255), landmarks, IBUG_68, 0.1)[0])
    lips, (left, right) = int(landmarks[62, 1]), landmarks[[48, 54], 0].astype(int)
    open_mouth = np.vstack([image[:lips], image[lips : lips + 1].repeat(12, 0), image[lips:-12]])
    open_mouth[lips : lips + 12, left:right] = 20
    # The tracker's shape prior couples an open mouth to the nose.
    for changed, degrees in ((closed, 1), (open_mouth, 3)):
        actual = track_pitch(model, [image] * 20 + [changed] * 4)
        assert abs(actual[-1] - actual[19]) < degrees
    moved = landmarks.copy()
    moved[np.r_[3:14, 37, 38, 43, 44, 55:60, 65:68], 1] += 12
    np.testing.assert_array_equal(
        *(estimate_head_pose(model.head, s, image.shape) for s in (moved, landmarks))
    )


def test_measures_are_invariant_to_scale_and_roll(model):
    shape = np.array(model.shape_model.mean)
    shape[[36, 37, 38, 39, 40, 41]] = [[0, 0], [3, -1], [7, -1], [10, 0], [7, 2], [3, 2]]
    baseline, moved = (ccr.measures(s) for s in (shape, shape @ [[3, 2], [-2, 3]] + 99))
    assert baseline["right_eye_opening"] == pytest.approx(0.3)
    np.testing.assert_allclose(list(baseline.values()), list(moved.values()), rtol=1e-4)
