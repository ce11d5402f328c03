"""Synthetic video files for the tests of decoding."""

import os
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from ccr_jax.errors import IncompleteVideoError
from ccr_jax.io.video_reader import VideoReader
from ccr_jax.io.video_writer import open_video_writer

RAMP = np.add.outer(np.arange(62), np.arange(90) * 2).astype(np.uint8)
TEXTURE = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (96, 128), np.uint8), None, 1)
NOISE = np.random.default_rng(1).integers(0, 12, (40, 96, 128), np.uint8)
CLIP = np.array([np.roll(TEXTURE, index, 1) for index in range(40)]) + NOISE
OPEN_GOP = {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0"}
requires_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires os.mkfifo")


def read_frames(path, thread_count=0, start=0.0):
    with VideoReader(path, thread_count, start) as video:
        return list(video)


def read_incomplete_frames(path, thread_count=0):
    frames = []
    with (
        pytest.raises(IncompleteVideoError, match="incomplete"),
        VideoReader(path, thread_count) as video,
    ):
        frames.extend(video)
    return frames


def read_through_fifo(path, start=0.0):
    os.mkfifo(fifo := path.with_name("fifo"))
    writer = threading.Thread(target=fifo.write_bytes, args=[path.read_bytes()], daemon=True)
    writer.start()
    try:
        return read_frames(fifo, start=start)
    finally:
        writer.join()


def get_timestamps(frames):
    return [frame.timestamp for frame in frames]


def assert_frames_equal(frames, expected):
    assert [frame[:2] for frame in frames] == [frame[:2] for frame in expected]
    np.testing.assert_array_equal([f.pixels for f in frames], [f.pixels for f in expected])


def write_video(path, frames, times=None):
    times = np.arange(len(frames)) / 25 if times is None else times
    with open_video_writer(path, Fraction(25)) as writer:
        for time, pixels in zip(times, frames, strict=True):
            writer.write_frame(time, pixels)
    return path


def add_stream(container, shape, codec="h264", options=None, pixel_format="yuv420p"):
    stream = container.add_stream(codec, 25, {"g": "12", "b": "600k", **(options or {})})
    stream.cctx.height, stream.cctx.width = shape
    stream.cctx.pix_fmt, stream.cctx.thread_count = pixel_format, 1
    return stream


def encode_packets(stream, frames, pts=None, colour_range="MPEG"):
    packets = []
    for index, pixels in enumerate(frames):
        if pixels.dtype == np.uint16:
            frame = av.VideoFrame.from_ndarray(pixels, "gray16le")
        else:
            frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3), "rgb24")
            frame = frame.reformat(format=stream.cctx.pix_fmt, dst_color_range=colour_range)
        frame.pts = index if pts is None else pts[index]
        packets += stream.encode(frame)
    return packets + stream.encode()


def encode_clip(path, codec="h264", options=None, frames=CLIP, pts=None, pixel_format="yuv420p"):
    with av.open(path, "w") as container:
        stream = add_stream(container, frames[0].shape, codec, options, pixel_format)
        container.mux(encode_packets(stream, frames, pts))
    return path


def encode_ramp(
    path, pixel_format="yuv420p", colour_range="MPEG", rotation=(0,), frames=(RAMP,) * 3, aspect=1
):
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(path, "w", options=options) as container:
        stream = add_stream(container, frames[0].shape, "h264", {"crf": "1"}, pixel_format)
        stream.cctx.color_range = av.video.reformatter.ColorRange[colour_range]
        stream.cctx.sample_aspect_ratio = Fraction(aspect)
        stream.set_display_rotation(*rotation)
        container.mux(encode_packets(stream, frames, colour_range=colour_range))
    return path


def encode_deep_video(path, frames):
    frames = [pixels.astype(np.uint16) for pixels in frames]
    return encode_clip(path, "ffv1", frames=frames, pixel_format="gray16le")


def list_packet_ranges(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


def overwrite_bytes(path, offset, replacement):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(replacement)
