"""The probability that a fit is correct, from a linear SVM on the cascade's features."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.backend import matmul
from ccr_jax.core.features.extraction import COMPONENT_COLUMNS, Features
from ccr_jax.core.geometry.shape_model import RIGID_COUNT, ShapeModel
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.pytree import tagged_pytree

_EVIDENCE_LEVEL_COUNT = 2


@tagged_pytree("confidence_classifier")
class ConfidenceClassifier:
    """The calibrated SVM.

    Attributes:
        update_threshold: A frame updates the regressors only if its confidence exceeds this.
        loss_threshold: At or below this confidence, the face is lost.
    """

    weights: Float[Array, " evidence"]
    bias: Float[Array, ""]
    update_threshold: Float[Array, ""]
    loss_threshold: Float[Array, ""]

    def __call__(self, evidence: Float[Array, " evidence"]) -> Float[Array, ""]:
        return jnp.nan_to_num(jax.nn.sigmoid(matmul(self.weights, evidence) + self.bias))


def select_components(level_features: list[Features]) -> list[Array]:
    """Return the descriptor components of the last levels, which describe a face's appearance."""
    return [features[:, COMPONENT_COLUMNS] for features in level_features[-_EVIDENCE_LEVEL_COUNT:]]


def compute_evidence(
    shape_model: ShapeModel, shape: Points, level_features: list[Features], displacement: Array
) -> Float[Array, " evidence"]:
    """Return the SVM's input: components, the shape's Mahalanobis norm and `displacement`'s norms.

    `displacement` must exclude the online correction, or a wrong fit that the regressor had
    adapted to would confirm itself.
    """
    components = select_components(level_features)
    mahalanobis = shape_model.encode_shape(shape)[RIGID_COUNT:] ** 2 / shape_model.variances
    rigid, non_rigid = displacement[:RIGID_COUNT], displacement[RIGID_COUNT:]
    norms = jnp.stack([mahalanobis.mean(), (rigid**2).sum(), (non_rigid**2).sum()])
    energies = jnp.concatenate([norms, *((part**2).sum(1) for part in components)])
    return jnp.concatenate([*(part.ravel() for part in components), jnp.log(energies + 1e-3)])
