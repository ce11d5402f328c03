"""Synthetic video with exact labels, made by warping a labelled still."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.training.data import degradation

PORTRAIT = Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")
"""The public-domain US Navy portrait of Grace Hopper that matplotlib ships."""

_OCCLUDER_PERIOD = 60


@dataclass(frozen=True)
class Scene:
    """The effects in an animation. At `speed` 1, the face moves about 1% of its size per frame."""

    speed: float = 1.0
    changing_light: bool = False
    motion_blur: bool = False
    occluder: bool = False


SCENES = {
    "calm": Scene(),
    "light": Scene(changing_light=True),
    "hard": Scene(speed=4.0, motion_blur=True, occluder=True),
}


def animate(
    image: NDArray[np.uint8],
    landmarks: NDArray,
    scene: Scene,
    frames: int,
    seed: int,
    size: tuple[int, int] = (480, 360),
) -> Iterator[tuple[NDArray[np.uint8], NDArray]]:
    """Animate a still by random homographies.

    Args:
        image: Grey pixels.
        landmarks: (N, 2), in `image`.
        scene: One of `SCENES`.
        frames: The number of frames.
        seed: The seed of the motion and the degradations.
        size: The frames' (width, height).

    Returns:
        An iterator of grey frames, each with its exact landmarks.
    """
    rng = np.random.default_rng(seed)
    face_size, source_size = min(size) * rng.uniform(0.25, 0.4), compute_face_size(landmarks)
    source: NDArray = image.astype(np.float32) / 255
    if source_size > face_size:
        source = cv2.GaussianBlur(source, (0, 0), 0.4 * source_size / face_size)
    to_unit = _make_affine(np.eye(2) / source_size, -landmarks.mean(0) / source_size)

    def sample_waves(count: int, speed: float) -> NDArray:
        rates = speed * rng.uniform(0.015, 0.06, (3, count))
        phases = np.arange(frames + 1)[:, None, None] * rates + rng.uniform(0, 7, (3, count))
        return np.sin(phases).mean(1)

    warps = [_make_homography(w, face_size, size) @ to_unit for w in sample_waves(8, scene.speed)]
    shapes = [cv2.perspectiveTransform(landmarks[None].astype(float), warp)[0] for warp in warps]
    lights, light_angle = sample_waves(5, 2), rng.uniform(0, 7)
    texture, sides = degradation.sample_texture(rng, 64), face_size * rng.uniform(0.25, 0.55, 2)
    heading, offset = rng.uniform(0, 7), face_size * rng.uniform(-0.25, 0.25, 2)

    for index in range(frames):
        frame = cv2.warpPerspective(source, warps[index], size, borderMode=cv2.BORDER_REPLICATE)
        centre = shapes[index].mean(0)
        if scene.changing_light:
            rotation, position, depth, gain, gamma = lights[index]
            point, angle = centre + 0.5 * face_size * position, light_angle + 2 * rotation
            softness, darkening = 0.08 * face_size, 0.55 + 0.4 * depth
            frame = degradation.add_shadow(frame, point, angle, softness, darkening)
            frame = degradation.adjust_exposure(frame, 0.8 * 2.5**gain, 2**gamma)
        if scene.motion_blur:
            frame = degradation.add_motion_blur(frame, shapes[index + 1].mean(0) - centre)
        if scene.occluder:
            distance = 2.6 * face_size * (index / _OCCLUDER_PERIOD % 1 - 0.5)
            point = centre + offset + distance * np.array([np.cos(heading), np.sin(heading)])
            frame = degradation.add_occluder(frame, texture, point, sides, heading, seed % 2 == 0)
        yield degradation.simulate_sensor(frame, rng, noise=0.01, quality=70), shapes[index]


def _make_affine(linear: NDArray, shift: NDArray) -> NDArray:
    return np.vstack([np.column_stack([linear, shift]), [0, 0, 1]])


def _make_homography(parameters: NDArray, face_size: float, size: tuple[int, int]) -> NDArray:
    """Map a face of unit size into the frame. The eight `parameters` are in [-1, 1]."""
    shift, (roll, scale, stretch, shear), tilt = parameters[:2], parameters[2:6], parameters[6:]
    cos, sin = np.cos(0.45 * roll), np.sin(0.45 * roll)
    linear = np.array([[cos, -sin], [sin, cos]]) @ [[1.12**stretch, 0.08 * shear], [0, 1]]
    centre = np.array(size) / 2 + 0.7 * face_size * shift
    affine = _make_affine(face_size * 1.3**scale * linear, centre)
    return affine @ np.vstack([np.eye(3)[:2], [*0.15 * tilt, 1]])
