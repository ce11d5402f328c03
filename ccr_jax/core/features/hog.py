"""Histograms of oriented gradients, differentiable in the pixels and in the points."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ccr_jax.core.backend import fusion_barrier
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.pytree import static, tagged_pytree

Histograms = Float[Array, "rows columns orientations"]

_EPSILON = 1e-4  # Keeps square roots differentiable on constant patches.
_PADDING_PER_OCTAVE = 2


@tagged_pytree("hog")
class Hog:
    """One shared field of histograms, sampled on a grid of cells around each point.

    Attributes:
        crop_size: The side of the crop.
        orientations: Bins over the full circle, so gradients are signed.
        cells: Cells along each side of a descriptor.
        octaves: The number of scales. At scale s, cells are 4 * 2**s pixels apart.
        contrast_floor: Descriptors with less contrast are not scaled up to unit length.
    """

    crop_size: int = static(default=130)
    orientations: int = static(default=8)
    cells: int = static(default=4)
    octaves: int = static(default=3)
    contrast_floor: float = static(default=0.02)

    def field(self, crop: Float[Array, "size size"]) -> tuple[Histograms, ...]:
        """Return the square roots of the pooled histograms per octave, padded at coarse octaves."""
        octaves = [fusion_barrier(lambda: _pool_bins(self._bin_gradients(crop)), crop[0, 0])]
        while len(octaves) < self.octaves:
            octaves.append(_downsample_bins(octaves[-1]))
        return tuple(
            fusion_barrier(partial(_compress_bins, bins, octave, crop[0, 0]), crop[0, 0])
            for octave, bins in enumerate(octaves)
        )

    @partial(jax.jit, static_argnames="scale")
    def describe(self, field: tuple[Histograms, ...], points: Points, scale: int) -> Array:
        """Interpolate every second histogram of a window around each point, and normalise."""
        bins, side, padding = field[scale], 2 * self.cells, _PADDING_PER_OCTAVE * scale
        corners = (points - 0.5) / 2 ** (scale + 1) + (padding - self.cells + 0.5)
        corners = jnp.clip(corners, 0, len(bins) - side + 1)
        low = jnp.clip(corners.astype(jnp.int32), 0, len(bins) - side)
        wx, wy = (corners - low.astype(points.dtype)).T[..., None, None, None]

        def slice_window(corner: Array) -> Histograms:
            start, shape = (corner[1], corner[0], jnp.int32(0)), (side, side, self.orientations)
            return lax.dynamic_slice(bins, start, shape, allow_negative_indices=False)

        def interpolate_cells() -> Array:
            taps = jax.vmap(slice_window)(low).reshape(len(low), self.cells, 2, self.cells, 2, -1)
            upper = (1 - wx) * taps[:, :, 0, :, 0] + wx * taps[:, :, 0, :, 1]
            lower = (1 - wx) * taps[:, :, 1, :, 0] + wx * taps[:, :, 1, :, 1]
            return (1 - wy) * upper + wy * lower

        cells = fusion_barrier(interpolate_cells, points[0, 0]).reshape(len(points), -1)
        floor = self.contrast_floor**2 * cells.shape[1]
        return cells * lax.rsqrt((cells**2).sum(1, keepdims=True) + floor)

    def _bin_gradients(self, crop: Float[Array, "size size"]) -> Histograms:
        """Divide each gradient between its two nearest orientations, without an arctangent."""
        dx = (crop[1:-1, 2:] - crop[1:-1, :-2])[..., None]
        dy = (crop[2:, 1:-1] - crop[:-2, 1:-1])[..., None]
        angles = np.arange(self.orientations, dtype=crop.dtype) * (2 * np.pi / self.orientations)
        projected = dx * np.cos(angles)[None, None] + dy * np.sin(angles)[None, None]
        cutoff, magnitude = float(np.cos(angles[1])), jnp.sqrt(dx**2 + dy**2 + _EPSILON**2)
        return jnp.maximum(projected - cutoff * magnitude, 0) / (1 - cutoff)


def _pool_bins(bins: Histograms) -> Histograms:
    rows = bins[:-1:2] + bins[1::2]
    return (rows[:, :-1:2] + rows[:, 1::2]) / 4


def _downsample_bins(bins: Histograms) -> Histograms:
    """Halve each side by pooling, then blur slightly."""
    padding = ((1, 1), (1, 1), (0, 0))
    pooled = fusion_barrier(lambda: jnp.pad(_pool_bins(bins), padding), bins[0, 0, 0])
    rows = pooled[:-2] + 6 * pooled[1:-1] + pooled[2:]
    return (rows[:, :-2] + 6 * rows[:, 1:-1] + rows[:, 2:]) / 64


def _compress_bins(bins: Histograms, octave: int, dependency: Array) -> Histograms:
    roots = fusion_barrier(lambda: jnp.sqrt(bins + _EPSILON) - _EPSILON**0.5, dependency)
    return jnp.pad(roots, [(_PADDING_PER_OCTAVE * octave,) * 2] * 2 + [(0, 0)])
