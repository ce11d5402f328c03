"""A user-defined update rule and gate."""

import shutil
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ccr_jax as ccr


@ccr.pytree
class GradientState:
    correction: jax.Array


@ccr.pytree
class GradientRule:
    """One gradient step per frame, with no V^-1."""

    rates: dict

    def init(self, parameters, dimension, dtype):
        return GradientState(jnp.zeros((parameters, dimension), dtype))

    def update(self, online, lesson):
        negative_gradient = lesson.residual(online.correction) @ lesson.data.T
        return GradientState(
            online.correction + self.rates["step"] / lesson.lambda_ * negative_gradient
        ), True

    def forget(self, online, keep):
        return GradientState(keep * online.correction)


@ccr.pytree
class ConstantGate:
    weight: jax.Array

    def __call__(self, observation):
        return self.weight


def replace_adaptation(model, **changes):
    return replace(model, adaptation=replace(model.adaptation, **changes))


def test_classes_with_equal_fields_never_share_compiled_code(restore_registry):
    classes = [ccr.pytree(type(f"Part{number}", (), {"number": number})) for number in range(100)]
    get_number = jax.jit(lambda part: part.number)
    assert [int(get_number(cls())) for cls in classes] == list(range(100))


def test_gate_weight_divides_lambda(model, clip):
    def step_with_gate(weight, lambdas):
        gated = replace_adaptation(model, gate=ConstantGate(jnp.float32(weight)), lambdas=lambdas)
        return ccr.step(gated, ccr.init(gated, clip[0][0], clip[1][0]), clip[0][0])[0].adaptation

    lambdas = model.adaptation.lambdas
    chex.assert_trees_all_close(
        step_with_gate(0.25, lambdas), step_with_gate(1, 4 * lambdas), atol=1e-4
    )
    assert (step_with_gate(0.25, lambdas).updates, step_with_gate(0, lambdas).updates) == (1, 0)


def test_custom_rule_is_saved_and_used_in_tracking_and_evaluation(model, clip, video, tmp_path):
    custom = replace_adaptation(
        model, rule=GradientRule({"step": jnp.float32(0.05)}), gate=ConstantGate(jnp.ones(()))
    )
    ccr.save_model(custom, tmp_path / "model")
    custom = ccr.load_model(tmp_path / "model")
    tracker = ccr.track_video(video, custom)
    assert all(result.faces for result in tracker)
    online = tracker.states[0].adaptation.levels[1]
    assert isinstance(online, GradientState) and online.correction.any()

    shutil.copy(video, tmp_path)
    np.save(tmp_path / "clip.npy", clip[1])
    scores = [ccr.evaluate(tmp_path, candidate)["68 points"] for candidate in (custom, model)]
    assert scores[0] != scores[1]
    assert scores[0].nme == pytest.approx(scores[1].nme, abs=0.5)
