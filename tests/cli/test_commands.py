"""The commands that track, align and evaluate."""

import shutil
import subprocess
import sys
import wave

import cv2
import numpy as np
import pandas as pd
import pytest

from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.io.video_reader import VideoReader

COORDINATES = [f"{axis}_{index}" for axis in "xy" for index in range(68)]
MEASURES = ["right_eye_opening", "left_eye_opening", "lip_opening", "mouth_width"]
LEADING_COLUMNS = [
    "confidence",
    "success",
    *(f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"),
]


def get_landmarks(table):
    return table[COORDINATES].to_numpy().reshape(-1, 2, 68).mT


def test_demo_runs_in_a_subprocess(tmp_path):
    subprocess.run([sys.executable, "-m", "ccr_jax", "demo"], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "ccr-demo/demo.csv").success.sum() == 150
    with VideoReader(tmp_path / "ccr-demo/demo_overlay.mp4") as overlay:
        green_counts = [
            (rgb[..., 1] > rgb[..., 0] + 80.0).sum() for rgb in (f.read_rgb() for f in overlay)
        ]
    assert len(green_counts) == 150
    assert min(green_counts) > 68


def test_track_writes_a_row_for_every_frame(run_cli, clip, write_video, tmp_path):
    write_video(tmp_path / "a.mp4", [*clip[0][:20], *0 * clip[0][:3]])
    assert run_cli("track", "a.mp4", "-o", "a.csv")[0] == 0
    table = pd.read_csv("a.csv")
    assert list(table) == [
        "frame",
        "face_id",
        "timestamp",
        *LEADING_COLUMNS,
        *COORDINATES,
        *MEASURES,
    ]
    assert list(table.frame) == list(range(1, 24))
    assert list(table.success) == [1] * 20 + [0] * 3
    assert IBUG_68.compute_errors(get_landmarks(table)[:20], clip[1][:20]).max() < 4
    assert np.isnan(get_landmarks(table)[20:]).all()


def test_directory_tree_is_mirrored_and_an_invalid_video_stops_no_other(run_cli, video, tmp_path):
    (tmp_path / "study/day 1").mkdir(parents=True)
    shutil.copy(video, "study/day 1/z.MP4")
    for name in ("bad.mp4", "notes.txt", "._hidden.mp4"):
        (tmp_path / "study" / name).write_text("not a video")
    status, _, errors = run_cli("track", "study", video, "-o", "out")
    assert status == 1
    assert sum("bad.mp4" in arguments for arguments in errors) == 1
    written = {p.relative_to(tmp_path).as_posix() for p in (tmp_path / "out").rglob("*.csv")}
    assert written == {"out/clip.csv", "out/day 1/z.csv", "out/ccr-summary.csv"}


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("track missing.mp4 -o old.csv", "missing.mp4: cannot read the video: No such file"),
        ("track empty.mp4 -o old.csv", "empty.mp4: cannot read the video"),
        ("track sound.wav -o old.csv", "sound.wav: cannot read the video: it has no video"),
        ("track a.mp4 -o old.csv --model nowhere", "nowhere: cannot load the model"),
        ("track a.mp4 -o a.mp4", "a.mp4: cannot write a table there"),
        ("track a.mp4 -o a.avi", "a.avi: cannot write a table there"),
        ("track a.mp4 -o old.csv --overlay a.mp4", "a.mp4: cannot write there"),
        ("track a.mp4 -o old.csv --overlay b.nonsense", "b.nonsense: cannot write the video"),
        ("track a.mp4 a.avi -o out", "both a.mp4 and a.avi"),
        ("track a.mp4 -o old.csv/a.csv", "a.csv: cannot write"),
        ("track a.mp4 -o old.csv --box 1,2,3", "--box takes numbers as"),
        ("track a.mp4 -o old.csv --region 9,9,3,3", "left < right"),
        ("track a.mp4 -o old.csv --start 99", "a.mp4: there is no frame in the time range"),
        ("track a.mp4 -o old.csv --start 2 --end 1", "end must be after start"),
        ("track a.mp4 -o old.csv --report b.doc", "b.doc: cannot write a report there"),
        ("track a.mp4 -o old.csv --state nowhere", "nowhere: cannot load the state"),
        ("track a.mp4 -o old.csv --save-state .", "it contains other data"),
        ("track a.mp4 -o old.csv --format npz", "conflicts with --format"),
        ("track a.mp4 -o bad.pts", "it contains other data"),
        ("track a.mp4 -o out --shard 3/2", "shard index must be in [0, 2], got 3"),
        ("track --list nowhere.txt -o out", "nowhere.txt: cannot read the list"),
        ("track -o out", "name at least one video"),
        ("crop a.mp4 -o a.mp4", "a.mp4: cannot write there: it is also an input"),
        ("crop a.avi -o .", "a.mp4: cannot write among the inputs"),
        ("crop a.mp4 -o old.csv", "crops need an .npz file"),
        ("crop a.mp4 -o b.mp4 --smooth inf", "smooth must be in"),
        ("track a.mp4 -o new.csv --start inf", "start must be"),
        ("track a.mp4 -o new.csv --start 1e300", "there is no frame in the time range"),
        ("crop a.mp4 -o b.mp4 --part ear", "the part must be face or mouth"),
        ("align missing.png -o old.csv", "missing.png: cannot read the image: No such file"),
        ("align bad.png -o old.csv", "bad.png: cannot read the image"),
        ("train . -o model", "bad.pts: cannot read the labels"),
        ("train missing -o model", "missing: no such directory"),
        ("train . -o .", "it contains other data"),
        ("evaluate .", "bad.pts: cannot read the labels"),
    ],
)
def test_invalid_input_prints_one_line_and_changes_no_file(
    run_cli, video, tmp_path, command_line, message
):
    for name in ("a.mp4", "a.avi"):
        shutil.copy(video, name)
    for name in ("old.csv", "bad.png", "bad.pts"):
        (tmp_path / name).write_text("earlier")
    (tmp_path / "empty.mp4").touch()
    with wave.open("sound.wav", "wb") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(8000))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = run_cli(*command_line.split(), "--overwrite")
    assert status == 1
    assert len(errors) == 1
    assert message in errors[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_align_writes_a_row_per_image_and_escapes_formulas(run_cli, portrait):
    cv2.imwrite("=1+1, é.png", portrait[0])
    cv2.imwrite("blank.png", 0 * portrait[0])
    assert run_cli("align", ".", "-o", "faces.csv")[0] == 0
    table = pd.read_csv("faces.csv")
    assert list(table) == ["image", "face_id", *LEADING_COLUMNS, *COORDINATES, *MEASURES]
    assert list(table.image) == ["./=1+1, é.png", "blank.png"]
    assert list(table.success) == [1, 0]
    np.testing.assert_allclose(get_landmarks(table)[0], portrait[1], atol=0.01)


def test_evaluate_scores_a_model_and_its_saved_table_equally(run_cli, video, clip, tmp_path):
    shutil.copy(video, "clip.mp4")
    np.save("clip.npy", clip[1])
    status, live_output, _ = run_cli("evaluate", ".", "--plot", "ced.png")
    run_cli("track", "clip.mp4", "-o", "tables")
    saved_output = run_cli("evaluate", ".", "--predictions", "tables")[1]
    scores = [
        np.array([row.split()[2:] for row in t.splitlines()[1:]], float)
        for t in (live_output, saved_output)
    ]
    assert status == 0
    np.testing.assert_allclose(*scores, atol=0.011)
    error = IBUG_68.compute_errors(get_landmarks(pd.read_csv("tables/clip.csv")), clip[1]).mean()
    np.testing.assert_allclose(scores[0][0], [40, 100, error, 1 - error / 8, 0], atol=0.011)
    assert cv2.imread("ced.png").std() > 0
