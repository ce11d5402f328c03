"""The interface of a feature map, and the Jacobians of its descriptors."""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.geometry.similarity import Points

Descriptors = Float[Array, "points features"]
Linearisation = Float[Array, "3 points features"]
"""Descriptors, then their derivatives by each point's own x and y.

A descriptor depends on no other point, so these are all the non-zero blocks of J.
"""


class FeatureMap(Protocol):
    """A pytree that computes a field once per crop, and descriptors of points in that field."""

    @property
    def crop_size(self) -> int:
        """The side of the square crop that `field` takes."""

    def field(self, crop: Float[Array, "size size"]) -> Any:
        """Return any pytree of arrays, computed from pixels in [0, 1]."""

    def describe(self, field: Any, points: Points, scale: int) -> Descriptors:
        """Return one descriptor per point. Scale 0 is the finest; higher ones have more context."""


def linearise_descriptors(
    describe: Callable[[Points], Descriptors], points: Points, step: float | None
) -> Linearisation:
    """Return the Taylor expansion of Eq. 6 at `points`.

    The derivatives are central differences over `step` pixels (Eq. 7), or exact if `step` is None.
    """
    axes = jnp.broadcast_to(jnp.eye(2, dtype=points.dtype)[:, None], (2, *points.shape))
    if step is None:
        values, gradients = jax.vmap(lambda axis: jax.jvp(describe, (points,), (axis,)))(axes)
        return jnp.concatenate([values[:1], gradients])
    offsets = jnp.concatenate([jnp.zeros_like(axes[:1]), step * axes, -step * axes])
    samples = jax.vmap(describe)(points[None] + offsets)
    return jnp.concatenate([samples[:1], (samples[1:3] - samples[3:]) / (2 * step)])
