"""The options of automatic tracking."""

from dataclasses import dataclass

import jax
import numpy as np
from numpy.typing import ArrayLike

from ccr_jax.core.detection.initialiser import Detector
from ccr_jax.core.model import Model
from ccr_jax.core.process import check_not_forked
from ccr_jax.core.regression.adaptation import init_adaptation
from ccr_jax.core.tracker.step import State
from ccr_jax.errors import SettingError, check_minimum


@dataclass(frozen=True)
class TrackingOptions:
    """The keyword arguments of `track_video` and `track_videos`.

    Boxes are (left, top, right, bottom), in pixels of the upright frame.

    Attributes:
        adapt: Whether the regressors adapt to each person.
        faces: The maximum number of simultaneous faces. The largest are selected, then kept.
        start: The time of the first frame to track, in seconds.
        end: The time at which to stop. By default, the end of the source.
        rate: The frame rate of images and arrays, which have no timestamps.
        box: The face to track, in the first tracked frame.
        landmarks: Its shape (N, 2) in that frame, instead of `box`.
        region: A box in which a face's centre must lie for its track to start.
        state: A state whose adaptation the first face starts with.
        intrinsics: The camera's (fx, fy, cx, cy), for head pose. By default, OpenFace's estimate.
        backwards: Whether to buffer frames, and fill them by tracking back from a later detection.
        detector: Replaces dlib's. It takes a whole grey frame and returns boxes.
        chunk_size: The maximum number of frames per scan. It does not affect the results.
    """

    adapt: bool = True
    faces: int = 1
    start: float = 0.0
    end: float | None = None
    rate: float = 25.0
    box: ArrayLike | None = None
    landmarks: ArrayLike | None = None
    region: ArrayLike | None = None
    state: State | None = None
    intrinsics: ArrayLike | None = None
    backwards: bool = True
    detector: Detector | None = None
    chunk_size: int = 32

    def __post_init__(self) -> None:
        check_minimum(1, faces=self.faces, chunk_size=self.chunk_size)
        check_minimum(0, start=self.start)
        if self.end is not None and not self.end > self.start:
            raise SettingError(f"end must be after start ({self.start}), got {self.end}")
        if not 0.001 <= self.rate <= 1e6:
            raise SettingError(f"the frame rate must be in [0.001, 1000000], got {self.rate}")
        if self.box is not None and self.landmarks is not None:
            raise SettingError("give a box or landmarks, not both")
        if self.state is not None and not (self.adapt and self.state.adaptation):
            raise SettingError("an initial state needs adaptation, both when it is saved and now")
        for name, box in (("box", self.box), ("region", self.region)):
            if box is not None and not (_as_four(box)[:2] < _as_four(box)[2:]).all():
                condition = "left, top, right, bottom, with left < right and top < bottom"
                raise SettingError(f"the {name} must be {condition}, got {box}")
        if (camera := self.intrinsics) is not None and not (_as_four(camera)[:2] > 0).all():
            raise SettingError(f"intrinsics must be fx, fy, cx, cy, with fx, fy > 0, got {camera}")

    def check_model(self, model: Model) -> None:
        """Raise a `SettingError` if `model` cannot be used with these options."""
        check_not_forked()
        starts = (self.box, self.landmarks, self.detector)
        if not model.finds_faces and all(start is None for start in starts):
            raise SettingError("this model cannot find faces: start it from a box or landmarks")
        if self.landmarks is not None:
            landmarks, count = np.asarray(self.landmarks, float), model.point_count
            if landmarks.shape != (count, 2) or not np.ptp(landmarks, axis=0).min() > 0:
                raise SettingError(f"the first landmarks must be {count} points that span an area")
        if self.state is not None:
            expected = jax.eval_shape(init_adaptation, model.levels, model.adaptation)
            if jax.tree.map(np.shape, self.state.adaptation) != jax.tree.map(np.shape, expected):
                raise SettingError("the state does not fit this model's adaptation settings")


def _as_four(values: ArrayLike) -> np.ndarray:
    """Return `values` if they are four finite numbers, and otherwise four NaNs."""
    numbers = np.asarray(values, float)
    return numbers if numbers.shape == (4,) and np.isfinite(numbers).all() else np.full(4, np.nan)
