"""One aligned crop per frame, as a video or an array."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, islice, pairwise
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.ndimage import gaussian_filter1d
from tqdm import tqdm

from ccr_jax.core.geometry.aligned_crops import crop_faces
from ccr_jax.core.geometry.landmarks import compute_box_centre, compute_face_size
from ccr_jax.core.model import Model
from ccr_jax.errors import InputError, SettingError
from ccr_jax.io.atomic import open_text_writer, replace_atomically
from ccr_jax.io.ownership import Job
from ccr_jax.io.sources import open_source
from ccr_jax.io.video_writer import open_video_writer
from ccr_jax.outputs.arrays import to_arrays
from ccr_jax.outputs.writer import FrameSink, WriterContext
from ccr_jax.tracking.results import FrameResult
from ccr_jax.tracking.video import VideoTracker

_MAX_SMOOTHING_FRAMES = 1000
_FACE_FRACTION = 0.7  # Of the crop's shorter side.
_PADDING_MULTIPLE = 256  # Of the frame's sides, so that few sizes are compiled.


def crop_template(
    model: Model, part: str = "face", size: int | tuple[int, int] = 224
) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
    """Position a model's mean shape in a crop.

    Args:
        model: Provides the mean shape and the scheme.
        part: "face", or one of the scheme's regions, such as "mouth".
        size: The crop's side, or its (width, height).

    Returns:
        The arguments `(template, centre_on)` of `crop_faces`.
    """
    mean, sides, scheme = np.asarray(model.shape_model.mean), np.broadcast_to(size, 2), model.scheme
    if part == "face":
        points, centre = [], compute_box_centre(mean)
        scale = _FACE_FRACTION * min(sides) / compute_face_size(mean)
    elif part in scheme.regions:
        points, width = list(scheme.regions[part][0]), scheme.regions[part][1]
        centre, scale = mean[points].mean(0), sides[0] / (width * scheme.compute_normaliser(mean))
    else:
        raise SettingError(f"the part must be {' or '.join(['face', *scheme.regions])}, got {part}")
    template = np.array(scale * (mean - centre) + (sides - 1) / 2, "f")
    indices = np.arange(len(mean))
    if scheme.rigid:
        # Otherwise the crop would scale and translate with the jaw.
        template[~np.isin(indices, [*scheme.rigid, *points])] = np.nan
    return template, np.isin(indices, points).astype(np.float32) if points else None


@dataclass(frozen=True)
class CropWriter:
    """A `Writer` of crops. It decodes the source a second time, after tracking.

    Attributes:
        part: "face", or one of the scheme's regions.
        size: (width, height).
        grey: Whether to write one channel instead of RGB.
        smooth: The standard deviation, in frames, of a Gaussian filter over each face's scale,
            rotation and shape. The position is not smoothed.
        template: The landmarks' target positions in the crop, instead of `part`.
    """

    part: str
    size: tuple[int, int]
    grey: bool
    smooth: float
    template: ArrayLike | None

    def __post_init__(self) -> None:
        if not 0 <= self.smooth <= _MAX_SMOOTHING_FRAMES:
            raise SettingError(f"smooth must be in [0, {_MAX_SMOOTHING_FRAMES}], got {self.smooth}")

    @contextmanager
    def __call__(self, path: Path, context: WriterContext) -> Iterator[FrameSink]:
        tracker, (template, centre_on) = context.tracker, self.get_template(context.tracker.model)
        results: list[FrameResult] = []
        yield lambda result, _: results.append(result)
        if not any(result.faces for result in results):
            raise InputError(f"{tracker.name}: there is no face to crop")
        arrays = to_arrays(results)
        face_ids = arrays["face_id"][:, 0]
        fill = partial(fill_gaps, arrays["landmarks"][:, 0], face_ids, arrays["timestamp"])
        landmarks, weights = (
            fill(self.smooth),
            np.isfinite(template[:, 0]) if centre_on is None else centre_on,
        )
        if self.smooth:
            # A smoothed position would lag behind the face, so only the shape is smoothed.
            landmarks += np.average(fill(0) - landmarks, 1, weights, keepdims=True)
        columns = {name: arrays[name] for name in ("frame", "timestamp")}
        columns |= {"face_id": face_ids, "filled": face_ids < 0}
        crops = self._sample_crops(tracker, results[0].frame - 1, landmarks)
        if path.suffix.lower() == ".npz":
            shape = (len(results), *self.size[::-1], *([] if self.grey else [3]))
            _write_npz(path, crops, shape, columns | {"landmarks": landmarks}, context.job)
        else:
            _write_video(path, crops, columns, context)

    def get_template(self, model: Model) -> tuple[NDArray, NDArray | None]:
        if self.template is None:
            return crop_template(model, self.part, self.size)
        template = np.asarray(self.template, np.float32)
        if template.shape != (model.point_count, 2):
            raise SettingError(f"the template has {len(template)} points, not {model.point_count}")
        return template, None

    def _sample_crops(self, tracker: VideoTracker, first: int, landmarks: NDArray) -> Iterator:
        template, centre_on = self.get_template(tracker.model)
        with open_source(
            tracker.source, tracker.options.rate, start=tracker.options.start
        ) as stream:
            frames = islice(dropwhile(lambda f: f.index < first, stream.frames), len(landmarks))
            shapes = tqdm(landmarks, "cropping", leave=False, unit="frame", disable=None)
            for shape, frame in zip(shapes, frames, strict=True):
                pixels = frame.pixels if self.grey else frame.read_rgb()
                bottom, right = (-side % _PADDING_MULTIPLE for side in pixels.shape[:2])
                padded = cv2.copyMakeBorder(pixels, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
                crops = crop_faces(padded[None], shape[None], template, self.size, centre_on)
                yield np.asarray(crops)[0]


def fill_gaps(landmarks: NDArray, face_ids: NDArray, times: NDArray, sigma: float) -> NDArray:
    """Interpolate and smooth each face separately. A frame between two faces takes the nearer."""
    tracked = np.flatnonzero(face_ids >= 0)
    segments = np.split(tracked, np.flatnonzero(np.diff(face_ids[tracked])) + 1)
    bounds = [0, *((a[-1] + b[0] + 1) // 2 for a, b in pairwise(segments)), len(face_ids)]
    filled = np.empty((len(landmarks), landmarks[0].size), np.float32)
    for indices, (first, last) in zip(segments, pairwise(bounds), strict=True):
        coordinates = landmarks[indices].reshape(len(indices), -1).T
        part = np.transpose([np.interp(times[first:last], times[indices], c) for c in coordinates])
        filled[first:last] = gaussian_filter1d(part, sigma, 0, mode="nearest") if sigma else part
    return filled.reshape(landmarks.shape)


def list_crop_paths(path: Path) -> list[Path]:
    """A video comes with NAME.frames.csv, as NAME.csv may be the table of landmarks."""
    return [path] if path.suffix.lower() == ".npz" else [path, path.with_suffix(".frames.csv")]


def _write_npz(path: Path, crops: Iterable[NDArray], shape: tuple, arrays: dict, job: Job) -> None:
    """Stream the crops, as `np.savez` would need them all in memory."""
    with (
        replace_atomically(path, job) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        with archive.open("crops.npy", "w", force_zip64=True) as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(crop.tobytes() for crop in crops)
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, values)


def _write_video(
    path: Path, crops: Iterable[NDArray], columns: dict, context: WriterContext
) -> None:
    with (
        open_text_writer(list_crop_paths(path)[1], context.job) as table,
        open_video_writer(path, context.rate, context.job) as video,
    ):
        rows, header = np.column_stack(list(columns.values())), ",".join(columns)
        np.savetxt(table, rows, "%d,%.6f,%d,%d", header=header, comments="")
        for timestamp, crop in zip(columns["timestamp"], crops, strict=True):
            video.write_frame(timestamp, crop)
