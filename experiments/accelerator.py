"""Compare a GPU's or TPU's results with the CPU's, and time batches and whole files on it.

The exit status is 1 if a difference exceeds its tolerance. Without an accelerator, the CPU is
compared with itself, and the timings are those of `vmap` on a CPU.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import jax
import numpy as np
import typer
from numpy.typing import NDArray
from timing import read_frames, time_call

import ccr_jax as ccr
from ccr_jax.datasets.discovery import find_labelled_videos

STEP_TOLERANCE_PIXELS, AUC_TOLERANCE = 0.05, 0.005
_BATCH_SIZES = (1, 4, 16, 64, 256, 1024)
_TIMED_CALL_COUNT = 7


def main(
    directory: Annotated[
        Path, typer.Argument(help="Videos with .npy labels. The first must always show a face.")
    ],
    model_name: Annotated[str, typer.Option("--model")] = "learned",
    largest_batch: int = 1024,
    frame_count: Annotated[int, typer.Option("--frames")] = 64,
    skip_files: Annotated[
        bool, typer.Option("--skip-files", help="Omit the AUC comparison and whole-file timing.")
    ] = False,
) -> None:
    cpu, device = jax.devices("cpu")[0], jax.devices()[0]
    print(f"{device.device_kind}, JAX {jax.__version__}", flush=True)
    model = ccr.load_model(model_name)
    frames = read_frames(find_labelled_videos(directory)[0][0], frame_count)
    landmarks = ccr.align(frames[0], model)[0].landmarks

    step_difference = compute_step_difference(model, frames, landmarks, device, cpu)
    print(f"largest difference in a step: {step_difference:.4f} px", flush=True)
    is_within_tolerance = step_difference <= STEP_TOLERANCE_PIXELS
    report_batch_rates(model, frames, landmarks, largest_batch)

    if not skip_files:
        device_auc, cpu_auc = (
            call_on_device(target, lambda m: ccr.evaluate(directory, m)["49 points"].auc, model)
            for target in (device, cpu)
        )
        print(f"auc49 {device_auc:.4f}, CPU {cpu_auc:.4f}", flush=True)
        is_within_tolerance &= abs(device_auc - cpu_auc) <= AUC_TOLERANCE
        report_file_rate(model, directory)
    sys.exit(int(not is_within_tolerance))


def call_on_device(device: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, computed on `device` and copied to the host."""
    with jax.default_device(device):
        return jax.device_get(function(*jax.device_put(arguments, device)))


def compute_step_difference(
    model: ccr.Model, frames: NDArray, landmarks: NDArray, device: Any, cpu: Any
) -> float:
    """Return the largest landmark difference between `device` and `cpu` in one step, in pixels.

    Both take each step from the CPU's state, so that differences do not accumulate.
    """

    def step_on_device(target: Any, state: ccr.State, frame: NDArray) -> ccr.State:
        return call_on_device(target, ccr.step, model, state, frame)[0]

    cpu_state, differences = ccr.init(model, frames[0], landmarks), []
    for frame in frames:
        device_state = step_on_device(device, cpu_state, frame)
        cpu_state = step_on_device(cpu, cpu_state, frame)
        # A difference in the regressor update affects only the next step's landmarks.
        next_states = [step_on_device(cpu, state, frame) for state in (device_state, cpu_state)]
        for actual, expected in ((device_state, cpu_state), next_states):
            differences.append(np.abs(actual.landmarks - expected.landmarks).max())
    return float(np.max(differences))


def report_batch_rates(
    model: ccr.Model, frames: NDArray, landmarks: NDArray, max_batch_size: int
) -> None:
    """Print frames per second by batch size, without and with the host-to-device transfer."""
    print(f"frames/s at {frames.shape[2]}x{frames.shape[1]}")
    print(f"{'batch':>6}{'CCR':>10}{'+transfer':>10}{'iCCR':>10}{'+transfer':>10}")
    track_batched = jax.jit(jax.vmap(ccr.track, in_axes=(None, 0, 0)))
    for batch_size in (size for size in _BATCH_SIZES if size <= max_batch_size):
        videos = np.stack([np.roll(frames, index % 8, 2) for index in range(batch_size)])
        rates = []
        for adapt in (False, True):
            init_state = partial(ccr.init, model, landmarks=landmarks, adapt=adapt)
            states = jax.vmap(init_state)(videos[:, 0])
            for batch in (jax.device_put(videos), videos):
                call = partial(track_batched, model, states, batch)
                # For one video, users call `track`, which is faster than a batch of one.
                if batch_size == 1:
                    call = partial(ccr.track, model, init_state(frames[0]), batch[0])
                time_call(call)  # The first call compiles.
                seconds = np.median([time_call(call) for _ in range(_TIMED_CALL_COUNT)])
                rates.append(batch_size * len(frames) / seconds)
        print(f"{batch_size:6}" + "".join(f"{rate:10.0f}" for rate in rates), flush=True)


def report_file_rate(model: ccr.Model, directory: Path) -> None:
    """Print the clips per second of `track_videos`, after one run that compiles."""
    with tempfile.TemporaryDirectory() as output_directory:
        ccr.track_videos(directory, Path(output_directory, "warmup"), model)
        call = partial(ccr.track_videos, directory, Path(output_directory, "timed"), model)
        seconds = time_call(call)
    print(f"files to tables: {len(find_labelled_videos(directory)) / seconds:.1f} clips/s")


if __name__ == "__main__":
    typer.run(main)
