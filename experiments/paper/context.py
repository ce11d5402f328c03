"""The state that the studies share: training samples, test videos and cached tracking runs."""

import pickle
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ccr_jax as ccr
from ccr_jax.core.regression.continuous import DisplacementStatistics
from ccr_jax.core.standard_schemes import IBUG_68, POINTS_49, POINTS_66
from ccr_jax.datasets.discovery import find_labelled_videos
from ccr_jax.datasets.loading import Dataset, read_dataset
from ccr_jax.datasets.splits import split_faces
from ccr_jax.io.labels.tracks import read_track
from ccr_jax.io.video_reader import VideoReader
from ccr_jax.training.closed_form.cascade import LevelMoments, train_cascade
from ccr_jax.training.closed_form.feature_sampler import FeatureSampler
from ccr_jax.training.data.motion import estimate_motion, widen_motion

TEST_SETS = ("moving", "clips")
_MAX_FRAMES_PER_CLIP = 300  # Without a limit, the longest clip would have half of all frames.

Run = dict[str, list[tuple[NDArray, int]]]
"""By test set, each clip's 49-point errors and its number of re-initialisations."""


class StudyContext:
    """Trains and evaluates variants of `hog`, which differ from it only in the cascade."""

    def __init__(self, data_directory: Path, output_directory: Path) -> None:
        self.data_directory, self.output_directory = data_directory, output_directory
        self.hog, self.settings = ccr.load_model("hog"), ccr.TrainingSettings()
        (output_directory / "runs").mkdir(parents=True, exist_ok=True)

    @cached_property
    def dataset(self) -> Dataset:
        paths = [self.data_directory / "faces/train", self.data_directory / "clips"]
        return read_dataset(paths, frame_count=0)

    @cached_property
    def _face_split(self) -> tuple[list[ccr.LabelledFace], ...]:
        return split_faces(self.dataset.faces, self.settings.held_out)

    @property
    def training_faces(self) -> list[ccr.LabelledFace]:
        return self._face_split[0]

    @property
    def held_out_faces(self) -> list[ccr.LabelledFace]:
        return self._face_split[1]

    @cached_property
    def measured_motion(self) -> DisplacementStatistics:
        motion = estimate_motion(self.hog.shape_model, self.dataset.tracks)
        if motion is None:
            raise ccr.InputError(f"{self.data_directory / 'clips'}: it has no labelled frame pairs")
        return motion

    def compute_training_motion(self, settings: ccr.TrainingSettings) -> DisplacementStatistics:
        shape_model = self.hog.shape_model
        return widen_motion(shape_model, self.measured_motion, settings.motion_gain, settings.jolt)

    def make_sampler(
        self, faces: list[ccr.LabelledFace], sample_count: int, augmentation: float
    ) -> FeatureSampler:
        shape_model, rng = self.hog.shape_model, np.random.default_rng(0)
        samples = ccr.make_samples(faces, shape_model, IBUG_68, sample_count, augmentation, rng)
        motion = self.compute_training_motion(self.settings)
        return FeatureSampler(self.hog.feature_map, shape_model, samples, motion, rng)

    @cached_property
    def sampler(self) -> FeatureSampler:
        settings = self.settings
        return self.make_sampler(self.training_faces, settings.samples, settings.augmentation)

    def sum_level_moments(
        self, sampler: FeatureSampler, levels: tuple[ccr.LevelSettings, ...]
    ) -> list[LevelMoments]:
        """Sum the feature moments under `hog`'s projections, with the steps of `levels`."""
        return [
            (level.reduction, sampler.sum_moments(level.reduction, level_settings.step))
            for level, level_settings in zip(self.hog.levels, levels, strict=True)
        ]

    @cached_property
    def level_moments(self) -> list[LevelMoments]:
        return self.sum_level_moments(self.sampler, self.settings.levels)

    @cached_property
    def reference_model(self) -> ccr.Model:
        """The variant with default settings, which differs from `hog` only in its random draws."""
        return self.train_variant()

    def train_variant(
        self,
        sampler: FeatureSampler | None = None,
        level_moments: list[LevelMoments] | None = None,
        **overrides: Any,
    ) -> ccr.Model:
        """Return `hog` with a cascade that is trained with `overrides` of `TrainingSettings`."""
        settings = replace(self.settings, **overrides)
        sampler, level_moments = sampler or self.sampler, level_moments or self.level_moments
        motion = self.compute_training_motion(settings)
        return replace(self.hog, levels=train_cascade(sampler, level_moments, motion, settings))

    @cached_property
    def test_clips(self) -> dict[str, list[tuple[NDArray, NDArray]]]:
        """By test set, each clip's frames and labels."""
        return {
            name: [_read_clip(*pair) for pair in find_labelled_videos(self.data_directory / name)]
            for name in TEST_SETS
        }

    def load_or_compute[T](self, name: str, compute: Callable[[], T]) -> T:
        """Cache `compute()` in the output directory, so that an interrupted study can resume."""
        path = self.output_directory / "runs" / f"{name}.pickle"
        if not path.exists():
            start = time.perf_counter()
            path.write_bytes(pickle.dumps(compute()))
            print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)
        return pickle.loads(path.read_bytes())

    def evaluate_model(
        self, name: str, make_model: Callable[[], ccr.Model], adapt: bool = True
    ) -> Run:
        """Track every test clip with `make_model()`, unless the run `name` is cached."""

        def compute_run() -> Run:
            evaluate_clip = partial(_evaluate_clip, make_model(), adapt)
            with ThreadPoolExecutor(2) as pool:
                return {
                    test_set: list(pool.map(evaluate_clip, clips))
                    for test_set, clips in self.test_clips.items()
                }

        return self.load_or_compute(name, compute_run)

    def evaluate_reference(self, adapt: bool = True) -> Run:
        return self.evaluate_model("iCCR" if adapt else "CCR", lambda: self.reference_model, adapt)


def _read_clip(video: Path, labels: Path) -> tuple[NDArray, NDArray]:
    with VideoReader(video) as reader:
        frames = np.stack([frame.pixels for frame in islice(reader, _MAX_FRAMES_PER_CLIP)])
    return frames, read_track(labels)[: len(frames)]


def _evaluate_clip(
    model: ccr.Model, adapt: bool, clip: tuple[NDArray, NDArray]
) -> tuple[NDArray, int]:
    """Track automatically and forwards only, as the paper does. Return errors and restarts."""
    frames, truth = clip
    # With chunks of two frames, one compiled scan serves every resolution.
    tracker = ccr.track_video(frames, model, adapt=adapt, backwards=False, chunk_size=2)
    landmarks = ccr.to_arrays(tracker, model.point_count)["landmarks"][:, 0]
    fitted = np.full_like(truth, np.nan)
    fitted[:, POINTS_66 if model.point_count == 66 else slice(None)] = landmarks
    is_labelled = IBUG_68.compute_normaliser(truth) > 0
    errors = IBUG_68.compute_errors(fitted[is_labelled], truth[is_labelled], POINTS_49)
    return errors, tracker.restarts
