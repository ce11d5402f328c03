"""The records that label readers return, and their validation."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccr_jax.errors import InputError

_MIN_ASPECT_RATIO = 0.005  # Of a shape's minor axis to its major axis.


class Annotation(NamedTuple):
    """One labelled object. `size` is the image's (width, height), if the file states it."""

    image: Path
    landmarks: NDArray[np.float32]
    size: tuple[int, int] | None = None


class AnnotationFile(NamedTuple):
    """A file's objects and point names, and whether its coordinates ignore EXIF orientation."""

    objects: list[Annotation]
    point_names: list[str]
    ignores_orientation: bool


def validate_landmarks(landmarks: NDArray[np.float32]) -> NDArray[np.float32]:
    """Set both coordinates of each missing point to NaN. Collinear points raise `ValueError`."""
    is_labelled = np.isfinite(landmarks.sum(1))
    if len(points := landmarks[is_labelled]) >= 3:
        major, minor = np.linalg.svd(points - points.mean(0), compute_uv=False)
        if minor > _MIN_ASPECT_RATIO * major:
            return np.where(is_labelled[:, None], landmarks, np.nan)
    raise ValueError("the points do not span an area")


def check_point_count(path: Path | str, landmarks: NDArray, expected: int) -> None:
    if (count := landmarks.shape[-2]) != expected:
        raise InputError(f"{path}: it has {count} points where {expected} are expected")
