"""Localisation of faces in one image: each detector box is fitted, and accepted by confidence."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cv2
import jax
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.detection.initialiser import Detector, validate_boxes
from ccr_jax.core.detection.search_windows import SearchWindow, list_due_windows, make_local_window
from ccr_jax.core.geometry.landmarks import compute_face_size, is_inside, is_nearby
from ccr_jax.core.model import Model
from ccr_jax.io.images import Image
from ccr_jax.tracking.dlib_detector import detect_with_scores, sample_window
from ccr_jax.tracking.fitting import align_mean_shape, fit_starts, get_shape_in_box
from ccr_jax.tracking.results import Fit

Shapes = Sequence[NDArray]
Phase = tuple[int, int]
"""The `frame_index` and `max_interval` of `list_due_windows`."""


class FaceLocaliser:
    """Finds and fits faces. A custom `detector` always receives the whole, unmodified image.

    `penalty_slope` is one of the score penalty slopes of `DetectionSettings`. In each method,
    `known` holds the landmarks of faces that must not be found again.
    """

    def __init__(self, model: Model, detector: Detector | None, penalty_slope: float) -> None:
        self._model, self._detector, self._penalty_slope = model, detector, penalty_slope
        self._settings, self.uses_dlib = model.detection, detector is None and model.finds_faces

    def search_image(
        self, image: Image, count: int, known: Shapes, region: NDArray | None, phase: Phase = (0, 1)
    ) -> list[Fit]:
        """Return the faces whose centres are in `region`, the largest first.

        Only the searches that are due at `phase` run, until `count` clear faces are found.
        """
        searches: Iterable[list[Fit]] = []
        if self.uses_dlib:
            box = get_search_box(image, region)
            windows = list_due_windows(box, self._settings, *phase)
            search = partial(self.search_window, image, known=known)
            searches = map(search, windows)
            if phase[0] and len(windows) > 1:  # A face is unlikely, so all will have to run.
                with ThreadPoolExecutor(len(windows)) as pool:
                    searches = pool.map(search, windows)
        elif self._detector is not None:
            searches = [fit_starts(self._model, image, self._get_starts(self._detector(image)))]
        found: list[Fit] = []
        for fits in searches:
            allowed = [fit for fit in fits if is_inside(fit.landmarks, region)]
            found = self._suppress_duplicates(found + allowed, known)
            if sum(map(self.is_clear, found)) >= count:
                break
        return sorted(found, key=lambda fit: -_compute_prominence(fit, image.shape))

    def search_nearby(self, image: Image, last: NDArray, known: Shapes) -> list[Fit]:
        """Return the faces around the landmarks `last`, the most confident first."""
        start, roll = jax.device_get(align_mean_shape(self._model, last))
        fits = list(filter(self.is_clear, fit_starts(self._model, image, [start])))
        if self.uses_dlib:
            window = make_local_window(last.mean(0), float(compute_face_size(last)), roll)
            fits += self.search_window(image, window, known)
        fits = self._suppress_duplicates(fits, known)
        distance = self._model.tracking.recovery_distance
        return [fit for fit in fits if is_nearby(fit.landmarks, last, distance)]

    def fit_selected(self, image: Image, start: NDArray) -> list[Fit]:
        """Return the face, if any, that a user selected with a shape that may be too large."""
        centre = start.mean(0)
        fits = fit_starts(self._model, image, [centre + s * (start - centre) for s in (1, 0.7)])
        fits = self._suppress_duplicates(fits + self.search_nearby(image, start, ()), ())
        return [fit for fit in fits if self.is_duplicate(fit.landmarks, [start])][:1]

    def search_window(
        self, image: Image, window: SearchWindow, known: Shapes, min_score: float = -np.inf
    ) -> list[Fit]:
        """Return the new faces in dlib's boxes. A lower score requires a higher confidence."""
        settings, fits = self._settings, []
        pixels = sample_window(image, window)
        boxes, scores = detect_with_scores(pixels, settings.min_detector_score)
        for shape, score in zip(self._get_starts(boxes), scores, strict=True):
            start = cv2.transform(shape[None], window.compute_matrix())[0]
            is_known = any(is_nearby(start, other, settings.known_box_distance) for other in known)
            if score > min_score and not is_known:
                odds = np.exp(self._penalty_slope * (score - settings.trusted_detector_score))
                candidates = fit_starts(self._model, image, [start])
                fits += [fit for fit in candidates if fit.confidence > 1 / (1 + odds)]
        return self._suppress_duplicates(fits, known)

    def is_clear(self, fit: Fit) -> bool:
        return fit.confidence > self._settings.clear_confidence

    def is_duplicate(self, landmarks: NDArray, known: Shapes) -> bool:
        return any(is_nearby(landmarks, x, self._settings.duplicate_distance) for x in known)

    def _get_starts(self, boxes: NDArray) -> list[NDArray]:
        return [get_shape_in_box(self._model, box) for box in validate_boxes(boxes)]

    def _suppress_duplicates(self, fits: Iterable[Fit], known: Shapes) -> list[Fit]:
        """Apply non-maximum suppression to the fits that exceed `start_confidence`."""
        shapes, kept = list(known), []
        for fit in sorted(fits, key=lambda fit: -fit.confidence):
            is_confident = fit.confidence > self._settings.start_confidence
            if is_confident and not self.is_duplicate(fit.landmarks, shapes):
                shapes.append(fit.landmarks)
                kept.append(fit)
        return kept


def get_search_box(image: NDArray, region: NDArray | None = None) -> NDArray:
    """Return the box of `image` that can show a face whose centre is in `region`."""
    if region is None:
        return np.array([0, 0, *image.shape[::-1]], float)
    margin = (region[2:] - region[:2]).min() / 2
    return np.clip(region + margin * np.array([-1, -1, 1, 1]), 0, np.tile(image.shape[::-1], 2))


def _compute_prominence(fit: Fit, image_shape: tuple[int, ...]) -> float:
    """Return the size of the face's visible part, reduced by up to half for low confidence."""
    visible = np.ptp(np.clip(fit.landmarks, 0, image_shape[::-1]), axis=0)
    return float(np.sqrt(visible.prod())) * max(fit.confidence**4, 0.5)
