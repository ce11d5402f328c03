"""Scoring of a model, or of saved predictions, against labels."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ccr_jax.concurrency import IMAGE_WORKER_COUNT, map_buffered
from ccr_jax.core.model import Model
from ccr_jax.core.standard_schemes import POINTS_49, POINTS_66, infer_scheme
from ccr_jax.datasets.discovery import find_labelled_images, find_labelled_videos
from ccr_jax.errors import InputError
from ccr_jax.evaluation.metrics import Score, compute_score
from ccr_jax.io.labels.annotations import check_point_count
from ccr_jax.io.labels.predictions import read_predictions
from ccr_jax.io.labels.pts import read_pts, read_pts_sequence
from ccr_jax.io.labels.tracks import read_track
from ccr_jax.io.paths import find_files
from ccr_jax.serialization.checkpoints import resolve_model
from ccr_jax.tracking.image import align
from ccr_jax.tracking.results import Face
from ccr_jax.tracking.video import track_video

Labels = dict[Path, tuple[Path, NDArray]]
"""By image or video: the path of its labels, and their landmarks (frames, N, 2)."""

_SUBSETS_BY_COUNTS = {(68, 66): POINTS_66, (68, 49): POINTS_49}


class MediaErrors(NamedTuple):
    """The errors of one image or video.

    Attributes:
        media: Its file.
        frames: The 1-based numbers of the scored frames.
        errors: By subset of points, each scored frame's error. It is infinite if there is no fit.
        restarts: The number of detections after the first, or None for saved predictions.
    """

    media: Path
    frames: NDArray
    errors: dict[str, NDArray]
    restarts: int | None


def evaluate(
    folder: str | Path, model: Model | str | Path | None = None, **options: Any
) -> dict[str, Score]:
    """Run a model on labelled images and videos, and score it.

    Args:
        folder: The directory of labelled media.
        model: A model, or the argument of `load_model`.
        **options: Those of `track_video`. Images use only `detector`.

    Returns:
        A score for each subset of points, under keys such as "68 points".
    """
    labels = read_labels(Path(folder))
    results = compute_errors(Path(folder), labels, resolve_model(model), **options)
    return {name: compute_score(values) for name, values in pool_errors(results).items()}


def read_labels(directory: Path) -> Labels:
    labels = {image: (pts, read_pts(pts)[None]) for image, pts in find_labelled_images(directory)}
    labels |= {video: (path, read_track(path)) for video, path in find_labelled_videos(directory)}
    if not labels:
        raise InputError(f"{directory}: no images with .pts labels, and no labelled videos")
    return labels


def pool_errors(results: Iterable[MediaErrors]) -> dict[str, NDArray]:
    """Concatenate the errors of all frames, for the subsets that every result has."""
    parts = [result.errors for result in results]
    names = [name for name in (parts[0] if parts else ()) if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def compute_errors(
    directory: Path, labels: Labels, source: Model | Path, **options: Any
) -> list[MediaErrors]:
    """Score a model or a directory of predictions. Of 68 points, either may give only 66 or 49."""
    count = next(iter(labels.values()))[1].shape[1]
    model_count = source.point_count if isinstance(source, Model) else count
    expected = count if (count, model_count) in _SUBSETS_BY_COUNTS else model_count
    for path, truth in labels.values():
        check_point_count(path, truth, expected)
    are_images = [_is_image_label(path) for path, _ in labels.values()]
    if any(are_images) and isinstance(source, Path) and not find_files(source, {".pts"}):
        raise InputError(f"{source}: no .pts files to score against the images' labels")
    if isinstance(source, Model) and model_count == count:
        scheme = source.scheme
    else:
        scheme = infer_scheme(np.concatenate([t[:: len(t) // 10 + 1] for _, t in labels.values()]))

    def score_media(media: Path) -> MediaErrors:
        path, truth = labels[media]
        if isinstance(source, Model):
            fitted, restarts = _run_model(source, media, path, len(truth), options)
        else:
            fitted, restarts = _read_saved(source, media.relative_to(directory), path, truth), None
        predicted = _SUBSETS_BY_COUNTS.get((count, fitted.shape[1]), range(count))
        check_point_count(f"{media}: its predictions", fitted, len(predicted))
        padded, is_scored = np.full_like(truth, np.nan), scheme.compute_normaliser(truth) > 0
        padded[:, list(predicted)] = fitted[: len(truth)]
        errors = {
            f"{len(subset)} points": scheme.compute_errors(
                padded[is_scored], truth[is_scored], subset
            )
            for subset in (tuple(range(count)), *scheme.subsets)
            if set(subset) <= set(predicted)
        }
        return MediaErrors(media, np.flatnonzero(is_scored) + 1, errors, restarts)

    # One video occupies several threads, and a custom detector may not be thread-safe.
    is_parallel = all(are_images) and not options.get("detector")
    map_jobs = partial(map_buffered, worker_count=IMAGE_WORKER_COUNT) if is_parallel else map
    jobs = map_jobs(score_media, labels)
    results = list(tqdm(jobs, None, len(labels), False, disable=None))
    if not any(len(result.frames) for result in results):
        raise InputError(f"{directory}: no label has the points that normalise the error")
    return results


def _is_image_label(path: Path) -> bool:
    return path.suffix.lower() == ".pts"


def _run_model(
    model: Model, media: Path, labels: Path, frame_count: int, options: dict
) -> tuple[NDArray, int]:
    def get_first_shape(faces: Sequence[Face]) -> NDArray:
        return faces[0].landmarks if faces else np.full((model.point_count, 2), np.nan)

    if _is_image_label(labels):
        return get_first_shape(align(media, model, detector=options.get("detector")))[None], 0
    tracker = track_video(media, model, **options)
    track = np.array([get_first_shape(result.faces) for result in tracker])
    # A directory of labels does not state how many unlabelled frames follow its last one.
    if len(track) < frame_count or (len(track) > frame_count and not labels.is_dir()):
        raise InputError(f"{labels}: it labels {frame_count} frames, but {media} has {len(track)}")
    return track, tracker.restarts


def _read_saved(directory: Path, name: Path, labels: Path, truth: NDArray) -> NDArray:
    """An image without a prediction counts as not found. A video without one is an error."""
    if _is_image_label(labels):
        path = directory / name.with_suffix(labels.suffix)
        return read_pts(path)[None] if path.exists() else np.nan * truth
    stems = [name.with_suffix(""), *([name.parent] if labels.is_dir() and name.parent.name else [])]
    for stem in stems:
        if (table := directory / f"{stem}.csv").exists():
            return read_predictions(table, len(truth), is_exact=not labels.is_dir())
    for path in (directory / f"{stem}{suffix}" for stem in stems for suffix in (".pts", "")):
        if path.is_dir():
            track = read_pts_sequence(path)
            padding = ((0, max(len(truth) - len(track), 0)), (0, 0), (0, 0))
            return np.pad(track, padding, constant_values=np.nan)
    raise InputError(f"{directory / stems[-1]}.csv: cannot read the predictions: no such file")
