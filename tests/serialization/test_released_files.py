"""The frozen files that releases wrote still load, and give those releases' results."""

import dataclasses
import json
import shutil
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from kites import draw_kite, make_labelled_face

import ccr_jax as ccr
from ccr_jax.core.features.convolutional import ConvFeatureMap, ConvLayer
from ccr_jax.core.geometry.shape_model import fit_shape_model
from ccr_jax.core.pytree import CLASS_BY_TAG
from ccr_jax.training.gradient.loop import train_network

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASE = FIXTURES / "0.3.0"
MODELS = ["0.1.0/hog_model", "0.3.0/hog_model", "0.3.0/block_hog_model", "0.3.0/network_model"]
SHIPPED = Path(__file__).parents[2] / "checkpoints"

# A change to a tag or a field needs a new format version and a migration. So does a new field,
# unless it has a default.
STORED_FIELDS = {
    "adaptation_settings": "lambdas window_weights keep dimensions spacing window forget_every "
    "rule gate stationary_threshold_pixels warmup_frames",
    "adaptation_state": "levels window frames updates refused",
    "affine": "matrix offset",
    "block_hog": "crop_size orientations cells cell_size",
    "confidence_classifier": "weights bias update_threshold loss_threshold",
    "conv_feature_map": "stem encoder upsampler decoder readouts crop_size",
    "conv_layer": "kernel bias",
    "detection_settings": "min_detector_score trusted_detector_score score_penalty_slope "
    "image_score_penalty_slope start_confidence clear_confidence duplicate_distance "
    "known_box_distance refinement_passes refit_roll_radians close_up_size close_up_confidence "
    "mirror_averaging mirror_distance search_roll_radians first_search_scale repeat_search_scale "
    "max_search_pixels search_pixels_per_frame",
    "displacement_statistics": "mean covariance",
    "feature_projection": "components centre scale",
    "head": "points indices sliding slide_penalty",
    "hog": "crop_size orientations cells octaves contrast_floor",
    "initialiser": "shape_in_box stages uses_detector",
    "level": "reduction regressor basis projection displacements step",
    "model": "feature_map shape_model levels adaptation confidence initialiser head momentum "
    "scheme detection tracking readouts",
    "scheme": "mirror span eyes expressions rigid sliding subsets measures regions names",
    "shape_model": "mean basis variances",
    "stage": "reduction regressor basis",
    "state": "landmarks velocity adaptation",
    "tracking_settings": "lost_timeout_seconds recovery_frames recovery_interval_frames "
    "recovery_distance occluded_recovery_distance selected_search_distance velocity_decay "
    "mismatch_timeout_frames max_backfill_frames survey_start_frames survey_interval_frames "
    "survey_pixels_per_frame top_point_fraction min_similarity min_delayed_similarity "
    "similarity_decay_seconds history_length history_interval_frames cut_threshold cut_ratio "
    "cut_min_similarity cut_max_distance",
    "woodbury": "",
    "woodbury_state": "inverse_covariance correction",
}
# The fields of the built-in class of each name, as format 2 or, for ConvLayer, format 3 stores it.
FIELDS_BY_CLASS_NAME = {
    "Layer": "kernel bias",
    "ConvLayer": "kernel bias",
    "Network": "stem down rise up readouts crop_size",
    "State": "landmarks velocity adaptation",
    "Model": "feature_map shape_model levels adaptation confidence initialiser head momentum span",
}


def shift_image(image):
    return np.stack([np.roll(image, shift, 1) for shift in range(8)])


def track_kite(model, state=None):
    image, corners = draw_kite(100)
    state = state or ccr.init(model, image, corners + 2)
    return ccr.track(model, state, shift_image(image))[1].landmarks


def assert_matches_release(actual, path, atol=0.01):
    with np.load(path.with_name("expected.npz")) as expected:
        np.testing.assert_allclose(actual, expected[path.name], rtol=0, atol=atol)


def register_class(name, fields, **methods):
    annotations = dict.fromkeys(fields.split(), object)
    return ccr.pytree(type(name, (), {"__annotations__": annotations, **methods}))


def list_tags(node):
    if isinstance(node, dict):
        return [*filter(None, [node.get("tag")]), *list_tags(list(node.values()))]
    return [tag for item in node for tag in list_tags(item)] if isinstance(node, list) else []


@pytest.mark.parametrize("name", MODELS)
def test_released_model_reproduces_its_landmarks(name):
    assert_matches_release(track_kite(ccr.load_model(FIXTURES / name)), FIXTURES / name)


@pytest.mark.parametrize("name", MODELS)
def test_migrated_model_survives_a_round_trip(name, tmp_path):
    model = ccr.load_model(FIXTURES / name)
    ccr.save_model(model, tmp_path / "model")
    chex.assert_trees_all_equal(ccr.load_model(tmp_path / "model"), model, strict=True)
    assert model.scheme.span == (None if name != "0.3.0/hog_model" else (1, 4))
    tags = list_tags(json.loads((tmp_path / "model/model.json").read_bytes()))
    assert "ccr.model" in tags and set(tags) <= {f"ccr.{tag}" for tag in STORED_FIELDS}


