"""Running statistics of one video's results."""

from dataclasses import dataclass, field

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.tracking.results import FrameResult

_SIZE_INTERVAL = 8  # Tracked frames between measurements of the face size.


@dataclass
class VideoSummary:
    """Counts over a video's frames.

    Attributes:
        longest_gap: The largest number of consecutive frames without a face.
        incomplete_message: The error message of a video that was only partly readable.
    """

    frame_count: int = 0
    tracked_count: int = 0
    longest_gap: int = 0
    incomplete_message: str = ""
    saw_others: bool = False
    _gap: int = 0
    _max_face_count: int = 0
    _face_ids: set[int] = field(default_factory=set)
    _size_sum: float = 0.0

    def add_result(self, result: FrameResult) -> None:
        if result.faces and self.tracked_count % _SIZE_INTERVAL == 0:
            self._size_sum += float(max(compute_face_size(face.landmarks) for face in result.faces))
        self.frame_count += 1
        self.tracked_count += bool(result.faces)
        self._gap = 0 if result.faces else self._gap + 1
        self.longest_gap = max(self.longest_gap, self._gap)
        self._max_face_count = max(self._max_face_count, len(result.faces))
        self._face_ids.update(face.face_id for face in result.faces)

    def describe_counts(self) -> str:
        return f"{self.tracked_count} frames tracked, {self.frame_count - self.tracked_count} lost"

    @property
    def identity_changes(self) -> int:
        """The number of ids beyond the largest number of simultaneous faces."""
        return len(self._face_ids) - self._max_face_count

    @property
    def mean_face_size(self) -> float | None:
        """The mean size of the largest face."""
        return self._size_sum / -(-self.tracked_count // _SIZE_INTERVAL) if self._size_sum else None
