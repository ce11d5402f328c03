import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from videos import (
    CLIP,
    OPEN_GOP,
    RAMP,
    add_stream,
    assert_frames_equal,
    encode_clip,
    encode_deep_video,
    encode_ramp,
    get_timestamps,
    overwrite_bytes,
    read_frames,
    read_incomplete_frames,
    read_through_fifo,
    requires_fifo,
)

import ccr_jax
from ccr_jax.errors import IncompleteVideoError, InputError
from ccr_jax.io.sources import open_source
from ccr_jax.io.video_display import MAX_FRAME_SIDE
from ccr_jax.io.video_reader import VideoReader


def test_concurrent_readers_are_independent_and_silent(tmp_path, capfd, caplog):
    intact, damaged = (encode_clip(tmp_path / name) for name in ("a.mkv", "b.mkv"))
    overwrite_bytes(damaged, damaged.stat().st_size // 2, bytes(5000))
    with ThreadPoolExecutor(4) as pool:
        jobs = [(read_frames, intact), (read_incomplete_frames, damaged)] * 8
        for future in [pool.submit(*job) for job in jobs]:
            future.result()
    assert (av.logging.get_level(), capfd.readouterr().err, caplog.text) == (None, "", "")


@pytest.mark.parametrize(
    ("name", "codec", "options", "first_pts"),
    [
        ("a.mp4", "h264", {}, 0),
        ("a.mp4", "h264", {}, -5),
        ("a.mp4", "h264", OPEN_GOP, 0),
        ("a.ts", "h264", OPEN_GOP, 100),
        ("a.mkv", "hevc", {"x265-params": "log-level=none", "preset": "ultrafast"}, 0),
        ("a.mpg", "mpeg2video", {"bf": "2"}, 0),
        ("a.avi", "mpeg4", {}, 0),
        ("a.wmv", "wmv2", {}, 0),
        ("a.webm", "libvpx", {"deadline": "realtime"}, 0),
    ],
)
def test_start_skips_gops_and_equals_a_full_decode(tmp_path, name, codec, options, first_pts):
    path = encode_clip(tmp_path / name, codec, options, pts=range(first_pts, first_pts + 40))
    expected = read_frames(path)
    assert [frame.index for frame in expected] == list(range(min(40, 40 + first_pts)))
    for start in (0.1, 0.48, 0.95, 1.2, np.inf):
        frames = read_frames(path, start=start)
        assert min(start, expected[-1].timestamp) - 0.5 < frames[0].timestamp <= start + 1e-9
        assert_frames_equal(frames, expected[frames[0].index :])


@pytest.mark.parametrize(
    ("name", "options"), [("a.h264", {}), ("a.avi", {}), ("a.mp4", {"intra-refresh": "1"})]
)
def test_start_decodes_from_frame_zero_without_an_exact_seek(tmp_path, name, options):
    path = encode_clip(tmp_path / name, options=options)
    assert_frames_equal(read_frames(path, start=1.2), read_frames(path))


def test_open_source_passes_start_and_numbers_frames(tmp_path):
    with open_source(encode_clip(tmp_path / "a.mp4"), 25, start=1.2) as stream:
        assert [frame.index for frame in stream.frames] == list(range(24, 40))
    with open_source(CLIP[:3], 25, start=1.2) as stream:
        assert [frame[:2] for frame in stream.frames] == [(0, 0), (1, 0.04), (2, 0.08)]


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("a.mp4", "ffconcat version 1.0\nfile b.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nb.ts\n#EXT-X-ENDLIST\n"),
        ("live.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:60\n#EXTINF:60,\nb.ts\n"),
        ("empty.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n"),
    ],
)
def test_playlists_are_refused(tmp_path, name, script):
    encode_ramp(tmp_path / "b.ts")
    (tmp_path / name).write_text(script)
    with pytest.raises(InputError, match=rf"^.*{name}: cannot read the video: it is a playlist"):
        VideoReader(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [("a.h264", "h264", "yuv420p"), ("a.gif", "gif", "gray"), ("a.vob", "mpeg2video", "yuv420p")],
)
def test_uncommon_formats_are_decoded(tmp_path, name, codec, pixel_format):
    path = encode_clip(tmp_path / name, codec, frames=CLIP[:6], pixel_format=pixel_format)
    frames = read_frames(path.rename(str(path).replace(".vob", ".MOD")))
    np.testing.assert_allclose(get_timestamps(frames), np.arange(6) / 25, atol=1e-9)


