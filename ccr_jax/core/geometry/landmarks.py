"""The size and location of landmarks. Boxes are (left, top, right, bottom)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_face_size(landmarks: Any) -> Any:
    """Return the longer side of the bounding box of (N, 2) landmarks, in NumPy or JAX."""
    return (landmarks.max(0) - landmarks.min(0)).max()


def compute_box_centre(landmarks: Any) -> Any:
    return (landmarks.min(0) + landmarks.max(0)) / 2


def make_square_box(centre: NDArray, half_side: float) -> NDArray:
    return np.concatenate([centre - half_side, centre + half_side])


def is_nearby(first: NDArray, second: NDArray, max_distance: float) -> bool:
    """Whether two centroids are within `max_distance` times the larger face size."""
    distance = np.linalg.norm(first.mean(0) - second.mean(0))
    return bool(distance < max_distance * max(compute_face_size(first), compute_face_size(second)))


def is_inside(landmarks: NDArray, box: NDArray | None) -> bool:
    """Whether the centroid lies in `box`. None is the whole plane."""
    centre = landmarks.mean(0)
    return box is None or bool((box[:2] <= centre).all() and (centre <= box[2:]).all())
