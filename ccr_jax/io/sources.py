"""One interface to every source of frames: a video, an image sequence, a camera or arrays."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from ccr_jax.errors import IncompleteVideoError, InputError
from ccr_jax.io import images
from ccr_jax.io.sequences import list_sequence_images
from ccr_jax.io.video_display import MAX_FRAME_SIDE
from ccr_jax.io.video_reader import VideoFrame, VideoReader

Source = str | os.PathLike[str] | int | Iterable[Any]
"""A video file, a directory of images, a camera index, or an iterable of grey or RGB arrays."""


class FrameStream(NamedTuple):
    """An open source: its frames, their nominal rate, and their estimated count."""

    frames: Iterable[VideoFrame]
    rate: Fraction
    expected_frame_count: int | None


def get_source_name(source: Source) -> str:
    if isinstance(source, int):
        return f"camera {source}"
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the frames"


@contextmanager
def open_source(
    source: Source, rate: float, thread_count: int = 0, start: float = 0.0
) -> Iterator[FrameStream]:
    """Open `source`. Images and arrays are timed by `rate`; `thread_count` is FFmpeg's.

    A video may omit frames before `start` seconds. The caller drops those that remain.
    """
    nominal_rate = Fraction(rate).limit_denominator(1001)
    if isinstance(source, int):
        camera = cv2.VideoCapture(source)
        try:
            if not camera.isOpened():
                raise InputError(f"camera {source}: cannot open it: absent, busy or not permitted")
            yield FrameStream(_read_camera(camera, source), nominal_rate, None)
        finally:
            camera.release()
    elif not isinstance(source, str | os.PathLike):
        frames = (_wrap_array(index, index / rate, image) for index, image in enumerate(source))
        yield FrameStream(frames, nominal_rate, None)
    elif Path(source).is_dir():
        paths = list_sequence_images(Path(source))
        yield FrameStream(_read_sequence(paths, rate), nominal_rate, len(paths))
    else:
        with VideoReader(Path(source), thread_count, start) as video:
            yield FrameStream(video, video.rate, video.expected_frame_count)


def _wrap_array(index: int, timestamp: float, image: object) -> VideoFrame:
    pixels = images.convert_to_uint8(image)
    images.check_image_size("the frames", pixels.shape, MAX_FRAME_SIDE)
    read_rgb = partial(images.convert_to_rgb, pixels)
    return VideoFrame(index, timestamp, images.convert_to_grey(pixels), read_rgb)


def _read_camera(camera: cv2.VideoCapture, index: int) -> Iterator[VideoFrame]:
    start, frame_index = None, 0
    while (bgr := camera.read()[1]) is not None:
        now = time.monotonic()
        start = start or now
        yield _wrap_array(frame_index, now - start, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
        frame_index += 1
    error_type = IncompleteVideoError if start else InputError
    raise error_type(f"camera {index}: it has stopped sending frames")


def _read_sequence(paths: list[Path], rate: float) -> Iterator[VideoFrame]:
    """Yield a black frame for an unreadable image, so that later frames keep their numbers."""
    errors, shape = [], (64, 64)
    for index, path in enumerate(paths):
        try:
            pixels = images.read_image(path)
        except InputError as error:
            errors.append(str(error))
            yield _wrap_array(index, index / rate, np.zeros(shape, np.uint8))
            continue
        images.check_image_size(path, shape := pixels.shape, MAX_FRAME_SIDE)
        yield VideoFrame(index, index / rate, pixels, partial(images.read_image, path, colour=True))
    if len(errors) == len(paths):
        raise InputError(errors[0])
    if errors:
        raise IncompleteVideoError(
            f"{errors[0]}; the sequence is incomplete: "
            f"{len(paths) - len(errors)} frames could be read"
        )
