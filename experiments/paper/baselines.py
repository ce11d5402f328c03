"""The paper's baselines, on the same features and tracker as CCR: SDM, and its incremental form."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

import ccr_jax as ccr
from ccr_jax.core.backend import invert_positive, matmul
from ccr_jax.core.features.extraction import FeatureProjection
from ccr_jax.core.regression.cascade import Level, run_cascade
from ccr_jax.core.regression.continuous import (
    Covariances,
    DisplacementStatistics,
    estimate_statistics,
)
from ccr_jax.core.regression.update import WoodburyState
from ccr_jax.training.batches import map_faces, sum_faces
from ccr_jax.training.closed_form.cascade import fit_level
from ccr_jax.training.closed_form.feature_sampler import FeatureSampler
from ccr_jax.training.closed_form.least_squares import compute_products
from ccr_jax.training.data.motion import sample_displacements

PERTURBATION_COUNT = 10


def compute_sampled_covariances(
    sampler: FeatureSampler, projection: FeatureProjection, offsets: NDArray
) -> Covariances:
    """Return Eq. 2's sums per sample, for `offsets` of shape (faces, perturbations, points, 2)."""

    def sample_features(
        image: Array, start: Array, truth: Array, offsets: Array
    ) -> tuple[Array, Array]:
        crop, _, truth = sampler.extract_sample(image, start, truth)
        features = jax.lax.map(
            lambda offset: projection.compute_features(crop, truth + offset), offsets
        )
        flat = features.reshape(len(offsets), -1)
        return jnp.pad(flat, ((0, 0), (0, 1)), constant_values=1), offsets.reshape(len(offsets), -1)

    sums = sum_faces(sample_features, compute_products, (*sampler.arrays, offsets), "sampling")
    return jax.tree.map(lambda leaf: leaf / np.prod(offsets.shape[:2]), sums)


def train_sdm(
    sampler: FeatureSampler,
    ccr_levels: Sequence[Level],
    motion: DisplacementStatistics,
    settings: ccr.TrainingSettings,
    is_parallel: bool,
) -> tuple[Level, ...]:
    """Train a cascade on sampled features, by Eq. 1 to 4.

    Each level is trained on the previous level's residuals or, if `is_parallel`, on draws from the
    displacement statistics of the corresponding level in `ccr_levels`.
    """
    shape_model, rng = sampler.shape_model, np.random.default_rng(1)
    size, basis = (len(sampler.arrays[0]), PERTURBATION_COUNT), np.asarray(shape_model.basis)
    offsets: NDArray | None = None
    levels: list[Level] = []
    for level_settings, ccr_level in zip(settings.levels, ccr_levels, strict=True):
        if offsets is None or is_parallel:
            statistics = ccr_level.displacements if levels else motion
            offsets = (sample_displacements(statistics, size, rng) @ basis.T).reshape(*size, -1, 2)
        else:
            offsets = _compute_residuals(sampler, levels[-1], offsets)
            statistics = estimate_statistics(offsets.reshape(-1, len(basis)) @ basis)
        projection, regulariser = ccr_level.reduction, settings.regulariser
        covariances = compute_sampled_covariances(sampler, projection, offsets)
        levels.append(
            fit_level(shape_model, projection, covariances, statistics, regulariser, level_settings)
        )
    return tuple(levels)


def _compute_residuals(sampler: FeatureSampler, level: Level, offsets: NDArray) -> NDArray:
    """Apply `level` at each of `offsets` from the truth, and return the remaining offsets."""

    def fit_face(image: Array, start: Array, truth: Array, offsets: Array) -> Array:
        crop, _, truth = sampler.extract_sample(image, start, truth)
        return jax.lax.map(
            lambda offset: run_cascade((level,), crop, truth + offset)[0] - truth, offsets
        )

    return map_faces(fit_face, (*sampler.arrays, offsets), "fitting")


def apply_equation_35(
    online: WoodburyState, features: Array, targets: Array, as_written: bool = False
) -> WoodburyState:
    """Add K samples, the columns of `features` and `targets`, to a least-squares solution.

    Eq. 35's V is the inverse covariance, and its R is the correction. With `as_written`, Q is
    formed and V Q costs d^3. Otherwise the products are ordered to cost at most K d^2.
    """
    inverse, regressor = online.inverse_covariance, online.correction
    weighted = matmul(inverse, features)
    inverse_capacitance = invert_positive(jnp.eye(features.shape[1]) + matmul(features.T, weighted))
    if as_written:
        q = matmul(matmul(matmul(features, inverse_capacitance), features.T), inverse)
        inverse, regressor = inverse - matmul(inverse, q), regressor - matmul(regressor, q)
        return WoodburyState(inverse, regressor + matmul(matmul(targets, features.T), inverse))
    gain = matmul(weighted, inverse_capacitance)
    correction = regressor + matmul(targets - matmul(regressor, features), gain.T)
    return WoodburyState(inverse - matmul(gain, weighted.T), correction)


@ccr.pytree
class IncrementalSdm(ccr.Woodbury):
    """Updates from sampled features, whose total weight equals that of one frame in iCCR."""

    def update(self, online: WoodburyState, lesson: ccr.Lesson) -> tuple[WoodburyState, Array]:
        assert lesson.sample is not None
        key = jax.random.key(jax.lax.bitcast_convert_type(lesson.data.sum(), jnp.uint32))
        weight = lesson.moments[0, 0]
        mean = lesson.moments[1:, 0] / weight
        covariance = lesson.moments[1:, 1:] / weight - jnp.outer(mean, mean)
        displacements = jax.random.multivariate_normal(
            key, mean, covariance + 1e-4 * jnp.eye(len(mean)), (PERTURBATION_COUNT,)
        )
        features, responses = jax.lax.map(lesson.sample, displacements)
        scale = jnp.sqrt(weight / (lesson.lambda_ * PERTURBATION_COUNT))
        targets = scale * (displacements - responses).T
        updated = apply_equation_35(online, scale * features.T, targets)
        return updated, jnp.isfinite(updated.correction).all()
