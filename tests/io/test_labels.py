"""The `.pts`, CSV and COCO formats."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from kites import KITE, write_coco

from ccr_jax.core.scheme import Scheme
from ccr_jax.errors import InputError
from ccr_jax.io.labels.coco import read_coco
from ccr_jax.io.labels.predictions import read_predictions
from ccr_jax.io.labels.pts import read_pts, read_pts_sequence
from ccr_jax.io.ownership import Job
from ccr_jax.outputs.schema import OutputSchema
from ccr_jax.outputs.tables import open_video_table
from ccr_jax.tracking.results import Face, FrameResult

VALID_PTS = "version: 1\nn_points: 4\n{\n1 2\n11.5 2\nnan nan\n4 21\n}\n"


@pytest.mark.parametrize(
    "text",
    [
        VALID_PTS,
        "\ufeff" + VALID_PTS.replace("\n", "\r\n"),
        VALID_PTS.replace(" ", "\t").replace("\n", " \n\n"),
        "1 2\n11.5 2\nNaN NaN\n4 21",
    ],
)
def test_pts_variants_are_parsed(tmp_path, text):
    (tmp_path / "a.pts").write_bytes(text.encode())
    expected = [[0, 1], [10.5, 1], [np.nan, np.nan], [3, 20]]
    np.testing.assert_array_equal(read_pts(tmp_path / "a.pts"), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "x and y"),
        (VALID_PTS.replace("4 21\n", ""), "n_points is 4"),
        (VALID_PTS.replace("11.5", "11,5"), "11,5"),
        ("1 1\n1 1\n1 1", "area"),
    ],
)
def test_invalid_pts_error_names_the_file_and_the_cause(tmp_path, text, cause):
    (tmp_path / "a.pts").write_text(text)
    with pytest.raises(InputError, match=rf"a\.pts.*{cause}"):
        read_pts(tmp_path / "a.pts")


@given(arrays("f", (6, 5, 2), elements=st.floats(-500, 8000, width=32)), arrays(bool, 6))
def test_table_round_trip(tmp_path_factory, track, is_present):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with open_video_table(path, OutputSchema(5, Scheme(), {}), Job("track")) as add_result:
        for index, shape in enumerate(track):
            faces = (Face(0, shape, 0.9, np.full(6, np.nan)),) if is_present[index] else ()
            add_result(FrameResult(index + 1, index / 25, faces))
    expected = np.where(is_present[:, None, None], track, np.nan)
    np.testing.assert_allclose(read_predictions(path, 6), expected, atol=0.006)
    path.write_text(path.read_text().upper().replace(",", " , "), "utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(read_predictions(path, 6), expected, atol=0.006)


@pytest.mark.parametrize(("delimiter", "point"), [(";", "."), (";", ","), ("\t", ".")])
def test_prediction_delimiters_are_detected(tmp_path, delimiter, point):
    text = "frame|success|x_0|y_0\n1|1|1.5|2\n".replace("|", delimiter).replace(".", point)
    (tmp_path / "a.csv").write_text(text)
    assert read_predictions(tmp_path / "a.csv", 1).tolist() == [[[1.5, 2]]]


def test_huge_frame_number_is_refused_before_allocation(tmp_path):
    (tmp_path / "999999999.pts").write_text(VALID_PTS)
    with pytest.raises(InputError, match="frame 999999999 is too high"):
        read_pts_sequence(tmp_path)


@pytest.mark.parametrize(("flag", "count"), [("0", 1), ("false", 1), (0, 1), ("1", 0), (True, 0)])
def test_coco_crowd_flag_may_be_text(tmp_path, flag, count):
    coco = json.loads((path := write_coco(tmp_path / "a.json", KITE[None] + 100.0)).read_text())
    coco["annotations"][0]["iscrowd"] = flag
    path.write_text(json.dumps(coco))
    assert len(read_coco(path).objects) == count


def test_coco_whole_body_gives_the_face_points(tmp_path):
    coco = json.loads((path := write_coco(tmp_path / "a.json", KITE[None] + 100.0)).read_text())
    face = np.random.default_rng(0).integers(1, 200, (68, 3))
    coco["annotations"][0] |= {"face_kpts": face.ravel().tolist(), "face_valid": True}
    path.write_text(json.dumps(coco))
    np.testing.assert_array_equal(read_coco(path).objects[0].landmarks, face[:, :2])
