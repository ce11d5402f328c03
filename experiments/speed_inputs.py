"""The speed benchmark's inputs, which are generated from the research data and cached."""

from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from ccr_jax.io.atomic import replace_atomically
from ccr_jax.io.images import letterbox_image
from ccr_jax.io.video_reader import VideoReader
from ccr_jax.io.video_writer import open_video_writer

FRAME_RATE = 25
_SOURCE_FRAME_COUNT, _PHOTO_COUNT = 125, 150


class VideoSpec(NamedTuple):
    """A 16:9 video. With `has_losses`, the last 4 frames of each second are heavily blurred."""

    height: int
    seconds: int
    face_count: int = 1
    has_losses: bool = False


def make_video(data_directory: Path, work_directory: Path, spec: VideoSpec) -> Path:
    """Return the path of a video that loops the webcam clip forwards and backwards."""
    suffix = "-losses" if spec.has_losses else ""
    path = work_directory / f"{spec.height}p-{spec.seconds}s-{spec.face_count}{suffix}.mp4"
    if path.exists():
        return path
    shape, frame_count = (spec.height, round(spec.height * 8 / 9) * 2), spec.seconds * FRAME_RATE
    with VideoReader(data_directory / "clips" / "webcam_720p.mp4") as reader:
        images = [frame.read_rgb() for frame in islice(reader, _SOURCE_FRAME_COUNT)]
    segment_path = work_directory / "segment.mp4"
    with open_video_writer(segment_path, Fraction(FRAME_RATE)) as writer:
        for index, image in enumerate((images + images[::-1])[:frame_count]):
            if spec.has_losses and index % FRAME_RATE >= FRAME_RATE - 4:
                image = cv2.blur(image, (201, 201))
            if spec.face_count > 1:
                image = np.hstack([image[:, 240:840]] * spec.face_count)
            writer.write_frame(index / FRAME_RATE, letterbox_image(image, shape))
    _loop_packets(segment_path, path, frame_count)
    return path


def _loop_packets(input_path: Path, output_path: Path, frame_count: int) -> None:
    """Remux the input's packets cyclically, which is much faster than encoding every frame."""
    with (
        av.open(input_path) as source,
        replace_atomically(output_path) as temporary_path,
        av.open(temporary_path, "w") as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        duration = round(1 / (FRAME_RATE * packets[0].time_base))
        for index, original in enumerate(islice(cycle(packets), frame_count)):
            packet, offset = av.Packet(bytes(original)), duration * (index - index % len(packets))
            packet.pts, packet.dts = original.pts + offset, original.dts + offset
            packet.time_base, packet.duration, packet.stream = original.time_base, duration, stream
            packet.is_keyframe = original.is_keyframe
            output.mux(packet)


def make_photos(data_directory: Path, work_directory: Path) -> Path:
    """Return a directory of test faces in photos of random sizes, 200 to 1,600 pixels wide."""
    directory, rng = work_directory / "photos", np.random.default_rng(0)
    if not directory.exists():
        with replace_atomically(directory) as temporary_directory:
            temporary_directory.mkdir()
            for path in sorted((data_directory / "faces" / "indoor").glob("*.jpg"))[:_PHOTO_COUNT]:
                width = 200 * 8 ** rng.random()
                shape = (round(width * rng.uniform(0.75, 1.33)), round(width))
                photo = letterbox_image(cv2.imread(path), shape)
                cv2.imwrite(temporary_directory / path.name, photo)
    return directory
