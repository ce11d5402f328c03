"""Fitting of one face in an image of any size, from an approximate shape or a box."""

from typing import Any

import cv2
import jax
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.detection.initialiser import get_box_transform
from ccr_jax.core.geometry.crop import Frame
from ccr_jax.core.geometry.landmarks import compute_box_centre, compute_face_size
from ccr_jax.core.geometry.similarity import Similarity
from ccr_jax.core.model import Model
from ccr_jax.core.tracker.appearance import normalise_appearance
from ccr_jax.core.tracker.step import fit_from_start
from ccr_jax.io.images import Image
from ccr_jax.runtime.executables import cached_jit
from ccr_jax.tracking.results import Fit

_PATCH_SIDE = 512
_PATCH_RADIUS = 1.1  # In face sizes.

_fit_from_start = cached_jit(fit_from_start)


@cached_jit
def _transform_to_box(box: jax.Array, shape: jax.Array) -> jax.Array:
    return get_box_transform(box)(shape)


@cached_jit
def align_mean_shape(model: Model, landmarks: Any) -> tuple[jax.Array, jax.Array]:
    """Return the mean shape aligned with `landmarks`, and its roll."""
    to_frame = model.shape_model.estimate_transform(landmarks)
    return to_frame(model.shape_model.mean), jax.numpy.arctan2(to_frame.b, to_frame.a)


def get_shape_in_box(model: Model, box: Any) -> NDArray[np.float32]:
    """Return the mean shape at its expected position in a detector's `box`."""
    if model.initialiser is None:
        mean = model.shape_model.mean
        unit_shape = (mean - compute_box_centre(mean)[None]) / np.ptp(mean, axis=0).mean()
    else:
        unit_shape = model.initialiser.shape_in_box
    return np.asarray(_transform_to_box(np.asarray(box, np.float32), unit_shape))


def fit_starts(model: Model, image: Image, starts: list[NDArray]) -> list[Fit]:
    """Fit each start. A fit that rotates far may have stopped early, so it is repeated."""
    fits, settings = [], model.detection
    for start in starts:
        if (fit := fit_in_patch(model, image, start)) is None:
            continue
        upright, roll = jax.device_get(align_mean_shape(model, fit.landmarks))
        rotation = abs(float(roll) - float(align_mean_shape(model, start)[1]))
        if fit.confidence > settings.start_confidence and rotation > settings.refit_roll_radians:
            fit = fit_in_patch(model, image, upright) or fit
        fits.append(fit)
    return fits


def fit_in_patch(model: Model, image: Image, start: NDArray) -> Fit | None:
    """Fit within a patch of fixed size, so that one compiled function serves every image."""
    centre, radius = start.mean(0), _PATCH_RADIUS * compute_face_size(start)
    (left, top), (right, bottom) = np.maximum([centre - radius, centre + radius], 0).astype(int)
    region = image[top:bottom, left:right]
    factor = -(-max(region.shape) // _PATCH_SIDE)
    if min(region.shape) <= factor:
        return None
    height, width = (side // factor for side in region.shape)
    region = region[: height * factor, : width * factor]
    pixels = cv2.resize(region, (width, height), interpolation=cv2.INTER_AREA)
    buffer = np.zeros((1, _PATCH_SIDE**2), np.uint8)
    buffer[0, : pixels.size] = pixels.ravel()
    origin = np.array([left, top], np.float32) + (factor - 1) / 2
    patch = Frame(buffer, 0, 0, np.array([width, height], np.int32))
    start = ((start - origin) / factor).astype(np.float32)
    to_image = Similarity(np.float32(factor), np.float32(0), origin)
    result, appearance, readouts = jax.device_get(_fit_from_start(model, patch, start, to_image))
    landmarks = result.landmarks * factor + origin
    return Fit(landmarks, float(result.confidence), normalise_appearance(appearance), readouts)
