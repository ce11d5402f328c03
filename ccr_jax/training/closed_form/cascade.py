"""Algorithm 1: training of the tracking cascade by continuous regression."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp

from ccr_jax.core.features.extraction import FeatureProjection
from ccr_jax.core.geometry.shape_model import RIGID_COUNT, ShapeModel
from ccr_jax.core.regression import continuous
from ccr_jax.core.regression.cascade import Affine, Level
from ccr_jax.core.regression.continuous import DisplacementStatistics
from ccr_jax.training.closed_form.feature_sampler import FeatureSampler
from ccr_jax.training.closed_form.least_squares import InputSpace, make_input_space
from ccr_jax.training.settings import LevelSettings, TrainingSettings

_DEFAULT_DIMENSION = 128  # For a level that does not adapt, so that users can enable it.

LevelMoments = tuple[FeatureProjection, continuous.FeatureMoments]


def compute_level_moments(
    sampler: FeatureSampler, levels: Sequence[LevelSettings]
) -> list[LevelMoments]:
    """Return each level's projection and moments. Levels with equal features share them."""
    computed: dict[tuple, LevelMoments] = {}
    keys = [(level.scale, level.step, level.components, level.whitened) for level in levels]
    for key, level in zip(keys, levels, strict=True):
        if key not in computed:
            projection = sampler.fit_projection(level)
            computed[key] = projection, sampler.sum_moments(projection, level.step)
    return [computed[key] for key in keys]


def train_cascade(
    sampler: FeatureSampler,
    level_moments: Sequence[LevelMoments],
    motion: DisplacementStatistics,
    settings: TrainingSettings,
) -> tuple[Level, ...]:
    """Train each level for the displacements that remain after the previous levels."""
    model, errors, statistics = sampler.shape_model, sampler.compute_start_errors(), motion
    levels, regulariser = list[Level](), settings.regulariser
    for level, (projection, moments) in zip(settings.levels, level_moments, strict=True):
        if levels:
            errors = sampler.compute_residuals(levels[-1], errors)
            # The few diverged fits would dominate the covariance, and reduce this level's accuracy.
            converged = (errors**2).sum(1).argsort()[: round(settings.converged * len(errors))]
            statistics = continuous.estimate_statistics(jnp.asarray(errors[converged]))
        if not settings.correlated:
            limits = jnp.sqrt(3 * jnp.diag(statistics.covariance))
            statistics = continuous.make_uniform_statistics(limits)
        covariances = continuous.compute_covariances(moments, statistics.apply_matrix(model.basis))
        levels.append(fit_level(model, projection, covariances, statistics, regulariser, level))
    return tuple(levels)


def fit_level(
    shape_model: ShapeModel,
    projection: FeatureProjection,
    covariances: continuous.Covariances,
    statistics: DisplacementStatistics,
    regulariser: continuous.Regulariser,
    settings: LevelSettings,
) -> Level:
    """Lines 4 and 5: the regressor of Eq. 21, and the space in which it adapts."""
    basis = shape_model.basis[:, : None if settings.modes is None else RIGID_COUNT + settings.modes]
    inputs = make_input_space(shape_model, covariances[0], regulariser)
    regressor = inputs.fit_regressor(basis, covariances[1])
    dimension = settings.adapted_dimension or _DEFAULT_DIMENSION
    adapted = _make_adapted_space(inputs, regressor, dimension)
    displacements = statistics.take_leading(basis.shape[1])
    return Level(projection, regressor, basis, adapted, displacements, settings.step)


@partial(jax.jit, static_argnames="dimension")
def _make_adapted_space(inputs: InputSpace, regressor: Affine, dimension: int) -> Affine:
    """Whiten the constant, the regressor's outputs, and then principal components (Eq. 27)."""
    total, count = len(inputs.rows), inputs.descriptor_count
    if dimension >= total:
        return inputs.whiten_outputs(jnp.roll(jnp.eye(total), 1, 0))
    principal = jnp.linalg.eigh(inputs.covariance[:count, :count])[1].T[::-1]
    principal = jnp.pad(principal, ((0, 0), (0, total - count)))
    rows = jnp.vstack([jnp.eye(1, total, total - 1), inputs.from_affine(regressor), principal])
    return inputs.whiten_outputs(rows[:dimension])
