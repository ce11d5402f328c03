"""Training of a cascade for other motion, from its sufficient statistics alone."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
from numpy.typing import NDArray

from ccr_jax.core.backend import matmul
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.model import Model
from ccr_jax.core.regression import continuous
from ccr_jax.core.regression.cascade import Level
from ccr_jax.core.regression.continuous import Covariances, DisplacementStatistics
from ccr_jax.errors import check_minimum
from ccr_jax.training.closed_form.refitting import refit_level
from ccr_jax.training.data.motion import estimate_motion, widen_motion


def retrain(
    model: Model,
    statistics: continuous.SufficientStatistics,
    tracks: Sequence[NDArray] = (),
    motion_gain: float | None = None,
    jolt: float | None = None,
) -> Model:
    """Solve the regressors for other motion. Omitted arguments keep their values from training.

    Args:
        model: The model that was trained with `statistics`.
        statistics: From the report of `train`, or from `load_statistics`.
        tracks: Labels of videos, each (frames, N, 2), in which to measure the motion.
        motion_gain: See `TrainingSettings`.
        jolt: See `TrainingSettings`.

    Returns:
        The model with new regressors.
    """
    check_minimum(0, motion_gain=motion_gain or 0, jolt=jolt or 0)
    shape_model, regulariser, levels = model.shape_model, statistics.regulariser, []
    gain = statistics.motion_gain if motion_gain is None else motion_gain
    motion = estimate_motion(shape_model, tracks) or statistics.motion
    motion = widen_motion(shape_model, motion, gain, statistics.jolt if jolt is None else jolt)
    for level, moments in zip(model.levels, statistics.moments, strict=True):
        level, motion = _retrain_level(shape_model, level, moments, motion, regulariser)
        levels.append(level)
    return replace(model, levels=tuple(levels))


@jax.jit
def _retrain_level(
    shape_model: ShapeModel,
    level: Level,
    moments: continuous.FeatureMoments,
    motion: DisplacementStatistics,
    regulariser: continuous.Regulariser,
) -> tuple[Level, DisplacementStatistics]:
    covariances = continuous.compute_covariances(moments, motion.apply_matrix(shape_model.basis))
    level = refit_level(shape_model, level, covariances, regulariser)
    level = replace(level, displacements=motion.take_leading(level.basis.shape[1]))
    return level, propagate_statistics(shape_model, level, motion, covariances)


def propagate_statistics(
    shape_model: ShapeModel, level: Level, motion: DisplacementStatistics, covariances: Covariances
) -> DisplacementStatistics:
    """Return the statistics of the level's residual, under the linear features of Eq. 6."""
    covariance, cross = covariances[0], matmul(shape_model.basis.T, covariances[1])
    regressor = jnp.column_stack([level.regressor.matrix.T, level.regressor.offset])
    regressor = jnp.pad(regressor, ((0, len(cross) - len(regressor)), (0, 0)))
    mean, explained = motion.mean - matmul(regressor, covariance[-1]), matmul(regressor, cross.T)
    predicted = matmul(matmul(regressor, covariance), regressor.T)
    moments = motion.compute_moments()[1:, 1:] - explained - explained.T + predicted
    return DisplacementStatistics(mean, moments - jnp.outer(mean, mean))
