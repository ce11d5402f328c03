"""The loss of gradient training."""

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from ccr_jax.core.features.extraction import CropFeatures
from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.geometry.similarity import Points, Similarity
from ccr_jax.core.regression.cascade import run_cascade
from ccr_jax.training.gradient.batch_sampler import TrainingBatch
from ccr_jax.training.gradient.trainable_model import LOST_LOGIT_COLUMN, TrainableModel
from ccr_jax.training.settings import LearningSettings

_NEIGHBOUR_COUNT, _MAX_PROXIMITY = 3, 2.5


def compute_loss(
    model: TrainableModel, shape_model: ShapeModel, settings: LearningSettings, batch: TrainingBatch
) -> tuple[Array, Array]:
    """Return the loss, and the mean error after the last pass, both in crop pixels.

    A coarse pass precedes fine passes that share one regressor, so the loss is that of a converged
    fit. `LearningSettings` describes its terms. Close neighbours, such as the eyelids and the lips,
    have the largest weights in the neighbour term.
    """
    mean, network = shape_model.mean, model.network
    fine, coarse = (model.make_stage(mean, scale) for scale in (0, 1))
    spacing = _compute_norm(mean[:, None] - mean[None])
    neighbours = jnp.argsort(spacing, 1)[:, 1 : 1 + _NEIGHBOUR_COUNT]
    spacing = jnp.take_along_axis(spacing, neighbours, 1)
    proximity = jnp.minimum(spacing.mean() / spacing, _MAX_PROXIMITY) ** 2
    differences = jnp.eye(len(mean))[:, None] - jax.nn.one_hot(neighbours, len(mean))
    limit = settings.lost_error_threshold * compute_face_size(mean)

    def compute_crop_loss(pixels: Array, shape: Points, truth: Points, weights: Array) -> tuple:
        identity, loss = Similarity(jnp.ones(()), jnp.zeros(()), jnp.zeros(2)), jnp.zeros(())
        crop = CropFeatures(network, network.field(pixels.astype(mean.dtype) / 255), identity)
        for index, pass_weight in enumerate(settings.pass_weights):
            stages = (fine if index else coarse,)
            shape, (features,), _ = run_cascade(stages, crop, lax.stop_gradient(shape))
            distances = _compute_norm(error := shape - truth)
            lost = jnp.where(weights > 0, jnp.minimum(lax.stop_gradient(distances) / limit, 1), 1)
            entropy = optax.sigmoid_binary_cross_entropy(features[:, LOST_LOGIT_COLUMN], lost)
            loss += pass_weight * (weights * distances + settings.lost_weight * entropy).mean()
        pair_weights = proximity * jnp.minimum(weights[:, None], weights[neighbours])
        pair_errors = _compute_norm(jnp.einsum("nkm,ma->nka", differences, error))
        loss += settings.neighbour_weight * (pair_weights * pair_errors).mean()
        to_model = shape_model.estimate_transform(truth).inverse()
        return loss, to_model(shape) - to_model(truth)

    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
    losses, errors = jax.vmap(compute_crop_loss)(*flat)
    inconsistency = (batch.weights[:, 0] * _compute_norm(errors[::2] - errors[1::2])).mean()
    mean_error = (flat.weights * _compute_norm(errors)).sum() / (flat.weights.sum() + 1e-6)
    return losses.mean() + settings.consistency * inconsistency, mean_error


def _compute_norm(vectors: Array) -> Array:
    """Return the Euclidean norm over the last axis, smoothed at 0."""
    return jnp.sqrt((vectors**2).sum(-1) + 0.01)
