"""Cascaded regression (Eq. 4): each stage reads features at the shape, and corrects the shape."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.backend import einsum, matmul, matvec
from ccr_jax.core.features.extraction import CropFeatures, FeatureProjection, Features
from ccr_jax.core.features.feature_map import Linearisation
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.pytree import static, tagged_pytree
from ccr_jax.core.regression.continuous import DisplacementStatistics

Basis = Float[Array, "coordinates parameters"]


@tagged_pytree("affine")
class Affine:
    """An affine map of all points' features."""

    matrix: Float[Array, "features outputs"]
    offset: Float[Array, " outputs"]

    def __call__(self, features: Features) -> Float[Array, " outputs"]:
        return matvec("fo,f->o", self.matrix, features.ravel()) + self.offset

    def apply_linearised(self, linearised: Linearisation, basis: Basis) -> Array:
        """Return the outputs' D = [x, J], with J chained to the parameters of `basis` (Eq. 33)."""
        blocks = self.matrix.reshape(*linearised.shape[1:], -1)
        mapped = einsum("ank,nko->nao", linearised, blocks)
        jacobian = matmul(mapped[:, 1:].reshape(len(basis), -1).T, basis)
        return jnp.column_stack([mapped[:, 0].sum(0) + self.offset, jacobian])

    def take_leading(self, count: int) -> "Affine":
        return jax.tree.map(lambda outputs: outputs[..., :count], self)


@tagged_pytree("stage")
class Stage:
    """One regressor, which predicts a shape's displacement from the truth along `basis`."""

    reduction: FeatureProjection
    regressor: Affine
    basis: Basis

    def subtract_displacement(self, shape: Points, displacement: Array) -> Points:
        return shape - matvec("cp,p->c", self.basis, displacement).reshape(shape.shape)


@tagged_pytree("level")
class Level(Stage):
    """A stage that is trained by continuous regression, and can be updated online.

    Attributes:
        projection: Maps features to the adapted space, which is whitened so that the training V
            is I. Any leading outputs also form such a space.
        displacements: The statistics for which the level was trained.
        step: The step of the central difference in crop pixels, or None for `jax.jvp`.
    """

    projection: Affine
    displacements: DisplacementStatistics
    step: float | None = static()


def run_cascade(
    stages: tuple[Any, ...], crop: CropFeatures, shape: Points, online: tuple[Any, ...] = ()
) -> tuple[Points, list[Features], Array]:
    """Apply Eq. 4 once per stage, within one crop.

    Args:
        stages: The `Stage` or `Level` objects, in order.
        crop: The field that they read.
        shape: The start, in crop coordinates.
        online: Per level, the update rule's state, whose `correction` is added to the regressor.

    Returns:
        The shape, each stage's features, and the last stage's uncorrected displacement.
    """
    stage_features = []
    for index, stage in enumerate(stages):
        stage_features.append(features := stage.reduction.compute_features(crop, shape))
        displacement = uncorrected = stage.regressor(features)
        if online:
            correction = online[index].correction
            whitened = stage.projection.take_leading(correction.shape[1])(features)
            displacement += matvec("pa,a->p", correction, whitened)
        shape = stage.subtract_displacement(shape, displacement)
    return shape, stage_features, uncorrected
