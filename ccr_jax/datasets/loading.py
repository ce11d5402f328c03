"""Loading of training data in any format, with every invalid file reported at once."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from ccr_jax.concurrency import CORE_COUNT
from ccr_jax.core.geometry.landmarks import compute_box_centre, compute_face_size, make_square_box
from ccr_jax.datasets.discovery import find_labelled_images, find_labelled_videos
from ccr_jax.datasets.faces import LabelledFace
from ccr_jax.errors import InputError, wrap_input_errors
from ccr_jax.io.images import read_image
from ccr_jax.io.labels.annotations import Annotation, check_point_count, validate_landmarks
from ccr_jax.io.labels.coco import read_coco
from ccr_jax.io.labels.imglab import read_imglab
from ccr_jax.io.labels.pts import read_pts
from ccr_jax.io.labels.tracks import read_track
from ccr_jax.io.video_reader import VideoReader

# AFW and HELEN number the faces of one photo PHOTO_1, PHOTO_2; WFLW has PHOTO__123.
_FACE_NUMBER = re.compile(r"(?<=\d)(_\d{1,2}|__\d+)$")
_READERS = {".xml": read_imglab, ".json": read_coco}
_DEFAULT_FRAME_COUNT, _SEGMENT_COUNT = 100, 10
_PATCH_RADIUS, _PATCH_FACE_PIXELS = 2.0, 160


@dataclass
class Dataset:
    """Labelled faces, the labels of videos, the point names, and the files that were read."""

    faces: list[LabelledFace] = field(default_factory=list)
    tracks: list[NDArray[np.float32]] = field(default_factory=list)
    point_names: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    def select_points(self, points: tuple[int, ...]) -> "Dataset":
        faces = [replace(face, landmarks=face.landmarks[list(points)]) for face in self.faces]
        names = self.point_names and [self.point_names[point] for point in points]
        return Dataset(faces, [track[:, points] for track in self.tracks], names, self.files)


def read_faces(*paths: str | Path, frames: int | None = None) -> list[LabelledFace]:
    """Read labelled faces.

    Args:
        *paths: Directories of labelled images or videos, imglab .xml files and COCO .json files.
        frames: The maximum number of labelled frames to take from each video. By default, 0 if
            there are labelled images, and otherwise 100.

    Returns:
        The faces.

    Raises:
        InputError: Its message has one line for each invalid file.
    """
    return read_dataset(list(map(Path, paths)), frames).faces


def read_dataset(
    paths: Sequence[Path], frame_count: int | None, point_count: int | None = None
) -> Dataset:
    """`read_faces`, with the tracks and names. `point_count` defaults to the most common count."""
    builder = _DatasetBuilder()
    for path in paths:
        if path.suffix.lower() in _READERS and not path.is_dir():
            builder.add_annotation_file(path)
        else:
            builder.add_directory(path)
    if frame_count is None:
        frame_count = 0 if builder.dataset.faces or builder.errors else _DEFAULT_FRAME_COUNT
    for video, track in builder.videos if frame_count else ():
        with builder.collect_errors():
            builder.dataset.faces += _read_video_faces(video, track, frame_count)
    builder.check_labels(point_count)
    if builder.errors:
        raise InputError("\n".join(dict.fromkeys(map(str, builder.errors))))
    return builder.dataset


class _DatasetBuilder:
    def __init__(self) -> None:
        self.dataset = Dataset()
        self.errors: list[InputError] = []
        self.videos: list[tuple[Path, NDArray]] = []
        self._labels: list[tuple[str, NDArray]] = []
        self._stills: list[tuple[str, LabelledFace]] = []

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors.append(error)

    def add_directory(self, directory: Path) -> None:
        for image, labels in find_labelled_images(directory, self.errors.append):
            self.dataset.files += [image, labels]
            with self.collect_errors():
                photo, read = _FACE_NUMBER.sub("", image.stem), partial(read_image, image)
                self._add_still(str(labels), LabelledFace(photo, read_pts(labels), read))
        for video, labels in find_labelled_videos(directory, self.errors.append):
            self.dataset.files += [video, labels]
            with self.collect_errors():
                self.dataset.tracks.append(track := read_track(labels))
                self.videos.append((video, track))
                self._labels.append((str(labels), track))

    def add_annotation_file(self, path: Path) -> None:
        with self.collect_errors():
            objects, names, ignores_orientation = _READERS[path.suffix.lower()](path)
            if objects and len(names) == len(objects[0].landmarks):
                self.dataset.point_names = self.dataset.point_names or names
            for entry in objects:
                self.dataset.files.append(entry.image)
                name = f"{path} ({entry.image.name})"
                with self.collect_errors(), wrap_input_errors(name, "invalid labels", ValueError):
                    read = partial(_read_as_labelled, entry, ignores_orientation)
                    landmarks = validate_landmarks(entry.landmarks)
                    self._add_still(name, LabelledFace(entry.image.stem, landmarks, read))

    def check_labels(self, point_count: int | None) -> None:
        counts = Counter(labels.shape[-2] for _, labels in self._labels)
        for name, labels in self._labels:
            with self.collect_errors():
                check_point_count(name, labels, point_count or counts.most_common(1)[0][0])
        with ThreadPoolExecutor(CORE_COUNT) as pool:
            futures = [pool.submit(_check_still, *still) for still in self._stills]
            for future in tqdm(futures, "checking", leave=False, disable=None):
                with self.collect_errors():
                    future.result()

    def _add_still(self, name: str, face: LabelledFace) -> None:
        self.dataset.faces.append(face)
        self._labels.append((name, face.landmarks))
        self._stills.append((name, face))


def _check_still(name: str, face: LabelledFace) -> None:
    size, points = face.read().shape[::-1], face.landmarks[np.isfinite(face.landmarks[:, 0])]
    if not ((points >= 0) & (points < size)).all(1).any():
        raise InputError(f"{name}: every point lies outside the image of {size[0]}x{size[1]}")
    if compute_face_size(points) < 3:
        raise InputError(f"{name}: the points span under 3 pixels: give pixels, not fractions")


def _read_as_labelled(entry: Annotation, ignores_orientation: bool) -> NDArray[np.uint8]:
    for upright in (False,) if ignores_orientation else (True, False):
        image = read_image(entry.image, upright=upright)
        if entry.size in (None, size := image.shape[::-1]):
            return image
    raise InputError(f"{entry.image}: its size is {size}, but its labels state {entry.size}")


def _read_video_faces(video: Path, track: NDArray, max_count: int) -> Iterator[LabelledFace]:
    """Yield evenly spaced frames. Each segment of the video counts as one photo in the split."""
    labelled = np.flatnonzero(np.isfinite(track[..., 0]).sum(1) >= 3)
    positions = np.linspace(0, len(labelled) - 1, min(max_count, len(labelled)))
    remaining = set(labelled[positions.astype(int)])
    with VideoReader(video) as reader:
        for index, frame in enumerate(reader):
            if index in remaining:
                remaining.remove(index)
                photo = f"{video.parent.name}/{video.stem}#{_SEGMENT_COUNT * index // len(track)}"
                with wrap_input_errors(
                    f"{video} (frame {index + 1})", "invalid labels", ValueError
                ):
                    patch = _compress_patch(frame.pixels, validate_landmarks(track[index]))
                yield LabelledFace(photo, *patch)
            if not remaining:
                return
    raise InputError(
        f"{video}: it has {index + 1} frames, but frame {max(remaining) + 1} is labelled"
    )


def _compress_patch(frame: NDArray, landmarks: NDArray) -> tuple[NDArray, Callable[[], NDArray]]:
    """Keep the face's surroundings as a small JPEG, because seeking in a video is slow."""
    points = landmarks[np.isfinite(landmarks[:, 0])]
    size, limits = compute_face_size(points), np.tile(frame.shape[::-1], 2) - 1
    box = make_square_box(compute_box_centre(points), _PATCH_RADIUS * size)
    left, top, right, bottom = np.clip(box, 0, limits).astype(int)
    patch, scale = frame[top : bottom + 1, left : right + 1], min(_PATCH_FACE_PIXELS / size, 1)
    if min(patch.shape) < size / 2:
        raise ValueError("the points lie outside the frame")
    small = cv2.resize(patch, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    encoded = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 97])[1]
    landmarks = ((landmarks - [left, top] + 0.5) * scale - 0.5).astype(np.float32)
    return landmarks, lambda: np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
