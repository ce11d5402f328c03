"""The writer of each output format."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageGrab

import ccr_jax as ccr
from ccr_jax.io.labels.pts import read_pts
from ccr_jax.io.video_reader import VideoReader

TIMES = np.cumsum(np.resize([0.04, 0.02, 0.1], 20)) - 0.04


@pytest.fixture(scope="module")
def video_with_gap(tmp_path_factory, clip, write_video):
    frames = clip[0][:20].copy()
    frames[8:11] = 0
    return write_video(tmp_path_factory.mktemp("gap") / "gap.mp4", frames, TIMES)


def test_every_format_has_the_same_landmarks(run_cli, model, video_with_gap):
    for name in ("a.csv", "a.npz", "a.pts", "a.pts"):
        status, _, (message,) = run_cli("track", video_with_gap, "-o", name)
        assert status == 0
        assert message.startswith(f"{name}: model learned, 17 frames tracked, 3 lost, ")
    table, arrays = pd.read_csv("a.csv"), np.load("a.npz")
    pd.testing.assert_frame_equal(
        table, ccr.to_dataframe(ccr.track_video(video_with_gap, model)), atol=0.051
    )
    np.testing.assert_allclose(
        arrays["landmarks"][:, 0, :, 1], table.filter(regex="^y_"), atol=0.006
    )
    np.testing.assert_allclose(arrays["lip_opening"][:, 0], table.lip_opening, atol=1e-4)
    np.testing.assert_allclose(arrays["timestamp"], TIMES, atol=1e-4)
    files = sorted(Path("a.pts/face_0").iterdir())
    assert [int(path.stem) for path in files] == list(table.frame[table.success == 1])
    np.testing.assert_allclose(read_pts(files[-1]), arrays["landmarks"][-1, 0], atol=0.006)


@given(st.lists(st.sets(st.integers(0, 5), max_size=3), max_size=12))
def test_dense_arrays_contain_every_face_in_a_stable_column(id_sets):
    shape = np.arange(10.0).reshape(5, 2)
    results = [
        ccr.FrameResult(
            n + 1, n / 25, tuple(ccr.Face(i, shape + i, 1.0, np.zeros(6)) for i in face_ids)
        )
        for n, face_ids in enumerate(id_sets)
    ]
    arrays = ccr.to_arrays(results)
    ids = arrays["face_id"]
    assert [set(row) - {-1} for row in ids] == id_sets
    np.testing.assert_array_equal(arrays["landmarks"][..., 0, 0], np.where(ids < 0, np.nan, ids))
    for before, after in pairwise(ids):
        assert all(a == b for a, b in zip(before, after, strict=True) if a >= 0 and a in after)


def test_overlay_preserves_timestamps_and_report_marks_the_gap(run_cli, video_with_gap):
    assert (
        run_cli("track", video_with_gap, "-o", "a.csv", "--overlay", "a.mp4", "--report", "a.png")[
            0
        ]
        == 0
    )
    with VideoReader("a.mp4") as overlay:
        np.testing.assert_allclose([frame.timestamp for frame in overlay], TIMES, atol=1e-4)
    page = cv2.imread("a.png").astype(int)
    is_pink = (page[..., 2] > page[..., 1] + 25) & (page[..., 1] > 200)
    assert 0.08 < is_pink[: len(page) // 2].any(0).mean() < 0.25
    assert (page[-len(page) // 3 :] < 200).mean() > 0.2


def start_tracking(directory, *arguments, **options):
    arguments = [sys.executable, "-m", "ccr_jax", "track", *map(str, arguments)]
    return subprocess.Popen(arguments, cwd=directory, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_preserves_the_earlier_output(tmp_path, clip, signal_number):
    (tmp_path / "frames").mkdir()
    cv2.imwrite(tmp_path / "face.png", clip[0][0])
    for index in range(3000):
        (tmp_path / f"frames/{index}.png").symlink_to(tmp_path / "face.png")
    (tmp_path / "a.csv").write_text("earlier")
    # A background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start_tracking(tmp_path, "frames", "-o", "a.csv")
    while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*/*/a.csv")):
        time.sleep(0.02)
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert (tmp_path / "a.csv").read_text() == "earlier"
    assert signal_number == signal.SIGKILL or not any(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["a.csv", "a.npz"])
def test_full_disk_prints_one_line_and_preserves_the_earlier_output(run_cli, video, name):
    run_cli("track", video, "-o", name)
    earlier, limits = Path(name).read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        status, _, (message,) = run_cli("track", video, "-o", name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and message.startswith(f"{name}: cannot write")
    assert Path(name).read_bytes() == earlier


def test_viewer_draws_the_landmarks(tmp_path, video):
    if not shutil.which("Xvfb"):
        pytest.skip("Xvfb is not installed")
    arguments = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "800x600x24"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            display, max_green_count = f":{server.stdout.readline().strip()}", 0
            environment = os.environ | {"DISPLAY": display}
            process = start_tracking(tmp_path, video, "-o", "a.csv", "--show", env=environment)
            while process.poll() is None:
                screen = np.array(ImageGrab.grab(xdisplay=display), int)
                max_green_count = max(max_green_count, (screen[..., 1] > screen[..., 0] + 80).sum())
                time.sleep(0.1)
        finally:
            server.terminate()
    assert process.returncode == 0, process.communicate()
    assert max_green_count > 68
    assert pd.read_csv(tmp_path / "a.csv").success.all()


def test_show_without_a_display_reports_an_error(run_cli, video, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    status, _, (message,) = run_cli("track", video, "-o", "a.csv", "--show")
    assert status == 1 and message.startswith("--show: ")
