"""The incremental update against the batch solution."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ccr_jax.core.regression.continuous import DisplacementStatistics
from ccr_jax.core.regression.update import Lesson, Woodbury

RULE, DIMENSION, PARAMETERS = Woodbury(), 40, 6
TRAINED = np.random.default_rng(0).normal(0, 0.3, (PARAMETERS, DIMENSION))


def sample_frames(count):
    """Yield each frame's D, B and lambda. Every third B is singular, as for a stationary face."""
    rng = np.random.default_rng(1)
    for index in range(count):
        root = rng.normal(0, 0.5, (PARAMETERS, PARAMETERS)) * (index % 3 > 0)
        statistics = DisplacementStatistics(
            jnp.float32(rng.normal(0, 0.2, PARAMETERS)), root @ root.T
        )
        data = rng.normal(size=(DIMENSION, PARAMETERS + 1))
        yield data, np.asarray(statistics.compute_moments(), float), rng.uniform(5, 100)


def apply_update(online, data, moments, lambda_):
    return jax.jit(Woodbury.update)(RULE, online, Lesson(data, TRAINED @ data, moments, lambda_))


def assert_equals_batch(online, frames, weights):
    covariance, cross = np.eye(DIMENSION), TRAINED.copy()
    for (data, moments, lambda_), weight in zip(frames, weights, strict=True):
        covariance += weight / lambda_ * data @ moments @ data.T
        cross += weight / lambda_ * moments[1:] @ data.T
    inverse = np.linalg.inv(covariance)
    np.testing.assert_allclose(online.inverse_covariance, inverse, atol=1e-5)
    np.testing.assert_allclose(TRAINED + online.correction, cross @ inverse, atol=1e-4)


def test_sequence_of_updates_equals_the_float64_batch_solution():
    frames, online = list(sample_frames(300)), RULE.init(PARAMETERS, DIMENSION, jnp.float32)
    for frame in frames:
        online, is_valid = apply_update(online, *frame)
        assert is_valid
    assert_equals_batch(online, frames, np.ones(300))


def test_forgetting_scales_earlier_frames_but_not_the_training_set():
    frames, online = list(sample_frames(60)), RULE.init(PARAMETERS, DIMENSION, jnp.float32)
    for index, frame in enumerate(frames):
        online = apply_update(RULE.forget(online, 0.25) if index == 40 else online, *frame)[0]
    assert_equals_batch(online, frames, [0.25] * 40 + [1] * 20)


@pytest.mark.parametrize("defect", ["nan", "infinite", "indefinite"])
def test_invalid_update_is_flagged(defect):
    data, moments, lambda_ = list(sample_frames(2))[1]
    if defect == "indefinite":
        lambda_ = -20.0
        assert np.linalg.eigvalsh(np.eye(DIMENSION) + data @ moments @ data.T / lambda_).min() < 0
    else:
        data[3, 2] = np.nan if defect == "nan" else np.inf
    assert not apply_update(RULE.init(PARAMETERS, DIMENSION, jnp.float32), data, moments, lambda_)[
        1
    ]
