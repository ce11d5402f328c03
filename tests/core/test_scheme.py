"""Landmark schemes: their inference, their storage and their output columns."""

from dataclasses import replace

import numpy as np
import pytest

import ccr_jax as ccr
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.standard_schemes import IBUG_68, POINTS_66, WFLW_98, infer_scheme


def test_standard_scheme_is_inferred_only_if_its_mirror_fits(model):
    mean = np.asarray(model.shape_model.mean)
    assert infer_scheme(mean[None]) == IBUG_68
    assert infer_scheme(np.random.default_rng(0).permutation(mean)[None]) == Scheme()
    for count, scheme in {66: IBUG_68.select_points(POINTS_66), 68: IBUG_68, 98: WFLW_98}.items():
        mirror = np.array(scheme.mirror)
        np.testing.assert_array_equal(mirror[mirror], np.arange(count))


def test_scheme_of_lists_is_hashable_and_equal_after_loading(hog_model, tmp_path):
    scheme = Scheme(
        mirror=np.array(IBUG_68.mirror),
        span=[36, 45],
        eyes=[[[36, 37, 39], [36, 41, 39]]],
        expressions=[{np.int64(37): 0.01}],
        subsets=[range(17, 68)],
        measures={"nose_length": [[[27, 30]], [36, 45]]},
        regions={"nose": [list(range(27, 36)), 0.8]},
        names=[f"point_{index}" for index in range(68)],
    )
    ccr.save_model(replace(hog_model, scheme=scheme), tmp_path / "model")
    loaded = ccr.load_model(tmp_path / "model").scheme
    assert loaded == scheme and hash(loaded) == hash(scheme)
    assert (loaded.span, loaded.mirror) == ((36, 45), IBUG_68.mirror)


def test_68_point_model_with_a_plain_scheme_has_no_measure_columns(hog_model, video, tmp_path):
    ccr.save_model(replace(hog_model, scheme=Scheme()), tmp_path / "model")
    model = ccr.load_model(tmp_path / "model")
    assert model.scheme == Scheme()
    results = list(ccr.track_video(video, model, end=0.1))
    assert all(result.faces for result in results)
    assert list(ccr.to_dataframe(results))[-1] == "y_67"
    assert not ccr.to_arrays(results).keys() & IBUG_68.measures.keys()
    ccr.track_videos(video, tmp_path / "out", model, end=0.1)
    assert (tmp_path / "out/clip.csv").read_text().splitlines()[0].endswith(",y_67")


@pytest.mark.parametrize(
    ("scheme", "message"),
    [(Scheme(names=["a", "b"]), "2 names for 3"), (Scheme(mirror=[0, 1, 1]), "permutation of 3")],
)
def test_scheme_that_does_not_match_the_points_is_rejected(scheme, message):
    with pytest.raises(ccr.InputError, match=message):
        scheme.check_point_count(3)
