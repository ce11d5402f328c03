"""Closed-form training as one pure, differentiable function."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ccr_jax.core.features.extraction import extract_crop_features
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.model import Model
from ccr_jax.core.regression import continuous
from ccr_jax.core.regression.cascade import Level
from ccr_jax.core.regression.continuous import Covariances, Regulariser
from ccr_jax.training.closed_form.least_squares import make_input_space


@jax.jit
def refit(model: Model, images: Any, landmarks: Any, ridge: float = 0.03) -> Model:
    """Solve every level's regressor again (Eq. 21). Gradients reach the feature map.

    Args:
        model: Provides the feature map, and everything that is not solved again.
        images: Grey pixels (faces, H, W).
        landmarks: (faces, N, 2).
        ridge: As a fraction of the features' mean variance.

    Returns:
        The model with new regressors. Each adapted space keeps its directions, and is whitened
        again. The shape model, components, statistics, confidence and initialiser are unchanged.
    """

    @jax.checkpoint
    def linearise_face(face: tuple[Array, Array]) -> list[Array]:
        crop, truth = extract_crop_features(model.feature_map, model.shape_model, *face)
        weights = jnp.ones_like(truth[:, 0])
        return [x.reduction.linearise_features(crop, truth, x.step, weights) for x in model.levels]

    levels = []
    # A loop on every platform, so that the backward pass holds one face's activations at a time.
    for index, linearised in enumerate(jax.lax.map(linearise_face, (images, landmarks))):
        moments = continuous.compute_feature_moments(linearised)
        statistics, level = _merge_statistics(model.levels[index:]), model.levels[index]
        covariances = continuous.compute_covariances(moments, statistics)
        levels.append(refit_level(model.shape_model, level, covariances, Regulariser(ridge)))
    return replace(model, levels=tuple(levels))


def refit_level(
    shape_model: ShapeModel, level: Level, covariances: Covariances, regulariser: Regulariser
) -> Level:
    """Return `level` with a new regressor, and its adapted space whitened again."""
    inputs = make_input_space(shape_model, covariances[0], regulariser)
    regressor = inputs.fit_regressor(level.basis, covariances[1])
    projection = inputs.whiten_outputs(inputs.from_affine(level.projection))
    return replace(level, regressor=regressor, projection=projection)


def _merge_statistics(levels: tuple[Level, ...]) -> continuous.DisplacementStatistics:
    """Return the first level's coordinate statistics, with the modes that later ones correct."""
    statistics = levels[0].displacements.apply_matrix(levels[0].basis)
    count = levels[0].basis.shape[1]
    for later in levels[1:]:
        if later.basis.shape[1] > count:
            extra = later.displacements.apply_matrix(later.basis.at[:, :count].set(0))
            statistics, count = jax.tree.map(jnp.add, statistics, extra), later.basis.shape[1]
    return statistics