@requires_fifo
@pytest.mark.parametrize("name", ["a.mkv", "a.ts"])
def test_fifo_is_read_in_one_pass(tmp_path, name):
    path = encode_clip(tmp_path / name)
    assert_frames_equal(read_through_fifo(path, start=1.2), read_frames(path))


@requires_fifo
def test_truncated_fifo_is_incomplete(tmp_path):
    path = encode_clip(tmp_path / "a.mkv")
    os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(IncompleteVideoError):
        read_through_fifo(path)


@pytest.mark.parametrize("peak", [255, 1023, 4095, 16383])
@pytest.mark.parametrize(
    "read", [read_frames, pytest.param(read_through_fifo, marks=requires_fifo)]
)
def test_unscaled_16_bit_video_is_refused(tmp_path, peak, read):
    path = encode_deep_video(tmp_path / "a.mkv", [0 * RAMP, RAMP * (peak / 255)])
    with pytest.raises(InputError, match=rf"16-bit.* {peak};"):
        read(path)


@pytest.mark.parametrize(
    "read", [read_frames, pytest.param(read_through_fifo, marks=requires_fifo)]
)
def test_16_bit_video_may_start_dark(tmp_path, read):
    path = encode_deep_video(tmp_path / "a.mkv", [RAMP * gain for gain in (0.0, 4.0, 257.0)])
    expected = [0 * RAMP, RAMP / 64, RAMP]
    np.testing.assert_allclose([frame.pixels for frame in read(path)], expected, atol=1)


@pytest.mark.parametrize("thread_count", [1, 4])
@pytest.mark.parametrize("leading_part_count", [0, 4])
def test_oversized_frames_are_refused(tmp_path, thread_count, leading_part_count):
    wide = encode_clip(tmp_path / "b.h264", frames=[np.zeros((16, MAX_FRAME_SIDE + 16), np.uint8)])
    path = encode_clip(tmp_path / "a.h264", frames=CLIP[:10])
    path.write_bytes(path.read_bytes() * leading_part_count + wide.read_bytes())
    with pytest.raises(InputError, match="too large: 8208x16"):
        read_frames(path, thread_count)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/status")
@pytest.mark.parametrize("leading_frame_count", [0, 200])
def test_oversized_frames_are_not_allocated(tmp_path, leading_frame_count):
    jpeg = cv2.imencode(".jpg", RAMP)[1].tobytes()
    oversized = jpeg.replace(struct.pack(">HH", 62, 90), struct.pack(">HH", 16000, 16000), 1)
    with av.open(tmp_path / "a.avi", "w") as container:
        stream = add_stream(container, RAMP.shape, "mjpeg", pixel_format="yuvj420p")
        for index, data in enumerate([jpeg] * leading_frame_count + [oversized + bytes(10**6)]):
            packet = av.Packet(data)
            packet.stream, packet.pts, packet.time_base = stream, index, Fraction(1, 25)
            container.mux(packet)
    script = (
        "import sys; from ccr_jax.io.video_reader import InputError, VideoReader\n"
        "try: list(VideoReader(sys.argv[1]))\n"
        "except InputError: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.avi"]
    peak_kilobytes = subprocess.check_output(command, cwd=Path(ccr_jax.__file__).parents[1])
    assert int(peak_kilobytes) < 250_000
