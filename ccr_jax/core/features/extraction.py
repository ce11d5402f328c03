"""From a frame to each point's features: a few descriptor components, then its position."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ccr_jax.core.backend import map_rows, matvec
from ccr_jax.core.features.feature_map import FeatureMap, Linearisation, linearise_descriptors
from ccr_jax.core.geometry.crop import as_frame, sample_crop
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.geometry.similarity import Points, Similarity
from ccr_jax.core.pytree import static, tagged_pytree

Features = Float[Array, "points components+2"]

COMPONENT_COLUMNS, POSITION_COLUMNS = slice(None, -2), slice(-2, None)
"""The layout of the last axis of `Features`."""


@tagged_pytree("crop_features")
class CropFeatures:
    """One crop's field, and the transform from the crop to the frame."""

    feature_map: FeatureMap
    field: Any
    to_frame: Similarity

    def linearise_at(self, shape: Points, scale: int, step: float | None) -> Linearisation:
        describe = partial(self.feature_map.describe, self.field, scale=scale)
        return linearise_descriptors(describe, shape, step)


@jax.jit
def extract_crop_features(
    feature_map: FeatureMap, shape_model: ShapeModel, frame: Any, landmarks: Points
) -> tuple[CropFeatures, Points]:
    """Crop `frame` at `landmarks`. Return the features, and the landmarks as a model shape."""
    to_frame = shape_model.estimate_transform(landmarks)
    pixels = sample_crop(as_frame(frame), to_frame, feature_map.crop_size)
    crop = CropFeatures(feature_map, feature_map.field(pixels), to_frame)
    return crop, shape_model.project_shape(to_frame.inverse()(landmarks))


@tagged_pytree("feature_projection")
class FeatureProjection:
    """Projects each point's descriptor onto `components`, appends its position, and centres both.

    The positions let a regressor learn a shape prior. Without them, directions that the
    descriptors constrain weakly would drift from frame to frame.
    """

    components: Float[Array, "points components descriptor"]
    centre: Features
    scale: int = static()

    def compute_features(self, crop: CropFeatures, shape: Points) -> Features:
        descriptors = crop.feature_map.describe(crop.field, shape, self.scale)
        return jnp.hstack([self._project_descriptors(descriptors), shape]) - self.centre

    def linearise_features(
        self, crop: CropFeatures, shape: Points, step: float | None, weights: Array
    ) -> Linearisation:
        """Return the features and their derivatives, with components scaled by point `weights`."""
        components = map_rows(self._project_descriptors, crop.linearise_at(shape, self.scale, step))
        positions = linearise_descriptors(lambda points: points, shape, None)
        centred = jnp.concatenate([components, positions], -1).at[0].subtract(self.centre)
        is_position = jnp.arange(centred.shape[-1]) >= components.shape[-1]
        return centred * jnp.where(is_position[None], 1, weights[:, None])[None]

    def _project_descriptors(self, descriptors: Array) -> Array:
        return matvec("nkd,nd->nk", self.components, descriptors)
