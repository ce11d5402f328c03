import os
import struct

import av
import numpy as np
import pytest
from videos import (
    CLIP,
    OPEN_GOP,
    RAMP,
    add_stream,
    encode_clip,
    encode_packets,
    encode_ramp,
    list_packet_ranges,
    overwrite_bytes,
    read_frames,
    read_incomplete_frames,
    write_video,
)

from ccr_jax.errors import IncompleteVideoError
from ccr_jax.io.video_reader import VideoReader


def test_truncated_video_yields_its_frames_and_then_raises(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (30, 62, 90), np.uint8)
    path, frames = encode_ramp(tmp_path / "a.mp4", frames=noise), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(IncompleteVideoError, match=r"a\.mp4"), VideoReader(path) as video:
        frames.extend(video)
    assert 10 < len(frames) < 20


@pytest.mark.parametrize("name", ["a.mkv", "a.webm", "a.avi", "a.flv", "a.ts"])
@pytest.mark.parametrize("fault", ["cut", "overwritten"])
def test_damage_is_reported_in_any_container(tmp_path, name, fault):
    path = write_video(tmp_path / name, np.tile(CLIP, (2, 1, 1)))
    assert len(read_frames(path)) == 80
    middle = path.stat().st_size // 2 + 1
    if fault == "cut":
        os.truncate(path, middle)
    else:
        overwrite_bytes(path, middle, bytes(9000))
    counts = [len(read_incomplete_frames(path, thread_count)) for thread_count in (1, 0, 4)]
    assert min(counts) == counts[0] > 20


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wmv", "wmv2"),
        ("a.webm", "libvpx"),
        ("a.ogv", "libvpx"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
        ("a.ismv", "h264"),
    ],
)
def test_every_loss_of_frames_is_reported(tmp_path, name, codec):
    path = encode_clip(tmp_path / name, codec, frames=CLIP[:25])
    content = path.read_bytes()
    assert len(read_frames(path)) == 25
    for offset in np.linspace(0.3 * len(content), 0.95 * len(content), 12, dtype=int):
        zeroed = content[:offset] + bytes(3000) + content[offset + 3000 :]
        for damaged in (zeroed, content[:offset]):
            path.write_bytes(damaged)
            try:
                assert len(read_frames(path)) == 25
            except IncompleteVideoError:
                continue


def test_concealment_is_reported_with_any_thread_count(tmp_path):
    path = encode_clip(tmp_path / "a.mp4", options=OPEN_GOP, frames=CLIP[:16])
    content, concealed_count = path.read_bytes(), 0
    for offset, size in list_packet_ranges(path)[1:]:
        path.write_bytes(content)
        overwrite_bytes(path, offset + size // 2, bytes(size - size // 2))
        with av.open(path) as container:
            container.streams.video[0].cctx.thread_count = 1
            if not any(frame.is_corrupt for frame in container.decode(video=0)):
                continue  # The zeros form a valid bitstream.
        concealed_count += 1
        for thread_count in (1, 2, 4, 4, 8, 8):
            assert len(read_incomplete_frames(path, thread_count)) == 16
    assert concealed_count >= 5


@pytest.mark.parametrize("packet_index", [-1, -2, -3])
@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_error_in_the_last_packets_drops_no_other_frame(tmp_path, name, packet_index):
    path = encode_clip(tmp_path / name)
    offset, size = list_packet_ranges(path)[packet_index]
    overwrite_bytes(path, offset, b"\xff" * size)
    expected = read_incomplete_frames(path, 1)
    assert len(expected) == 39
    assert [frame[:2] for frame in read_incomplete_frames(path, 4)] == [f[:2] for f in expected]


@pytest.mark.parametrize(("name", "length"), [("a.ts", 188), ("a.m2ts", 192)])
def test_sixteen_zeroed_transport_packets_are_reported(tmp_path, name, length):
    path = write_video(tmp_path / name, CLIP)
    assert len(read_frames(path)) == 40
    packets = np.fromfile(path, np.uint8).reshape(-1, length)
    packets[len(packets) // 2 :][:16] = 0
    packets.tofile(path)
    read_incomplete_frames(path)


def test_frame_removed_from_a_transport_stream_is_reported(tmp_path):
    path = encode_clip(tmp_path / "a.ts", options={"g": "100"})
    (start, _), (end, _) = list_packet_ranges(path)[20:22]
    path.write_bytes(path.read_bytes()[:start] + path.read_bytes()[end:])
    read_incomplete_frames(path)


@pytest.mark.parametrize("claimed", [3, 500])
def test_wrong_frame_count_in_the_header_is_not_damage(tmp_path, claimed):
    content = bytearray(write_video(tmp_path / "a.avi", [RAMP] * 20).read_bytes())
    for tag, offset in ((b"avih", 24), (b"strh", 40)):
        struct.pack_into("<I", content, content.index(tag) + offset, claimed)
    (tmp_path / "a.avi").write_bytes(content)
    assert len(read_frames(tmp_path / "a.avi")) == 20


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv", "a.avi", "a.asf", "a.ts"])
def test_longer_audio_is_not_damage(tmp_path, name):
    with av.open(tmp_path / name, "w") as container:
        video, audio = add_stream(container, RAMP.shape), container.add_stream("aac", 44100)
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 88200), np.float32), "fltp")
        silence.sample_rate, silence.pts = 44100, 0
        container.mux(encode_packets(video, [RAMP] * 10) + audio.encode(silence) + audio.encode())
    assert len(read_frames(tmp_path / name)) == 10
