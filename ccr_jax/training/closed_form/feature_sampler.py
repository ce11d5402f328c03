"""Feature extraction from training images, each cropped at a perturbed shape as in tracking."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from ccr_jax.core.features.extraction import CropFeatures, FeatureProjection, extract_crop_features
from ccr_jax.core.features.feature_map import FeatureMap
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.geometry.similarity import Points
from ccr_jax.core.regression.cascade import Stage, run_cascade
from ccr_jax.core.regression.continuous import (
    DisplacementStatistics,
    FeatureMoments,
    compute_feature_moments,
)
from ccr_jax.training.batches import map_faces, sum_faces
from ccr_jax.training.closed_form import components
from ccr_jax.training.data.motion import perturb_shapes
from ccr_jax.training.data.samples import Samples
from ccr_jax.training.settings import LevelSettings

_ERROR_SAMPLE_COUNT = 2000


class FeatureSampler:
    """Samples, each with a start that is displaced by a draw from `motion`.

    Attributes:
        arrays: The images, starts and true landmarks. `extract_sample` takes one row of each.
    """

    def __init__(
        self,
        feature_map: FeatureMap,
        shape_model: ShapeModel,
        samples: Samples,
        motion: DisplacementStatistics,
        rng: np.random.Generator,
    ) -> None:
        self.feature_map, self.shape_model = feature_map, shape_model
        self._weights = samples.weights
        starts = perturb_shapes(shape_model, samples.landmarks, motion, rng)
        self.arrays = (samples.images, starts, samples.landmarks)

    def extract_sample(
        self, image: Array, start: Points, truth: Points
    ) -> tuple[CropFeatures, Points, Points]:
        """Return the crop's features, with the start and the truth as model shapes in the crop."""
        crop, shape = extract_crop_features(self.feature_map, self.shape_model, image, start)
        return crop, shape, self.shape_model.project_shape(crop.to_frame.inverse()(truth))

    def fit_projection(self, level: LevelSettings) -> FeatureProjection:
        def linearise_sample(*row: Array) -> Array:
            crop, _, truth = self.extract_sample(*row)
            return crop.linearise_at(truth, level.scale, level.step)

        rows, mean = self._take_rows(components.PROJECTION_SAMPLE_COUNT), self.shape_model.mean
        linearised = map_faces(linearise_sample, rows, "selecting components")
        step, count = level.step or 1.0, level.components
        fitted = components.fit_projection(mean, linearised, step, level.scale, count)
        return components.whiten_projection(fitted, linearised[:, 0]) if level.whitened else fitted

    def sum_moments(self, projection: FeatureProjection, step: float | None) -> FeatureMoments:
        """Lines 1 and 2 of Algorithm 1: everything that the closed form needs from the images."""

        def linearise_sample(image: Array, start: Points, truth: Points, weights: Array) -> Array:
            crop, _, truth = self.extract_sample(image, start, truth)
            return projection.linearise_features(crop, truth, step, weights)

        rows = (*self.arrays, self._weights)
        moments = sum_faces(linearise_sample, compute_feature_moments, rows, "summing features")
        return replace(moments, count=jnp.float32(len(self._weights)))

    def compute_start_errors(self) -> NDArray[np.float32]:
        """Return the parameter displacements of the first samples' starts."""

        def compute_error(*row: Array) -> Array:
            _, shape, truth = self.extract_sample(*row)
            return self.shape_model.encode_shape(shape) - self.shape_model.encode_shape(truth)

        return map_faces(compute_error, self._take_rows(_ERROR_SAMPLE_COUNT), "perturbing")

    def compute_residuals(self, stage: Stage, errors: NDArray) -> NDArray[np.float32]:
        """Lines 6 and 7: apply `stage` to sampled features, and return the remaining errors."""
        model = self.shape_model

        def compute_residual(image: Array, start: Points, truth: Points, error: Array) -> Array:
            crop, _, truth = self.extract_sample(image, start, truth)
            shape = run_cascade((stage,), crop, truth + model.decode_shape(error) - model.mean)[0]
            return model.encode_shape(shape) - model.encode_shape(truth)

        return map_faces(compute_residual, (*self._take_rows(len(errors)), errors), "fitting")

    def _take_rows(self, count: int) -> tuple[NDArray, ...]:
        return tuple(array[:count] for array in self.arrays)
