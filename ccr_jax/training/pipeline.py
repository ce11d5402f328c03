"""Training of a complete model: shape model, cascade, initialiser and confidence."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.detection.initialiser import Detector
from ccr_jax.core.detection.settings import NETWORK_DETECTION
from ccr_jax.core.features.feature_map import FeatureMap
from ccr_jax.core.features.hog import Hog
from ccr_jax.core.geometry.shape_model import fit_shape_model
from ccr_jax.core.model import Model
from ccr_jax.core.regression.adaptation import AdaptationSettings, Gate
from ccr_jax.core.regression.continuous import SufficientStatistics
from ccr_jax.core.regression.update import UpdateRule, Woodbury
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.standard_schemes import infer_scheme
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.datasets.splits import split_faces
from ccr_jax.errors import InputError, SettingError
from ccr_jax.serialization.progress import TrainingCheckpointer
from ccr_jax.training.closed_form.cascade import compute_level_moments, train_cascade
from ccr_jax.training.closed_form.feature_sampler import FeatureSampler
from ccr_jax.training.components.confidence import ACCEPT_ALL, train_confidence
from ccr_jax.training.components.head import train_head
from ccr_jax.training.components.initialiser import train_initialiser
from ccr_jax.training.data.motion import estimate_motion, make_default_motion, widen_motion
from ccr_jax.training.data.samples import make_samples
from ccr_jax.training.data.shapes import MIN_LABEL_COUNT, collect_shapes
from ccr_jax.training.gradient.loop import train_network
from ccr_jax.training.settings import TrainingSettings
from ccr_jax.training.validation import Validation, validate_model

logger = logging.getLogger(__name__)

_MAX_SAMPLES_PER_FACE, _MAX_CALIBRATION_SAMPLES = 24, 3000


class TrainingReport(NamedTuple):
    """The by-products of training.

    Attributes:
        statistics: For `retrain` and `save_statistics`.
        validation: The fits of the held-out faces.
        before_refit: For a network, the model with the regressors from gradient descent.
    """

    statistics: SufficientStatistics
    validation: Validation
    before_refit: Model | None = None


def train(
    faces: Sequence[LabelledFace],
    tracks: Sequence[NDArray] = (),
    detector: Detector | None = None,
    settings: TrainingSettings | None = None,
    feature_map: FeatureMap | None = None,
    rule: UpdateRule | None = None,
    gate: Gate | None = None,
    scheme: Scheme | None = None,
    report: Callable[[TrainingReport], None] | None = None,
    journal: TrainingCheckpointer | None = None,
) -> Model:
    """Train a model on all devices. Under `jax.distributed`, every process makes the same call.

    Args:
        faces: Labelled stills, all with the same number of points.
        tracks: Labels of videos, each (frames, N, 2), for the motion statistics. Without any,
            built-in statistics are used.
        detector: Provides the boxes from which the initialiser starts. None omits the initialiser.
        settings: By default, those of the `hog` model.
        feature_map: By default, `Hog()`.
        rule: The model's update rule. By default, `Woodbury()`.
        gate: The model's gate. By default, a threshold on the confidence.
        scheme: By default, the standard scheme for the point count, if the labels match it.
        report: Is called with the `TrainingReport`.
        journal: Makes the training of a network resumable.

    Returns:
        The model.
    """
    settings = settings or TrainingSettings()
    if settings.learning and feature_map:
        raise SettingError("give either a feature map or settings to learn one, not both")
    if len(faces) <= MIN_LABEL_COUNT:
        raise InputError(f"training needs more than {MIN_LABEL_COUNT} faces, got {len(faces)}")
    feature_map, rng = feature_map or Hog(), np.random.default_rng(seed := settings.seed)
    scheme = scheme or infer_scheme(np.stack([face.landmarks for face in faces]))
    scheme.check_point_count(len(faces[0].landmarks))

    training, held_out = split_faces(faces, settings.held_out)
    logger.info("%d training faces, %d held out", len(training), len(held_out))
    shapes = collect_shapes(training, scheme, settings)
    crop_size = (settings.learning or feature_map).crop_size
    shape_model = fit_shape_model(shapes, settings.modes, settings.face_size, crop_size)

    trainable = None
    if learning := settings.learning:
        with _log_duration("network"):
            trainable = train_network(training, shape_model, scheme, learning, seed, journal)
        feature_map = trainable.network

    with _log_duration("tracking cascade"):
        measured = estimate_motion(shape_model, tracks) or make_default_motion(shape_model, scheme)
        motion = widen_motion(shape_model, measured, settings.motion_gain, settings.jolt)
        count = min(max(settings.samples, len(training)), _MAX_SAMPLES_PER_FACE * len(training))
        samples = make_samples(training, shape_model, scheme, count, settings.augmentation, rng)
        sampler = FeatureSampler(feature_map, shape_model, samples, motion, rng)
        level_moments = compute_level_moments(sampler, settings.levels)
        levels = jax.block_until_ready(train_cascade(sampler, level_moments, motion, settings))

    adaptation, head = make_adaptation_settings(settings, rule, gate), train_head(shapes, scheme)
    parts = feature_map, shape_model, levels, adaptation, ACCEPT_ALL, None, head
    model = Model(*parts, momentum=settings.momentum, scheme=scheme)
    if trainable:
        model = replace(model, detection=NETWORK_DETECTION)
    if detector is not None:
        with _log_duration("initialiser"):
            initialiser = train_initialiser(model, training, samples, detector, settings, rng)
        model = replace(model, initialiser=initialiser)
        if not model.finds_faces:
            logger.warning("the detector misses these objects: start from a box or landmarks")

    with _log_duration("confidence"):
        count = min(-(-count // 8), _MAX_CALIBRATION_SAMPLES)
        calibration = make_samples(held_out, shape_model, scheme, count, settings.augmentation, rng)
        confidence = train_confidence(model, samples, calibration, motion, settings, rng)
    model = replace(model, confidence=confidence)

    if report is not None:
        moments = tuple(m for _, m in level_moments)
        widening = (settings.motion_gain, settings.jolt)
        statistics = SufficientStatistics(moments, measured, *widening, settings.regulariser)
        before_refit = trainable.export_regressors(model) if trainable else None
        report(TrainingReport(statistics, validate_model(model, held_out), before_refit))
    return model


def make_adaptation_settings(
    settings: TrainingSettings, rule: UpdateRule | None, gate: Gate | None
) -> AdaptationSettings:
    return AdaptationSettings(
        lambdas=jnp.array([level.lambda_ for level in settings.levels], jnp.float32),
        window_weights=jnp.array([level.window_weight for level in settings.levels], jnp.float32),
        keep=jnp.float32(settings.keep),
        dimensions=tuple(level.adapted_dimension for level in settings.levels),
        rule=rule or Woodbury(),
        gate=gate,
    )


@contextmanager
def _log_duration(part: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    logger.info("trained the %s in %.0f s", part, time.perf_counter() - start)
