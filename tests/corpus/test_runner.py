"""Tracking of many videos into a directory."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
import pytest
from scenes import render_scene

import ccr_jax as ccr


@pytest.fixture
def corpus(tmp_path, video):
    (tmp_path / "study/day 2").mkdir(parents=True)
    for name in ("a.mp4", "=b.mp4", "day 2/a.mp4"):
        shutil.copy(video, tmp_path / "study" / name)
    return tmp_path / "study"


def read_summary(directory):
    return pd.read_csv(Path(directory) / "ccr-summary.csv", keep_default_na=False)


def test_summary_describes_each_video_and_failures_are_isolated(
    model, corpus, clip, video, write_video, tmp_path
):
    frames = clip[0].copy()
    frames[8:18] = 0
    write_video(corpus / "gap.mp4", frames, np.arange(40) / 4)
    content = write_video(tmp_path / "whole.mkv", clip[0]).read_bytes()
    (corpus / "short.mkv").write_bytes(content[: 3 * len(content) // 4])
    (corpus / "text.mp4").write_text("not a video")
    outcome = ccr.track_videos(corpus, tmp_path / "out", "learned", slots=3)
    assert outcome[1:] == (4, 0, 2)

    table = read_summary(tmp_path / "out")
    assert list(table.status) == ["done"] * 4 + ["incomplete", "failed"]
    assert list(table.output[:2]) == ["./=b.csv", "a.csv"]
    gap = table.iloc[3]
    assert (gap.fraction_tracked, gap.longest_gap, gap.identity_changes) == ("0.75", "10", "1")
    assert float(gap.face_size) == pytest.approx(np.ptp(clip[1], axis=1).max(1).mean(), rel=0.1)
    assert gap.model.startswith("learned@") and json.loads(gap.settings)["adapt"]
    assert "text.mp4" in table.message[5]
    reference = ccr.to_dataframe(ccr.track_video(video, model))
    for name in ("a.csv", "day 2/a.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out" / name), reference, atol=0.051)


def test_rerun_skips_only_unchanged_jobs(model, corpus, tmp_path):
    def run_corpus(model=model, **options):
        return ccr.track_videos(corpus, tmp_path / "out", model, **options)[1:3]

    assert (run_corpus(), run_corpus()) == ((3, 0), (0, 3))
    before = (corpus / "a.mp4").stat()
    (corpus / "a.mp4").write_bytes((corpus / "a.mp4").read_bytes())
    os.utime(corpus / "a.mp4", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_corpus() == (1, 2)
    (tmp_path / "out/a.csv").unlink()
    (tmp_path / "out/=b.csv").write_text("frame")
    with pytest.raises(ccr.InputError, match="unmodified"):
        run_corpus()
    assert run_corpus(overwrite=True) == (2, 1)
    assert run_corpus(faces=2) == run_corpus() == (3, 0)
    confidence = replace(model.confidence, bias=jax.numpy.ones(()))
    assert run_corpus(replace(model, confidence=confidence)) == (3, 0)
    assert run_corpus(detector=ccr.detect) == run_corpus(detector=ccr.detect) == (3, 0)


@pytest.fixture
def compilations():
    """A list with an entry for each compilation, on any thread, even if JAX's cache serves it."""
    events = []

    def record_event(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    yield events
    jax.monitoring.unregister_event_duration_listener(record_event)


def test_many_resolutions_share_their_compiled_code(
    model, clip, write_video, tmp_path, compilations
):
    for index in range(8):
        write_video(tmp_path / f"{index}.mp4", clip[0][:4, : 300 - 6 * index, 4 * index :])
    list(ccr.track_video(tmp_path / "0.mp4", model))
    compilations.clear()
    assert ccr.track_videos(tmp_path, tmp_path / "out", model).done == 8
    assert compilations == []
    jax.jit(lambda value: value + 1)(0)  # The control: a new function must be counted.
    assert len(compilations) == 1


def test_killed_shard_resumes_while_another_writes(video, tmp_path):
    (tmp_path / "study").mkdir()
    for index in range(80):
        (tmp_path / f"study/{index}.mp4").symlink_to(video)

    def start_shard(index):
        arguments = f"-m ccr_jax track study -o out --slots 1 --shard {index}/2".split()
        return subprocess.Popen(
            [sys.executable, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        )

    def list_tables(parity):
        return [path for path in tmp_path.glob("out/[0-9]*.csv") if int(path.stem) % 2 == parity]

    first, second = start_shard(0), start_shard(1)
    while len(list_tables(0)) < 3 and first.poll() is None:
        time.sleep(0.01)
    first.kill()
    second.send_signal(signal.SIGSTOP)
    first.communicate()
    assert len(list_tables(0)) < 40
    rerun = start_shard(0)
    rerun.stderr.readline()
    second.send_signal(signal.SIGCONT)
    assert "40 done, 0 skipped" in second.communicate()[1]
    assert " 0 skipped" not in rerun.communicate()[1]
    assert (second.returncode, rerun.returncode) == (0, 0)
    assert list(read_summary(tmp_path / "out").status) == ["done"] * 80
    assert len({path.read_bytes() for path in list_tables(0) + list_tables(1)}) == 1


def test_list_selects_a_face_per_video(run_cli, portrait, other_portrait, write_video):
    frames, _ = render_scene(
        5, lambda t: (portrait, (130, 150), 120), lambda t: (other_portrait, (360, 150), 80)
    )
    write_video(Path("two.mp4"), frames)
    Path("list.csv").write_text(
        "path,name,box_left,box_top,box_right,box_bottom,"
        "region_left,region_top,region_right,region_bottom\n"
        "two.mp4\ntwo.mp4,box,320,110,400,195\ntwo.mp4,region,,,,,250,0,480,300\n"
    )
    assert run_cli("track", "--list", "list.csv", "-o", "out")[0] == 0
    positions = [pd.read_csv(f"out/{name}.csv").x_30.mean() for name in ("two", "box", "region")]
    np.testing.assert_allclose(positions, [130, 360, 360], atol=10)
    assert read_summary("out").other_faces[0] == 1


def test_name_outside_the_output_directory_is_rejected(model, video, tmp_path):
    with pytest.raises(ccr.InputError, match="inside the output directory"):
        ccr.track_videos([ccr.Video(video, "../elsewhere")], tmp_path / "out", model)


def test_image_directories_are_sequences(run_cli, clip):
    for name in ("set/one", "set/two"):
        Path(name).mkdir(parents=True)
        for index in range(3):
            cv2.imwrite(f"{name}/{index}.png", clip[0][index])
    assert run_cli("track", "set", "-o", "out", "--report", "reports", "--overlay", "set/o")[0] == 0
    assert list(read_summary("out").output) == ["one.csv", "two.csv"]
    assert Path("reports/two.png").exists() and Path("set/o/two.mp4").exists()
    rerun = run_cli("track", "set", "-o", "out", "--report", "reports", "--overlay", "set/o")
    assert "2 skipped" in rerun[2][-1]
