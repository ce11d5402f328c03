"""Similarity transforms and the point distribution model."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ccr_jax.core.geometry.shape_model import RIGID_COUNT, fit_shape_model
from ccr_jax.core.geometry.similarity import Similarity, fit_similarity

similarities = st.builds(
    lambda scale, angle, x, y: Similarity(
        jnp.float32(scale * np.cos(angle)), jnp.float32(scale * np.sin(angle)), jnp.array([x, y])
    ),
    st.floats(0.2, 5),
    st.floats(-3.1, 3.1),
    st.floats(-500, 500),
    st.floats(-500, 500),
)
POINTS = np.random.default_rng(0).uniform(-50, 50, (9, 2)).astype(np.float32)


@given(similarities)
def test_fit_recovers_a_similarity_and_its_inverse(transform):
    actual = fit_similarity(POINTS, transform(POINTS))
    np.testing.assert_allclose(actual(POINTS), transform(POINTS), atol=1e-3)
    np.testing.assert_allclose(actual.inverse()(transform(POINTS)), POINTS, atol=5e-3)


@given(similarities)
def test_fit_ignores_points_of_weight_zero(transform):
    corrupted = transform(POINTS).at[0].add(300)
    actual = fit_similarity(POINTS, corrupted, jnp.ones(9).at[0].set(0))
    np.testing.assert_allclose(actual(POINTS), transform(POINTS), atol=1e-3)


def sample_two_mode_shapes(point_count, count=80):
    rng = np.random.default_rng(point_count)
    modes = rng.normal(0, 1, (2, point_count, 2))
    shapes = rng.uniform(-40, 40, (point_count, 2)) + np.tensordot(
        rng.normal(0, 1, (count, 2)), modes, 1
    )
    poses = rng.uniform(0.5, 2, (count, 1)) * np.exp(1j * rng.uniform(-0.5, 0.5, (count, 1)))
    posed = (shapes @ [1, 1j]) * poses + rng.uniform(0, 300, (count, 1))
    return np.stack([posed.real, posed.imag], -1).astype(np.float32)


@pytest.mark.parametrize("point_count", [5, 21, 98])
def test_model_of_any_point_count_is_orthonormal_and_explains_its_shapes(
    point_count, strict_promotion
):
    shapes = sample_two_mode_shapes(point_count)
    model = fit_shape_model(shapes, 4, 88.0, 130)
    np.testing.assert_allclose(model.basis.T @ model.basis, np.eye(RIGID_COUNT + 4), atol=1e-4)
    assert np.ptp(model.mean, axis=0).max() == pytest.approx(88)
    assert model.variances[2] < 1e-2 * model.variances[1]
    in_crop = jax.vmap(lambda shape: model.estimate_transform(shape).inverse()(shape))(shapes)
    np.testing.assert_allclose(jax.vmap(model.project_shape)(in_crop), in_crop, atol=0.05)


def test_missing_points_are_imputed_from_the_others():
    shapes = sample_two_mode_shapes(21)
    model = fit_shape_model(shapes[1:], 4, 88.0, 130)
    partial = shapes[0].copy()
    partial[:3] = np.nan
    completed = model.impute_missing(partial)
    np.testing.assert_array_equal(completed[3:], shapes[0, 3:])
    np.testing.assert_allclose(completed[:3], shapes[0, :3], atol=0.3)
