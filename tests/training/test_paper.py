"""The paper's preset, and the baselines of `experiments/paper`."""

import runpy
from dataclasses import replace
from pathlib import Path

import cv2
import jax.numpy as jnp
import numpy as np
import pytest

import ccr_jax as ccr
from ccr_jax.core.regression.continuous import Regulariser
from ccr_jax.core.regression.update import WoodburyState
from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.training.closed_form.least_squares import make_input_space
from ccr_jax.training.presets import PRESETS


@pytest.fixture(scope="module")
def baselines():
    return runpy.run_path(str(Path(__file__).parents[2] / "experiments/paper/baselines.py"))


@pytest.mark.parametrize("as_written", [False, True])
def test_equation_35_equals_the_batch_solution(baselines, as_written):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 40)), rng.normal(size=(3, 40))

    def solve_batch(count):
        inverse = np.linalg.inv(x[:, :count] @ x[:, :count].T)
        return WoodburyState(inverse, y[:, :count] @ x[:, :count].T @ inverse)

    actual = baselines["apply_equation_35"](solve_batch(30), x[:, 30:], y[:, 30:], as_written)
    np.testing.assert_allclose(actual.correction, solve_batch(40).correction, atol=1e-5)
    np.testing.assert_allclose(
        actual.inverse_covariance, solve_batch(40).inverse_covariance, atol=1e-6
    )


def test_incremental_sdm_tracks_from_sampled_features(baselines, model, clip):
    model = replace(model, adaptation=replace(model.adaptation, rule=baselines["IncrementalSdm"]()))
    state, results = ccr.track(model, ccr.init(model, clip[0][0], clip[1][0]), clip[0])
    assert state.adaptation.updates > 5 and state.adaptation.levels[1].correction.any()
    assert IBUG_68.compute_errors(np.asarray(results.landmarks), clip[1]).max() < 4


def test_block_hog_equals_histograms_of_a_patch():
    _, feature_map, points = PRESETS["paper"]
    image = cv2.GaussianBlur(np.random.default_rng(0).random((130, 130), "f"), (0, 0), 1)
    actual = feature_map.describe(
        feature_map.field(jnp.asarray(image)), jnp.array([[51.5, 71.5]]), 0
    )
    assert len(points) * actual.size == 9504

    dy, dx = (gradient[60:84, 40:64] for gradient in np.gradient(image))
    position, expected = np.arctan2(dy, dx) * 9 / np.pi, np.zeros((4, 4, 9))
    cells = tuple(np.indices((24, 24)) // 6)
    for step, weight in ((0, 1 - position % 1), (1, position % 1)):
        np.add.at(
            expected, (*cells, np.floor(position + step).astype(int) % 9), np.hypot(dx, dy) * weight
        )
    np.testing.assert_allclose(actual[0], expected.ravel() / np.linalg.norm(expected), atol=1e-3)


def test_principal_components_keep_the_leading_variance(model):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 68 * 6 + 1)) * rng.permutation(0.98 ** np.arange(68 * 6 + 1))
    covariance = features.T @ features / 2000
    inputs = make_input_space(model.shape_model, covariance, Regulariser(0.0, False, 30))
    component_indices = np.flatnonzero(np.arange(68 * 6) % 6 < 4)
    leading = np.linalg.eigvalsh(covariance[np.ix_(component_indices, component_indices)])[::-1][
        :30
    ]
    np.testing.assert_allclose(np.diag(inputs.covariance)[:-1], leading, rtol=1e-3)
