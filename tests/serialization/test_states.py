"""Saving and loading of tracker states."""

from dataclasses import replace

import chex
import jax
import numpy as np
import pandas as pd
import pytest

import ccr_jax as ccr


@pytest.mark.parametrize("adapt", [False, True])
def test_restored_state_resumes_with_the_same_results(model, clip, tmp_path, adapt):
    frames, shapes = clip
    state = ccr.track(model, ccr.init(model, frames[0], shapes[0], adapt), frames)[0]
    ccr.save_state(model, state, tmp_path / "state")
    restored = ccr.load_state(model, tmp_path / "state")
    chex.assert_trees_all_equal(restored, state, strict=True)
    chex.assert_trees_all_equal(*(ccr.track(model, s, frames[::-1]) for s in (restored, state)))


def test_state_of_another_model_is_rejected(model, clip, tmp_path):
    state = ccr.init(model, clip[0][0], clip[1][0])
    ccr.save_state(model, state, tmp_path / "state")
    other = replace(model, levels=jax.tree.map(lambda leaf: 2 * leaf, model.levels))
    with pytest.raises(ccr.InputError, match="saved with the model learned"):
        ccr.load_state(other, tmp_path / "state")
    ccr.save_state(other, state, tmp_path / "other")
    with pytest.raises(ccr.InputError, match="another model"):
        ccr.load_state(model, tmp_path / "other")
    smaller = replace(model, adaptation=replace(model.adaptation, dimensions=(8, 8, 0)))
    with pytest.raises(ccr.InputError, match="does not fit"):
        ccr.track_video(clip[0], smaller, state=state)


def test_state_selects_its_shipped_model(run_cli, model, hog_model, clip, video):
    ccr.save_state(hog_model, ccr.init(hog_model, clip[0][0], clip[1][0]), "saved")
    status, _, messages = run_cli("track", video, "-o", "clip.csv", "--state", "saved")
    assert status == 0 and "model hog" in messages[-1]
    with pytest.raises(ccr.InputError, match="saved with the model hog"):
        ccr.load_state(model, "saved")


def test_saved_adaptation_continues_in_a_new_video(run_cli, model, video):
    assert run_cli("track", video, "-o", "first.csv", "--save-state", "once")[0] == 0
    run_cli("track", video, "-o", "second.csv", "--state", "once", "--save-state", "twice")
    once, twice = (ccr.load_state(model, name).adaptation for name in ("once", "twice"))
    assert twice.frames == 2 * once.frames
    assert twice.updates > once.updates > 0
    first, second = (pd.read_csv(f"{name}.csv").filter(like="x_") for name in ("first", "second"))
    assert 0 < np.abs(first - second).to_numpy()[1].max() < 2
