"""From a detector's box to a first shape, by supervised descent (Eq. 1 to 4)."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import NDArray

from ccr_jax.core.features.extraction import extract_crop_features
from ccr_jax.core.features.feature_map import FeatureMap
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.geometry.similarity import Points, Similarity
from ccr_jax.core.pytree import static, tagged_pytree
from ccr_jax.core.regression.cascade import Stage, run_cascade
from ccr_jax.errors import SettingError

Detector = Callable[[NDArray[np.uint8]], NDArray]
"""Maps a grey image to boxes of shape (boxes, 4), each (left, top, right, bottom)."""


@tagged_pytree("initialiser")
class Initialiser:
    """The supervised descent method (SDM) that starts a fit.

    Attributes:
        shape_in_box: The mean shape, relative to a box of unit size centred on the origin.
        stages: The regressors.
        uses_detector: Whether the training boxes were a detector's, not the labels' bounds.
    """

    shape_in_box: Points
    stages: tuple[Stage, ...]
    uses_detector: bool = static(default=True)


def validate_boxes(boxes: Any) -> NDArray[np.float32]:
    """Return a detector's result as an array (boxes, 4). None means that there is no box."""
    with suppress(TypeError, ValueError):
        array = np.asarray(() if boxes is None else boxes, np.float32)
        if not array.size or (array.shape[-1:] == (4,) and np.isfinite(array).all()):
            return array.reshape(-1, 4)
    raise SettingError(f"a detector must return boxes (left, top, right, bottom), got {boxes!r}")


def get_box_transform(box: Float[Any, "4"]) -> Similarity:
    """Return the transform from a unit box centred on the origin to `box`."""
    side = (box[2:] - box[:2]).mean()
    return Similarity(side, 0 * side, (box[:2] + box[2:]) / 2)


def run_sdm_stages(
    feature_map: FeatureMap, shape_model: ShapeModel, stages: tuple, frame: Any, landmarks: Points
) -> Points:
    """Apply each stage to a new crop, so that the crop becomes upright as the fit improves."""
    for stage in stages:
        crop, shape = extract_crop_features(feature_map, shape_model, frame, landmarks)
        landmarks = crop.to_frame(run_cascade((stage,), crop, shape)[0])
    return landmarks
