"""A small directory in 300-VW's layout. No score here is one on that benchmark."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ccr_jax.core.standard_schemes import POINTS_49
from ccr_jax.evaluation import benchmark_300vw


@pytest.fixture
def benchmark_copy(run_cli, clip, write_video):
    """Video 114 loses its face in frames 6 to 10, of which the protocol excludes two."""
    for name in ("114", "203", "410", "001"):
        frames = clip[0][:20].copy()
        frames[5:10] *= name != "114"
        Path(f"vw/{name}/annot").mkdir(parents=True)
        write_video(Path(f"vw/{name}/vid.avi"), frames)
        for index, shape in enumerate(clip[1][:20], 1):
            np.savetxt(f"vw/{name}/annot/{index:06}.pts", shape + 1)
    protocol = {"excluded_frames_1based": {"114": [6, 7]}, "n_frames": {"114": 20, "203": 20}}
    Path("vw/protocol.json").write_text(json.dumps(protocol))


def parse_cells(stdout, label):
    (line,) = (line for line in stdout.splitlines() if line.startswith(label))
    return line.removeprefix(label).split()


def test_complete_copy_is_scored_beside_table_1(run_cli, benchmark_copy, monkeypatch):
    categories = {1: "114", 2: "203", 3: "410"}
    monkeypatch.setattr(benchmark_300vw, "CATEGORIES", categories)
    status, stdout, (message,) = run_cli("evaluate", "vw", "--errors", "errors.csv")
    assert status == 0 and "skipped: 21" in message  # Video 001 is not in the test set.
    assert parse_cells(stdout, "frames") == ["18", "20", "20"]
    assert parse_cells(stdout, "failed %, 49 points") == ["16.67", "0.00", "0.00"]
    assert parse_cells(stdout, "  Table 1: iCCR") == ["0.5978", "0.5918", "0.5141"]
    assert parse_cells(stdout, "Re-initialised in")[0] == f"{100 / 58:.2f}%"
    assert "300-W" in stdout and "0.08" in stdout
    errors = pd.read_csv("errors.csv").query("file == '114/vid.avi'")
    assert list(errors.frame[np.isinf(errors.error_49)]) == [8, 9, 10]
    auc = (1 - errors.error_66 / 8).clip(lower=0).mean()
    assert float(parse_cells(stdout, "AUC, 66 points")[0]) == pytest.approx(auc, abs=1e-4)


def test_saved_predictions_are_scored(run_cli, benchmark_copy, clip):
    run_cli("track", "vw/114/vid.avi", "-o", "predicted/114/vid.csv")
    shutil.copytree("vw/203/annot", "predicted/203")
    Path("predicted/203/000020.pts").unlink()
    inner = clip[1][:20, POINTS_49].mT.reshape(20, -1)
    names = [f" {axis}_{n}" for axis in "xyXY" for n in range(49)]
    table = pd.DataFrame(np.hstack([inner, 0 * inner]), columns=names)
    table.assign(frame=range(1, 21), success=1).to_csv("predicted/410.csv", index=False)
    stdout = run_cli("evaluate", "vw", "--predictions", "predicted")[1]
    assert parse_cells(stdout, "AUC, 49 points")[1:] == ["0.9500", "1.0000"]
    assert "66 points" not in stdout


def test_incomplete_copy_reports_missing_parts(run_cli, benchmark_copy):
    Path("vw/203/annot/000020.pts").unlink()
    status, stdout, (_, labels, videos) = run_cli("evaluate", "vw")
    assert status == 1 and "not comparable" in stdout
    assert "203/annot lacks the labels of 1 of 20 frames" in labels
    assert "61 of 64 videos are absent" in videos
    Path("vw/protocol.json").unlink()
    assert "no protocol.json" in run_cli("evaluate", "vw")[2][1]


def test_categories_match_the_published_protocol(data_directory):
    protocol = json.loads((data_directory / "300vw/protocol.json").read_text())
    for number, videos in benchmark_300vw.CATEGORIES.items():
        assert videos.split() == protocol[f"category{number}"]
