"""The paper's features (section 7.2): a block of unsigned gradient histograms at each point."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from ccr_jax.core.backend import fusion_barrier
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.pytree import static, tagged_pytree

_EPSILON = 1e-4


@tagged_pytree("block_hog")
class BlockHog:
    """Cells of `cell_size` pixels, pooled once for all points. Scale s has a stride of 2**s."""

    crop_size: int = static(default=130)
    orientations: int = static(default=9)
    cells: int = static(default=4)
    cell_size: int = static(default=6)

    def field(self, crop: Float[Array, "size size"]) -> Float[Array, "rows columns orientations"]:
        """Return the histogram of the cell whose top left corner is at each pixel."""

        def bin_gradients() -> Array:
            dx, dy = crop[1:-1, 2:] - crop[1:-1, :-2], crop[2:, 1:-1] - crop[:-2, 1:-1]
            angle = jnp.arctan2(dy, dx + _EPSILON**2) * (self.orientations / np.pi)
            offsets = angle[..., None] - jnp.arange(self.orientations, dtype=crop.dtype)[None, None]
            proximity = abs(offsets % self.orientations - self.orientations / 2)
            weights = jnp.maximum(proximity + 1 - self.orientations / 2, 0)
            return jnp.sqrt(dx**2 + dy**2 + _EPSILON**2)[..., None] * weights

        def pool_bins(bins: Array, axis: int) -> Array:
            length = bins.shape[axis] - self.cell_size + 1
            parts = [lax.slice_in_dim(bins, n, n + length, 1, axis) for n in range(self.cell_size)]
            return sum(parts[1:], parts[0])

        bins = fusion_barrier(bin_gradients, crop[0, 0])
        for axis in (0, 1):
            bins = fusion_barrier(partial(pool_bins, bins, axis), crop[0, 0])
        return bins

    @partial(jax.jit, static_argnames="scale")
    def describe(self, field: Array, points: Points, scale: int) -> Float[Array, "points features"]:
        """Return each block's bilinearly interpolated cells, at unit length."""
        offsets = (np.arange(self.cells) - (self.cells - 1) / 2) * self.cell_size * 2**scale
        offsets = (offsets - (self.cell_size + 1) / 2).astype(points.dtype)
        corners = jnp.clip(points.T[:, :, None] + offsets[None, None], 0, len(field) - 1)
        (left, top) = low = jnp.clip(corners.astype(jnp.int32), 0, len(field) - 2)
        wx, wy = corners - low.astype(points.dtype)
        wx, wy = wx[:, None, :, None], wy[:, :, None, None]

        def sample_row(y: Array) -> Array:
            a, b = (field[y[:, :, None], x[:, None, :]] for x in (left, left + 1))
            return (1 - wx) * a + wx * b

        x0 = points[0, 0]
        block = fusion_barrier(lambda: (1 - wy) * sample_row(top) + wy * sample_row(top + 1), x0)
        block = block.reshape(len(points), -1)
        return block * lax.rsqrt((block**2).sum(1, keepdims=True) + 1e-2)
