"""`DetectionSettings` and `TrackingSettings` are validated, saved and applied."""

from dataclasses import replace

import numpy as np
import pytest

import ccr_jax as ccr


def save_and_load(model, directory, **changes):
    ccr.save_model(replace(model, **changes), directory)
    return ccr.load_model(directory)


def test_detection_thresholds_are_saved_and_applied(hog_model, clip, tmp_path):
    settings = ccr.DetectionSettings(min_detector_score=10.0, close_up_confidence=1.0)
    model = save_and_load(hog_model, tmp_path, detection=settings)
    assert model.detection == settings
    for candidate, face_count in ((hog_model, 1), (model, 0)):
        assert len(ccr.align(clip[0][0], candidate)) == face_count
        assert len(next(ccr.track_video(clip[0][:1], candidate)).faces) == face_count


def test_lost_timeout_is_saved_and_applied(hog_model, clip, tmp_path):
    settings = ccr.TrackingSettings(lost_timeout_seconds=0.1)
    model = save_and_load(hog_model, tmp_path, tracking=settings)
    assert model.tracking == settings
    frames = clip[0][:12].copy()
    frames[4:8] = 0
    for candidate, last_id in ((hog_model, 0), (model, 1)):
        face_ids = ccr.to_arrays(ccr.track_video(frames, candidate))["face_id"][:, 0]
        assert list(face_ids) == [0] * 4 + [-1] * 4 + [last_id] * 4


@pytest.mark.parametrize(
    ("settings_class", "name", "value"),
    [
        (ccr.DetectionSettings, "refinement_passes", 0),
        (ccr.DetectionSettings, "search_pixels_per_frame", 0),
        (ccr.DetectionSettings, "max_search_pixels", -1),
        (ccr.DetectionSettings, "first_search_scale", 0.0),
        (ccr.DetectionSettings, "repeat_search_scale", np.nan),
        (ccr.TrackingSettings, "lost_timeout_seconds", -1.0),
        (ccr.TrackingSettings, "min_similarity", np.nan),
        (ccr.TrackingSettings, "recovery_interval_frames", 0),
        (ccr.TrackingSettings, "history_length", 0),
        (ccr.TrackingSettings, "top_point_fraction", 0.0),
    ],
)
def test_invalid_value_is_rejected_by_name(settings_class, name, value):
    with pytest.raises(ccr.InputError, match=f"^{name} must be .*, got {value}$"):
        settings_class(**{name: value})
