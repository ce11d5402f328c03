"""Descriptors and their Jacobians."""

from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ccr_jax.core.features.extraction import extract_crop_features
from ccr_jax.core.features.feature_map import linearise_descriptors
from ccr_jax.core.features.hog import Hog
from ccr_jax.core.geometry.crop import as_frame

HOG = Hog()
NOISE = np.random.default_rng(0).normal(size=(130, 130))
SMOOTH = (0.5 + 4 * cv2.GaussianBlur(NOISE, (0, 0), 8)).astype(np.float32)
POINTS = np.random.default_rng(1).uniform(35, 95, (30, 2)).astype(np.float32)


@pytest.mark.parametrize("scale", [0, 1, 2])
def test_both_jacobians_agree_on_smooth_input(scale, strict_promotion):
    describe = partial(HOG.describe, HOG.field(jnp.asarray(SMOOTH)), scale=scale)
    by_differences, by_jvp = (
        np.asarray(linearise_descriptors(describe, POINTS, h)) for h in (0.02, None)
    )
    np.testing.assert_allclose(by_differences[0], by_jvp[0], atol=1e-6)
    assert np.linalg.norm(by_differences[1:] - by_jvp[1:]) < 0.05 * np.linalg.norm(by_jvp[1:])


def test_chained_jacobian_equals_autodiff_by_the_shape_parameters(model, clip):
    crop_features, shape = extract_crop_features(
        model.feature_map, model.shape_model, as_frame(clip[0][0]), clip[1][0]
    )
    level = model.levels[-1]
    linearised = level.reduction.linearise_features(crop_features, shape, None, jnp.ones(68))

    def compute_response(parameters):
        return level.projection(
            level.reduction.compute_features(
                crop_features, level.subtract_displacement(shape, -parameters)
            )
        )

    origin = jnp.zeros(level.basis.shape[1])
    expected = np.column_stack([compute_response(origin), jax.jacfwd(compute_response)(origin)])
    np.testing.assert_allclose(
        level.projection.apply_linearised(linearised, level.basis), expected, atol=1e-3
    )


def test_point_of_weight_zero_has_no_descriptor(model, clip):
    crop_features, shape = extract_crop_features(
        model.feature_map, model.shape_model, as_frame(clip[0][0]), clip[1][0]
    )
    projection = model.levels[-1].reduction
    full = projection.linearise_features(crop_features, shape, 1.0, jnp.ones(68))
    masked = projection.linearise_features(crop_features, shape, 1.0, jnp.ones(68).at[7].set(0))
    np.testing.assert_array_equal(masked, full.at[:, 7, :-2].set(0))


def test_pixel_gradient_equals_finite_differences():
    probe = np.random.default_rng(2).normal(size=(30, 128))
    with jax.enable_x64():
        compute_projection = jax.jit(
            lambda x: (HOG.describe(HOG.field(x), np.float64(POINTS), 1) * probe).sum()
        )
        image = np.float64(SMOOTH)
        gradient = (
            compute_projection(image + 1e-7 * NOISE) - compute_projection(image - 1e-7 * NOISE)
        ) / 2e-7
        assert (jax.grad(compute_projection)(image) * NOISE).sum() == pytest.approx(
            float(gradient), rel=1e-3
        )
