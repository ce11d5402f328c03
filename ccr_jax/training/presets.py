"""Complete training configurations, by name."""

from functools import partial
from typing import NamedTuple

from ccr_jax.core.features.block_hog import BlockHog
from ccr_jax.core.features.feature_map import FeatureMap
from ccr_jax.core.features.hog import Hog
from ccr_jax.core.standard_schemes import POINTS_66
from ccr_jax.training.settings import LearningSettings, LevelSettings, TrainingSettings

_PAPER_IMAGE_COUNT = 7000  # The paper's lambda weights a frame against a sum over these images.

_make_network_level = partial(LevelSettings, step=None, whitened=True)
_LEARNED = TrainingSettings(
    levels=(
        _make_network_level(scale=1, modes=0, lambda_=30.0),
        _make_network_level(scale=0, lambda_=30.0),
        _make_network_level(scale=0, lambda_=1000.0, adapted_dimension=0),
    ),
    modes=64,
    face_size=84.0,
    initialiser_scales=(1, 1, 0),
    initialiser_ridge=0.1,
    initialiser_starts=1,
    learning=LearningSettings(),
)
_PAPER = TrainingSettings(
    levels=tuple(
        LevelSettings(0, 1.0, _PAPER_IMAGE_COUNT * lambda_, None, 144, 2001, 1.0)
        for lambda_ in (0.01, 0.025, 0.05, 0.1)
    ),
    modes=20,
    samples=6000,
    augmentation=0.0,
    jolt=0.0,
    converged=1.0,
    shape_prior=False,
    principal_components=2000,
    momentum=0.0,
    keep=1.0,
    initialiser_scales=(1, 1, 0, 0, 0),
)


class Preset(NamedTuple):
    """The settings, the feature map, and the subset of iBUG's 68 points to keep, if any."""

    settings: TrainingSettings
    feature_map: FeatureMap | None
    points: tuple[int, ...] | None = None


PRESETS = {
    "hog": Preset(TrainingSettings(), Hog()),
    "learned": Preset(_LEARNED, None),
    "paper": Preset(_PAPER, BlockHog(), POINTS_66),
}
