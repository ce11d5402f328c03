"""Two people never share a face id, and one person keeps theirs."""

import numpy as np
import pytest
from scenes import compute_frame_errors, make_background, match_ids_to_actors, render_scene

import ccr_jax as ccr


@pytest.fixture
def people(portrait, other_portrait):
    return portrait, other_portrait


def list_spans(assignments):
    return [(*actors, frames[0], frames[-1]) for actors, frames in assignments.values()]


@pytest.mark.parametrize("front", [0, 1])
@pytest.mark.parametrize(("speeds", "y_offset"), [((4, -4), 0), ((0, -7), 10), ((7, 0), 25)])
def test_ids_persist_through_a_crossing(model, people, front, speeds, y_offset):
    frames, shapes = render_scene(
        60,
        lambda t: (people[1 - front], (240 + speeds[0] * 0.8 * (t - 30), 140), 80),
        lambda t: (people[front], (240 + speeds[1] * 0.8 * (t - 30), 140 + y_offset), 90),
    )
    results = list(ccr.track_video(frames, model, faces=2))
    assignments = match_ids_to_actors(results, shapes)
    assert sorted(list_spans(assignments)) == [(0, 0, 59), (1, 0, 59)]
    for a, b in (result.faces for result in results if len(result.faces) == 2):
        assert np.abs(a.landmarks.mean(0) - b.landmarks.mean(0)).max() > 25


@pytest.mark.parametrize("front", [0, 1])
def test_track_never_switches_to_a_passing_face(model, people, front):
    frames, shapes = render_scene(
        90,
        lambda t: (people[1 - front], (240, 140), 100),
        lambda t: (people[front], (60 + 4 * t, 145), 90),
    )
    assignments = match_ids_to_actors(ccr.track_video(frames, model), shapes)
    assert assignments[0][0] == {0}
    assert all(len(actors) == 1 for actors, _ in assignments.values())


@pytest.mark.parametrize("occluded_part", ["face", "mouth"])
def test_id_persists_through_a_short_occlusion(model, portrait, occluded_part):
    frames, shapes = render_scene(60, lambda t: (portrait, (200 + t, 150), 110))
    for frame in frames[20:45]:
        frame[60 if occluded_part == "face" else 165 : 250, 130:340] = 90
    ((_, tracked),) = match_ids_to_actors(ccr.track_video(frames, model), shapes).values()
    assert {*range(20), *range(45, 60)} <= {*tracked}


