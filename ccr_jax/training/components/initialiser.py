"""Training of the initialiser: a sampling-based SDM (Eq. 1 to 3) that starts from boxes."""

from collections.abc import Iterable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
from tqdm import tqdm

from ccr_jax.core.detection import initialiser as sdm
from ccr_jax.core.features.extraction import extract_crop_features
from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.core.geometry.similarity import Points, Similarity
from ccr_jax.core.model import Model
from ccr_jax.core.regression.cascade import Stage
from ccr_jax.core.regression.continuous import Regulariser
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.training.batches import map_faces, sum_faces
from ccr_jax.training.closed_form.components import PROJECTION_SAMPLE_COUNT, fit_projection
from ccr_jax.training.closed_form.least_squares import compute_products, make_input_space
from ccr_jax.training.data.samples import Samples
from ccr_jax.training.data.shapes import impute_shapes
from ccr_jax.training.settings import TrainingSettings

_DETECTION_COUNT, _STEP_PIXELS = 1000, 2.0
_MARGIN_RANGE = (-0.03, 0.15)  # Of a manually drawn box, relative to the points' extent.
_JITTER_STD = np.array([0.05, 0.12, 0.03, 0.03])  # Scale, roll and shift, added to the detector's.


def train_initialiser(
    model: Model,
    faces: Sequence[LabelledFace],
    samples: Samples,
    detector: sdm.Detector,
    settings: TrainingSettings,
    rng: np.random.Generator,
) -> sdm.Initialiser:
    """If `detector` finds under half of the faces, boxes around the labels are used instead."""
    shape_model, estimate_transform = model.shape_model, model.shape_model.estimate_transform
    faces = [faces[index] for index in rng.permutation(len(faces))[:_DETECTION_COUNT].tolist()]
    shapes = np.asarray(impute_shapes(shape_model, np.stack([face.landmarks for face in faces])))
    boxes = (detector(face.read()) for face in tqdm(faces, "detecting", leave=False, disable=None))
    in_boxes = _normalise_to_boxes(shapes, boxes)
    if not (uses_detector := 2 * len(in_boxes) >= len(faces)):
        low, high = shapes.min(1), shapes.max(1)
        margins = (high - low) * rng.uniform(*_MARGIN_RANGE, (2, *low.shape))
        in_boxes = _normalise_to_boxes(shapes, np.hstack([low - margins[0], high + margins[1]]))
    shape_in_box = estimate_transform(jnp.asarray(in_boxes.mean(0)))(shape_model.mean)

    @jax.jit
    @jax.vmap
    def make_starts(truth: Points, in_box: Points, jitter: Array) -> Points:
        """Give a face the misalignment of another face's box."""
        start = Similarity(1 + jitter[0], jitter[1], jitter[2:])(shape_in_box)
        return estimate_transform(truth)(estimate_transform(in_box).inverse()(start))

    starts, stages = [], list[Stage]()
    for _ in range(settings.initialiser_starts):
        jitter = rng.normal(0, _JITTER_STD, (len(samples.images), 4)).astype(np.float32)
        starts.append(make_starts(samples.landmarks, rng.choice(in_boxes, len(jitter)), jitter))
    for scale in settings.initialiser_scales:
        if stages:
            run_stage = partial(sdm.run_sdm_stages, model.feature_map, shape_model, (stages[-1],))
            starts = [map_faces(run_stage, (samples.images, part), "fitting") for part in starts]
        stages.append(_train_stage(model, samples, starts, scale, settings))
    return sdm.Initialiser(shape_in_box, tuple(stages), uses_detector)


def _normalise_to_boxes(shapes: NDArray, boxes: Iterable[NDArray]) -> NDArray[np.float32]:
    """Express each shape relative to the first of its boxes that matches it, if any does."""
    matched = []
    for shape, candidates in zip(shapes, boxes, strict=True):
        for box in sdm.validate_boxes(candidates):
            in_box = sdm.get_box_transform(box).inverse()(shape)
            if np.abs(in_box.mean(0)).max() < 0.3 and 0.3 < compute_face_size(in_box) < 2:
                matched.append(in_box)
                break
    return np.array(matched, np.float32)


def _train_stage(
    model: Model, samples: Samples, starts: list[Array], scale: int, settings: TrainingSettings
) -> Stage:
    """Solve Eq. 2 on the features at `starts`, each of which holds one shape per sample."""
    shape_model = model.shape_model
    extract_features = partial(extract_crop_features, model.feature_map, shape_model)

    def linearise_sample(image: Array, start: Points) -> Array:
        crop, shape = extract_features(image, start)
        return crop.linearise_at(shape, scale, _STEP_PIXELS)

    rows = (samples.images[:PROJECTION_SAMPLE_COUNT], starts[0][:PROJECTION_SAMPLE_COUNT])
    linearised = map_faces(linearise_sample, rows, "selecting components")
    count = settings.initialiser_components
    projection = fit_projection(shape_model.mean, linearised, _STEP_PIXELS, scale, count)

    def sample_pair(image: Array, start: Points, truth: Points) -> tuple[Array, Array]:
        crop, shape = extract_features(image, start)
        displacement = shape - crop.to_frame.inverse()(truth)
        return jnp.append(projection.compute_features(crop, shape), 1), displacement.ravel()

    arrays = [(samples.images, part, samples.landmarks) for part in starts]
    sums = [sum_faces(sample_pair, compute_products, part, "sampling") for part in arrays]
    covariance, cross = jax.tree.map(lambda *x: sum(x) / (len(starts) * len(samples.images)), *sums)
    inputs = make_input_space(shape_model, covariance, Regulariser(settings.initialiser_ridge))
    return Stage(projection, inputs.fit_regressor(shape_model.basis, cross), shape_model.basis)
