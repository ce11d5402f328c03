"""The thresholds with which faces are associated, lost and recovered."""

from ccr_jax.core.pytree import tagged_dataclass
from ccr_jax.errors import check_minimum

_COUNT_FIELDS = ["recovery_interval_frames", "max_backfill_frames", "history_length"]
_COUNT_FIELDS += ["history_interval_frames", "survey_pixels_per_frame"]
_DIVISOR_FIELDS = ["top_point_fraction", "similarity_decay_seconds"]


@tagged_dataclass("tracking_settings")
class TrackingSettings:
    """How faces keep their ids through a video. Distances are in face sizes.

    Attributes:
        lost_timeout_seconds: A track that is lost for longer ends.
        recovery_frames: A lost face is searched for on each of this many frames, and keeps its
            slot meanwhile.
        recovery_interval_frames: The interval between the later searches for it.
        recovery_distance: How far a lost face may move.
        occluded_recovery_distance: The same, for a face that was lost behind another.
        selected_search_distance: The half side of the box in which a face that the user selected
            is searched for.
        velocity_decay: The per-frame decay of the moving average that predicts an occluded face.
        mismatch_timeout_frames: For how long a face at a lost track's position may look different,
            as while it is being uncovered, before it gets a new id.
        max_backfill_frames: The frames that are buffered while a face is missing, and the longest
            interval between searches of the whole frame.
        survey_start_frames: When the first search for untracked faces runs.
        survey_interval_frames: The shortest interval between such searches.
        survey_pixels_per_frame: A survey of n times as many pixels runs at most once in n frames.
        top_point_fraction: The fraction of best-matching points at which appearances are
            compared. The others may be occluded.
        min_similarity: The similarity that a face needs to continue a track on the next frame.
        min_delayed_similarity: The same, after an absence of `similarity_decay_seconds` or more.
        similarity_decay_seconds: The absence over which the threshold falls linearly.
        history_length: The number of earlier appearances that a track stores.
        history_interval_frames: The interval between them.
        cut_threshold: The distance between two frame signatures that separates shots.
        cut_ratio: A cut must also exceed the recent frame-to-frame distance by this factor.
        cut_min_similarity: The similarity that a face needs to keep its id across a cut, as in a
            picture-in-picture.
        cut_max_distance: The largest mean point movement with which it does so.
    """

    lost_timeout_seconds: float = 2.0
    recovery_frames: int = 8
    recovery_interval_frames: int = 4
    recovery_distance: float = 1.0
    occluded_recovery_distance: float = 2.5
    selected_search_distance: float = 0.75
    velocity_decay: float = 0.85
    mismatch_timeout_frames: int = 6
    max_backfill_frames: int = 64
    survey_start_frames: int = 8
    survey_interval_frames: int = 256
    survey_pixels_per_frame: int = 1000
    top_point_fraction: float = 0.4
    min_similarity: float = 0.75
    min_delayed_similarity: float = 0.6
    similarity_decay_seconds: float = 1.0
    history_length: int = 6
    history_interval_frames: int = 5
    cut_threshold: float = 0.8
    cut_ratio: float = 2.0
    cut_min_similarity: float = 0.93
    cut_max_distance: float = 0.08

    def __post_init__(self) -> None:
        check_minimum(0, **vars(self))
        check_minimum(1, **{name: vars(self)[name] for name in _COUNT_FIELDS})
        check_minimum(0.001, **{name: vars(self)[name] for name in _DIVISOR_FIELDS})
