"""Automatic alignment of still images."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ccr_jax.core.detection.initialiser import Detector
from ccr_jax.core.geometry.landmarks import is_nearby, make_square_box
from ccr_jax.core.model import Model
from ccr_jax.io.images import Image, convert_to_grey, convert_to_uint8, read_image
from ccr_jax.serialization.checkpoints import resolve_model
from ccr_jax.tracking.fitting import fit_in_patch, fit_starts, get_shape_in_box
from ccr_jax.tracking.localiser import FaceLocaliser
from ccr_jax.tracking.options import TrackingOptions
from ccr_jax.tracking.results import Face, Fit, make_faces


def align(
    image: str | Path | NDArray,
    model: Model | str | Path | None = None,
    *,
    faces: int = 1,
    detector: Detector | None = None,
    intrinsics: ArrayLike | None = None,
) -> tuple[Face, ...]:
    """Find and fit the faces in a still image.

    Args:
        image: A file, or a grey or RGB array.
        model: A model, or the argument of `load_model`.
        faces: The maximum number of faces.
        detector: Replaces dlib's. It takes a grey image and returns boxes.
        intrinsics: The camera's (fx, fy, cx, cy), for head pose.

    Returns:
        The faces, the largest first.

    >>> import ccr_jax as ccr
    >>> [face.landmarks.shape for face in align(ccr.PORTRAIT)]
    [(68, 2)]
    """
    model = resolve_model(model)
    TrackingOptions(faces=faces, detector=detector, intrinsics=intrinsics).check_model(model)
    is_path, settings = isinstance(image, str | Path), model.detection
    pixels = read_image(str(image)) if is_path else convert_to_grey(convert_to_uint8(image))
    localiser = FaceLocaliser(model, detector, settings.image_score_penalty_slope)
    fits = localiser.search_image(pixels, faces, (), None)[:faces]
    if not fits and localiser.uses_dlib:
        # The cascade can fit a close-up that dlib does not detect.
        centre, side = np.divide(pixels.shape[::-1], 2), settings.close_up_size * min(pixels.shape)
        start = get_shape_in_box(model, make_square_box(centre, side / 2))
        fits = fit_starts(model, pixels, [start])
        fits = [fit for fit in fits if fit.confidence > settings.close_up_confidence]
    if settings.mirror_averaging and model.scheme.mirror:
        fits = [_average_with_mirror(model, pixels, fit) for fit in fits]
    return make_faces(model, [dict(enumerate(fits))], pixels.shape, intrinsics)[0]


def _average_with_mirror(model: Model, image: Image, fit: Fit) -> Fit:
    settings, width = model.detection, image.shape[1]
    other = fit_in_patch(model, image[:, ::-1], model.scheme.mirror_landmarks(fit.landmarks, width))
    if other is None or other.confidence < min(fit.confidence, settings.clear_confidence):
        return fit
    landmarks = model.scheme.mirror_landmarks(other.landmarks, width)
    is_same_face = is_nearby(fit.landmarks, landmarks, settings.mirror_distance)
    return fit._replace(landmarks=(fit.landmarks + landmarks) / 2) if is_same_face else fit
