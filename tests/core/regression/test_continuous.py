"""Continuous regression against Monte Carlo sampling."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ccr_jax.core.regression.continuous import (
    DisplacementStatistics,
    compute_covariances,
    compute_feature_moments,
    make_uniform_statistics,
    solve_regressor,
)

FACE_COUNT, POINT_COUNT, FEATURES_PER_POINT = 12, 3, 4
LINEARISED = (
    np.random.default_rng(0)
    .normal(0.3, 1, (FACE_COUNT, 3, POINT_COUNT, FEATURES_PER_POINT))
    .astype("f")
)


def solve_closed_form(displacements):
    return solve_regressor(
        *compute_covariances(compute_feature_moments(jnp.asarray(LINEARISED)), displacements)
    )


def solve_monte_carlo(draws):
    """Eq. 2, on features that are exactly linear in each point's displacement."""
    shifts = draws.reshape(FACE_COUNT, -1, POINT_COUNT, 2)
    features = LINEARISED[:, None, 0] + np.einsum("fsna,fank->fsnk", shifts, LINEARISED[:, 1:])
    design = np.column_stack([features.reshape(len(draws), -1), np.ones(len(draws))])
    return np.linalg.lstsq(design, draws)[0].T


@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_correlated_closed_form_equals_monte_carlo(offset, strict_promotion):
    rng = np.random.default_rng(1)
    root = rng.normal(0, 0.5, (2 * POINT_COUNT, 2 * POINT_COUNT))
    mean, covariance = offset * rng.normal(size=2 * POINT_COUNT), root @ root.T
    sampled = solve_monte_carlo(rng.multivariate_normal(mean, covariance, FACE_COUNT * 50_000))
    exact = solve_closed_form(DisplacementStatistics(jnp.float32(mean), jnp.float32(covariance)))
    assert np.abs(sampled).max() > 0.15
    np.testing.assert_allclose(exact, sampled, atol=0.01)


def test_uncorrelated_closed_form_equals_uniform_sampling():
    limits = np.linspace(0.5, 2, 2 * POINT_COUNT)
    draws = np.random.default_rng(2).uniform(
        -limits, limits, (FACE_COUNT * 50_000, 2 * POINT_COUNT)
    )
    exact = solve_closed_form(make_uniform_statistics(jnp.float32(limits)))
    np.testing.assert_allclose(exact, solve_monte_carlo(draws), atol=0.01)


def test_moments_of_batches_are_additive():
    parts = jax.tree.map(
        jnp.add, compute_feature_moments(LINEARISED[:5]), compute_feature_moments(LINEARISED[5:])
    )
    for part, whole in zip(
        *map(jax.tree.leaves, (parts, compute_feature_moments(LINEARISED))), strict=True
    ):
        np.testing.assert_allclose(part, whole, atol=1e-4)
