"""A job replaces only its own unmodified output."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import ccr_jax as ccr
from ccr_jax.io.atomic import open_text_writer
from ccr_jax.io.ownership import Job

requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires POSIX files and limits")


@pytest.fixture
def study(run_cli, video, clip):
    """In the working directory: two videos, two directories of videos, and a labelled image."""
    for name in ("a.mp4", "b.mp4", "day1/a.mp4", "day2/a.mp4"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy(video, name)
    Path("labelled").mkdir()
    cv2.imwrite("labelled/face.png", clip[0][0])
    np.savetxt("labelled/face.pts", clip[1][0] + 1)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def write_output(path, job, text="result"):
    job.check_outputs([path])
    with open_text_writer(path, job) as file:
        file.write(text)


@pytest.mark.parametrize(
    ("command_line", "name"),
    [
        ("track a.mp4 -o mine.csv", "mine.csv"),
        ("track a.mp4 -o mine.npz", "mine.npz"),
        ("track a.mp4 -o mine.pts", "mine.pts/face_0/000001.pts"),
        ("track a.mp4 -o a.csv --overlay b.mp4", "b.mp4"),
        ("track a.mp4 -o a.csv --report photo.png", "photo.png"),
        ("track a.mp4 -o a.csv --save-state state", "state/state.json"),
        ("track day1 -o out", "out/a.csv"),
        ("track day1 -o out", "out/ccr-summary.csv"),
        ("crop day1 -o day2", "day2/a.mp4"),
        ("crop a.mp4 -o mouth.mp4", "mouth.frames.csv"),
        ("align labelled -o mine.csv", "mine.csv"),
        ("evaluate labelled --errors mine.csv", "mine.csv"),
        ("evaluate labelled --plot photo.png", "photo.png"),
    ],
)
def test_foreign_file_is_refused_until_overwrite_and_then_reruns_work(
    study, run_cli, command_line, name
):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("the user's data")
    before = read_files()
    status, _, (message,) = run_cli(*command_line.split())
    assert status == 1 and name.split("/")[0] in message and "--overwrite" in message
    assert read_files() == before
    assert not run_cli(*command_line.split(), "--overwrite")[0]
    assert Path(name).read_bytes() != b"the user's data"
    assert not run_cli(*command_line.split())[0]


@pytest.mark.parametrize(
    ("command_line", "name"),
    [
        ("train labelled -o model", "model/model.json"),
        ("train labelled -o model", "model-worst-fits.png"),
        ("train labelled -o model --statistics sums.npz", "sums.npz"),
        ("personalise labelled -o model", "model/model.json"),
        ("demo -o out", "out/demo.mp4"),
    ],
)
def test_slow_command_refuses_a_foreign_file_before_work(study, run_cli, command_line, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("the user's data")
    before = read_files()
    status, _, (message,) = run_cli(*command_line.split())
    assert status == 1 and "--overwrite" in message
    assert read_files() == before


@pytest.mark.parametrize(
    ("command_line", "cause"),
    [
        ("track --list a.csv -o . --overwrite", "also an input"),
        ("track a.mp4 -o b.csv --overlay link.mp4 --overwrite", "also an input"),
        ("track a.mp4 -o b.csv --save-state day1 --overwrite", "other data"),
        ("train labelled -o a.mp4/model", "a.mp4 is not a directory"),
        ("track a.mp4 -o a.xlsx", ".csv"),
    ],
)
def test_impossible_output_is_refused_even_with_overwrite(study, run_cli, command_line, cause):
    Path("a.csv").write_text("path\na.mp4\n")
    os.link("a.mp4", "link.mp4")
    before = read_files()
    status, _, (message,) = run_cli(*command_line.split())
    assert status == 1 and cause in message
    assert read_files() == before


def test_table_of_another_video_is_refused_but_options_may_change(study, run_cli):
    assert run_cli("track", "a.mp4", "-o", "table.csv")[0] == 0
    assert run_cli("track", "b.mp4", "-o", "table.csv")[0] == 1
    assert run_cli("track", Path("a.mp4").resolve(), "-o", "table.csv", "--end", 0.2)[0] == 0
    assert len(pd.read_csv("table.csv")) == 5


def test_state_may_replace_the_state_that_it_continues(study, run_cli):
    assert run_cli("track", "a.mp4", "-o", "a.csv", "--save-state", "state")[0] == 0
    arguments = ("track", "b.mp4", "-o", "b.csv", "--save-state", "state")
    assert run_cli(*arguments)[0] == 1
    assert run_cli(*arguments, "--state", "state")[0] == 0


def test_ownership_survives_a_copy_but_not_an_edit(tmp_path):
    write_output(tmp_path / "old/a.csv", Job("track", [tmp_path / "old/a.mp4"]))
    copy = shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile)
    write_output(copy / "a.csv", job := Job("track", [copy / "a.mp4"]), "second")
    (copy / "a.csv").write_text("second, with a note")
    with pytest.raises(ccr.InputError, match="unmodified"):
        write_output(copy / "a.csv", job)


def test_recording_is_never_a_rerun(tmp_path):
    write_output(tmp_path / "live.csv", Job("track", None))
    with pytest.raises(ccr.InputError, match=r"live\.csv"):
        write_output(tmp_path / "live.csv", Job("track", None))


def test_file_that_appears_during_a_job_is_kept(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(ccr.InputError), open_text_writer(path, Job("track", [tmp_path / "a.mp4"])):
        path.write_text("the user's data")
    assert path.read_text() == "the user's data"


@requires_posix
def test_rerun_keeps_the_file_mode(tmp_path):
    write_output(path := tmp_path / "a.csv", job := Job("track", [tmp_path / "a.mp4"]))
    path.chmod(0o600)
    write_output(path, job, "second")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("second", 0o600)


def test_save_model_refuses_a_foreign_directory_with_the_same_layout(hog_model, tmp_path):
    (tmp_path / "arrays").mkdir()
    (tmp_path / "arrays/weights.bin").write_text("mine")
    (tmp_path / "model.json").write_text('{"format": "layers-model"}')
    with pytest.raises(ccr.InputError, match="overwrite=True"):
        ccr.save_model(hog_model, tmp_path)
    assert (tmp_path / "arrays/weights.bin").read_text() == "mine"


@requires_posix
def test_failed_write_of_a_state_prints_one_line(study, run_cli):
    arguments = ("track", "a.mp4", "-o", "a.csv", "--end", 0.5, "--save-state", "state")
    assert run_cli(*arguments)[0] == 0
    before, shell = read_files(), ("bash", "-c", 'ulimit -f 40 && exec "$@"', "bash")
    command = [*shell, sys.executable, "-m", "ccr_jax", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert process.stderr.splitlines()[-1] == "state: cannot write: File too large"
    assert all(path.read_bytes() == v for path, v in before.items() if path.parts[0] == "state")
