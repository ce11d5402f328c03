"""The parameters that gradient descent optimises."""

from dataclasses import replace
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Float

from ccr_jax.core.backend import matmul, matvec
from ccr_jax.core.features.convolutional import STEM_STRIDE, ConvFeatureMap, ConvLayer
from ccr_jax.core.features.extraction import FeatureProjection
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.model import Model
from ccr_jax.core.pytree import tagged_pytree
from ccr_jax.core.regression.cascade import Affine, Level, Stage
from ccr_jax.training.settings import LearningSettings

LOST_LOGIT_COLUMN = 2
"""A point's first two features predict its displacement, and the third whether it is lost."""

_PIXELS_PER_UNIT = (2.0, 4.0)  # Per scale.
_WEIGHT_GAIN, _POSITION_GAIN = 0.015, 0.25  # These reduce the effective learning rates.


@tagged_pytree("trainable_model")
class TrainableModel:
    """The network and, per scale, a regressor. Saved progress depends on the leaf order."""

    network: ConvFeatureMap
    weights: tuple[Float[Array, "points features+2 coordinates"], ...]

    def make_stage(self, mean: Points, scale: int) -> Stage:
        """Each point's own predicted displacement, plus a correction from all points' features."""
        point_count, width, coordinate_count = self.weights[scale].shape
        direct = jnp.einsum("nm,ka->nkma", jnp.eye(point_count), jnp.eye(width, 2))
        gains = _WEIGHT_GAIN * jnp.where(jnp.arange(width) < width - 2, 1, _POSITION_GAIN)
        matrix = direct.reshape(point_count, width, -1) + gains[None, :, None] * self.weights[scale]
        matrix = _PIXELS_PER_UNIT[scale] * matrix.reshape(-1, coordinate_count)
        identity = jnp.broadcast_to(jnp.eye(width - 2), (point_count, width - 2, width - 2))
        projection = FeatureProjection(identity, jnp.pad(mean, ((0, 0), (width - 2, 0))), scale)
        regressor = Affine(matrix, jnp.zeros(coordinate_count))
        return Stage(projection, regressor, jnp.eye(coordinate_count))

    def export_regressors(self, model: Model) -> Model:
        """Return `model`, whose levels must keep all of the features, with these regressors."""

        def convert_level(level: Level) -> Level:
            stage = self.make_stage(model.shape_model.mean, (own := level.reduction).scale)
            inverse = jax.vmap(block_diag, (0, None))(jnp.linalg.inv(own.components), jnp.eye(2))
            blocks = stage.regressor.matrix.reshape(*own.centre.shape, -1)
            matrix = matmul(inverse.mT, blocks).reshape(own.centre.size, -1)
            centre = matvec("nkl,nl->nk", inverse, own.centre)
            offset = stage.regressor(centre - stage.reduction.centre)
            regressor = Affine(matmul(matrix, level.basis), matmul(offset, level.basis))
            return replace(level, regressor=regressor)

        return replace(model, levels=tuple(map(convert_level, model.levels)))


def init_trainable_model(settings: LearningSettings, point_count: int, seed: int) -> TrainableModel:
    rng = np.random.default_rng(seed)

    def sample_weights(gain: float, fan_in: int, *shape: int) -> Array:
        return jnp.asarray(rng.normal(0, gain / fan_in**0.5, shape), jnp.float32)

    def init_layer(side: int, inputs: int, outputs: int) -> ConvLayer:
        fan_in, gain = side**2 * inputs, 0.5 if side == 3 and inputs == outputs else 1.4
        return ConvLayer(sample_weights(gain, fan_in, fan_in, outputs), jnp.zeros(outputs))

    def init_block(*widths: int) -> tuple[ConvLayer, ...]:
        return tuple(init_layer(3, *pair) for pair in pairwise(widths))

    (fine, middle, coarse, up), size = settings.widths, (point_count, settings.features)
    encoder = (
        init_block(*fine),
        (init_layer(2, fine[-1], middle[0]), *init_block(*middle)),
        (init_layer(2, middle[-1], coarse[0]), *init_block(*coarse)),
    )
    readouts = tuple(sample_weights(0.3, n, *size, n) for n in (up[-1], coarse[-1]))
    stem = init_layer(2 * STEM_STRIDE, 1, fine[0])
    upsampler = init_layer(1, coarse[-1], 4 * middle[-1])
    decoder = init_block(middle[-1], *up)
    shape = (point_count, settings.features + 2, 2 * point_count)
    network = ConvFeatureMap(stem, encoder, upsampler, decoder, readouts, settings.crop_size)
    return TrainableModel(network, tuple(jnp.zeros(shape) for _ in _PIXELS_PER_UNIT))
