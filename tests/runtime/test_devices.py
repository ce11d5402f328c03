"""Several devices, several processes, and back ends that can only be compiled for."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from kites import draw_kite

import ccr_jax as ccr
from ccr_jax.core.regression.continuous import compute_covariances, compute_feature_moments


def start_script(script, device_count, *arguments):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(device_count), "JAX_PLATFORMS": "cpu"}
    search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
    arguments = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    return subprocess.Popen(arguments, env=environment)


def wait_for_success(*processes):
    try:
        assert [process.wait(400) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def list_products(exported):
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*", exported.mlir_module())


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_every_product_has_full_precision_on_accelerators(any_model, clip, platform):
    def export_function(function, *arguments):
        return jax.export.export(jax.jit(function), platforms=[platform])(*arguments)

    model, frames, shapes = any_model, clip[0][None, :8], clip[1][None, 0]
    states = jax.vmap(ccr.init, (None, 0, 0))(model, frames[:, 0], shapes)
    tracker = export_function(jax.vmap(ccr.track, (None, 0, 0)), model, states, frames)
    statistics = model.levels[1].displacements.apply_matrix(model.shape_model.basis)
    sums = export_function(
        lambda x: compute_covariances(compute_feature_moments(x), statistics),
        np.ones((4, 3, 68, 3)),
    )
    for lines in map(
        list_products, (tracker, sums, export_function(ccr.refit, model, frames[0], clip[1][:8]))
    ):
        assert len(lines) > 3
        assert all("HIGHEST" in line for line in lines)


def test_videos_sharded_over_three_devices_match_one_device(model, clip, write_video, tmp_path):
    (tmp_path / "videos").mkdir()
    for index in range(7):
        frames = clip[0][index : 10 + 5 * index, : 300 - 4 * index].copy()
        frames[5 : 5 + index % 3] = 0
        write_video(tmp_path / f"videos/{index}.mp4", frames)
    (tmp_path / "videos/bad.mp4").write_text("not a video")
    np.savez(tmp_path / "clip.npz", frames=clip[0][:12], shapes=clip[1][:12])
    sharded = start_script("sharded_tracking.py", 3, tmp_path)
    ccr.track_videos(tmp_path / "videos", tmp_path / "single", model, format="npz")
    wait_for_success(sharded)

    for index in range(7):
        reference, actual = (
            np.load(tmp_path / kind / f"{index}.npz") for kind in ("single", "sharded")
        )
        np.testing.assert_array_equal(actual["face_id"], reference["face_id"])
        np.testing.assert_allclose(actual["landmarks"], reference["landmarks"], atol=0.02)
    for first, actual in enumerate(np.load(tmp_path / "batch.npy")):
        frames = clip[0][first : first + 8]
        reference = ccr.track(model, ccr.init(model, frames[0], clip[1][first]), frames)[1]
        np.testing.assert_allclose(actual, reference.landmarks, atol=0.02)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def test_distributed_training_stops_on_sigterm(address):
    """If the signal were ignored, the missing input would give exit status 1."""
    assert start_script("terminated_training.py", 1, address).wait(120) == 130


def test_two_processes_of_two_devices_match_one_device_in_training(tmp_path, address):
    pair = [
        start_script("distributed_training.py", 2, tmp_path / "two", address, n) for n in (0, 1)
    ]
    wait_for_success(*pair, start_script("distributed_training.py", 1, tmp_path / "one"))

    single, distributed = (ccr.load_model(tmp_path / name) for name in ("one", "two"))
    for expected, actual in zip(single.levels, distributed.levels, strict=True):
        error = np.linalg.norm(actual.regressor.matrix - expected.regressor.matrix)
        assert error < 1e-3 * np.linalg.norm(expected.regressor.matrix)
    image, corners = draw_kite(100)
    fits = [
        ccr.align(image, model, detector=lambda _: [(65, 60, 135, 135)])
        for model in (single, distributed)
    ]
    np.testing.assert_allclose(fits[1][0].landmarks, fits[0][0].landmarks, atol=0.01)
    assert np.abs(fits[0][0].landmarks - corners).mean() < 1.5
