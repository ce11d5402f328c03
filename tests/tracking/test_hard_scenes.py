"""Scenes in which other trackers' users report failures."""

import cv2
import numpy as np
import pytest
from scenes import compute_frame_errors, make_background, render_scene

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68


@pytest.fixture(params=["portrait", "other_portrait"])
def person(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("frame_size", "centre", "size", "degrees"),
    [
        ((1920, 1080), (1500, 300), 40, 0),
        ((3840, 2160), (1900, 1100), 2000, 0),
        ((480, 300), (24, 150), 120, 0),
        ((480, 300), (240, 276), 120, 0),
        ((640, 480), (300, 240), 130, 45),
        ((640, 480), (300, 240), 130, -45),
        ((224, 224), (112, 120), 200, 0),
    ],
    ids=["tiny", "huge", "off the left", "off the bottom", "rolled", "rolled back", "tight"],
)
def test_extreme_faces_are_tracked_from_the_first_frame(
    model, person, frame_size, centre, size, degrees
):
    roll = np.angle((person[1][45] - person[1][36]) @ [1, 1j], deg=True)
    frames, shapes = render_scene(
        3,
        lambda t: (person, centre, size, degrees + roll),
        canvas=lambda t: make_background(frame_size),
    )
    results = list(ccr.track_video(frames, model))
    for result, (truth,) in zip(results, shapes, strict=True):
        in_view = ((truth >= 0) & (truth < frame_size)).all(1)
        assert np.abs(result.faces[0].landmarks - truth)[in_view].mean() < 0.035 * size


def test_close_up_is_fitted_without_a_detection_and_texture_is_rejected(model, person, monkeypatch):
    monkeypatch.setattr("ccr_jax.tracking.localiser.detect_with_scores", lambda *_: ([], []))
    (image,), ((truth,),) = render_scene(
        1, lambda t: (person, (110, 130), 120), canvas=lambda t: make_background((240, 240))
    )
    assert np.abs(ccr.align(image, model)[0].landmarks - truth).mean() < 3
    assert not any(
        ccr.align(make_background((240, 240), 1, resolution), model) for resolution in (8, 40, 150)
    )


def test_fits_of_an_image_and_its_mirror_agree(model, person):
    image, landmarks = person
    mirrored = ccr.align(image[:, ::-1], model)[0].landmarks[list(IBUG_68.mirror)]
    assert IBUG_68.compute_errors(mirrored * [-1, 1] + [image.shape[1] - 1, 0], landmarks) < 1


def test_face_is_reported_only_while_in_the_frame(model, person):
    frames, shapes = render_scene(75, lambda t: (person, (-80 + 9 * t, 150), 100))
    results = list(ccr.track_video(frames, model))
    inside = ((shapes[:, 0, :, 0] >= 0) & (shapes[:, 0, :, 0] < 480)).mean(1)
    assert compute_frame_errors(results, shapes[:, 0])[inside == 1].max() < 5
    assert not any(
        result.faces for result, fraction in zip(results, inside, strict=True) if not fraction
    )


@pytest.mark.parametrize("resolution", [8, 40, 150])
@pytest.mark.parametrize("fade_frames", [1, 30])
def test_face_that_fades_into_texture_is_lost(model, person, resolution, fade_frames):
    faces, _ = render_scene(60, lambda t: (person, (240, 150), 120))
    fractions = np.clip((np.arange(60) - 14) / fade_frames, 0, 1)
    texture = make_background(seed=3, resolution=resolution)
    frames = [
        cv2.addWeighted(f, 1 - s, texture, s, 0) for f, s in zip(faces, fractions, strict=True)
    ]
    is_tracked = np.array([bool(result.faces) for result in ccr.track_video(frames, model)])
    assert is_tracked[:15].all()
    assert not is_tracked[14 + fade_frames :].any()


def test_noisy_still_has_bounded_drift_and_jitter(model, portrait):
    (still,), _ = render_scene(
        1, lambda t: (portrait, (120, 120), 120), canvas=lambda t: make_background((240, 240))
    )
    rng = np.random.default_rng(0)
    frames = (np.uint8((still + rng.normal(0, 4, still.shape)).clip(0, 255)) for _ in range(1000))
    track = ccr.to_arrays(ccr.track_video(frames, model))["landmarks"][:, 0]
    assert np.linalg.norm(track[-100:].mean(0) - track[:100].mean(0), axis=-1).mean() < 0.5
    assert np.linalg.norm(np.diff(track, axis=0), axis=-1).mean() < 0.3