@pytest.mark.parametrize("background_seeds", [(0, 0), (0, 1)])
def test_another_face_at_the_same_position_gets_a_new_id(model, people, background_seeds):
    frames, shapes = render_scene(
        50,
        lambda t: t // 20 != 1 and (people[0], (240, 150), 120),
        lambda t: t // 20 == 1 and (people[1], (240, 150), 120),
        canvas=lambda t: make_background(seed=background_seeds[t // 20 % 2]),
    )
    results = list(ccr.track_video(frames, model))
    assert list_spans(match_ids_to_actors(results, shapes)) == [
        (0, 0, 19),
        (1, 20, 39),
        (0, 40, 49),
    ]
    reference = list(ccr.track_video(frames[20:40], model))
    np.testing.assert_allclose(
        results[39].faces[0].landmarks, reference[-1].faces[0].landmarks, atol=1
    )


def test_cut_to_the_same_person_starts_a_new_id(model, portrait):
    frames, shapes = render_scene(
        30,
        lambda t: (portrait, (240, 150), 110) if t < 15 else (portrait, (270, 140), 150, 12),
        canvas=lambda t: make_background() if t < 15 else 255 - make_background(),
    )
    assert list_spans(match_ids_to_actors(ccr.track_video(frames, model), shapes)) == [
        (0, 0, 14),
        (0, 15, 29),
    ]


def test_picture_in_picture_keeps_its_id_across_a_cut(model, people):
    frames, shapes = render_scene(
        40,
        lambda t: t < 20 and (people[0], (170, 150), 140),
        lambda t: t >= 20 and (people[1], (170, 150), 140),
        lambda t: (people[0], (410, 230), 50),
        canvas=lambda t: np.hstack(
            [make_background((340, 300), t // 20), make_background((140, 300))]
        ),
    )
    assignments = match_ids_to_actors(ccr.track_video(frames, model, faces=2), shapes)
    assert list_spans(assignments) == [(0, 0, 19), (2, 0, 39), (1, 20, 39)]


def test_grid_view_tracks_new_faces_and_detects_swapped_tiles(model, people):
    tiles = [(100 + 200 * (n % 3), 100 + 200 * (n // 3)) for n in range(6)]

    def make_actor(n):
        return lambda t: (n < 5 or t >= 10) and (people[n % 2], tiles[n ^ (n < 2 and t >= 25)], 80)

    frames, shapes = render_scene(
        45, *map(make_actor, range(6)), canvas=lambda t: make_background((600, 400))
    )
    actual = sorted(
        list_spans(match_ids_to_actors(ccr.track_video(frames, model, faces=8), shapes))
    )
    swapped = [(0, 0, 24), (0, 25, 44), (1, 0, 24), (1, 25, 44)]
    assert actual == [*swapped, (2, 0, 44), (3, 0, 44), (4, 0, 44), (5, 10, 44)]


def test_face_detected_elsewhere_gets_a_new_id(model, portrait):
    frames, shapes = render_scene(30, lambda t: (portrait, (100 if t < 15 else 380, 150), 90))
    assert list_spans(match_ids_to_actors(ccr.track_video(frames, model), shapes)) == [
        (0, 0, 14),
        (0, 15, 29),
    ]


@pytest.fixture(scope="module")
def two_face_scene(portrait, other_portrait):
    return render_scene(
        20, lambda t: (portrait, (130, 150), 120), lambda t: (other_portrait, (360, 150), 80)
    )


def test_untracked_faces_set_saw_others(model, two_face_scene, clip):
    for frames, faces, expected in [
        (two_face_scene[0], 1, True),
        (two_face_scene[0], 2, False),
        (clip[0], 1, False),
    ]:
        tracker = ccr.track_video(frames, model, faces=faces)
        list(tracker)
        assert tracker.saw_others == expected


@pytest.mark.parametrize("selection", ["tight box", "loose box", "landmarks", "region"])
def test_selection_overrides_the_largest_face(model, two_face_scene, selection):
    frames, shapes = two_face_scene
    options = {
        "tight box": {"box": (325, 120, 395, 195)},
        "loose box": {"box": (290, 50, 430, 230)},
        "landmarks": {"landmarks": shapes[0, 1] + 5},
        "region": {"region": (250, 0, 480, 300)},
    }[selection]
    assert compute_frame_errors(ccr.track_video(frames, model, **options), shapes[:, 1]).max() < 5


def test_selected_face_is_never_replaced(model, people):
    frames, shapes = render_scene(
        40, lambda t: (people[0], (130, 150), 120), lambda t: t < 10 and (people[1], (360, 150), 80)
    )
    results = ccr.track_video(frames, model, box=(320, 110, 400, 195), rate=5)
    assert list_spans(match_ids_to_actors(results, shapes)) == [(1, 0, 9)]


@pytest.mark.parametrize("chunk_size", [1, 7])
def test_rejected_frames_are_rolled_back_at_any_chunk_size(model, people, chunk_size):
    frames, _ = render_scene(40, lambda t: (people[18 <= t < 22], (240, 150), 120))
    expected, actual = (
        ccr.to_arrays(ccr.track_video(frames, model, chunk_size=size)) for size in (32, chunk_size)
    )
    np.testing.assert_array_equal(actual["face_id"], expected["face_id"])
    np.testing.assert_allclose(actual["landmarks"], expected["landmarks"], atol=1e-3)
    assert not (expected["face_id"][18:22] == 0).any()