def test_released_state_resumes():
    model = ccr.load_model(RELEASE / "hog_model")
    state = ccr.load_state(model, RELEASE / "state")
    assert state.adaptation.frames == 8
    assert_matches_release(track_kite(model, state), RELEASE / "state")


def test_released_statistics_retrain_the_model():
    model = ccr.load_model(RELEASE / "hog_model")
    statistics = ccr.load_statistics(model, RELEASE / "statistics.npz")
    retrained = ccr.retrain(model, statistics, jolt=0.08)
    assert_matches_release(track_kite(retrained), RELEASE / "retrained")


def test_released_training_progress_resumes(tmp_path):
    class RecordingProgress(ccr.ProgressFolder):
        def load_progress(self, run_id):
            self.loaded = super().load_progress(run_id)
            return self.loaded

    faces = [make_labelled_face(*draw_kite(seed), seed) for seed in range(40)]
    shape_model = fit_shape_model(np.stack([face.landmarks for face in faces]), 6, 36.0, 52)
    widths, scheme = ((4,), (8,), (8,), (8,)), ccr.Scheme(mirror=(0, 4, 3, 2, 1), span=(1, 4))
    settings = ccr.LearningSettings(5, 4, augmentation=0.2, crop_size=52, widths=widths, features=6)
    progress = RecordingProgress(shutil.copytree(RELEASE / "progress", tmp_path / "progress"))
    trained = train_network(faces, shape_model, scheme, settings, 0, progress)
    assert progress.loaded.step_count == 3
    parameters = np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(trained)])
    assert_matches_release(parameters, RELEASE / "progress", atol=1e-5)


@pytest.mark.parametrize("name", ["learned", "hog"])
def test_shipped_model_reproduces_the_released_fit_and_resumes_its_state(name):
    model, image = ccr.load_model(name), ccr.read_image(FIXTURES / "astronaut.png")
    assert_matches_release(ccr.align(image, model)[0].landmarks, RELEASE / f"{name}_aligned")
    state = ccr.load_state(model, path := RELEASE / f"{name}_state")
    assert_matches_release(ccr.track(model, state, shift_image(image)[::-1])[1].landmarks, path)


@pytest.mark.parametrize("name", ["learned", "hog"])
def test_released_manifest_migrates_to_the_shipped_model(name, tmp_path):
    shutil.copytree(SHIPPED / name / "arrays", tmp_path / "arrays")
    shutil.copy(RELEASE / f"{name}.json", tmp_path / "model.json")
    chex.assert_trees_all_equal(ccr.load_model(tmp_path), ccr.load_model(name), strict=True)


@pytest.mark.parametrize("format_version", [2, 3])
@pytest.mark.parametrize("has_identical_fields", [False, True])
def test_user_classes_never_replace_built_in_ones(
    format_version, has_identical_fields, tmp_path, restore_registry
):
    model_path, state_path = RELEASE / "network_model", RELEASE / "state"
    model, hog_model = ccr.load_model(model_path), ccr.load_model(RELEASE / "hog_model")
    state = ccr.load_state(hog_model, state_path)
    for name, fields in FIELDS_BY_CLASS_NAME.items():
        register_class(name, fields if has_identical_fields else "value")
    if format_version == 3:
        ccr.save_model(model, model_path := tmp_path / "model")
        ccr.save_state(hog_model, state, state_path := tmp_path / "state")
    loaded = ccr.load_model(model_path), ccr.load_state(hog_model, state_path)
    assert tuple(map(type, loaded)) == (ccr.Model, ccr.State)
    assert type(loaded[0].feature_map) is ConvFeatureMap
    assert type(loaded[0].feature_map.stem) is ConvLayer
    chex.assert_trees_all_equal(loaded, (model, state), strict=True)


def test_custom_gate_with_a_built_in_name_loads_as_the_user_class(tmp_path, restore_registry):
    def compute_weight(self, observation):
        return self.kernel * observation.confidence + self.bias

    gate_class = register_class("Layer", "kernel bias", __call__=compute_weight)
    model = ccr.load_model(RELEASE / "custom_gate_model")
    assert type(model.adaptation.gate) is gate_class
    assert_matches_release(track_kite(model), RELEASE / "custom_gate_model")
    ccr.save_model(model, tmp_path / "model")
    assert type(ccr.load_model(tmp_path / "model").adaptation.gate) is gate_class


def test_custom_gate_without_its_class_raises_an_error_that_names_it():
    assert "Layer" not in CLASS_BY_TAG
    with pytest.raises(ccr.InputError, match=r"custom_gate_model.*Layer: import that class"):
        ccr.load_model(RELEASE / "custom_gate_model")


def test_stored_tags_and_fields_are_unchanged():
    ccr.load_model("hog")  # Registers every stored class.
    for tag, expected in STORED_FIELDS.items():
        fields = dataclasses.fields(CLASS_BY_TAG[f"ccr.{tag}"])
        assert {field.name for field in fields} == set(expected.split()), tag
