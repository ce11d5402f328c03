"""Aligned crops, and `ccr crop`."""

import os
from pathlib import Path

import cv2
import jax
import numpy as np
import pandas as pd
import pytest

import ccr_jax as ccr
from ccr_jax.io.video_reader import VideoReader
from ccr_jax.outputs.crops import fill_gaps


def test_crops_equal_opencv_warp_in_each_channel(clip):
    frames, shapes = np.stack([clip[0], 255 - clip[0], clip[0] // 2], -1)[::20], clip[1][::20]
    matrix = cv2.getRotationMatrix2D((0, 0), 20, 0.9)
    matrix[:, 2] = [50, 40] - matrix[:, :2] @ shapes[0].mean(0)
    template = cv2.transform(shapes[:1], matrix)[0]
    template[:17], shapes = np.nan, np.stack([shapes[0], np.nan * shapes[1]])
    crops = jax.jit(lambda *a: ccr.crop_faces(*a, (100, 80)))(frames, shapes, template)
    assert (crops.shape, crops.dtype) == ((2, 80, 100, 3), np.uint8)
    np.testing.assert_allclose(crops[0], cv2.warpAffine(frames[0], matrix, (100, 80)) * 1.0, atol=3)
    assert not crops[1].any()


def test_mouth_crop_is_centred_on_the_mouth(model, clip):
    shapes = clip[1][:1].copy()
    shapes[0, 48:, 1] += 6
    frames = np.zeros_like(clip[0][:1])
    cv2.circle(frames[0], np.rint(16 * shapes[0, 48:].mean(0)).astype(int), 40, 255, -1, 16, 4)
    template, centre_on = ccr.crop_template(model, "mouth", 64)
    moments = cv2.moments(np.asarray(ccr.crop_faces(frames, shapes, template, 64, centre_on)[0]))
    np.testing.assert_allclose(
        np.array([moments["m10"], moments["m01"]]) / moments["m00"], 31.5, atol=0.5
    )


def test_gaps_are_interpolated_only_within_one_face_id():
    track = np.array([np.nan, 1, np.nan, 4, np.nan, np.nan, 50, 50])[:, None, None] * np.ones(
        (1, 2)
    )
    ids, times = np.array([-1, 0, -1, 0, -1, -1, 1, 1]), np.array([0, 1, 2, 4, 5, 6, 7, 8])
    np.testing.assert_array_equal(
        fill_gaps(track, ids, times, 0)[:, 0, 0], [1, 1, 2, 4, 4, 50, 50, 50]
    )
    smoothed = fill_gaps(track, ids, times, 2)[:, 0, 0]
    assert 1 < smoothed[0] < smoothed[4] < 4 and smoothed[5] == 50


def test_command_writes_one_aligned_crop_per_frame_and_a_mask(run_cli, clip, write_video):
    frames = clip[0].copy()
    frames[8:11] = 0
    write_video(Path("a.mp4"), frames)
    assert run_cli("crop", "a.mp4", "-o", "a.npz", "--size", "96x112", "--grey")[0] == 0
    arrays = np.load("a.npz")
    assert arrays["crops"].shape == (40, 112, 96)
    assert list(np.flatnonzero(arrays["filled"])) == [8, 9, 10]
    tracked = arrays["crops"][~arrays["filled"]]
    assert tracked.std(0).mean() < 0.15 * tracked.std()

    arguments = ("crop", "a.mp4", "-o", "crops/", "--part", "mouth", "--size", 48, "--smooth", 2)
    assert run_cli(*arguments, "--start", 0.2)[0] == 0
    with VideoReader("crops/a.mp4") as video:
        assert [frame.pixels.shape for frame in video] == [(48, 48)] * 35
    mask = pd.read_csv("crops/a.frames.csv")
    assert list(mask.frame[mask.filled == 1]) == [9, 10, 11]
    assert "1 skipped" in run_cli(*arguments, "--start", 0.2)[2][-1]
    assert "0 skipped" in run_cli(*arguments, "--start", 0.2, "--grey")[2][-1]


def test_template_sets_the_landmark_positions(run_cli, model, video, clip):
    template = 1.2 * (clip[1][0] - clip[1][0].mean(0)) + [100, 130]
    np.savetxt("template.pts", template + 1)
    assert run_cli("crop", video, "-o", "a.npz", "--template", "template.pts", "--end", 0.3)[0] == 0
    (face,) = ccr.align(np.load("a.npz")["crops"][-1], model)
    assert np.abs(face.landmarks - template).mean() == pytest.approx(0, abs=1.5)


def test_smoothing_does_not_displace_a_moving_mouth(run_cli, portrait, write_video):
    shifts = np.rint(12 * np.sin(np.arange(24) / 2)).astype(int)
    write_video(Path("a.mp4"), [np.roll(portrait[0], shift, 1) for shift in shifts])
    for name, smooth in (("plain.npz", 0), ("smooth.npz", 4)):
        assert run_cli("crop", "a.mp4", "-o", name, "--part", "mouth", "--smooth", smooth)[0] == 0
    plain, smooth = (np.load(name)["landmarks"][:, 48:] for name in ("plain.npz", "smooth.npz"))
    np.testing.assert_allclose(smooth.mean(1), plain.mean(1), atol=0.05)
    assert np.abs(smooth - plain).max() > 0.05


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires os.mkfifo")
def test_fifo_is_refused_without_being_opened(run_cli):
    os.mkfifo("a.mp4")
    status, _, (message,) = run_cli("crop", "a.mp4", "-o", "a.npz")
    assert status == 1 and "pipe" in message
