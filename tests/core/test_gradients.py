"""Gradients against central differences, in float64."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ccr_jax as ccr


@pytest.fixture
def to_float64():
    """A function that converts a model to float64, with thresholds that accept every fit."""

    def convert_model(model):
        converted = jax.tree.map(lambda leaf: leaf.astype(float), model)
        always_accept = replace(converted.confidence, loss_threshold=-1.0, update_threshold=-1.0)
        return replace(converted, confidence=always_accept)

    with jax.enable_x64():
        yield convert_model


def assert_matches_differences(loss_and_gradient, inputs, step):
    """Compare along one random direction per input, scaled to that input's magnitude."""
    rng = np.random.default_rng(0)
    gradients = loss_and_gradient(inputs)[1]
    for name, value in inputs.items():
        perturbation = step * np.abs(value).mean() * rng.normal(size=value.shape)
        above, below = (
            loss_and_gradient(inputs | {name: value + d})[0] for d in (perturbation, -perturbation)
        )
        assert above != below, name
        predicted, measured = (
            float((gradients[name] * perturbation).sum()),
            float(above - below) / 2,
        )
        assert predicted == pytest.approx(measured, rel=1e-3, abs=0), name


def test_gradients_through_tracking_and_its_updates(to_float64, model, clip):
    model_64 = to_float64(model)

    @jax.jit
    @jax.value_and_grad
    def compute_loss(inputs):
        levels = list(model_64.levels)
        regressor = replace(levels[1].regressor, matrix=inputs["regressor"])
        levels[1] = replace(levels[1], regressor=regressor)
        settings = replace(model_64.adaptation, lambdas=inputs["lambdas"], forget_every=2)
        model = replace(model_64, levels=tuple(levels), adaptation=settings)
        state = ccr.init(model, inputs["pixels"][0], inputs["first shape"])
        results = ccr.track(model, state, inputs["pixels"])[1]
        return ((results.landmarks - clip[1][:10]) ** 2).mean()

    inputs = {
        "pixels": clip[0][:10] / 255,
        "first shape": clip[1][0] + np.float64(1.5),
        "regressor": np.asarray(model_64.levels[1].regressor.matrix),
        "lambdas": np.asarray(model_64.adaptation.lambdas),
    }
    assert_matches_differences(compute_loss, inputs, 1e-8)
    for intensity in (0.0, 1.0):
        chex.assert_tree_all_finite(
            compute_loss(inputs | {"pixels": np.full_like(inputs["pixels"], intensity)})
        )


@ccr.pytree
class ToneCurveHog:
    """HOG after a tone curve, whose coefficients are the parameters."""

    curve: jax.Array
    crop_size = 130

    def field(self, crop):
        return ccr.Hog().field(jnp.polyval(self.curve, crop))

    def describe(self, field, points, scale):
        return ccr.Hog().describe(field, points, scale)


def test_gradients_through_closed_form_training(to_float64, hog_model, clip):
    model_64, frames, truth = to_float64(hog_model), clip[0], np.float64(clip[1])
    settings = model_64.adaptation
    first_level = replace(
        model_64,
        levels=model_64.levels[:1],
        adaptation=replace(settings, dimensions=(32,)),
        confidence=replace(model_64.confidence, weights=jnp.zeros(68 * 11 + 3)),
    )

    @jax.jit
    @jax.value_and_grad
    def compute_loss(inputs):
        model = replace(first_level, feature_map=ToneCurveHog(inputs["curve"]))
        model = ccr.refit(model, frames[10::3], truth[10::3])
        results = ccr.track(model, ccr.init(model, frames[0], truth[0] + 2), frames[:3])[1]
        return ((results.landmarks - truth[:3]) ** 2).mean()

    assert_matches_differences(compute_loss, {"curve": np.array([0.3, -0.2, 0.9, 0.0])}, 1e-6)
