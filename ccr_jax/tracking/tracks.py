"""The records of the multi-face tracker: a buffered frame, and a track for each face."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import is_nearby
from ccr_jax.core.tracker.appearance import AppearanceHistory, FaceObservation, normalise_appearance
from ccr_jax.core.tracker.shots import ShotState
from ccr_jax.core.tracker.step import State, reseed
from ccr_jax.tracking.batching import ChunkScanner
from ccr_jax.tracking.chunks import Chunk
from ccr_jax.tracking.results import Fit


@dataclass
class BufferedFrame:
    """A frame with its 0-based `index` among the tracked frames, and its fits by face id."""

    index: int
    chunk: Chunk
    chunk_index: int
    shot: ShotState
    fits: dict[int, Fit] = field(default_factory=dict)

    @property
    def timestamp(self) -> float:
        return self.chunk.timestamps[self.chunk_index]

    @property
    def image(self) -> NDArray[np.uint8]:
        return self.chunk.images[self.chunk_index]

    def list_landmarks(self) -> list[NDArray]:
        return [fit.landmarks for fit in self.fits.values()]

    def make_observation(self, fit: Fit) -> FaceObservation:
        return FaceObservation(fit.landmarks, fit.appearance, self.shot, self.timestamp)


def scan_fits(
    scan: ChunkScanner, state: State, chunk: Chunk, indices: range
) -> tuple[State, Iterator[Fit]]:
    """Track the frames `indices` of `chunk`. The fits end before the first loss."""
    state, ((landmarks, confidence, success), appearances, readouts) = scan(state, chunk, indices)
    appearances = normalise_appearance(appearances[: success.sum()])
    rows = ({name: values[n] for name, values in readouts.items()} for n in range(len(indices)))
    return state, map(Fit, np.asarray(landmarks), confidence.tolist(), appearances, rows)


class Track:
    """One face. Its state runs ahead, to the end of the chunk or to a loss.

    Attributes:
        state: The tracker's state after the last frame that it has scanned.
        last_index: The index of the last accepted frame.
        is_occluded: Whether another face has been in front of it since then.
        mismatch_index: The first frame since then in which a nearby face looked different.
    """

    def __init__(
        self, face_id: int, state: State, scan: ChunkScanner, history: AppearanceHistory, index: int
    ) -> None:
        self.face_id, self.state, self._scan, self.history = face_id, state, scan, history
        self.last_index, self.is_occluded = index, False
        self.mismatch_index: int | None = None
        self._settings = history.settings
        self._velocity = np.zeros_like(self.landmarks)
        self._lookahead: deque[Fit] = deque()
        self._scan_start: tuple[State, int] | None = None

    @property
    def landmarks(self) -> NDArray[np.float32]:
        return self.history.last.landmarks

    def is_from_other_shot(self, frame: BufferedFrame) -> bool:
        return frame.shot.is_different_shot(self.history.last.shot, self._settings)

    def propose_fit(self, frame: BufferedFrame) -> Fit | None:
        """Return the fit of the frame after the last accepted one, or None if the face is lost."""
        if frame.chunk_index == 0 or self._scan_start is None:
            self._scan_start = (self.state, frame.chunk_index)
            indices = range(frame.chunk_index, len(frame.chunk.images))
            self.state, fits = scan_fits(self._scan, self.state, frame.chunk, indices)
            self._lookahead = deque(fits)
        return self._lookahead.popleft() if self._lookahead else None

    def is_match(self, frame: BufferedFrame, fit: Fit) -> bool:
        return self.history.is_match(frame.make_observation(fit))

    def accept_fit(self, frame: BufferedFrame, fit: Fit) -> None:
        if frame.index == self.last_index + 1:
            error = fit.landmarks - self.landmarks - self._velocity
            self._velocity += (1 - self._settings.velocity_decay) * error
        frame.fits[self.face_id] = fit
        self.history.add_observation(frame.make_observation(fit))
        self.last_index, self.is_occluded, self.mismatch_index = frame.index, False, None

    def roll_back(self, frame: BufferedFrame) -> None:
        """Discard the updates from `frame` and the later frames, which show another face."""
        assert self._scan_start is not None
        self.state, first = self._scan_start
        if first < frame.chunk_index:
            self.state = self._scan(self.state, frame.chunk, range(first, frame.chunk_index))[0]

    def resume_from(self, frame: BufferedFrame, fit: Fit) -> None:
        self.state, self._scan_start = reseed(self.state, fit.landmarks), None
        self.accept_fit(frame, fit)

    def predict_landmarks(self, frame: BufferedFrame) -> NDArray[np.float32]:
        """Predict a lost face. One that passes behind another keeps its velocity."""
        elapsed = frame.index - self.last_index if self.is_occluded else 0
        return self.landmarks + elapsed * self._velocity.mean(0)

    def is_within_range(self, frame: BufferedFrame, fit: Fit) -> bool:
        settings, shapes = self._settings, (self.landmarks, self.predict_landmarks(frame))
        limit = (settings.recovery_distance, settings.occluded_recovery_distance)[self.is_occluded]
        return any(is_nearby(shape, fit.landmarks, limit) for shape in shapes)
