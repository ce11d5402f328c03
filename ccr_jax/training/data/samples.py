"""Augmented training images of upright faces, all of one size."""

import tempfile
import threading
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ccr_jax.concurrency import CORE_COUNT
from ccr_jax.core.geometry.landmarks import compute_box_centre, compute_face_size, make_square_box
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.scheme import Scheme
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.errors import wrap_input_errors
from ccr_jax.training.data import augmentation
from ccr_jax.training.data.shapes import impute_shapes

_IMAGE_SIDE = 1.9  # In face sizes.


class DiskImages:
    """Square grey images in a temporary file, so that memory does not grow with their number."""

    def __init__(self, count: int, side: int) -> None:
        self._count, self._side, self._lock = count, side, threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  The finaliser closes it.
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._count

    def __setitem__(self, index: int, image: NDArray[np.uint8]) -> None:
        with self._lock, wrap_input_errors(tempfile.gettempdir(), "cannot store training images"):
            self._file.seek(int(index) * self._side**2)
            self._file.write(image.tobytes())

    def __getitem__(self, indices: slice) -> NDArray[np.uint8]:
        first, last, _ = indices.indices(self._count)
        with self._lock:
            self._file.seek(first * self._side**2)
            content = self._file.read((last - first) * self._side**2)
        return np.frombuffer(content, np.uint8).reshape(-1, self._side, self._side)


class Samples(NamedTuple):
    """Square grey images, their complete landmarks, and each point's weight."""

    images: Any
    landmarks: Any
    weights: Any

    def first(self, count: int) -> "Samples":
        """Return the first `count` samples, in memory."""
        return Samples(self.images[:count], self.landmarks[:count], self.weights[:count])


def make_samples(
    faces: Sequence[LabelledFace],
    shape_model: ShapeModel,
    scheme: Scheme,
    count: int,
    strength: float,
    rng: np.random.Generator,
    shuffle: bool = True,
    scale: float = 1.25,
) -> Samples:
    """Draw augmented images evenly from labelled faces.

    Args:
        faces: The sources.
        shape_model: Aligns each face, and imputes its missing points, whose weights are 0.
        scheme: If it has a mirror, half of the images are mirrored.
        count: The number of images.
        strength: Scales the probability of each degradation. At 0, only mirroring is applied.
        rng: The source of randomness.
        shuffle: If false, the images are in the order of `faces`.
        scale: Image pixels per crop pixel. Above 1, resampling twice loses no detail.

    Returns:
        The samples, whose images are in a temporary file. `first(count)` loads them.
    """
    labels, mean = np.stack([face.landmarks for face in faces]), np.asarray(shape_model.mean)
    shapes = np.asarray(impute_shapes(shape_model, labels))
    side = round(_IMAGE_SIDE * scale * compute_face_size(mean))
    target = scale * (mean - compute_box_centre(mean)) + (side - 1) / 2
    landmarks, weights = np.empty((count, *mean.shape), "f"), np.empty((count, len(mean)), "f")
    samples = Samples(DiskImages(count, side), landmarks, weights)

    def augment_face(index: int, rows: NDArray, rng: np.random.Generator) -> None:
        face = *_crop_context(faces[index].read(), shapes[index]), np.isfinite(labels[index, :, 0])
        variants = [face, augmentation.mirror_face(*face, scheme) if scheme.mirror else face]
        for number, row in enumerate(rows, index):
            image, shape, weights[row] = variants[number % 2]
            matrix, shape = augmentation.sample_placement(shape, target, rng if strength else None)
            image = augmentation.warp_image(image, matrix, side)
            if strength:
                image, shape = augmentation.sample_blink(image, shape, scheme, rng)
            samples.images[row] = augmentation.degrade_image(image, shape, rng, strength)
            landmarks[row] = shape

    make_order: Any = rng.permutation if shuffle else np.arange
    indices = make_order(len(faces))[:count]
    rows = np.array_split(make_order(count), len(indices))
    with ThreadPoolExecutor(CORE_COUNT) as pool:
        jobs = pool.map(augment_face, indices, rows, rng.spawn(len(indices)))
        list(tqdm(jobs, "augmenting", len(indices), leave=False, disable=None))
    return samples


def _crop_context(image: NDArray[np.uint8], shape: NDArray) -> tuple[NDArray[np.uint8], NDArray]:
    """Return the part of a photo that a sample can show, and the shape in that part."""
    box = make_square_box(shape.mean(0), _IMAGE_SIDE * compute_face_size(shape))
    left, top, right, bottom = np.clip(box, 0, np.tile(image.shape[::-1], 2) - 1).astype(int)
    return image[top : bottom + 1, left : right + 1], shape - np.array([left, top], shape.dtype)
