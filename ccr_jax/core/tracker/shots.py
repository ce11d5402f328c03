"""Detection of cuts between shots, from coarse frame signatures."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.tracker.settings import TrackingSettings

_GRID, _TAPS = 12, 4
_CONTRAST_FLOOR = 4.0  # In grey levels. Without it, normalised noise would resemble a cut.
_CHANGE_DECAY = 0.8  # Slow, because some cameras repeat frames.


def compute_frame_signatures(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Reduce each image to block means of norm <= 1, invariant to brightness and contrast."""
    rows, columns = (np.linspace(0, n - 1, _GRID * _TAPS).astype(int) for n in images.shape[1:])
    taps = images[:, rows[:, None], columns].reshape(-1, _GRID, _TAPS, _GRID, _TAPS)
    blocks = taps.mean((2, 4), dtype=np.float32).reshape(len(images), -1)
    blocks -= blocks.mean(1, keepdims=True)
    return blocks / (_GRID * np.hypot(blocks.std(1, keepdims=True), _CONTRAST_FLOOR))


class ShotState(NamedTuple):
    """A frame's signature, the number of cuts before it, and the recent change per frame."""

    signature: NDArray[np.float32]
    cut_count: int = 0
    recent_change: float = 0.0

    def add_frame(self, signature: NDArray[np.float32], settings: TrackingSettings) -> "ShotState":
        change = _compute_distance(signature, self.signature)
        if change > max(settings.cut_threshold, settings.cut_ratio * self.recent_change):
            return ShotState(signature, self.cut_count + 1, self.recent_change)
        return ShotState(signature, self.cut_count, max(change, _CHANGE_DECAY * self.recent_change))

    def is_different_shot(self, other: "ShotState", settings: TrackingSettings) -> bool:
        """A shot that resumes, as after a hand covers the lens, counts as the same shot."""
        if self.cut_count == other.cut_count:
            return False
        return _compute_distance(self.signature, other.signature) > settings.cut_threshold


def _compute_distance(first: NDArray, second: NDArray) -> float:
    difference = first - second
    return float(difference @ difference) ** 0.5
