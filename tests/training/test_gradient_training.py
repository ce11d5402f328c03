"""The network, and its training by gradient descent."""

import logging
from dataclasses import replace
from functools import partial

import chex
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kites import draw_kite, make_labelled_face, write_kites
from scipy.ndimage import map_coordinates

import ccr_jax as ccr
from ccr_jax.core.features.feature_map import linearise_descriptors
from ccr_jax.core.geometry.shape_model import fit_shape_model
from ccr_jax.training.data.samples import make_samples
from ccr_jax.training.gradient import loop
from ccr_jax.training.gradient.batch_sampler import BatchSampler
from ccr_jax.training.gradient.trainable_model import init_trainable_model

SMALL_SETTINGS = ccr.LearningSettings(
    steps=300, faces_per_step=4, augmentation=0.2, crop_size=52, widths=((8,), (16,), (16,), (16,))
)
KITES = [make_labelled_face(*draw_kite(seed), seed) for seed in range(40)]
NETWORK = init_trainable_model(SMALL_SETTINGS, 5, 0).network
SCHEME = ccr.Scheme(mirror=(0, 4, 3, 2, 1))


def fit_kite_model(face_size, crop_size):
    return fit_shape_model(np.stack([kite.landmarks for kite in KITES]), 6, face_size, crop_size)


@given(st.integers(0, 2**32), st.integers(0, 1))
def test_descriptors_and_their_jacobians_interpolate_the_field(seed, scale):
    rng = np.random.default_rng(seed)
    field = [rng.normal(size=(side, side, 16)).astype(np.float32) for side in (6, 3)]
    points, stride = rng.uniform(-5, 57, (5, 2)).astype(np.float32), 8 * 2**scale

    def interpolate_field(positions):
        cells = (np.float64(positions).T[::-1] - 1.5 - stride / 2) / stride
        planes = [map_coordinates(p, cells, float, 1, "nearest") for p in field[scale].T.mT]
        return np.einsum("nkc,cn->nk", NETWORK.readouts[scale], planes)

    actual = linearise_descriptors(partial(NETWORK.describe, field, scale=scale), points, None)
    gradients = [
        (interpolate_field(points + 1e-6 * axis) - interpolate_field(points)) / 1e-6
        for axis in np.eye(2)
    ]
    np.testing.assert_allclose(actual, [interpolate_field(points), *gradients], atol=1e-4)


def test_batch_labels_lie_on_the_drawn_corners():
    model, rng = fit_kite_model(84.0, 116), np.random.default_rng(0)
    samples = make_samples(KITES, model, ccr.Scheme(), 40, 0.0, rng)
    settings = ccr.LearningSettings(crop_size=116, augmentation=1e-9)
    batch = BatchSampler(samples, model, SCHEME, settings).sample_batch(60, rng)
    is_kite = batch.weights.any(-1)
    assert 0.8 < is_kite.mean() < 1
    distances = []
    for crop, corners in zip(batch.crops[is_kite], batch.truth[is_kite], strict=True):
        assert corners[1, 0] > corners[4, 0]
        outline = np.argwhere(cv2.morphologyEx(np.uint8(crop > 132), cv2.MORPH_GRADIENT, None))
        distances += [np.linalg.norm(outline[:, ::-1] - corner, axis=1).min() for corner in corners]
    assert np.percentile(distances, 85) < 1
    shapes = (part[is_kite][:, 1] - part[is_kite][:, 4] for part in (batch.starts, batch.truth))
    assert abs(np.corrcoef(*(shape[:, 0] for shape in shapes))[0, 1]) < 0.3


def test_interrupted_run_resumes_to_the_same_network(tmp_path, monkeypatch, caplog):
    class InterruptedProgress(ccr.ProgressFolder):
        def save_progress(self, run_id, progress):
            super().save_progress(run_id, progress)
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_SAVE_INTERVAL", 3)
    monkeypatch.setattr(loop, "logger", logging.getLogger("captured"))
    caplog.set_level("INFO", "captured")
    train = partial(
        loop.train_network,
        KITES,
        fit_kite_model(36.0, 52),
        SCHEME,
        replace(SMALL_SETTINGS, steps=5),
    )
    with pytest.raises(KeyboardInterrupt):
        train(0, InterruptedProgress(tmp_path / "progress"))
    with pytest.raises(ccr.InputError, match="another seed"):
        train(1, ccr.ProgressFolder(tmp_path / "progress"))
    chex.assert_trees_all_equal(train(0, ccr.ProgressFolder(tmp_path / "progress")), train(0, None))
    assert "resuming after step 3 of 5" in caplog.text


def test_train_command_learns_a_feature_map(run_cli, tmp_path, monkeypatch):
    preset = ccr.PRESETS["learned"]
    small = replace(
        preset.settings, face_size=36.0, samples=400, learning=replace(SMALL_SETTINGS, steps=9)
    )
    monkeypatch.setitem(ccr.PRESETS, "learned", preset._replace(settings=small))
    arguments = ("train", write_kites(tmp_path / "kites", range(40)), "-o", "model", "--steps", 400)
    assert run_cli(*arguments)[2] == ["--steps needs --preset learned"]
    status, _, messages = run_cli(*arguments, "--preset", "learned")
    assert status == 0 and not (tmp_path / "model-progress").exists()
    assert any(message.startswith("step 400: ") for message in messages)
    assert "regressors from gradient descent" in messages[-2]

    image, corners = draw_kite(100)
    *_, last = ccr.track_video([image] * 6, ccr.load_model("model"), landmarks=corners + 4)
    assert np.abs(last.faces[0].landmarks - corners).mean() < 1.5
