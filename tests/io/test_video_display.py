from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from videos import (
    CLIP,
    RAMP,
    add_stream,
    assert_frames_equal,
    encode_clip,
    encode_packets,
    encode_ramp,
    get_timestamps,
    read_frames,
    write_video,
)


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("colour_range", ["MPEG", "JPEG"])
def test_any_depth_and_range_gives_the_same_grey(tmp_path, pixel_format, colour_range):
    frames = read_frames(encode_ramp(tmp_path / "a.mp4", pixel_format, colour_range))
    np.testing.assert_allclose(frames[0].pixels, RAMP.astype(int), atol=2)


@pytest.mark.parametrize("turns", [0, 1, 2, 3])
@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("colour_range", ["MPEG", "JPEG"])
def test_display_matrix_is_applied(tmp_path, turns, flip, colour_range):
    stored = np.rot90(np.fliplr(RAMP) if flip else RAMP, -turns)
    path = encode_ramp(tmp_path / "a.mp4", "yuv420p", colour_range, (90 * turns, flip), [stored])
    (frame,) = read_frames(path)
    np.testing.assert_allclose(frame.pixels, RAMP.astype(int), atol=2)
    np.testing.assert_allclose(frame.read_rgb()[..., 1], RAMP.astype(int), atol=3)


def test_arbitrary_rotation_is_applied(tmp_path):
    pixels = read_frames(encode_ramp(tmp_path / "a.mp4", rotation=(30,)))[0].pixels
    expected = cv2.warpAffine(RAMP, cv2.getRotationMatrix2D((44.5, 30.5), 30, 1), (90, 62))
    np.testing.assert_allclose(pixels[16:46, 30:60], expected[16:46, 30:60].astype(int), atol=3)
    assert pixels[0, 0] == 0


@pytest.mark.parametrize("turns", [0, 1])
def test_non_square_pixels_are_stretched(tmp_path, turns):
    narrow = cv2.resize(RAMP, (60, 62), interpolation=cv2.INTER_AREA)
    path = encode_ramp(
        tmp_path / "a.mp4", rotation=(90 * turns,), frames=[narrow], aspect=Fraction(3, 2)
    )
    expected = np.rot90(RAMP, turns).astype(int)
    np.testing.assert_allclose(read_frames(path)[0].pixels, expected, atol=3)


def test_odd_sizes_are_kept(tmp_path):
    path = encode_ramp(tmp_path / "a.mp4", "yuv444p", frames=[RAMP[:61, :89]])
    np.testing.assert_allclose(read_frames(path)[0].pixels, RAMP[:61, :89].astype(int), atol=2)


def test_resolution_change_keeps_the_first_frames_coordinates(tmp_path):
    larger = cv2.resize(RAMP, None, fx=2, fy=2)
    parts = [encode_ramp(tmp_path / "b.h264", frames=[f] * 3).read_bytes() for f in (RAMP, larger)]
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    frames = read_frames(tmp_path / "a.h264")
    np.testing.assert_allclose([f.pixels for f in frames], [RAMP.astype(int)] * 6, atol=3)
    np.testing.assert_allclose(np.diff(get_timestamps(frames)), 0.04)


def test_default_stream_is_selected(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        preview, main = add_stream(container, CLIP[0].shape), add_stream(container, RAMP.shape)
        preview.disposition, main.disposition = 0, av.stream.Disposition.default
        container.mux(encode_packets(preview, CLIP[:5]) + encode_packets(main, [RAMP] * 3))
    assert [frame.pixels.shape for frame in read_frames(tmp_path / "a.mp4")] == [RAMP.shape] * 3


def test_cover_art_is_not_selected(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        cover = add_stream(container, CLIP[0].shape, "png", pixel_format="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic
        main = add_stream(container, RAMP.shape)
        container.mux(encode_packets(cover, CLIP[:1]) + encode_packets(main, [RAMP] * 3))
    assert [frame.pixels.shape for frame in read_frames(tmp_path / "a.mp4")] == [RAMP.shape] * 3


def test_interlaced_frames_are_deinterlaced(tmp_path):
    stripes = np.tile(128 + 100 * np.sin(np.arange(128) * np.pi / 16), (96, 1)).astype(np.uint8)
    fields = np.array([np.roll(stripes, 5 * index, 1) for index in range(60)])
    woven = fields[::2].copy()
    woven[:, 1::2] = fields[1::2, 1::2]
    path = encode_clip(tmp_path / "a.mp4", "h264", {"flags": "+ildct", "crf": "5"}, woven)
    frames = read_frames(path)
    np.testing.assert_allclose(get_timestamps(frames), np.arange(30) / 25)
    pixels = np.array([frame.pixels for frame in frames], int)
    assert min(np.abs(pixels - fields[parity::2]).mean() for parity in (0, 1)) < 3
    assert_frames_equal(read_frames(path, start=0.8), frames)


@pytest.mark.parametrize("name", ["10:30 é 顔.MP4", "a.mkv", "a.webm"])
def test_variable_frame_rate_is_preserved(tmp_path, name):
    times = np.array([0, 0.04, 0.05, 0.5, 2.0])
    frames = read_frames(write_video(tmp_path / name, [RAMP[:61]] * 5, times + 3))
    np.testing.assert_allclose(get_timestamps(frames), times, atol=1e-3)


@pytest.mark.parametrize("name", ["a.avi", "a.ts", "a.flv"])
def test_timestamps_do_not_depend_on_thread_count(tmp_path, name):
    path = encode_clip(tmp_path / name, pts=np.cumsum([1, 1, 3, 2] * 10).tolist())
    frames = read_frames(path, 1)
    assert (np.diff(get_timestamps(frames)) > 0).all()
    for thread_count in (2, 16):
        assert_frames_equal(read_frames(path, thread_count), frames)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.ts", "h264"), ("a.ts", "mpeg2video"), ("a.mpg", "mpeg2video")]
)
@pytest.mark.parametrize("second_pts", [0, 5000])
def test_concatenated_streams_are_continuous(tmp_path, name, codec, second_pts):
    path = tmp_path / name
    parts = [
        encode_clip(path, codec, {"bf": "2"}, pts=range(first, first + 40)).read_bytes()
        for first in (0, second_pts, 0)
    ]
    path.write_bytes(b"".join(parts))
    frames = read_frames(path)
    np.testing.assert_allclose(get_timestamps(frames), np.arange(120) / 25, atol=1e-9)
    for start in (1.2, 2, 4):
        tail = read_frames(path, start=start)
        assert_frames_equal(tail, frames[tail[0].index :])


def test_duplicate_timestamp_does_not_shift_later_frames(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = add_stream(container, RAMP.shape, options={"bf": "0"})
        packets = encode_packets(stream, [RAMP] * 5)
        packets[2].pts = packets[2].dts = packets[1].pts
        container.mux(packets)
    timestamps = get_timestamps(read_frames(tmp_path / "a.mkv"))
    np.testing.assert_allclose(timestamps, [0, 0.04, 0.06, 0.12, 0.16])
