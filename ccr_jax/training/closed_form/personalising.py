"""Closed-form update of a model with a few labelled frames of one person."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ccr_jax.core.backend import map_rows, matmul
from ccr_jax.core.features.extraction import extract_crop_features
from ccr_jax.core.model import Model
from ccr_jax.core.regression.adaptation import make_lesson
from ccr_jax.core.regression.cascade import Affine, Level
from ccr_jax.core.regression.continuous import solve_regressor
from ccr_jax.core.scheme import Scheme
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.defaults import DEFAULT_PERSONAL_WEIGHT
from ccr_jax.errors import SettingError, check_minimum
from ccr_jax.training.data.samples import Samples, make_samples

_SAMPLE_MULTIPLE, _AUGMENTATION = 96, 0.5


def personalise(
    model: Model, faces: Sequence[LabelledFace], weight: float = DEFAULT_PERSONAL_WEIGHT
) -> Model:
    """Add labelled frames to a model's training set, within each level's adapted space.

    Args:
        model: The generic model.
        faces: Labelled frames of one person.
        weight: The total weight of the frames, as a multiple of the training set's.

    Returns:
        A new model.
    """
    check_minimum(0, weight=weight)
    if {face.landmarks.shape for face in faces} != {(model.point_count, 2)}:
        raise SettingError(f"faces must be one or more faces of {model.point_count} points each")
    count, rng = len(faces) + -len(faces) % _SAMPLE_MULTIPLE, np.random.default_rng(0)
    samples = make_samples(faces, model.shape_model, Scheme(), count, _AUGMENTATION, rng)
    return replace(model, levels=_update_levels(model, samples.first(count), weight))


@jax.jit
def _update_levels(model: Model, samples: Samples, weight: float) -> tuple[Level, ...]:
    def compute_terms(sample: Samples) -> list[tuple[Array, ...]]:
        """Return, per level, one image's D B D' and (M - R D B) D'."""
        crop, shape = extract_crop_features(model.feature_map, model.shape_model, *sample[:2])
        terms = []
        for level in model.levels:
            moments = weight * level.displacements.compute_moments()
            lesson = make_lesson(level, crop, shape, sample.weights, moments, 1.0)
            data = lesson.data
            zero = jnp.zeros((level.basis.shape[1], len(lesson.data)), shape.dtype)
            factors = matmul(data, moments), lesson.residual(zero)
            terms.append(tuple(matmul(factor, data.T) for factor in factors))
        return terms

    def update_level(level: Level, means: tuple[Array, ...]) -> Level:
        covariance = jnp.eye(len(means[0]), dtype=means[0].dtype) + means[0]
        correction = _compose_affine(level.projection, solve_regressor(covariance, means[1]))
        # A triangular whitening preserves the span of any leading outputs.
        whitening = jnp.linalg.inv(jnp.linalg.cholesky(covariance))
        regressor = jax.tree.map(jnp.add, level.regressor, correction)
        projection = _compose_affine(level.projection, whitening)
        return replace(level, regressor=regressor, projection=projection)

    means = jax.tree.map(lambda leaf: leaf.mean(0), map_rows(compute_terms, samples))
    return tuple(map(update_level, model.levels, means))


def _compose_affine(affine: Affine, matrix: Array) -> Affine:
    return jax.tree.map(lambda part: matmul(part, matrix.T), affine)
