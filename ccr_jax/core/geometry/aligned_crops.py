"""Crops in which the landmarks match a template."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Shaped

from ccr_jax.core.geometry.crop import as_frame, sample_crop
from ccr_jax.core.geometry.similarity import Points, Similarity, fit_similarity


@partial(jax.jit, static_argnames="size")
def crop_faces(
    frames: Shaped[Any, "frames height width *channels"],
    landmarks: Float[Any, "frames points 2"],
    template: Points,
    size: int | tuple[int, int],
    centre_on: Float[Any, " points"] | None = None,
) -> Shaped[Array, "frames rows columns *channels"]:
    """Warp each frame by the similarity that aligns its landmarks with `template`.

    Args:
        frames: Grey or colour, uint8 or float in [0, 1]. The border is replicated.
        landmarks: One shape per frame. NaN landmarks give a black crop.
        template: The landmarks' target positions in the crop. NaN points are not fitted.
        size: The crop's side, or its (width, height).
        centre_on: Weights of the points whose mean must coincide with the template's, such as the
            mouth's. All fitted points still determine the scale and the angle.

    Returns:
        One crop per frame, with the dtype and channels of `frames`.

    >>> triangle = jnp.array([[2.0, 2.0], [6.0, 2.0], [4.0, 6.0]])
    >>> crop_faces(jnp.ones((1, 32, 32)), 3 * triangle[None], triangle, (10, 8)).shape
    (1, 8, 10)
    """
    width, height = (size, size) if isinstance(size, int) else size
    weights = jnp.isfinite(template).all(1).astype(landmarks.dtype)
    template = jnp.nan_to_num(template).astype(landmarks.dtype)

    def crop_frame(frame: Array, shape: Points) -> Array:
        has_face = jnp.isfinite(shape).all()
        shape = jnp.where(has_face, shape, template)
        to_frame = fit_similarity(template, shape, weights)
        if centre_on is not None:
            residual = jnp.average(shape - to_frame(template), 0, centre_on)
            to_frame = Similarity(to_frame.a, to_frame.b, to_frame.shift + residual)

        def crop_channel(pixels: Array) -> Array:
            return sample_crop(as_frame(pixels), to_frame, max(width, height))[:height, :width]

        warp = crop_channel if frame.ndim == 2 else jax.vmap(crop_channel, in_axes=2, out_axes=2)
        return jnp.where(has_face, warp(frame), 0)

    crops = jax.vmap(crop_frame)(frames, landmarks)
    return (jnp.rint(255 * crops) if frames.dtype == jnp.uint8 else crops).astype(frames.dtype)
