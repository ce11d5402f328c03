"""The augmentation steps that closed-form and gradient training share."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.geometry.similarity import fit_similarity
from ccr_jax.core.scheme import Scheme
from ccr_jax.training.data import degradation

Example = tuple[NDArray, NDArray]
"""An image and its landmarks."""

_BLINK_PROBABILITY = 0.12


def mirror_face(image: NDArray, shape: NDArray, weights: NDArray, scheme: Scheme) -> tuple:
    mirrored = scheme.mirror_landmarks(shape, image.shape[1])
    return cv2.flip(image, 1), mirrored, weights[list(scheme.mirror or ())]


def sample_placement(shape: NDArray, target: NDArray, rng: Generator | None) -> tuple:
    """Return the 2x3 matrix that aligns `shape` with `target`, and the transformed shape.

    With `rng`, a random stretch and shear come first, to imitate other faces and small turns.
    """
    stretch, shear = (np.exp(rng.normal(0, 0.035)), rng.normal(0, 0.035)) if rng else (1.0, 0.0)
    distortion = np.array([[stretch, shear], [0, 1 / stretch]])
    transform = fit_similarity(target.astype(float), shape @ distortion.T).inverse()
    linear = np.array([[transform.a, -transform.b], [transform.b, transform.a]]) @ distortion
    return np.column_stack([linear, transform.shift]), shape @ linear.T + transform.shift


def warp_image(image: NDArray, matrix: NDArray, size: int) -> NDArray:
    """Warp uint8 pixels by a 2x3 `matrix` to a square of floats in [0, 1], with anti-aliasing."""
    factor = abs(np.linalg.det(matrix[:, :2])) ** -0.5
    if factor > 1.2:
        image = cv2.GaussianBlur(image, (0, 0), 0.3 * np.sqrt(factor**2 - 1))
    warped = cv2.warpAffine(image, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
    return warped.astype(np.float32) / 255


def sample_blink(image: NDArray, shape: NDArray, scheme: Scheme, rng: Generator) -> Example:
    """Sometimes close the eyes. Photos rarely show blinks, so a model would otherwise miss them."""
    is_blink = rng.random() < _BLINK_PROBABILITY
    return close_eyes(image, shape, scheme, rng.uniform(0.05, 0.6)) if is_blink else (image, shape)


def close_eyes(image: NDArray, landmarks: NDArray, scheme: Scheme, opening: float) -> Example:
    """Lower the upper lids of an upright face until the fraction `opening` of each eye remains."""
    landmarks = landmarks.copy()
    rows, columns = (np.array(axis) for axis in np.indices(image.shape, np.float32))
    for upper, lower in scheme.eyes:
        (left, _), *_, (right, _) = landmarks[list(upper)]
        xs = np.arange(max(int(left), 0), min(int(right) + 2, image.shape[1]))
        if not len(xs):
            continue
        top, bottom = (np.interp(xs, *landmarks[list(lid)].T) for lid in (upper, lower))
        shift = (1 - opening) * np.maximum(bottom - top, 0)
        # The lashes, just above the labelled edge, move with it; the skin above them stretches.
        skin, lashes = top - 0.45 * (right - left), top - 0.04 * (right - left) + shift
        rising = (rows[:, xs] - skin) / np.maximum(lashes - skin, 1e-3)
        falling = (bottom - rows[:, xs]) / np.maximum(bottom - lashes, 1e-3)
        rows[:, xs] -= shift * np.clip(np.minimum(rising, falling), 0, 1)
        inner = list(upper[1:-1])
        landmarks[inner, 1] += np.interp(landmarks[inner, 0], xs, shift)
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR), landmarks


def sample_patch(image: NDArray[np.uint8], size: int, rng: Generator) -> NDArray:
    """Return a small random square of a square image, rotated and resized to `size`."""
    side = round(len(image) * rng.uniform(0.1, 0.3))
    left, top = rng.integers(len(image) - side, size=2)
    patch = cv2.resize(image[top : top + side, left : left + side], (size, size))
    return np.rot90(patch, int(rng.integers(4))).astype(np.float32, order="C") / 255


def degrade_image(
    image: NDArray, shape: NDArray, rng: Generator, strength: float, other: NDArray | None = None
) -> NDArray[np.uint8]:
    """Apply random degradations, whose probabilities `strength` scales.

    Given an `other` image, most occluders are patches of it.
    """
    size = compute_face_size(shape)

    def is_drawn(probability: float) -> bool:
        return rng.random() < strength * probability

    def sample_position() -> NDArray:
        return shape.mean(0) + size * rng.uniform(-0.45, 0.45, 2)

    if is_drawn(0.3):
        texture, sides = degradation.sample_texture(rng, 32), size * rng.uniform(0.2, 0.6, 2)
        if other is not None and rng.random() < 0.6:
            texture = sample_patch(other, 32, rng)
        angle, is_oval = rng.uniform(0, 7), rng.random() < 0.5
        image = degradation.add_occluder(image, texture, sample_position(), sides, angle, is_oval)
    if is_drawn(0.3):
        softness, depth = size * np.exp(rng.uniform(-4.5, -1)), rng.uniform(0.3, 0.85)
        image = degradation.add_shadow(image, sample_position(), rng.uniform(0, 7), softness, depth)
    if is_drawn(0.5):
        image = degradation.adjust_exposure(image, *2 ** rng.uniform([-1.5, -0.7], [0.5, 0.7]))
    if is_drawn(0.2):
        image = degradation.add_motion_blur(image, size * rng.normal(0, 0.04, 2))
    elif is_drawn(0.3):
        image = degradation.reduce_resolution(image, max(1, size / rng.uniform(35, 75)))
    noise = rng.uniform(0, 0.015) if is_drawn(0.4) else 0
    quality = int(rng.integers(40, 90)) if is_drawn(0.3) else 100
    return degradation.simulate_sensor(image, rng, noise, quality)
