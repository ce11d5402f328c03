"""Every type of source gives the same results."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import ccr_jax as ccr
from ccr_jax.io.images import read_image


def track_landmarks(source, model, **options):
    return ccr.to_arrays(ccr.track_video(source, model, **options))["landmarks"][:, 0]


@pytest.fixture(scope="module")
def expected_landmarks(model, clip):
    return track_landmarks(clip[0][:12], model)


@pytest.mark.parametrize("form", ["rgb", "rgba", "float", "one channel", "reused buffer", "pillow"])
def test_array_layouts_give_the_same_landmarks(model, clip, expected_landmarks, form):
    buffer = np.empty_like(clip[0][0])
    convert = {
        "rgb": lambda frame: np.dstack([frame] * 3)[..., ::-1],
        "rgba": lambda frame: np.dstack([frame] * 4),
        "float": lambda frame: frame / 255,
        "one channel": lambda frame: frame[..., None],
        "reused buffer": lambda frame: np.positive(frame, out=buffer),
        "pillow": Image.fromarray,
    }[form]
    np.testing.assert_array_equal(
        track_landmarks(map(convert, clip[0][:12]), model), expected_landmarks
    )


def test_ambiguous_arrays_are_rejected(model, clip):
    channels_first = np.stack([clip[0][0]] * 3)
    for frame in (np.float32(clip[0][0]), np.int64(clip[0][0]), channels_first, clip[0][0][0]):
        with pytest.raises(ValueError, match="pixels"):
            list(ccr.track_video([frame], model))


def test_image_directory_is_read_in_natural_order(run_cli, clip, expected_landmarks):
    Path("främe s").mkdir()
    Path("främe s/Thumbs.db").write_text("stray")
    for index, frame in enumerate(clip[0][:12]):
        Image.fromarray(frame).save(f"främe s/f{index + 1}.PNG")
    assert run_cli("track", "främe s", "-o", "a.npz", "--fps", "10")[0] == 0
    np.testing.assert_array_equal(np.load("a.npz")["landmarks"][:, 0], expected_landmarks)
    np.testing.assert_allclose(np.load("a.npz")["timestamp"], np.arange(12) / 10)

    Path("främe s/f4.PNG").write_text("damaged")
    status, _, messages = run_cli("track", "främe s", "-o", "a.csv")
    assert status == 1 and "f4.PNG" in messages[-1] and "incomplete" in messages[-1]
    assert list(pd.read_csv("a.csv").success) == [1] * 3 + [0] + [1] * 8


def test_time_range_preserves_frame_numbers(model, video, clip):
    results = list(ccr.track_video(video, model, start=0.4, end=0.8))
    assert [result.frame for result in results] == list(range(11, 21))
    assert results[0].timestamp == pytest.approx(0.4)
    assert np.abs(results[0].faces[0].landmarks - clip[1][10]).mean() < 2


@pytest.fixture
def camera(monkeypatch, clip):
    """A fake camera 0, which raises `KeyboardInterrupt` after ten frames. It records each call."""
    reads = []

    class FakeCapture:
        def __init__(self, index):
            self.isOpened, self.release = lambda: index == 0, lambda: reads.append("released")

        def read(self):
            if len(reads) == 10:
                raise KeyboardInterrupt
            reads.append("frame")
            return True, np.dstack([clip[0][len(reads) - 1] * (len(reads) != 5)] * 3)

    monkeypatch.setattr(cv2, "VideoCapture", FakeCapture)
    return reads


def test_camera_is_tracked_without_buffering(model, camera):
    tracker = ccr.track_video(0, model)
    for number in range(1, 9):
        assert (bool(next(tracker).faces), len(camera)) == (number != 5, number)
    tracker.close()
    assert camera[-1] == "released"


def test_ctrl_c_ends_and_saves_a_camera_recording(run_cli, camera):
    assert run_cli("track", "--camera", 0, "-o", "live.csv")[0] == 0
    assert list(pd.read_csv("live.csv").frame) == list(range(1, 11))
    status, _, (message,) = run_cli("track", "--camera", 1, "-o", "other.csv")
    assert status == 1 and message.startswith("camera 1: cannot open")


@pytest.mark.parametrize("form", ["palette", "alpha", "16-bit", "rgb", "cmyk", *range(2, 9)])
def test_image_formats_give_the_same_pixels(tmp_path, clip, form):
    grey = clip[0][0]
    image, path, exif = Image.fromarray(grey), tmp_path / "a.png", Image.Exif()
    if isinstance(form, int):
        exif[0x0112], path = form, tmp_path / "a.jpg"
        stored = [grey[:, ::-1], grey[::-1, ::-1], grey[::-1], grey.T]
        stored += [np.rot90(grey), grey[::-1, ::-1].T, np.rot90(grey, -1)]
        image = Image.fromarray(stored[form - 2])
    elif form == "16-bit":
        image = Image.fromarray(grey * np.uint16(257))
    else:
        image = image.convert({"palette": "P", "alpha": "RGBA", "rgb": "RGB", "cmyk": "CMYK"}[form])
        path = tmp_path / "a.jpg" if form == "cmyk" else path
    image.save(path, exif=exif, quality=100)
    np.testing.assert_allclose(read_image(path), grey.astype(int), atol=3)


def test_frames_above_the_size_limit_are_rejected(model, tmp_path):
    (tmp_path / "a.y4m").write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 Cmono\n")
    with pytest.raises(ccr.InputError, match=r"a\.y4m: too large: 9000x9000"):
        next(ccr.track_video(tmp_path / "a.y4m", model))
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54, 54, 40, 60_000, 60_000, 1, 24)
    (tmp_path / "a.bmp").write_bytes(header)
    cv2.imwrite(tmp_path / "a.png", np.zeros((8, 17_000), np.uint8))
    for name in ("a.png", "a.bmp"):
        with pytest.raises(ccr.InputError, match=f"{name}: too large"):
            ccr.align(tmp_path / name, model)
