"""Short-term association of faces by the cascade's features. This is not face recognition."""

from collections import deque
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.tracker.settings import TrackingSettings
from ccr_jax.core.tracker.shots import ShotState


def normalise_appearance(appearance: NDArray) -> NDArray[np.float32]:
    """Scale each point's components to unit norm."""
    return appearance / np.sqrt(np.vecdot(appearance, appearance) + 1e-12)[..., None]


def compute_similarity(appearance: NDArray, reference: NDArray, top_point_fraction: float) -> float:
    """Return the mean cosine similarity of the best-matching `top_point_fraction` of points.

    Rows must have unit norm.
    """
    cosines = np.vecdot(appearance, reference)
    cosines.sort()
    best = cosines[int((1 - top_point_fraction) * len(cosines)) :]
    return float(best.sum()) / len(best)


class FaceObservation(NamedTuple):
    landmarks: NDArray
    appearance: NDArray
    shot: ShotState
    timestamp: float


class AppearanceHistory:
    """One face's `last` observation, its recent appearances, and its `observation_count`."""

    def __init__(self, first: FaceObservation, settings: TrackingSettings) -> None:
        self._appearances: deque[NDArray] = deque(maxlen=settings.history_length)
        self.settings, self.observation_count = settings, 0
        self.add_observation(first)

    def add_observation(self, observation: FaceObservation) -> None:
        if self.observation_count % self.settings.history_interval_frames == 0:
            self._appearances.append(observation.appearance.copy())
        self.last, self.observation_count = observation, self.observation_count + 1

    def is_match(self, new: FaceObservation) -> bool:
        """Whether `new` can be the same face. The threshold falls with the time since `last`."""
        last, settings, fraction = self.last, self.settings, self.settings.top_point_fraction
        if new.shot.is_different_shot(last.shot, settings):
            distance = abs(new.landmarks - last.landmarks).mean() / compute_face_size(new.landmarks)
            similarity = compute_similarity(new.appearance, last.appearance, fraction)
            return distance < settings.cut_max_distance and similarity > settings.cut_min_similarity
        decay = min(abs(new.timestamp - last.timestamp) / settings.similarity_decay_seconds, 1)
        threshold = (1 - decay) * settings.min_similarity + decay * settings.min_delayed_similarity
        references = (last.appearance, *self._appearances)
        return any(compute_similarity(new.appearance, r, fraction) > threshold for r in references)

    def compute_mean_similarity(self, appearance: NDArray) -> float:
        """Rank tracks that compete for a face. One that only just drifted onto it ranks low."""
        fraction, references = self.settings.top_point_fraction, self._appearances
        return fmean(compute_similarity(appearance, r, fraction) for r in references)
