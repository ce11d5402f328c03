"""Video decoding to upright frames with presentation timestamps."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import NamedTuple, Self

import av
import cv2
from av.video.frame import PictureType

from ccr_jax.errors import IncompleteVideoError, InputError, wrap_input_errors
from ccr_jax.io.images import Image, check_image_size
from ccr_jax.io.video_display import MAX_FRAME_SIDE, MAX_TIMESTAMP_GAP_SECONDS, Clock, Display
from ccr_jax.io.video_integrity import is_container_intact

_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_SIDE**2)}
# Playlist demuxers are excluded because `hls` and `dash` would wait for a live stream's segments.
_DEMUXER_OPTIONS = {
    "format_whitelist": ",".join(av.formats_available - {"concat", "dash", "hls", "imf"}),
    "protocol_whitelist": "none",
}
_MAX_THREAD_COUNT = _MAX_REORDER_DEPTH = 16
_DURATION_TOLERANCE_SECONDS = 0.25
_MAX_14_BIT_VALUE = 2**14 - 1
_ONE_FRAME_PER_PACKET_CODECS = {"av1", "ffv1", "h264", "hevc", "mpeg1video", "mpeg2video", "vp9"}
_SKIP_PACKET_CODECS = {"mpeg4", "msmpeg4v3", "wmv1", "wmv2"}
_MAX_SKIP_PACKET_BYTES = 19

RgbReader = Callable[[], Image]
"""Converts a frame to RGB on demand, as few outputs need colour."""


class VideoFrame(NamedTuple):
    """A frame's 0-based number, seconds since the first frame, grey pixels and RGB reader."""

    index: int  # type: ignore[assignment]
    timestamp: float
    pixels: Image
    read_rgb: RgbReader


class _SeekPoint(NamedTuple):
    packet_index: int
    frame_index: int
    pts: int
    first_frame: av.VideoFrame


