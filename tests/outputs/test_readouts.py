"""A model's readouts reach every result type and every writer."""

from dataclasses import replace

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import ccr_jax as ccr
from ccr_jax.io.ownership import Job
from ccr_jax.outputs.schema import make_model_schema
from ccr_jax.outputs.tables import open_image_table

pytestmark = pytest.mark.xdist_group("readouts")

GAINS = {"doubled": np.float32(2), "scaled": np.float32([1, -3, 5])}
GAP = [3, 4]
COLUMNS = ["doubled", "scaled_0", "scaled_1", "scaled_2"]
COLUMNS += [f"shape_{point}_{axis}" for axis in range(2) for point in range(68)]


@ccr.pytree
class ScaledConfidence:
    gain: jax.Array

    def __call__(self, observation):
        return self.gain * observation.confidence


@ccr.pytree
class CropShape:
    def __call__(self, observation):
        return observation.shape


@ccr.pytree
class FrameShape:
    def __call__(self, observation):
        return observation.view.to_frame(observation.shape)


@pytest.fixture(scope="module")
def readout_model(hog_model, tmp_path_factory):
    """A model with a scalar, a vector and an (N, 2) readout, after saving and loading."""
    readouts = {name: ScaledConfidence(jnp.asarray(gain)) for name, gain in GAINS.items()}
    directory = tmp_path_factory.mktemp("readouts")
    ccr.save_model(replace(hog_model, readouts={"shape": CropShape()} | readouts), directory)
    return ccr.load_model(directory)


@pytest.fixture(scope="module")
def video_with_gap(clip, write_video, tmp_path_factory):
    frames = clip[0][:8].copy()
    frames[GAP] = 0
    return write_video(tmp_path_factory.mktemp("gap") / "gap.mp4", frames)


@pytest.fixture(scope="module")
def results(readout_model, video_with_gap):
    return list(ccr.track_video(video_with_gap, readout_model))


def assert_readouts_match_fit(face):
    assert face.readouts.keys() == {"doubled", "scaled", "shape"}
    for name, gain in GAINS.items():
        np.testing.assert_allclose(face.readouts[name], gain * face.confidence, rtol=1e-6)
    # The shape in the crop differs from the landmarks only by a similarity.
    shape = np.asarray(face.readouts["shape"])
    matrix = cv2.estimateAffinePartial2D(shape, face.landmarks)[0]
    np.testing.assert_allclose(cv2.transform(shape[None], matrix)[0], face.landmarks, atol=0.01)


def list_cells(faces):
    """Return the expected values of `COLUMNS` in the first face's row."""
    if not faces:
        return [np.nan] * len(COLUMNS)
    values = faces[0].readouts
    return [values["doubled"], *values["scaled"], *values["shape"][:, 0], *values["shape"][:, 1]]


def test_tracked_faces_have_the_readouts(results):
    assert [index for index, result in enumerate(results) if not result.faces] == GAP
    for result in results:
        for face in result.faces:
            assert_readouts_match_fit(face)


def test_aligned_faces_and_the_image_table_have_the_readouts(readout_model, portrait, tmp_path):
    faces = ccr.align(portrait[0], readout_model)
    assert_readouts_match_fit(faces[0])
    schema = make_model_schema(readout_model)
    with open_image_table(tmp_path / "a.csv", schema, Job("align")) as add_image:
        add_image("portrait.png", faces)
        add_image("blank.png", ())
    table = pd.read_csv(tmp_path / "a.csv")
    np.testing.assert_allclose(table[COLUMNS], [list_cells(faces), list_cells(())], atol=1e-4)


def test_tables_have_a_column_per_element(readout_model, video_with_gap, results, tmp_path):
    ccr.track_videos(video_with_gap, tmp_path, readout_model)
    expected = [list_cells(result.faces) for result in results]
    for table in (pd.read_csv(tmp_path / "gap.csv"), ccr.to_dataframe(results)):
        assert list(table)[-len(COLUMNS) - 1 :] == ["mouth_width", *COLUMNS]
        np.testing.assert_allclose(table[COLUMNS], expected, atol=1e-4)
    gap_row = (tmp_path / "gap.csv").read_text().splitlines()[1 + GAP[0]]
    assert gap_row.endswith("," * len(COLUMNS))


def test_arrays_keep_the_shape_of_each_readout(readout_model, video_with_gap, results, tmp_path):
    ccr.track_videos(video_with_gap, tmp_path, readout_model, format="npz")
    for arrays in (dict(np.load(tmp_path / "gap.npz")), ccr.to_arrays(results)):
        for name, shape in {"doubled": (), "scaled": (3,), "shape": (68, 2)}.items():
            assert arrays[name].shape == (8, 1, *shape)
            missing = np.full(shape, np.nan)
            expected = [r.faces[0].readouts[name] if r.faces else missing for r in results]
            np.testing.assert_array_equal(arrays[name][:, 0], expected)


def test_video_without_a_face_still_has_the_columns(readout_model):
    table = ccr.to_dataframe(ccr.track_video([np.zeros((60, 80), np.uint8)], readout_model))
    assert len(table) == 1 and table[COLUMNS].isna().all(axis=None)


@pytest.mark.parametrize("name", ["confidence", "landmarks", "frame", "x_0", "mouth_width", "a_1"])
def test_duplicate_output_name_is_rejected(results, name):
    face = results[0].faces[0]._replace(readouts={"a": np.zeros(2), name: np.zeros(())})
    for collect_results in (ccr.to_dataframe, ccr.to_arrays):
        with pytest.raises(ccr.InputError, match=f"two outputs are named '{name}'"):
            collect_results([ccr.FrameResult(1, 0.0, (face,))])


def test_model_with_a_duplicate_output_name_writes_no_file(hog_model, video, run_cli, tmp_path):
    model = replace(hog_model, readouts={"pose": ScaledConfidence(jnp.ones(()))})
    ccr.save_model(model, "model")
    status, _, messages = run_cli("track", video, "-o", "a.csv", "--model", "model")
    assert (status, messages) == (1, ["two outputs are named 'pose'"])
    assert not (tmp_path / "a.csv").exists()


def test_readout_transform_maps_to_the_frame_on_detections_too(hog_model, portrait):
    model, image = replace(hog_model, readouts={"mapped": FrameShape()}), portrait[0]
    faces = [result.faces[0] for result in ccr.track_video([image] * 2, model)]
    for face in [*faces, *ccr.align(cv2.resize(image, None, fx=3, fy=3), model)]:
        np.testing.assert_allclose(face.readouts["mapped"], face.landmarks, atol=0.01)
