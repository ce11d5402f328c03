"""Soak test: track one labelled video forwards and backwards repeatedly, in ten segments."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import jax.numpy as jnp
import numpy as np
import typer
from numpy.typing import NDArray
from timing import get_resident_gb, read_frames

import ccr_jax as ccr
from ccr_jax.core.standard_schemes import IBUG_68, POINTS_49

_SEGMENT_COUNT, _CHUNK_SIZE = 10, 200


def main(
    video: Path,
    model_name: Annotated[str, typer.Option("--model")] = "learned",
    frame_count: Annotated[int, typer.Option("--frames")] = 100_000,
) -> None:
    """Each segment is a whole number of forward and backward passes, so all have equal frames."""
    model, frames = ccr.load_model(model_name), read_frames(video)
    pass_length = min(len(frames), frame_count // (2 * _SEGMENT_COUNT))
    cycle = np.r_[0:pass_length, pass_length - 1 : -1 : -1]
    indices = np.tile(cycle, -(-frame_count // (_SEGMENT_COUNT * len(cycle))))
    truth = np.load(video.with_suffix(".npy"))[indices]
    is_labelled = np.isfinite(truth).all((1, 2))
    state = ccr.init(model, frames[0], ccr.align(frames[0], model)[0].landmarks)
    ccr.track(model, state, frames[:_CHUNK_SIZE])  # The first call compiles.

    print("   frames  error  ms/frame    GB  updates  refused    min eigenvalue   adaptation (px)")
    for _ in range(_SEGMENT_COUNT):
        fitted, seconds = [], 0.0
        for chunk_indices in np.array_split(indices, max(len(indices) // _CHUNK_SIZE, 1)):
            chunk, start = frames[chunk_indices], time.perf_counter()
            state, results = ccr.track(model, state, chunk)
            fitted.append(np.asarray(results.landmarks))
            seconds += time.perf_counter() - start
        errors = IBUG_68.compute_errors(np.concatenate(fitted), truth, POINTS_49)[is_labelled]
        adaptation = state.adaptation
        assert adaptation is not None
        inverses = [np.asarray(level.inverse_covariance, float) for level in adaptation.levels]
        min_eigenvalue = min(np.linalg.eigvalsh((m + m.T) / 2).min() for m in inverses if m.size)
        print(
            f"{adaptation.frames:9}{errors.mean():7.3f}{1000 * seconds / len(indices):10.3f}"
            f"{get_resident_gb():6.2f}{adaptation.updates:9}{adaptation.refused:9}"
            f"{min_eigenvalue:18.4f}{compute_update_effect(model, state, frames[:40]):18.4f}"
        )


def compute_update_effect(model: ccr.Model, state: ccr.State, frames: NDArray) -> float:
    """Return the mean distance in pixels by which the updates in `frames` move the last fit."""
    # No confidence exceeds 1, so this threshold disables the updates.
    frozen = replace(model, confidence=replace(model.confidence, update_threshold=jnp.float32(2)))
    updated_fit, frozen_fit = (ccr.track(m, state, frames)[0].landmarks for m in (model, frozen))
    return float(np.linalg.norm(updated_fit - frozen_fit, axis=1).mean())


if __name__ == "__main__":
    typer.run(main)
