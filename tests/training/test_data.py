"""Motion statistics, augmentation and imputation."""

import cv2
import numpy as np
import pytest
from kites import draw_kite, make_labelled_face

import ccr_jax as ccr
from ccr_jax.core.geometry.shape_model import fit_shape_model
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.training.data.augmentation import close_eyes
from ccr_jax.training.data.motion import estimate_motion
from ccr_jax.training.data.samples import make_samples
from ccr_jax.training.data.shapes import collect_shapes


def test_motion_statistics_of_a_constant_translation(model):
    mean = np.asarray(model.shape_model.mean)
    track = 3 * mean + np.arange(1000)[:, None, None] * np.array([1.5, 0])
    track[500] = np.nan
    covariance = estimate_motion(model.shape_model, [track]).covariance
    expected = np.zeros_like(covariance)
    expected[0, 0] = 68 * 0.5**2 * (1 + 4 + 9) / 3
    np.testing.assert_allclose(covariance, expected, atol=0.2)


def test_augmented_labels_lie_on_the_drawn_corners():
    faces = [make_labelled_face(*draw_kite(seed), seed) for seed in range(20)]
    shape_model = fit_shape_model(np.stack([face.landmarks for face in faces]), 6, 88.0, 130)
    scheme = Scheme(mirror=(0, 4, 3, 2, 1))
    samples = make_samples(faces, shape_model, scheme, 40, 1e-9, np.random.default_rng(0))
    for image, corners in zip(samples.images[:], samples.landmarks, strict=True):
        drawn = cv2.fillPoly(
            0 * image, [np.rint(16 * corners).astype(np.int32)], 200, cv2.LINE_AA, 4
        )
        assert ((drawn > 100) != (image > 132)).sum() < 0.03 * (drawn > 100).sum()
        assert corners[1, 0] > corners[4, 0]


def test_model_fits_a_synthetic_blink(model, portrait):
    def measure_opening(shape):
        return (shape[[41, 40, 47, 46], 1] - shape[[37, 38, 43, 44], 1]).mean()

    closed, landmarks = close_eyes(np.float32(portrait[0] / 255), portrait[1], IBUG_68, 0.2)
    assert measure_opening(landmarks) == pytest.approx(0.2 * measure_opening(portrait[1]), abs=0.5)
    assert measure_opening(ccr.align(closed, model)[0].landmarks) < 0.7 * measure_opening(
        portrait[1]
    )


def test_missing_points_are_imputed_even_if_no_face_is_complete(hog_model):
    rng, shape_model = np.random.default_rng(0), hog_model.shape_model
    parameters = np.pad(
        rng.normal(size=(300, 5)) * shape_model.variances[:5] ** 0.5, ((0, 0), (4, 45))
    )
    shapes = np.stack([shape_model.decode_shape(p) for p in parameters]) @ [1, 1j]
    shapes *= rng.uniform(1, 3, (300, 1)) * np.exp(1j * rng.uniform(-1, 1, (300, 1)))
    truth = np.stack([shapes.real, shapes.imag], -1)
    labels = np.float32(np.where(rng.random((300, 68, 1)) < 0.3, np.nan, truth))
    faces = [make_labelled_face(None, shape, 0) for shape in labels]
    imputed = collect_shapes(faces, Scheme(), ccr.TrainingSettings(modes=5))
    assert IBUG_68.compute_errors(imputed, truth).mean() < 0.1
