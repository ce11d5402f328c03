"""Time the pure functions, dlib's predictor and MediaPipe on one video's frames in memory.

The measurements are interleaved, so drift in the machine's speed affects all of them equally. Each
is the minimum of two consecutive runs, which excludes the cost of a cold cache.
"""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dlib
import jax
import numpy as np
from numpy.typing import NDArray
from timing import read_frames, time_call

import ccr_jax as ccr

_track_jitted = jax.jit(ccr.track)
_track_vmapped = jax.jit(jax.vmap(ccr.track, in_axes=(None, 0, 0)))


def report_frame_times(
    video: Path,
    mediapipe_python: Path,
    dlib_predictor: Path,
    round_count: int,
    all_interfaces: bool,
) -> dict[str, float]:
    """Print a table, and return each row's median seconds per frame.

    `all_interfaces` adds rows for `track` on NumPy frames, under `jit` and under `vmap`.
    """
    frames = read_frames(video)
    shapes = ccr.to_arrays(ccr.track_video(video))["landmarks"][:, 0]
    boxes = [dlib.rectangle(*map(int, [*shape.min(0), *shape.max(0)])) for shape in shapes]
    predictor, device_frames = dlib.shape_predictor(str(dlib_predictor)), jax.device_put(frames)
    calls: dict[str, Callable[[], object]] = {"dlib": lambda: list(map(predictor, frames, boxes))}
    step_times: dict[str, list[list[float]]] = {}
    for name in ("learned", "hog"):
        model = ccr.load_model(name)
        ccr_state, state = (ccr.init(model, frames[0], shapes[0], adapt) for adapt in (False, True))
        calls[f"{name}: track, not adapting"] = partial(ccr.track, model, ccr_state, device_frames)
        calls[f"{name}: track"] = partial(ccr.track, model, state, device_frames)
        loop_name = f"{name}: step loop, NumPy frames"
        step_times[loop_name] = []
        calls[loop_name] = partial(_run_step_loop, model, state, frames, step_times[loop_name])
        if all_interfaces:
            states = jax.tree.map(lambda leaf: np.stack([leaf] * 2), state)
            videos = jax.device_put(np.stack([frames[: len(frames) // 2]] * 2))
            calls |= {
                f"{name}: track, NumPy frames": partial(ccr.track, model, state, frames),
                f"{name}: jit(track)": partial(_track_jitted, model, state, device_frames),
                f"{name}: jit(vmap(track)), 2 videos": partial(
                    _track_vmapped, model, states, videos
                ),
            }

    def time_per_frame(call: Callable[[], object]) -> float:
        return time_call(call) / len(frames)

    timers = {name: partial(time_per_frame, call) for name, call in calls.items()}
    with subprocess.Popen(
        [mediapipe_python, Path(__file__).with_name("peer_mediapipe.py"), video],
        bufsize=1,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        timers["MediaPipe"] = partial(_request_frame_time, process)
        times = [[min(timer(), timer()) for timer in timers.values()] for _ in range(round_count)]
    medians = dict(zip(timers, np.median(times, 0), strict=True))

    print(f"\n{len(frames)} frames of {frames.shape[2]}x{frames.shape[1]}, in memory")
    print(f"{'':38}{'ms/frame':>9}{'x dlib':>8}{'x MediaPipe':>13}{'99th percentile':>17}")
    for name, median in medians.items():
        row = f"{name:38}{1000 * median:9.3f}"
        row += f"{medians['dlib'] / median:8.2f}{medians['MediaPipe'] / median:13.2f}"
        if name in step_times:
            # The first run of a loop compiles.
            row += f"{1000 * np.percentile(step_times[name][1:], 99):17.2f}"
        print(row, flush=True)
    return medians


def _run_step_loop(
    model: ccr.Model, state: ccr.State, frames: NDArray, step_times: list[list[float]]
) -> None:
    """Call `step` on each frame, and append the list of the calls' seconds to `step_times`."""

    def step_frame(frame: NDArray) -> None:
        nonlocal state
        state, result = ccr.step(model, state, frame)
        np.asarray(result.landmarks)

    step_times.append([time_call(partial(step_frame, frame)) for frame in frames])


def _request_frame_time(process: subprocess.Popen[str]) -> float:
    """Make `peer_mediapipe.py` track its video once, and return its seconds per frame."""
    assert process.stdout is not None
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline())
