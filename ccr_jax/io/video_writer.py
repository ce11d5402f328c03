"""Video encoding that preserves timestamps."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np

from ccr_jax.errors import wrap_input_errors
from ccr_jax.io.atomic import replace_atomically
from ccr_jax.io.images import Image
from ccr_jax.io.ownership import Job

_TIME_BASE = Fraction(1, 60_000)
_H264 = ("h264", {"crf": "18", "preset": "veryfast"})
_VP8 = ("libvpx", {"crf": "18", "deadline": "realtime"})


class VideoWriter:
    """Encodes grey or RGB frames. The first frame sets the size."""

    def __init__(self, container: av.container.OutputContainer, rate: Fraction) -> None:
        self._container, self._last_pts = container, -1
        codec, options = _VP8 if container.format.name == "webm" else _H264
        self._stream = cast(av.VideoStream, container.add_stream(codec, rate, dict(options)))
        # AVI has no timestamps: it would store an empty frame for each unused tick.
        self._time_base = 1 / rate if container.format.name == "avi" else _TIME_BASE
        self._stream.cctx.time_base = self._time_base

    def write_frame(self, timestamp: float, pixels: Image) -> None:
        height, width = pixels.shape[:2]
        # 4:2:0 chroma subsampling requires even sides.
        if height % 2 or width % 2:
            padding = [(0, height % 2), (0, width % 2), (0, 0)][: pixels.ndim]
            pixels = np.pad(pixels, padding, "edge")
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24" if pixels.ndim == 3 else "gray")
        if self._last_pts < 0:
            self._stream.cctx.width, self._stream.cctx.height = frame.width, frame.height
        self._last_pts = max(self._last_pts + 1, round(timestamp / self._time_base))
        frame.pts, frame.time_base = self._last_pts, self._time_base
        limited_range = frame.reformat(format="yuv420p", dst_color_range="MPEG")
        self._container.mux(self._stream.encode(limited_range))

    def flush(self) -> None:
        self._container.mux(self._stream.encode())


@contextmanager
def open_video_writer(path: Path, rate: Fraction, job: Job | None = None) -> Iterator[VideoWriter]:
    """Yield a writer whose video replaces `path` atomically. The suffix selects the container."""
    with (
        replace_atomically(path, job) as temporary_path,
        wrap_input_errors(path, "cannot write the video", av.FFmpegError, ValueError),
        av.open(str(temporary_path), "w") as container,
    ):
        yield (writer := VideoWriter(container, rate))
        writer.flush()
