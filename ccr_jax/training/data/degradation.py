"""Photometric degradations: lighting, blur, occlusion, noise and compression.

Images are float32 in [0, 1]. Lengths are in pixels.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray


def add_shadow(
    image: NDArray, point: NDArray, angle: float, softness: float, depth: float
) -> NDArray:
    """Darken one side of a line through `point` by the fraction `depth`."""
    height, width = image.shape
    x = (np.cos(angle) / softness * (np.arange(width) - point[0])).astype(np.float32)
    y = (np.sin(angle) / softness * (np.arange(height) - point[1])).astype(np.float32)
    return image * (1 - np.float32(depth / 2) * (1 + np.tanh(x[None] + y[:, None])))


def adjust_exposure(image: NDArray, gain: float, gamma: float) -> NDArray:
    return np.minimum(np.float32(gain) * image ** np.float32(gamma), 1)


def add_motion_blur(image: NDArray, motion: NDArray) -> NDArray:
    """Blur along the vector `motion`, with a centred kernel so that landmarks do not move."""
    radius = int(np.abs(motion).max() / 2) + 1
    path = radius + np.linspace(-0.5, 0.5, 4 * radius)[:, None] * motion
    weights = np.maximum(1 - np.abs(path[..., None] - np.arange(2 * radius + 1)), 0)
    kernel = weights[:, 1].T @ weights[:, 0]
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def reduce_resolution(image: NDArray, factor: float) -> NDArray:
    """Downsample by `factor`, then upsample to the original size."""
    size = [round(side / factor) for side in image.shape[::-1]]
    return cv2.resize(cv2.resize(image, size, interpolation=cv2.INTER_AREA), image.shape[::-1])


def sample_texture(rng: Generator, size: int) -> NDArray:
    """Return a square of smooth noise, with random brightness, contrast and frequency."""
    resolution = rng.integers(2, 16, 2).tolist()
    noise = rng.uniform(0.1, 0.9) + rng.uniform(0, 0.25) * rng.standard_normal(resolution)
    return cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC).clip(0, 1).astype("f")


def add_occluder(
    image: NDArray, texture: NDArray, centre: NDArray, sides: NDArray, angle: float, is_oval: bool
) -> NDArray:
    """Composite a rectangle or an ellipse of `texture` over the image."""
    size, alpha = len(texture), np.ones_like(texture)
    if is_oval:
        axis = np.linspace(-1, 1, size)
        alpha[np.hypot(axis[None], axis[:, None]) >= 1] = 0
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * sides / size
    matrix = np.column_stack([linear, centre - linear.sum(1) * size / 2])
    alpha, layer = (cv2.warpAffine(x, matrix, image.shape[::-1]) for x in (alpha, alpha * texture))
    return np.asarray(image * (1 - alpha) + layer, np.float32)


def simulate_sensor(image: NDArray, rng: Generator, noise: float, quality: int) -> NDArray:
    """Add Gaussian noise, quantise to uint8 and, below a `quality` of 100, compress as JPEG."""
    if noise:
        image = image + np.float32(noise) * rng.standard_normal(image.shape, np.float32)
    pixels = np.clip(255 * image + 0.5, 0, 255).astype(np.uint8)
    if quality >= 100:
        return pixels
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.uint8)
