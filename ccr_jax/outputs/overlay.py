"""A video with the landmarks drawn on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from ccr_jax.core.geometry.landmarks import compute_face_size
from ccr_jax.io.video_writer import open_video_writer
from ccr_jax.outputs.writer import FrameSink, Output, WriterContext
from ccr_jax.tracking.results import Face

_COLOURS = ((0, 255, 90), (255, 200, 0), (0, 200, 255), (255, 90, 200))
_FRACTION_BITS = 4


def draw_faces(pixels: np.ndarray, faces: Sequence[Face]) -> np.ndarray:
    """Return a copy of an RGB image with each face's points, id and confidence."""
    canvas, unit = pixels.copy(), 2**_FRACTION_BITS
    for face in faces:
        colour, size = _COLOURS[face.face_id % len(_COLOURS)], compute_face_size(face.landmarks)
        radius = round(unit * max(0.6, size / 110))
        for point in np.rint(unit * face.landmarks).astype(int).tolist():
            cv2.circle(canvas, point, radius, colour, cv2.FILLED, cv2.LINE_AA, _FRACTION_BITS)
        corner = (face.landmarks.min(0) - [0, size / 10]).astype(int).tolist()
        label, scale = f"{face.face_id}: {face.confidence:.2f}", max(0.35, float(size) / 300)
        cv2.putText(canvas, label, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)
    return canvas


def make_overlay_output(path: Path) -> Output:
    return Output(path, _open_overlay, lambda path: [path], needs_rgb=True)


@contextmanager
def _open_overlay(path: Path, context: WriterContext) -> Iterator[FrameSink]:
    with open_video_writer(path, context.rate, context.job) as video:
        yield lambda r, read_rgb: video.write_frame(r.timestamp, draw_faces(read_rgb(), r.faces))
