"""Decoding and conversion of still images."""

from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import imagesize
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.crop import check_pixel_range
from ccr_jax.errors import MALFORMED_DATA_ERRORS, InputError, wrap_input_errors

Image = NDArray[np.uint8]

_MAX_IMAGE_SIDE = 16384


def read_image(path: str | Path, colour: bool = False, upright: bool = True) -> Image:
    """Decode an image file to 8-bit pixels.

    Args:
        path: The image file.
        colour: Whether to return RGB instead of grey.
        upright: Whether to apply the EXIF orientation.

    Returns:
        A uint8 array of shape (H, W), or (H, W, 3) with `colour`.

    Raises:
        InputError: The file is unreadable, corrupt or too large.
    """
    with wrap_input_errors(path, "cannot read the image", cv2.error, *MALFORMED_DATA_ERRORS):
        content = Path(path).read_bytes()
        check_image_size(path, imagesize.get(BytesIO(content))[::-1], _MAX_IMAGE_SIDE)
        mode = cv2.IMREAD_ANYDEPTH | (cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE)
        mode |= 0 if upright else cv2.IMREAD_IGNORE_ORIENTATION
        image = cv2.imdecode(np.frombuffer(content, np.uint8), mode) if content else None
        if image is None:
            raise ValueError("it is damaged or of an unknown format")
        check_image_size(path, image.shape, _MAX_IMAGE_SIDE)
        if image.dtype == np.uint16:
            # Cameras store 10, 12 or 14 bits per pixel in the low bits of 16.
            depth = max(8, int(image.max()).bit_length())
            image = (image >> (depth + depth % 2 - 8)).astype(np.uint8)
        return np.asarray(image, np.uint8) if image.dtype == np.uint8 else convert_to_uint8(image)


def check_image_size(name: str | Path, shape: tuple[int, ...], max_side: int) -> None:
    if max(shape[:2]) > max_side:
        size = f"{shape[1]}x{shape[0]}"
        raise InputError(f"{name}: too large: {size} pixels, but the maximum side is {max_side}")


def convert_to_uint8(image: Any) -> Image:
    """Convert a grey, RGB or RGBA array, uint8 or float in [0, 1], to (H, W) or (H, W, 3) uint8."""
    pixels = np.asarray(image)
    has_valid_channels = pixels.ndim >= 2 and pixels.shape[2:] in {(), (1,), (3,), (4,)}
    if not has_valid_channels or min(pixels.shape[:2]) < 5:
        raise ValueError(f"expected grey (H, W) or RGB (H, W, 3) pixels, got shape {pixels.shape}")
    if pixels.dtype.kind == "f":
        check_pixel_range(pixels)
        pixels = np.rint(255 * np.nan_to_num(pixels).clip(0, 1)).astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise ValueError(
            f"pixels must be uint8, or float in [0, 1], got {pixels.dtype} up to {pixels.max()}"
        )
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]


def convert_to_grey(pixels: Image) -> Image:
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def convert_to_rgb(pixels: Image) -> Image:
    return pixels if pixels.ndim == 3 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))


def letterbox_image(pixels: NDArray, shape: tuple[int, ...]) -> Image:
    """Scale an image uniformly to fit (height, width), padding the right or bottom with black."""
    if pixels.shape[:2] == shape[:2]:
        return pixels
    scale = min(np.divide(shape[:2], pixels.shape[:2]))
    height, width = (max(1, round(scale * side)) for side in pixels.shape[:2])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    canvas = np.zeros((*shape[:2], *pixels.shape[2:]), np.uint8)
    canvas[:height, :width] = cv2.resize(pixels, (width, height), interpolation=method)
    return canvas
