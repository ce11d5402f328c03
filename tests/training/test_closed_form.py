"""Training in closed form."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.ndimage import map_coordinates
from kites import FAST_SETTINGS, draw_kite, make_labelled_face

import ccr_jax as ccr
from ccr_jax.core.geometry.shape_model import fit_shape_model
from ccr_jax.core.pytree import pytree
from ccr_jax.core.regression.continuous import (
    DisplacementStatistics,
    Regulariser,
    compute_covariances,
    compute_feature_moments,
)
from ccr_jax.training.closed_form.cascade import fit_level
from ccr_jax.training.closed_form.components import fit_projection
from ccr_jax.training.closed_form.retraining import propagate_statistics


@pytree
class PixelGrid:
    """A feature map without HOG: a grid of interpolated pixels."""

    crop_size = 130

    def field(self, crop):
        return crop

    def describe(self, field, points, scale):
        grid = jnp.mgrid[-2:3, -2:3].reshape(2, 1, -1) * 2.0 * (1 + scale)
        return map_coordinates(field, list(points.T[::-1, :, None] + grid), 1, "nearest")


def test_custom_feature_map_trains_with_jvp_and_uncorrelated_statistics():
    faces = [make_labelled_face(*draw_kite(seed), seed) for seed in range(40)]
    levels = (ccr.LevelSettings(1, 3.0, 10.0, components=8), ccr.LevelSettings(0, None, 99.0))
    settings = replace(
        FAST_SETTINGS, samples=500, levels=levels, correlated=False, augmentation=0.3
    )
    model = ccr.train(faces, settings=settings, feature_map=PixelGrid())
    covariance = model.levels[1].displacements.covariance
    np.testing.assert_array_equal(covariance, np.diag(np.diag(covariance)))
    image, corners = draw_kite(100)
    results = ccr.track(model, ccr.init(model, image, corners + 3), np.stack([image] * 5))[1]
    assert np.abs(results.landmarks[-1] - corners).mean() < 1.2
    with pytest.raises(ccr.InputError, match="cannot find faces"):
        ccr.align(image, model)


def test_level_projection_whitens_and_residual_statistics_match_sampling():
    shapes = np.stack([draw_kite(seed)[1] for seed in range(200)])
    shape_model = fit_shape_model(shapes, 6, 88.0, 130)
    rng = np.random.default_rng(0)
    linearised = jnp.float32(rng.normal(0.5, 1, (200, 3, 5, 10)))
    statistics = DisplacementStatistics(jnp.float32(rng.normal(0, 0.3, 10)), jnp.eye(10))
    feature_projection = fit_projection(shape_model.mean, linearised, 1.0, 0, 8)
    level_settings, moments = (
        ccr.LevelSettings(0, 1.0, 1.0, adapted_dimension=30),
        compute_feature_moments(linearised),
    )
    covariance, cross = compute_covariances(moments, statistics.apply_matrix(shape_model.basis))
    level = fit_level(
        shape_model,
        feature_projection,
        (covariance, cross),
        statistics,
        Regulariser(0.0),
        level_settings,
    )
    projection = np.vstack([level.projection.matrix, level.projection.offset])
    np.testing.assert_allclose(projection.T @ covariance @ projection, np.eye(30), atol=1e-3)

    # Compare the residual statistics with draws from the linearised features.
    draws = rng.multivariate_normal(statistics.mean, statistics.covariance, (200, 200))
    offsets = (draws @ shape_model.basis.T).reshape(200, 200, 5, 2)
    features = linearised[:, None, 0] + np.einsum("fdna,fank->fdnk", offsets, linearised[:, 1:])
    residuals = (
        draws - features.reshape(200, 200, -1) @ level.regressor.matrix - level.regressor.offset
    )
    residuals = residuals.reshape(-1, 10)
    actual = propagate_statistics(shape_model, level, statistics, (covariance, cross))
    np.testing.assert_allclose(actual.mean, residuals.mean(0), atol=0.02)
    np.testing.assert_allclose(actual.covariance, np.cov(residuals.T), atol=0.02)
