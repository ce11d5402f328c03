"""Directory searches, and the order of image sequences."""

import shutil
from pathlib import Path, PureWindowsPath

import cv2
import pandas as pd
import pytest

import ccr_jax as ccr
from ccr_jax.corpus.lists import make_names
from ccr_jax.io.paths import VIDEO_SUFFIXES, find_files, list_skipped
from ccr_jax.io.sequences import list_sequence_images


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("content")


def test_every_file_is_found_or_skipped(tmp_path):
    found, skipped = ["a.MOD", "b.h264", "linked/c.mp4"], [".hidden.mp4", "d.gif", "e.HEIC", "loop"]
    create_files(study := tmp_path / "study", [*found[:2], *skipped[:3], "../elsewhere/c.mp4"])
    (study / "linked").symlink_to(tmp_path / "elsewhere")
    (study / "loop").symlink_to(study)
    assert (videos := find_files(study, VIDEO_SUFFIXES)) == [study / name for name in found]
    assert list_skipped([study], videos) == [study / name for name in skipped]


def test_closing_line_counts_the_skipped_files(run_cli, video):
    create_files(Path("study"), names := [f"{index}.gif" for index in range(7)])
    shutil.copy(video, "study")
    status, _, messages = run_cli("track", "study", "-o", "out")
    assert status == 0 and "skipped: 7" in messages[-1] and "0.gif" in messages[-1]
    messages = run_cli("track", "study", "-o", "out", "--list-skipped")[2]
    assert all(f"{Path('study', name)}: skipped" in messages for name in names)


def test_align_reads_jfif_and_names_heic(run_cli, portrait):
    create_files(Path("photos"), ["b.HEIC"])
    Path("photos/a.jfif").write_bytes(cv2.imencode(".jpg", portrait[0])[1])
    status, _, messages = run_cli("align", "photos", "-o", "faces.csv")
    assert status == 0 and "b.HEIC" in messages[-1]
    assert list(pd.read_csv("faces.csv").success) == [1]


@pytest.mark.parametrize(
    "stems",
    [
        ["f9", "f10", "f100"],
        ["t_0.0", "t_0.04", "t_0.08", "t_0.2", "t_1", "t_10.5"],
        ["t_0.25", "t_0.5", "t_0.75", "t_1.0"],
        ["take1.2", "take1.9", "take1.10", "take2.1"],
    ],
)
def test_sequence_is_in_temporal_order(tmp_path, stems):
    create_files(tmp_path, [f"{stem}.png" for stem in stems])
    assert [path.stem for path in list_sequence_images(tmp_path)] == stems


def test_ambiguous_sequence_is_refused(tmp_path):
    create_files(tmp_path, ["1.5.png", "1.25.png", "1.7.png"])
    with pytest.raises(ccr.InputError, match="ambiguous"):
        list_sequence_images(tmp_path)


def test_list_may_span_two_windows_drives():
    paths = [PureWindowsPath("C:/study/a.mp4"), PureWindowsPath("D:/study/a.mp4")]
    names = make_names(paths, PureWindowsPath("C:/lists"))
    assert [name.as_posix() for name in names] == ["C/study/a.mp4", "D/study/a.mp4"]
