"""Similarity transforms of the plane. NumPy inputs stay in NumPy, which is faster on the host."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float

from ccr_jax.core.pytree import tagged_pytree

Points = Float[Array, "points 2"]


def rotate_90(points: Float[Any, "... 2"]) -> Float[Any, "... 2"]:
    """Map (x, y) to (-y, x), which is clockwise on screen."""
    return points[..., ::-1] * np.array([-1, 1], points.dtype, ndmin=points.ndim)


@tagged_pytree("similarity")
class Similarity:
    """The map p -> a p + b rotate_90(p) + shift.

    It is applied without a matrix product, which a GPU or TPU would round to a few digits.
    """

    a: Float[Any, ""]
    b: Float[Any, ""]
    shift: Float[Any, "2"]

    def __call__(self, points: Float[Any, "... 2"]) -> Float[Any, "... 2"]:
        shift = self.shift.reshape(*[1] * (points.ndim - 1), 2)
        return self.a * points + self.b * rotate_90(points) + shift

    @property
    def scale(self) -> Float[Any, ""]:
        squared = self.a**2 + self.b**2
        return squared.__array_namespace__().sqrt(squared)

    def compose(self, inner: "Similarity") -> "Similarity":
        """Return the transform that applies `inner`, and then this one."""
        a, b = self.a * inner.a - self.b * inner.b, self.a * inner.b + self.b * inner.a
        return Similarity(a, b, self(inner.shift))

    def inverse(self) -> "Similarity":
        norm = self.a**2 + self.b**2
        a, b = self.a / norm, -self.b / norm
        return Similarity(a, b, -a * self.shift - b * rotate_90(self.shift))


def fit_similarity(source: Any, target: Any, weights: Any = None) -> Similarity:
    """Return the similarity that maps `source` (N, 2) to `target` in weighted least squares."""
    weights = np.ones(len(source), source.dtype) if weights is None else weights
    weights = (weights / weights.sum())[:, None]
    source_centre, target_centre = (weights * source).sum(0), (weights * target).sum(0)
    source, target = source - source_centre[None], target - target_centre[None]
    variance = (weights * source**2).sum()
    a = (weights * source * target).sum() / variance
    b = (weights * rotate_90(source) * target).sum() / variance
    return Similarity(a, b, target_centre - a * source_centre - b * rotate_90(source_centre))
