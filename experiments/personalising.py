"""Personalise on labelled frames from each video's first half, and score its second half."""

import time
from pathlib import Path
from typing import Annotated

import jax
import numpy as np
import typer
from numpy.typing import NDArray
from timing import read_frames

import ccr_jax as ccr
from ccr_jax.datasets.discovery import find_labelled_videos
from ccr_jax.defaults import DEFAULT_PERSONAL_WEIGHT


def main(
    directory: Path,
    model_name: Annotated[str, typer.Option("--model")] = "learned",
    labelled_frame_count: Annotated[int, typer.Option("--labelled")] = 5,
    weights: Annotated[list[float] | None, typer.Option("--weight")] = None,
) -> None:
    weights = weights or [DEFAULT_PERSONAL_WEIGHT]
    generic, rows, seconds = ccr.load_model(model_name), [], []
    for video, labels in find_labelled_videos(directory):
        frames, truth = read_frames(video), np.load(labels)
        midpoint = len(frames) // 2
        indices = np.linspace(0, midpoint - 1, labelled_frame_count).astype(int)
        faces = [ccr.LabelledFace("", truth[index], frames[index].copy) for index in indices]
        start = time.perf_counter()
        personalised = [ccr.personalise(generic, faces, weight) for weight in weights]
        jax.block_until_ready(personalised)
        seconds.append((time.perf_counter() - start) / len(weights))
        frames, truth = frames[midpoint:], truth[midpoint:]
        rows.append([compute_median_error(m, frames, truth) for m in (generic, *personalised)])
    print(f"{len(rows)} videos; {np.median(seconds):.2f} s to personalise")
    errors_by_model = np.transpose(rows)
    for name, errors in zip(["generic", *weights], errors_by_model, strict=True):
        improved = np.mean(errors < errors_by_model[0])
        print(f"{name}: mean of the median errors {errors.mean():.2f}; lower in {improved:.0%}")


def compute_median_error(model: ccr.Model, frames: NDArray, truth: NDArray) -> float:
    """Track from the first frame's labels, and return the median normalised error."""
    results = ccr.track(model, ccr.init(model, frames[0], truth[0]), frames)[1]
    return float(np.median(model.scheme.compute_errors(np.asarray(results.landmarks), truth)))


if __name__ == "__main__":
    typer.run(main)
