"""Negative examples: images without a face where one is expected."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.training.data import degradation


def make_negative(pixels: NDArray, landmarks: NDArray, rng: np.random.Generator) -> NDArray:
    """Rotate, displace, cover or replace the face at `landmarks`."""
    side, image = len(pixels), pixels.astype(np.float32) / 255
    texture, kind = degradation.sample_texture(rng, side), rng.integers(7)
    if kind == 0:
        image = np.rot90(image, int(rng.integers(1, 4)))
    elif kind <= 2:
        image = np.roll(image, rng.integers(side // 3, 2 * side // 3, 2).tolist(), (0, 1))
        image = np.rot90(image, int(rng.integers(4)))
    elif kind == 3:
        sides = compute_face_size(landmarks) * rng.uniform(0.9, 1.5, 2)
        image = degradation.add_occluder(image, texture, landmarks.mean(0), sides, 0, is_oval=True)
    elif kind == 4:
        image = 0.5 + (texture - 0.5) * rng.random() ** 2
    else:
        image = _draw_clutter(texture, rng)
    return degradation.simulate_sensor(image, rng, 0.1 * rng.random() ** 6, 100)


def _draw_clutter(image: NDArray, rng: np.random.Generator) -> NDArray:
    """Draw sharp-edged ellipses on `image`, to imitate lettering and furniture."""
    for _ in range(rng.integers(5, 40)):
        centre, axes = rng.integers(0, len(image), 2), len(image) * rng.uniform(0.1, 0.6, 2) ** 2
        thickness = int(rng.choice([cv2.FILLED, cv2.FILLED, 2, 5]))
        ellipse = (centre.tolist(), axes.tolist(), rng.uniform(0, 180))
        cv2.ellipse(image, ellipse, rng.random(), thickness)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 3))
