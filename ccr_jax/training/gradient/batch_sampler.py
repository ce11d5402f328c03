"""The batches of gradient training: two newly augmented crops of each face."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.geometry.shape_model import RIGID_COUNT, ShapeModel
from ccr_jax.core.geometry.similarity import Similarity
from ccr_jax.core.scheme import Scheme
from ccr_jax.training.data import augmentation
from ccr_jax.training.data.negatives import make_negative
from ccr_jax.training.data.samples import Samples
from ccr_jax.training.settings import LearningSettings

_NEGATIVE_PROBABILITY, _TRUNCATION_PROBABILITY = 0.05, 0.05
_MISALIGNMENT_STD = np.array([0.08, 0.14, 0.055, 0.055])  # Log scale, roll, shift in face sizes.
_START_MODE_COUNT, _START_STD = 12, 0.6
_KNOT_COUNT, _CENTRE_KNOT_STD, _KNOT_STD = 5, 0.035, 0.012  # The deviations are in face sizes.


class TrainingBatch(NamedTuple):
    """Arrays with leading axes (faces, 2). A negative crop has weights of 0.

    The `starts` are independent of the `truth`, so that they leak nothing to the fit.
    """

    crops: NDArray[np.uint8]
    starts: NDArray[np.float32]
    truth: NDArray[np.float32]
    weights: NDArray[np.float32]


class BatchSampler:
    """Draws deformed, misaligned and degraded crops of unaugmented `samples`."""

    def __init__(
        self, samples: Samples, shape_model: ShapeModel, scheme: Scheme, settings: LearningSettings
    ) -> None:
        self._samples, self._scheme, self._settings = samples, scheme, settings
        self._mean, self._size = np.asarray(shape_model.mean), settings.crop_size
        self._face_size = compute_face_size(self._mean)
        modes = np.asarray(shape_model.basis)[:, RIGID_COUNT:] * np.sqrt(shape_model.variances)
        self._modes = _START_STD * modes[:, :_START_MODE_COUNT]
        self._knots = np.linspace(0, self._size - 1, _KNOT_COUNT, dtype=np.float32)
        self._pixels = np.arange(self._size, dtype=np.float32)
        self._pixel_basis = self._evaluate_basis(self._pixels)
        # Faces with many missing labels, such as profiles, are drawn less often.
        self._cumulative_weights = np.cumsum(samples.weights.mean(1) ** 2)

    def sample_batch(self, face_count: int, rng: Generator) -> TrainingBatch:
        draws = rng.uniform(0, self._cumulative_weights[-1], face_count)
        indices = np.searchsorted(self._cumulative_weights, draws).tolist()
        pairs = [self._sample_pair(index, rng) for index in indices]
        crops, truth, weights = map(np.array, zip(*pairs, strict=True))
        offsets = rng.standard_normal((face_count, 2, self._modes.shape[1])) @ self._modes.T
        starts = self._mean + offsets.reshape(truth.shape)
        return TrainingBatch(crops, *(part.astype(np.float32) for part in (starts, truth, weights)))

    def _sample_pair(self, index: int, rng: Generator) -> tuple:
        image = self._read_image(index)
        shape, weights = self._samples.landmarks[index], self._samples.weights[index]
        if rng.random() < _NEGATIVE_PROBABILITY:
            negatives = [self._sample_negative(image, shape, rng) for _ in range(2)]
            return negatives, [self._mean] * 2, [0 * weights] * 2
        if self._scheme.mirror and rng.random() < 0.5:
            image, shape, weights = augmentation.mirror_face(image, shape, weights, self._scheme)
        image, shape = augmentation.sample_blink(image, shape, self._scheme, rng)
        crops, shapes = zip(*(self._sample_crop(image, shape, rng) for _ in range(2)), strict=True)
        return crops, shapes, [np.maximum(weights, self._settings.imputed_weight)] * 2

    def _sample_crop(self, image: NDArray, shape: NDArray, rng: Generator) -> augmentation.Example:
        severity = min(rng.lognormal(np.log(0.6), 0.6), 2.0)
        log_scale, roll, *shift = rng.normal(0, severity * _MISALIGNMENT_STD)
        a, b = np.exp(log_scale) * np.cos(roll), np.exp(log_scale) * np.sin(roll)
        misalign = Similarity(a, b, self._face_size * np.array(shift) + self._size / 2)
        target = misalign(self._mean - self._size / 2)
        matrix, shape = augmentation.sample_placement(shape, target, rng)
        crop, shape = self._deform_image(image, matrix, shape, rng)
        crop = self._degrade_crop(crop, shape, rng)
        if rng.random() < _TRUNCATION_PROBABILITY:  # The frame's edge, whose pixels are replicated.
            view, edge = np.rot90(crop, int(rng.integers(4))), rng.integers(self._size * 2 // 5)
            view[:edge] = view[edge]
        return crop, shape

    def _deform_image(
        self, image: NDArray, matrix: NDArray, shape: NDArray, rng: Generator
    ) -> tuple:
        """Warp by `matrix` and a smooth random field. Moving the centre imitates a head turn."""
        knots = rng.normal(0, _KNOT_STD * self._face_size, (2, _KNOT_COUNT, _KNOT_COUNT))
        centre = _KNOT_COUNT // 2
        knots[:, centre, centre] += rng.normal(0, _CENTRE_KNOT_STD * self._face_size, 2)
        dx, dy = self._pixel_basis @ knots.astype(np.float32) @ self._pixel_basis.T
        grid = cv2.merge([dx + self._pixels[None], dy + self._pixels[:, None]])
        sources = cv2.transform(grid, cv2.invertAffineTransform(matrix))
        crop = cv2.remap(image, sources, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        deformed = shape
        for _ in range(3):  # Invert the field by fixed-point iteration.
            x_basis, y_basis = self._evaluate_basis(deformed.T)
            deformed = shape - ((y_basis @ knots) * x_basis).sum(-1).T
        return crop.astype(np.float32) / 255, deformed

    def _evaluate_basis(self, positions: NDArray) -> NDArray:
        return np.exp(-(((positions[..., None] - self._knots) / self._knots[1]) ** 2))

    def _degrade_crop(self, crop: NDArray, shape: NDArray, rng: Generator) -> NDArray:
        other = self._read_image(int(rng.integers(len(self._cumulative_weights))))
        return augmentation.degrade_image(crop, shape, rng, self._settings.augmentation, other)

    def _sample_negative(self, image: NDArray, shape: NDArray, rng: Generator) -> NDArray:
        """Return a negative, or a small patch of a face, as in a detector's false boxes."""
        if rng.random() < 0.5:
            return make_negative(self._sample_crop(image, shape, rng)[0], self._mean, rng)
        patch = augmentation.sample_patch(image, self._size, rng)
        return self._degrade_crop(patch, self._mean, rng)

    def _read_image(self, index: int) -> NDArray:
        return self._samples.images[index : index + 1][0]
