"""The statistics of frame-to-frame motion, from which Algorithm 1 starts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator
from numpy.typing import NDArray

from ccr_jax.core.backend import matmul
from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.geometry.shape_model import RIGID_COUNT, ShapeModel
from ccr_jax.core.regression.continuous import DisplacementStatistics
from ccr_jax.core.scheme import Scheme
from ccr_jax.runtime.sharding import pad_rows

_FRAME_GAPS, _BLOCK_SIZE = (1, 2, 3), 512
_MODE_VARIANCE_FRACTION = 0.04  # Of each mode's variance across faces, between nearby frames.


def estimate_motion(
    shape_model: ShapeModel, tracks: Sequence[NDArray]
) -> DisplacementStatistics | None:
    """Measure the parameter differences between frames 1, 2 and 3 steps apart (section 7.2).

    Each track is (frames, N, 2) with NaN gaps, and has the same weight whatever its length.
    Reversed video is equally plausible, so the mean is zero. Return None if there is no such pair.
    """
    moments = []
    for track in tracks:
        before = np.concatenate([track[:-gap] for gap in _FRAME_GAPS])
        after = np.concatenate([track[gap:] for gap in _FRAME_GAPS])
        # Blocks of one size avoid a compilation for each video length.
        padded = pad_rows((before, after), _BLOCK_SIZE)
        blocks = (array.reshape(-1, _BLOCK_SIZE, *array.shape[1:]) for array in padded)
        parts = [np.asarray(part) for part in map(partial(_subtract_shapes, shape_model), *blocks)]
        differences = np.reshape(parts, (-1, shape_model.basis.shape[1]))[: len(before)]
        if len(differences := differences[np.isfinite(differences).all(1)]):
            moments.append(differences.T @ differences / len(differences))
    if not moments:
        return None
    return DisplacementStatistics(jnp.zeros(len(moments[0])), jnp.asarray(np.mean(moments, 0)))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0))
def _subtract_shapes(shape_model: ShapeModel, before: Array, after: Array) -> Array:
    to_crop = shape_model.estimate_transform(before).inverse()
    return matmul((to_crop(before) - to_crop(after)).ravel(), shape_model.basis)


def make_default_motion(shape_model: ShapeModel, scheme: Scheme) -> DisplacementStatistics:
    """Return non-rigid motion for training without video: part of each mode, and expressions."""
    variances = jnp.pad(_MODE_VARIANCE_FRACTION * shape_model.variances, (RIGID_COUNT, 0))
    covariance = jnp.diag(variances)
    for expression in scheme.expressions:
        shifts = np.zeros(shape_model.mean.shape, np.float32)
        shifts[list(expression), 1] = list(expression.values())
        direction = matmul(shifts.ravel() * compute_face_size(shape_model.mean), shape_model.basis)
        covariance += jnp.outer(direction, direction)
    return DisplacementStatistics(jnp.zeros(len(covariance)), covariance)


@jax.jit
def widen_motion(
    shape_model: ShapeModel, motion: DisplacementStatistics, gain: float, jolt: float
) -> DisplacementStatistics:
    """Multiply the covariance by `gain`, and add rigid motion of `jolt` face sizes.

    Recorded faces mostly move slowly, but the first level must also correct the rare jump.
    """
    variance = len(shape_model.mean) * (jolt * compute_face_size(shape_model.mean)) ** 2
    rigid = jnp.pad(variance * jnp.array([1, 1, 0.2, 0.2]), (0, len(motion.mean) - RIGID_COUNT))
    return DisplacementStatistics(motion.mean, gain * motion.covariance + jnp.diag(rigid))


def sample_displacements(motion: DisplacementStatistics, size: Any, rng: Generator) -> NDArray:
    mean, covariance = (np.asarray(x, float) for x in (motion.mean, motion.covariance))
    return rng.multivariate_normal(mean, covariance, size, check_valid="ignore").astype(np.float32)


def perturb_shapes(
    shape_model: ShapeModel, shapes: NDArray, motion: DisplacementStatistics, rng: Generator
) -> NDArray[np.float32]:
    """Displace each of `shapes` by a draw from `motion`."""
    displacements = sample_displacements(motion, len(shapes), rng)
    return np.asarray(_displace_shapes(shape_model, shapes, displacements))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0))
def _displace_shapes(shape_model: ShapeModel, shape: Array, displacement: Array) -> Array:
    to_frame = shape_model.estimate_transform(shape)
    offsets = shape_model.decode_shape(displacement) - shape_model.mean
    return to_frame(to_frame.inverse()(shape) + offsets)
