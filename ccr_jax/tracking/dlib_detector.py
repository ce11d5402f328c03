"""dlib's HOG face detector."""

import copy
import threading
from functools import cache
from typing import Any

import cv2
import dlib
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.detection.search_windows import MIN_SEARCH_SIDE, SearchWindow
from ccr_jax.core.detection.settings import DetectionSettings
from ccr_jax.io.images import Image
from ccr_jax.runtime.cache import load_or_compute

_MAX_PHOTO_SIDE = 1200

_thread_state, _lock = threading.local(), threading.Lock()


def detect(image: Image) -> NDArray[np.float32]:
    """Detect upright faces of at least 80 pixels, at a threshold that admits false boxes.

    Args:
        image: Grey uint8 pixels.

    Returns:
        Boxes (left, top, right, bottom), in descending order of score.
    """
    return detect_with_scores(image, DetectionSettings.min_detector_score)[0]


def detect_in_photo(image: Image) -> NDArray[np.float32]:
    """`detect` for training photos, which are enlarged if tiny and reduced if huge."""
    limits = MIN_SEARCH_SIDE / min(image.shape), _MAX_PHOTO_SIDE / max(image.shape)
    scale = float(np.clip(1, *limits))
    resized = cv2.resize(image, None, None, scale, scale, cv2.INTER_AREA)
    return detect(np.asarray(resized)) / np.float32(scale)


def detect_with_scores(image: Image, min_score: float) -> tuple[NDArray[np.float32], list[float]]:
    # A detector is not thread-safe, and copying one is much faster than constructing one.
    if not hasattr(_thread_state, "detector"):
        with _lock:
            _thread_state.detector = copy.deepcopy(_load_detector())
    boxes, scores, _ = _thread_state.detector.run(np.ascontiguousarray(image), 0, min_score)
    corners = [(box.left(), box.top(), box.right(), box.bottom()) for box in boxes]
    return np.array(corners, np.float32).reshape(-1, 4), list(scores)


def sample_window(image: NDArray, window: SearchWindow) -> Image:
    matrix = window.compute_matrix()
    while np.hypot(*matrix[0, :2]) >= 2:
        image, matrix = cv2.pyrDown(image), matrix / 2
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, matrix, window.size, None, flags, cv2.BORDER_REPLICATE))


@cache
def _load_detector() -> Any:
    return load_or_compute(f"detector {dlib.__version__}", dlib.get_frontal_face_detector)
