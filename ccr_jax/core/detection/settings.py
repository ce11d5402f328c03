"""The thresholds with which faces are found."""

from ccr_jax.core.pytree import tagged_dataclass
from ccr_jax.errors import check_minimum


@tagged_dataclass("detection_settings")
class DetectionSettings:
    """How detector boxes become faces. Distances are between centroids, in face sizes.

    Attributes:
        min_detector_score: dlib's threshold. It is far below dlib's default of 0, because the
            confidence of each fit rejects the false boxes.
        trusted_detector_score: The score at which a fit needs a confidence of 0.5.
        score_penalty_slope: In video, the additional log-odds of confidence that a fit needs per
            unit of score below `trusted_detector_score`. A video has many chances to start on a
            false face, or on a true one.
        image_score_penalty_slope: The same, for `align`.
        start_confidence: The confidence that any new face must exceed.
        clear_confidence: Above this confidence, a face ends a search and counts as seen.
        duplicate_distance: Two fits closer than this are the same face.
        known_box_distance: A box closer than this to a tracked face is not fitted.
        refinement_passes: The passes of the cascade after the initialiser. The paper makes one.
            More let the fit converge before the first update.
        refit_roll_radians: A fit that rotates further than this is repeated from its new angle.
        close_up_size: The box that `align` tries if nothing is detected, as a fraction of the
            image's shorter side.
        close_up_confidence: The confidence that the fit in that box must exceed.
        mirror_averaging: Whether `align` averages a fit with the fit of the mirror image.
        mirror_distance: The two fits are averaged only if they are closer than this.
        search_roll_radians: The searches for tilted heads rotate the image by +- this angle.
        first_search_scale: The largest magnification in the first search of a shot.
        repeat_search_scale: The same in later searches: the least at which dlib finds a face of
            40 pixels.
        max_search_pixels: Searches of a larger magnified image are skipped.
        search_pixels_per_frame: A search of n times as many pixels runs once in n frames.
    """

    min_detector_score: float = -1.0
    trusted_detector_score: float = 0.1
    score_penalty_slope: float = 9.0
    image_score_penalty_slope: float = 5.5
    start_confidence: float = 0.3
    clear_confidence: float = 0.9
    duplicate_distance: float = 0.5
    known_box_distance: float = 0.25
    refinement_passes: int = 8
    refit_roll_radians: float = 0.3
    close_up_size: float = 0.6
    close_up_confidence: float = 0.75
    mirror_averaging: bool = False
    mirror_distance: float = 0.1
    search_roll_radians: float = 0.6
    first_search_scale: float = 2.0
    repeat_search_scale: float = 1.8
    max_search_pixels: int = 9_000_000
    search_pixels_per_frame: int = 20_000

    def __post_init__(self) -> None:
        check_minimum(1, **{k: v for k, v in vars(self).items() if "passes" in k or "pixels" in k})
        check_minimum(0.01, **{k: v for k, v in vars(self).items() if k.endswith("_scale")})


NETWORK_DETECTION = DetectionSettings(score_penalty_slope=5.5, mirror_averaging=True)
"""For a learned feature map, which accepts fewer false faces. HOG gains nothing by mirroring."""
