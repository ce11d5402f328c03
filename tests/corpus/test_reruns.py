"""Reruns over outputs that are stale, in use, or from an earlier release."""

import json
import shutil

import pandas as pd
import pytest

import ccr_jax as ccr
from ccr_jax.corpus.run_lock import lock_outputs


@pytest.fixture
def source(tmp_path, video):
    return shutil.copyfile(video, tmp_path / "a.mp4")


def test_video_that_now_fails_leaves_no_stale_table(model, source, tmp_path):
    ccr.track_videos(source, out := tmp_path / "out", model)
    table = (out / "a.csv").read_bytes()
    source.write_text("not a video")
    assert ccr.track_videos(source, out, model).failed == 1
    assert not (out / "a.csv").exists()
    assert (out / ".ccr-stale/a.csv.stale").read_bytes() == table


def test_concurrent_run_with_another_model_is_refused_only_for_shared_outputs(
    model, source, tmp_path
):
    with lock_outputs(out := tmp_path / "out", "another model", ["a.csv"]):
        with pytest.raises(ccr.InputError, match="another run"):
            ccr.track_videos(source, out, model)
        assert ccr.track_videos([ccr.Video(source, "b")], out, model).done == 1
    assert ccr.track_videos(source, out, model).done == 1


def test_corpus_of_release_0_3_is_resumed_unless_its_table_was_edited(model, source, tmp_path):
    """That release wrote this job record, and no ownership record."""
    (tmp_path / "out/.ccr").mkdir(parents=True)
    status = source.stat()
    identity = [str(source.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    claim = {"model": "0123456789ab", "version": "0.3.0", "input": identity, "settings": "{}"}
    record = {"claim": claim, "sizes": [5], "row": {"status": "done"}}
    (tmp_path / "out/.ccr/a.csv.json").write_text(json.dumps(record))
    (tmp_path / "out/a.csv").write_text("table, with a note")
    with pytest.raises(ccr.InputError, match=r"a\.csv"):
        ccr.track_videos(source, tmp_path / "out", model)
    (tmp_path / "out/a.csv").write_text("table")
    assert ccr.track_videos(source, tmp_path / "out", model).done == 1
    assert len(pd.read_csv(tmp_path / "out/a.csv")) == 40


def test_moved_summary_leaves_only_face_tables(model, source, tmp_path):
    ccr.track_videos(source, tmp_path / "out", model, summary=tmp_path / "summary.csv")
    assert [path.name for path in (tmp_path / "out").glob("[!.]*")] == ["a.csv"]
    assert list(pd.read_csv(tmp_path / "summary.csv").status) == ["done"]