class VideoReader:
    """A context manager that iterates once over a video's frames, all at the first frame's size.

    Iteration over a damaged video yields the readable frames, then raises `IncompleteVideoError`.

    Args:
        path: The video file or FIFO.
        thread_count: FFmpeg's decoding threads. 0 selects the count automatically.
        start: Seconds since the first frame. Iteration begins at the last keyframe up to `start`
            if the frames from there equal those of a full decode, and otherwise at frame 0.
    """

    def __init__(self, path: str | Path, thread_count: int = 0, start: float = 0.0) -> None:
        self._path, self._start, self._is_file = path, start, Path(path).is_file()
        with ExitStack() as stack, wrap_input_errors(path, "cannot read the video", av.FFmpegError):
            # Given an open file and no protocol, FFmpeg cannot open what a playlist refers to.
            file = stack.enter_context(Path(path).open("rb", buffering=0))
            try:
                container = av.open(file, "r", None, _DECODER_OPTIONS, _DEMUXER_OPTIONS)
            except av.error.ArgumentError as error:  # EINVAL, as for an excluded demuxer.
                raise OSError("it is a playlist, or its header is invalid") from error
            self._container = stack.enter_context(container)
            self._stream = self._select_stream()
            self._check_frame_size()
            self._added_delay = self._configure_decoder(thread_count)
            self._resources = stack.pop_all()
        self._is_damaged = self._is_drain_incomplete = False
        rate = self._stream.guessed_rate or Fraction(25)
        self.rate = Fraction(rate.numerator, rate.denominator)
        self.expected_frame_count = self._stream.frames or None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def __iter__(self) -> Iterator[VideoFrame]:
        frame_count, timestamp = 0, -math.inf
        with wrap_input_errors(self._path, "cannot read the video", av.FFmpegError):
            for frame in self._read_frames():
                frame_count, timestamp = frame.index + 1, frame.timestamp
                yield frame
            if self._is_drain_incomplete:
                # PyAV ends a drain at the first error, which it discards with all later frames.
                # A single thread reports each error before the drain.
                with VideoReader(self._path, 1, timestamp) as video:
                    for frame in video._read_frames():
                        if frame.timestamp > timestamp:
                            yield frame._replace(index=frame_count)
                            frame_count += 1
                    self._is_damaged |= video._is_damaged
            if self._is_file and not self._is_damaged:
                self._is_damaged = not is_container_intact(self._path, self._container.format.name)
        if not frame_count:
            raise InputError(f"{self._path}: cannot read the video: no frame could be decoded")
        if self._is_damaged:
            raise IncompleteVideoError(
                f"{self._path}: the video is incomplete (truncated or damaged): "
                f"{frame_count} frames could be read"
            )

    def _select_stream(self) -> av.VideoStream:
        cover_art, best = av.stream.Disposition.attached_pic, self._container.streams.best("video")
        streams = [
            stream
            for stream in self._container.streams.video
            if stream.cctx is not None and not stream.disposition & cover_art
        ]
        if not streams:
            raise InputError(f"{self._path}: cannot read the video: it has no video stream")
        return max(streams, key=lambda stream: stream is best)

    def _check_frame_size(self) -> None:
        codec = self._stream.cctx
        check_image_size(self._path, (codec.height, codec.width), MAX_FRAME_SIDE)

    def _configure_decoder(self, thread_count: int) -> int:
        """Set the threads so that they hide no damage. Return the added output delay in frames.

        When frames are reordered, one thread can output a frame before another has flagged it as
        corrupt. A delay of one frame per thread prevents that, but only H.264 supports one.
        """
        codec = self._stream.cctx
        thread_count = min(thread_count or cv2.getNumberOfCPUs() + 1, _MAX_THREAD_COUNT)
        has_race = codec.name in ("mpeg4", "rv30", "rv40") and codec.has_b_frames
        # An incomplete drain requires a second pass, which a FIFO does not allow.
        if has_race or not self._is_file:
            thread_count = 1
        if codec.name == "h264":
            thread_count = max(1, min(thread_count, _MAX_REORDER_DEPTH - codec.reorder_depth))
        delay = thread_count if codec.name == "h264" and thread_count > 1 else 0
        codec.thread_type, codec.thread_count = "AUTO", thread_count
        codec.reorder_depth += delay
        codec.options = dict(_DECODER_OPTIONS)
        return delay

    def _read_frames(self) -> Iterator[VideoFrame]:
        packets, seek_point = self._demux_packets(), None
        if self._start > 0 and self._is_file:
            with VideoReader(self._path, 1) as probe:
                seek_point = probe._find_seek_point(self._start)
        if seek_point:
            # Only the first packet names the encoder, whose known bugs the decoder compensates.
            self._decode_alone(next(packets))
            packets = islice(packets, seek_point.packet_index - 1, None)
        frames = self._decode_packets(packets, seek_point.pts if seek_point else None)
        if (frame := next(frames, None)) is None:
            return
        frames = chain([frame], frames)
        if frame.format.components[0].bits == 16:
            frames = self._check_bit_depth(frame, frames)
        first_frame = seek_point.first_frame if seek_point else frame
        display = Display(self._path, first_frame, float(self._stream.sample_aspect_ratio or 1))
        origin = self._convert_to_seconds(first_frame.pts or 0) if seek_point else None
        timed_frames = display.filter_frames(frames, Clock(self._stream, self.rate, origin))
        first_index = seek_point.frame_index if seek_point else 0
        for index, (timestamp, frame) in enumerate(timed_frames, first_index):
            read_rgb = partial(display.convert_frame, frame, "rgb24")
            yield VideoFrame(index, timestamp, display.convert_frame(frame, "gray"), read_rgb)

    def _demux_packets(self) -> Iterator[av.Packet]:
        """Yield the video stream's packets, and record the damage that the demuxer reveals."""
        name, end, corrupt_packet_age = self._container.format.name, 0.0, None
        # FLV declares no size, and the framing of a FIFO cannot be checked afterwards.
        checks_duration = name == "flv" or (
            not self._is_file and name in ("matroska,webm", "mov,mp4,m4a,3gp,3g2,mj2")
        )
        try:
            for packet in self._container.demux():
                if checks_duration and packet.pts is not None:
                    end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
                if packet.stream is not self._stream or not packet.size:
                    continue
                # Concatenation breaks a transport stream's continuity counter just before a
                # keyframe, for which FFmpeg flags one of the previous two packets.
                if corrupt_packet_age is not None:
                    self._is_damaged |= corrupt_packet_age >= 2
                    corrupt_packet_age = None if packet.is_keyframe else corrupt_packet_age + 1
                if packet.is_corrupt:
                    self._is_damaged |= name != "mpegts"
                    corrupt_packet_age = corrupt_packet_age or 0
                yield packet
        except av.FFmpegError:
            self._is_damaged = True
        missing_seconds = (self._container.duration or 0) / av.time_base - end
        is_short = checks_duration and missing_seconds > _DURATION_TOLERANCE_SECONDS + 2 / self.rate
        self._is_damaged |= is_short or corrupt_packet_age is not None

    def _decode_packets(
        self, packets: Iterable[av.Packet], min_pts: int | None = None
    ) -> Iterator[av.VideoFrame]:
        """Yield the frames from `min_pts` on, and record the damage that the decoder reveals."""
        # A frame takes the dts of the packet that releases it, so the added delay must be undone.
        dts_queue, depth = deque[int | None](), self._stream.cctx.reorder_depth
        last_packet_pts = deque[int | None](maxlen=_MAX_THREAD_COUNT)
        last_frame_pts = deque[int | None](maxlen=2 * (_MAX_THREAD_COUNT + _MAX_REORDER_DEPTH))
        pending_count, pending_pts, keyframe_pts = 0, set[int | None](), math.inf
        for index, (packet, is_padding) in enumerate(self._append_drain(packets)):
            if packet is not None and not is_padding:
                if depth - self._added_delay <= index < depth:
                    dts_queue.append(packet.dts)
                if not packet.is_discard:
                    last_packet_pts.append(packet.pts)
                    pending_count += 1
                    if packet.pts is not None:
                        keyframe_pts = packet.pts if packet.is_keyframe else keyframe_pts
                        if packet.pts >= keyframe_pts:  # An open GOP's leading frames are optional.
                            pending_pts.add(packet.pts)
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._check_frame_size()
                self._is_damaged, frames = True, []
            for frame in frames:
                check_image_size(self._path, (frame.height, frame.width), MAX_FRAME_SIDE)
                if dts_queue:
                    dts_queue.append(frame.dts)
                    frame.dts = dts_queue.popleft()
                last_frame_pts.append(frame.pts)
                pending_pts.discard(frame.pts)
                pending_count -= 1
                if min_pts is None or frame.pts is None or frame.pts >= min_pts:
                    min_pts = None  # A later discontinuity can make pts smaller.
                    self._is_damaged |= frame.is_corrupt
                    yield frame
        # The HEVC decoder skips an invalid picture without an error.
        self._is_damaged |= self._stream.cctx.name == "hevc" and bool(pending_pts)
        is_tail_missing = None in last_packet_pts or not set(last_packet_pts) <= set(last_frame_pts)
        is_threaded = self._stream.cctx.thread_count > 1
        self._is_drain_incomplete = is_threaded and pending_count > 0 and is_tail_missing

    def _append_drain(
        self, packets: Iterable[av.Packet]
    ) -> Iterator[tuple[av.Packet | None, bool]]:
        """Yield `(packet, is_padding)` for `packets`, then for the padding that drains the decoder.

        A drain bypasses the added delay, so skipped packets first make every thread finish.
        """
        first_packet = None
        for packet in packets:
            first_packet = packet if first_packet is None else first_packet
            yield packet, False
        if self._added_delay and first_packet is not None:
            self._stream.cctx.skip_frame = "ALL"
            yield from [(first_packet, True)] * self._added_delay
        yield None, True

    def _decode_alone(self, packet: av.Packet) -> list[av.VideoFrame]:
        """Decode and drain one packet, then reset the decoder."""
        frames = []
        with suppress(av.FFmpegError):
            frames = self._stream.decode(packet) + self._stream.decode()
        self._stream.cctx.flush_buffers()
        return frames

    def _find_seek_point(self, start: float) -> _SeekPoint | None:
        """Find the last keyframe up to `start`, or None if counting packets may be inexact."""
        codec = self._stream.cctx
        head, packets = tee(self._demux_packets())
        first_frame = next(self._decode_packets(head), None)
        del head  # Otherwise `tee` retains every packet.
        # Interlaced video can have a packet per field, and yadif depends on the previous frame.
        if first_frame is None or first_frame.pts is None or first_frame.interlaced_frame:
            return None
        origin, all_pts = first_frame.pts, list[int]()
        end = self._convert_to_seconds(origin) + start
        keyframe, keyframe_index, last_dts = None, 0, None
        for index, packet in enumerate(packets):
            if packet.pts is None or not _yields_one_frame(packet, codec.codec):
                return None
            if not packet.is_discard and packet.pts >= origin:
                all_pts.append(packet.pts)
                if packet.is_keyframe and self._convert_to_seconds(packet.pts) <= end:
                    keyframe, keyframe_index = packet, index
            if packet.dts is not None:
                step = self._convert_to_seconds(1 if last_dts is None else packet.dts - last_dts)
                if not 0 < step <= MAX_TIMESTAMP_GAP_SECONDS:
                    return None
                if self._convert_to_seconds(last_dts := packet.dts) > end:
                    break
        # With B-frames, pts values that are in decoding order are not presentation times.
        has_invalid_pts = codec.has_b_frames and all_pts == sorted(all_pts)
        if has_invalid_pts or len(set(all_pts)) < len(all_pts) or self._is_damaged:
            return None
        if keyframe is None or (pts := keyframe.pts) is None or pts == origin:
            return None
        codec.flush_buffers()
        if not any(map(_is_progressive_keyframe, self._decode_alone(keyframe))):
            return None
        return _SeekPoint(keyframe_index, sum(other < pts for other in all_pts), pts, first_frame)

    def _convert_to_seconds(self, ticks: int) -> float:
        return ticks * self._stream.time_base.numerator / self._stream.time_base.denominator

    def _check_bit_depth(
        self, first_frame: av.VideoFrame, frames: Iterable[av.VideoFrame]
    ) -> Iterator[av.VideoFrame]:
        """Yield 16-bit `frames`, unless no frame of the video exceeds the 14-bit range.

        Such a video is indistinguishable from a dark one, so any rescaling could be wrong. A file
        is refused before its first frame, and a FIFO after its last.
        """
        peak = _measure_peak(first_frame)
        if self._is_file:
            if peak <= _MAX_14_BIT_VALUE:
                with VideoReader(self._path, self._stream.cctx.thread_count) as probe:
                    for frame in probe._decode_packets(probe._demux_packets()):
                        if (peak := max(peak, _measure_peak(frame))) > _MAX_14_BIT_VALUE:
                            break
        else:
            for frame in frames:
                peak = peak if peak > _MAX_14_BIT_VALUE else max(peak, _measure_peak(frame))
                yield frame
        if 0 < peak <= _MAX_14_BIT_VALUE:
            raise InputError(
                f"{self._path}: ambiguous bit depth: the 16-bit pixels hold only values from 0 to "
                f"{2 ** peak.bit_length() - 1}; rescale them to the range 0 to 65535"
            )
        yield from frames


def _yields_one_frame(packet: av.Packet, codec: av.Codec) -> bool:
    """Return whether `packet` is certain to decode to one frame, and changes no parameters."""
    if packet.is_corrupt or packet.has_sidedata("new_extradata"):
        return False
    if codec.canonical_name == "vp8":
        return bool(memoryview(packet)[0] & 0x10)  # The show_frame bit.
    if codec.canonical_name in _SKIP_PACKET_CODECS:
        return packet.size > _MAX_SKIP_PACKET_BYTES
    return codec.canonical_name in _ONE_FRAME_PER_PACKET_CODECS or codec.intra_only


def _is_progressive_keyframe(frame: av.VideoFrame) -> bool:
    is_intra = frame.key_frame and frame.pict_type == PictureType.I
    return is_intra and not frame.interlaced_frame and not frame.is_corrupt


def _measure_peak(frame: av.VideoFrame) -> int:
    """Return the maximum 16-bit luma as stored, or 0 for a uniform frame such as a black one."""
    luma = frame.to_ndarray(format="gray16le", src_color_range="JPEG", dst_color_range="JPEG")
    return int(luma.max()) if luma.max() > luma.min() else 0
