"""A trained tracker."""

from dataclasses import field
from typing import Protocol

from jax import Array

from ccr_jax.core.detection.initialiser import Initialiser
from ccr_jax.core.detection.settings import DetectionSettings
from ccr_jax.core.features.feature_map import FeatureMap
from ccr_jax.core.geometry.head_pose import HeadModel
from ccr_jax.core.geometry.shape_model import ShapeModel
from ccr_jax.core.pytree import static, tagged_pytree
from ccr_jax.core.regression.adaptation import AdaptationSettings, Observation
from ccr_jax.core.regression.cascade import Level
from ccr_jax.core.regression.confidence import ConfidenceClassifier
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.tracker.settings import TrackingSettings


class Readout(Protocol):
    """A pytree that computes one additional output of each face."""

    def __call__(self, observation: Observation, /) -> Array:
        """Return an array whose shape is the same on every frame."""


@tagged_pytree("model")
class Model:
    """Everything that training produces. Change a field with `dataclasses.replace`.

    Attributes:
        feature_map: Computes descriptors from a crop.
        shape_model: The point distribution model.
        levels: The tracking cascade.
        adaptation: How the levels are updated online.
        confidence: The classifier of fits, and its thresholds.
        initialiser: None if the model was trained without a detector.
        head: The 3-D points for head pose. None unless the scheme has rigid points.
        momentum: The fraction of the previous translation that is added to the next start.
        scheme: The meaning of the points.
        detection: The thresholds with which faces are found.
        tracking: The thresholds with which faces are associated, lost and recovered.
        readouts: Additional outputs, by name. Tables and arrays include each.
    """

    feature_map: FeatureMap
    shape_model: ShapeModel
    levels: tuple[Level, ...]
    adaptation: AdaptationSettings
    confidence: ConfidenceClassifier
    initialiser: Initialiser | None
    head: HeadModel | None
    momentum: float = static(default=0.7)
    scheme: Scheme = static(default=Scheme())
    detection: DetectionSettings = static(default=DetectionSettings())
    tracking: TrackingSettings = static(default=TrackingSettings())
    readouts: dict[str, Readout] = field(default_factory=dict)

    @property
    def finds_faces(self) -> bool:
        """Whether tracking can start from the built-in detector, without a box or landmarks."""
        return self.initialiser is not None and self.initialiser.uses_detector

    @property
    def point_count(self) -> int:
        return len(self.shape_model.mean)
