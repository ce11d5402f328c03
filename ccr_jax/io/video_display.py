"""Presentation of decoded frames as in ffplay: timed, deinterlaced, oriented and stretched."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import groupby
from pathlib import Path

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, VideoReformatter
from numpy.typing import NDArray

from ccr_jax.io.images import Image, check_image_size, letterbox_image

MAX_FRAME_SIDE = 8192
MAX_TIMESTAMP_GAP_SECONDS = 10
"""In formats that allow discontinuities, ffplay treats a longer gap as one."""

_EIGHT_BIT_LUMA_FORMATS = {"yuv420p", "yuv422p", "yuv444p", "nv12"}

Filter = tuple[str, str | None]


class Clock:
    """Assigns strictly increasing seconds since `origin`, by default the first frame's time."""

    def __init__(self, stream: av.VideoStream, rate: Fraction, origin: float | None) -> None:
        self._period, self._origin = float(1 / rate), origin
        self._time_base = stream.time_base.numerator, stream.time_base.denominator
        can_jump = stream.container.format.flags & av.format.Flags.ts_discont.value
        self._max_gap = MAX_TIMESTAMP_GAP_SECONDS if can_jump else math.inf
        self._last_pts = self._last_dts = -math.inf
        self._pts_fault_excess = 0
        self._last_time: float | None = None
        self._last_timestamp = -math.inf

    def assign_timestamp(self, frame: av.VideoFrame) -> float:
        if (ticks := self._select_ticks(frame.pts, frame.dts)) is not None:
            time = ticks * self._time_base[0] / self._time_base[1]
        else:
            time = (self._last_time or 0) + self._period
        if self._origin is None:
            self._origin = time
        step = 0 if self._last_time is None else time - self._last_time
        if not -1.5 * self._period < step <= self._max_gap:
            self._origin = time - self._last_timestamp - self._period
        timestamp = time - self._origin
        if timestamp < self._last_timestamp + 1e-6:
            # Half a period leaves room for the next frame to keep its own timestamp.
            timestamp = self._last_timestamp + self._period / 2
        self._last_time, self._last_timestamp = time, timestamp
        return timestamp

    def _select_ticks(self, pts: int | None, dts: int | None) -> int | None:
        """Recompute `best_effort_timestamp`, as the reader corrects `dts` after decoding."""
        if pts is not None:
            self._pts_fault_excess += pts <= self._last_pts
            self._last_pts = pts
        if dts is not None:
            self._pts_fault_excess -= dts <= self._last_dts
            self._last_dts = dts
        return dts if pts is None or self._pts_fault_excess > 0 else pts


class Display:
    """Converts frames to arrays with the orientation and the displayed size of `first_frame`."""

    def __init__(self, path: str | Path, first_frame: av.VideoFrame, aspect_ratio: float) -> None:
        self._path = path
        self._filters = _select_orientation_filters(first_frame)
        is_transposed = any(name == "transpose" for name, _ in self._filters)
        self._scale = (aspect_ratio, 1) if is_transposed else (1, aspect_ratio)
        size = (first_frame.height, first_frame.width)
        self._shape = self._stretch_shape(*(size[::-1] if is_transposed else size))
        # RGB and grey frames are converted on different threads.
        self._reformatters = {"gray": VideoReformatter(), "rgb24": VideoReformatter()}

    def filter_frames(
        self, frames: Iterable[av.VideoFrame], clock: Clock
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield each frame's timestamp, and the frame deinterlaced and oriented."""
        runs = groupby(frames, lambda f: (f.interlaced_frame, f.width, f.height, f.format.name))
        for (is_interlaced, *_), run in runs:
            filters = [("yadif", "mode=send_frame"), *self._filters][not is_interlaced :]
            timed_frames = ((clock.assign_timestamp(frame), frame) for frame in run)
            yield from _apply_filters(timed_frames, filters) if filters else timed_frames

    def convert_frame(self, frame: av.VideoFrame, pixel_format: str) -> Image:
        """Convert a frame from `filter_frames` to the `pixel_format` "gray" or "rgb24"."""
        pixels = self._extract_pixels(frame, pixel_format)
        if self._scale != (1, 1):
            pixels = cv2.resize(pixels, self._stretch_shape(frame.height, frame.width)[::-1])
        return letterbox_image(pixels, self._shape)

    def _stretch_shape(self, height: int, width: int) -> tuple[int, int]:
        shape = max(1, round(height * self._scale[0])), max(1, round(width * self._scale[1]))
        check_image_size(self._path, shape, MAX_FRAME_SIDE)
        return shape

    def _extract_pixels(self, frame: av.VideoFrame, pixel_format: str) -> NDArray:
        is_limited = frame.color_range != ColorRange.JPEG
        if pixel_format == "gray" and is_limited and frame.format.name in _EIGHT_BIT_LUMA_FORMATS:
            # Rescaling the luma plane from 16..235 is several times faster than FFmpeg's scaler.
            plane = frame.planes[0]
            luma = np.asarray(plane).reshape(-1, plane.line_size)[:, : frame.width]
            return cv2.addWeighted(luma, 255 / 219, luma, 0, -16 * 255 / 219)
        converted = self._reformatters[pixel_format].reformat(
            frame,
            format=pixel_format,
            src_color_range=frame.color_range,
            dst_color_range=ColorRange.JPEG,
            threads=1,
        )
        return converted.to_ndarray()


def _select_orientation_filters(frame: av.VideoFrame) -> list[Filter]:
    """Return the filters that ffplay's `configure_video_filters` inserts for the display matrix."""
    if (side_data := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    a, b, _, c, d, *_ = np.frombuffer(bytes(side_data), np.int32).tolist()
    degrees = round(math.degrees(math.atan2(b * math.hypot(a, c), a * math.hypot(b, d)))) % 360
    if degrees == 90:
        return [("transpose", "cclock_flip" if c > 0 else "clock")]
    if degrees == 270:
        return [("transpose", "clock_flip" if c < 0 else "cclock")]
    if degrees not in (0, 1, 180):
        return [("rotate", f"{degrees}*PI/180")]
    # `vflip` only negates the line size, and `copy` makes it positive again.
    horizontal: list[Filter] = [("hflip", None)] if a < 0 else []
    return [*horizontal, ("vflip", None), ("copy", None)] if d < 0 else horizontal


def _apply_filters(
    timed_frames: Iterable[tuple[float, av.VideoFrame]], filters: list[Filter]
) -> Iterator[tuple[float, av.VideoFrame]]:
    """Run frames of one size and format through `filters`, which may delay but not drop them."""
    graph, timestamps = Graph(), deque[float]()
    graph.threads = 1
    for timestamp, frame in timed_frames:
        if not graph.configured:
            source = graph.add_buffer(frame, time_base=Fraction(1))
            nodes = [graph.add(name, arguments) for name, arguments in filters]
            graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()
        timestamps.append(timestamp)
        graph.vpush(frame)
        with suppress(av.BlockingIOError):
            output = graph.vpull()
            yield timestamps.popleft(), output
    graph.vpush(None)
    for timestamp in timestamps:
        yield timestamp, graph.vpull()
