"""Sampling of an upright square crop from a frame."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Shaped

from ccr_jax.core.control_flow import batched_cond
from ccr_jax.core.geometry.similarity import Similarity
from ccr_jax.core.pytree import tagged_pytree

_SUPERSAMPLING_SCALE = 3.5


@tagged_pytree("frame")
class Frame:
    """One frame inside a buffer, which is read in place so that a scan never copies it.

    The pixels are `buffer[row, start:]` in row-major order, and `size` is (width, height). The
    size is traced, so one compiled function serves every resolution.
    """

    buffer: Shaped[Any, "rows pixels"]
    row: Int[ArrayLike, ""]
    start: Int[ArrayLike, ""]
    size: Int[Any, "2"]


def as_frame(image: Any) -> Frame:
    """Wrap a grey image. A `Frame` is returned unchanged."""
    if isinstance(image, Frame):
        return image
    check_grey(image, ("height", "width"))
    return Frame(jnp.asarray(image).reshape(1, -1), 0, 0, jnp.array(image.shape[::-1], jnp.int32))


def check_grey(pixels: Any, axes: tuple[str, ...]) -> None:
    """Raise a `ValueError` unless `pixels` are grey, uint8 or floating-point, and have `axes`."""
    if pixels.ndim != len(axes) or pixels.shape[-1] <= 4 or 0 in pixels.shape[-2:]:
        raise ValueError(f"expected grey pixels of shape ({', '.join(axes)}), got {pixels.shape}")
    if pixels.dtype != jnp.uint8 and not jnp.issubdtype(pixels.dtype, jnp.floating):
        raise ValueError(f"pixels must be uint8, or float in [0, 1], got {pixels.dtype}")


def check_pixel_range(image: Any) -> None:
    """Raise a `ValueError` if float pixels (H, W, ...) are on another scale than [0, 1].

    It tests the means of blocks, so that noise may exceed the range. Traced pixels are not tested.
    """
    if image.dtype != np.uint8 and not isinstance(image, jax.core.Tracer):
        pixels = np.asarray(image, np.float32)
        height, width = (side - side % min(side, 8) for side in pixels.shape[:2])
        blocks = pixels[:height, :width].reshape(
            -(-height // 8), min(height, 8), -(-width // 8), -1
        )
        if ((means := blocks.mean((1, 3))) < -0.2).any() or (means > 2).any():
            limits = f"[{np.nanmin(pixels):.3g}, {np.nanmax(pixels):.3g}]"
            raise ValueError(f"float pixels must be in [0, 1], got {limits}")


def sample_crop(frame: Frame, to_frame: Similarity, size: int) -> Float[Array, "size size"]:
    """Sample the frame at `to_frame` of each crop pixel, as values in [0, 1].

    The frame's border is replicated. To limit aliasing, a pixel's four taps spread over its
    footprint as the scale grows, and there are sixteen above `_SUPERSAMPLING_SCALE`.
    """
    scale, shift = to_frame.scale, to_frame.shift
    sample = partial(_sample_bilinear, frame, to_frame, size=size)

    def supersample() -> Array:
        offsets = scale / 4 * jnp.array([[-1, -1], [-1, 1], [1, -1], [1, 1]], shift.dtype)
        a, b, c, d = (sample(shift + offset, scale / 2) for offset in offsets)
        return (a + b + c + d) / 4

    return batched_cond(scale > _SUPERSAMPLING_SCALE, supersample, lambda: sample(shift, scale))


@partial(jax.jit, static_argnames="size")
def _sample_bilinear(
    frame: Frame, to_frame: Similarity, shift: Array, footprint: Array, size: int
) -> Array:
    """Interpolate between pixels that are about half of `footprint` apart."""
    dtype = shift.dtype
    stride = jnp.maximum(jnp.floor(footprint / 2 + 0.75), 1)
    column, row = jnp.arange(size, dtype=dtype)[None], jnp.arange(size, dtype=dtype)[:, None]

    def compute_taps(offsets: Array, axis: int) -> tuple[Array, Array, Array]:
        # The integer part is added last, so that rounding is invariant to translation.
        origin = jnp.floor(shift[axis])
        position = offsets + (shift[axis] - origin)
        low = jnp.floor(position - (stride - 1) / 2)
        # Clamping integers keeps even a NaN position inside the buffer.
        first, last = (low + origin).astype(jnp.int32), frame.size[axis] - 1
        second = first + stride.astype(jnp.int32)
        return jnp.clip(first, 0, last), jnp.clip(second, 0, last), (position - low) / stride

    def gather_pixels(x: Array, y: Array) -> Array:
        # The row is a separate index, because a flat one would overflow on a long 4K video.
        pixels = frame.buffer.at[frame.row, frame.start + y * frame.size[0] + x]
        return pixels.get(mode="promise_in_bounds", wrap_negative_indices=False).astype(dtype)

    x0, x1, wx = compute_taps(to_frame.a * column - to_frame.b * row, 0)
    y0, y1, wy = compute_taps(to_frame.b * column + to_frame.a * row, 1)
    upper, lower = ((1 - wx) * gather_pixels(x0, y) + wx * gather_pixels(x1, y) for y in (y0, y1))
    return ((1 - wy) * upper + wy * lower) / (255 if frame.buffer.dtype == jnp.uint8 else 1)
