"""The results of automatic tracking."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.head_pose import estimate_head_pose
from ccr_jax.core.model import Model
from ccr_jax.core.scheme import Scheme


class Fit(NamedTuple):
    """One frame's `StepOutput` on the host, with a normalised appearance."""

    landmarks: NDArray[np.float32]
    confidence: float
    appearance: NDArray[np.float32]
    readouts: Mapping[str, NDArray]


class Face(NamedTuple):
    """One face in one frame or image.

    Attributes:
        face_id: Counts from 0, and is constant while the face is tracked.
        landmarks: (N, 2), as (x, y) in 0-based pixels of the upright frame.
        confidence: The probability that the landmarks are correct.
        pose: (Tx, Ty, Tz, Rx, Ry, Rz) in millimetres and radians, as OpenFace defines them.
            NaN if the model has no 3-D head.
        readouts: The value of each of the model's readouts, by name.
        scheme: The model's, which defines the measures. If None, it is inferred from the landmarks.
    """

    face_id: int
    landmarks: NDArray[np.float32]
    confidence: float
    pose: NDArray[np.float64]
    readouts: Mapping[str, NDArray] = {}
    scheme: Scheme | None = None

    def __repr__(self) -> str:
        items = (f"{name}={value!r}" for name, value in self._asdict().items() if name != "scheme")
        return f"Face({', '.join(items)})"


class FrameResult(NamedTuple):
    """One decoded frame: its 1-based number, its seconds since the first frame, and its faces."""

    frame: int
    timestamp: float
    faces: tuple[Face, ...]


def make_faces(
    model: Model, frames: list[dict[int, Fit]], shape: tuple[int, ...], intrinsics: Any
) -> list[tuple[Face, ...]]:
    """Convert each frame's fits, by face id, to faces. All poses are solved in one batch."""
    ordered = [sorted(fits.items()) for fits in frames]
    shapes = np.array([fit.landmarks for fits in ordered for _, fit in fits])
    poses = iter(estimate_head_pose(model.head, shapes, shape, intrinsics) if shapes.size else ())

    def make_face(face_id: int, fit: Fit) -> Face:
        return Face(face_id, fit.landmarks, fit.confidence, next(poses), fit.readouts, model.scheme)

    return [tuple(make_face(*item) for item in fits) for fits in ordered]
