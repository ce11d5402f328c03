"""Facial landmark tracking by incremental Cascaded Continuous Regression, in pure JAX."""

from ccr_jax.lazy_imports import __lazy_modules__

from ccr_jax.core.detection.settings import DetectionSettings
from ccr_jax.core.features.feature_map import FeatureMap
from ccr_jax.core.features.hog import Hog
from ccr_jax.core.geometry.aligned_crops import crop_faces
from ccr_jax.core.model import Model, Readout
from ccr_jax.core.pytree import pytree, static
from ccr_jax.core.regression.adaptation import Gate, Observation
from ccr_jax.core.regression.update import Lesson, UpdateRule, Woodbury
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.tracker.scan import track
from ccr_jax.core.tracker.settings import TrackingSettings
from ccr_jax.core.tracker.step import Result, State, init, reseed, step
from ccr_jax.corpus.inputs import Video
from ccr_jax.corpus.lists import read_list
from ccr_jax.corpus.runner import track_videos
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.datasets.loading import read_faces
from ccr_jax.errors import IncompleteVideoError, InputError
from ccr_jax.evaluation.scoring import evaluate
from ccr_jax.io.images import read_image
from ccr_jax.outputs.arrays import to_arrays, to_dataframe
from ccr_jax.outputs.crops import crop_template
from ccr_jax.outputs.schema import measures
from ccr_jax.serialization.checkpoints import load_model, load_state, save_model, save_state
from ccr_jax.serialization.progress import ProgressFolder
from ccr_jax.serialization.statistics import load_statistics, save_statistics
from ccr_jax.tracking.batching import track_batch
from ccr_jax.tracking.dlib_detector import detect
from ccr_jax.tracking.image import align
from ccr_jax.tracking.results import Face, FrameResult
from ccr_jax.tracking.video import track_video
from ccr_jax.training.closed_form.personalising import personalise
from ccr_jax.training.closed_form.refitting import refit
from ccr_jax.training.closed_form.retraining import retrain
from ccr_jax.training.data.animation import PORTRAIT, SCENES, animate
from ccr_jax.training.data.samples import make_samples
from ccr_jax.training.pipeline import train
from ccr_jax.training.presets import PRESETS
from ccr_jax.training.settings import LearningSettings, LevelSettings, TrainingSettings

# fmt: off
__all__ = [
    "PORTRAIT", "PRESETS", "SCENES", "DetectionSettings", "Face", "FeatureMap", "FrameResult",
    "Gate", "Hog", "IncompleteVideoError", "InputError", "LabelledFace", "LearningSettings",
    "Lesson", "LevelSettings", "Model", "Observation", "ProgressFolder", "Readout", "Result",
    "Scheme", "State", "TrackingSettings", "TrainingSettings", "UpdateRule", "Video", "Woodbury",
    "align", "animate", "crop_faces", "crop_template", "detect", "evaluate", "init", "load_model",
    "load_state", "load_statistics", "make_samples", "measures", "personalise", "pytree",
    "read_faces", "read_image", "read_list", "refit", "reseed", "retrain", "save_model",
    "save_state", "save_statistics", "static", "step", "to_arrays", "to_dataframe", "track",
    "track_batch", "track_video", "track_videos", "train",
]
# fmt: on
