"""The tracker over many frames."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ccr_jax.core.backend import ALIGNMENT, get_misalignment
from ccr_jax.core.control_flow import batched_cond
from ccr_jax.core.geometry.crop import Frame, check_grey, check_pixel_range
from ccr_jax.core.model import Model
from ccr_jax.core.process import check_not_forked
from ccr_jax.core.tracker.step import Result, State, StepOutput, step, step_with_outputs

SKIP = -1
"""The offset at which `track_buffer` skips a step."""

_CHUNK_BYTES = 8 * 2**20

# The backward pass recomputes each frame, and so stores only the states.
_rematerialised_step = jax.checkpoint(step, prevent_cse=False)


def track(model: Model, state: State, frames: Any) -> tuple[State, Result]:
    """Scan `step` over a video. This works under `jit`, `vmap` and `grad`.

    Args:
        model: The trained tracker.
        state: From `init`, `step` or `track`. It is not modified.
        frames: Grey pixels (T, H, W), uint8 or float in [0, 1].

    Returns:
        `(final_state, results)`, where each field of the results has a leading axis T.

    >>> import ccr_jax as ccr
    >>> model, frame = ccr.load_model("hog"), ccr.read_image(ccr.PORTRAIT)
    >>> state = ccr.init(model, frame, ccr.align(frame, model)[0].landmarks)
    >>> ccr.track(model, state, np.stack([frame, frame, 0 * frame]))[1].success.tolist()
    [True, True, False]
    """
    check_not_forked()
    check_grey(frames, ("frames", "height", "width"))
    if not len(frames):
        raise ValueError(f"expected at least one frame, got shape {frames.shape}")
    if frames.dtype != jnp.uint8:
        check_pixel_range(frames[0])
    if isinstance(frames, np.ndarray) and frames.nbytes > _CHUNK_BYTES and _is_eager(model, state):
        return _track_in_chunks(model, state, frames)
    if isinstance(frames, jax.core.Tracer) and frames.dtype != jnp.uint8:
        return _track_slices(model, state, frames)
    return _track_in_place(model, state, frames)


@jax.jit
def track_buffer(
    model: Model, state: State, buffer: Any, size: Any, offsets: Any, stop_at_loss: bool = True
) -> tuple[State, StepOutput]:
    """Track the frames of `size` (width, height) that begin at `offsets` in a flat `buffer`.

    With `stop_at_loss`, the frames after the first lost one are skipped. A skipped frame costs
    nothing, leaves the state unchanged, and has `success` false.
    """

    def scan_frame(carry: tuple[State, Array], offset: Array) -> tuple[Any, StepOutput]:
        state, is_stopped = carry
        is_active = (offset != SKIP) & ~is_stopped
        frame = Frame(buffer[None], 0, jnp.maximum(offset, 0), size)
        run_step = partial(step_with_outputs, model, state, frame)
        empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(run_step)[1])
        state, output = batched_cond(is_active, run_step, lambda: (state, empty))
        return (state, is_stopped | (is_active & stop_at_loss & ~output.result.success)), output

    (state, _), outputs = lax.scan(scan_frame, (state, jnp.bool_(False)), offsets)
    return state, outputs


@jax.jit
def _track_in_place(model: Model, state: State, frames: Array) -> tuple[State, Result]:
    size = jnp.array(frames.shape[:0:-1], jnp.int32)
    buffer = frames.reshape(len(frames), frames.shape[1] * frames.shape[2])

    def scan_row(state: State, row: Array) -> tuple[State, Result]:
        return _rematerialised_step(model, state, Frame(buffer, row, 0, size))

    return lax.scan(scan_row, state, jnp.arange(len(frames), dtype=jnp.int32))


@jax.jit
def _track_slices(model: Model, state: State, frames: Array) -> tuple[State, Result]:
    """For differentiable pixels. Read in place, each step's gradient would be video-sized."""
    return lax.scan(partial(_rematerialised_step, model), state, frames)


def _is_eager(*inputs: Any) -> bool:
    """Whether no transformation is active. Under `jit`, even a new array is a tracer."""
    leaves = jax.tree.leaves((inputs, jnp.arange(2)))
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def _track_in_chunks(model: Model, state: State, frames: np.ndarray) -> tuple[State, Result]:
    """Pass aligned views of a large array, because copying it takes longer than tracking it."""
    pixels, area, size = frames.ravel(), frames[0].size, np.array(frames.shape[:0:-1], np.int32)
    indices = np.arange(max(1, _CHUNK_BYTES // frames[0].nbytes), dtype=np.int32)
    capacity = len(indices) * area + ALIGNMENT
    results: list[Result] = []
    for first in range(0, len(frames), len(indices)):
        padding = min(get_misalignment(pixels[first * area :]), first * area)
        chunk = pixels[first * area - padding :][:capacity]
        chunk = np.pad(chunk, (0, capacity - len(chunk))) if len(chunk) < capacity else chunk
        offsets = np.where(indices < len(frames) - first, padding + indices * area, SKIP)
        state, output = track_buffer(model, state, chunk, size, offsets, False)
        # Queueing only one chunk ahead bounds a device's memory.
        jax.block_until_ready(results[-1:])
        results.append(output.result)
    return state, jax.tree.map(lambda *x: jnp.asarray(np.concatenate(x)[: len(frames)]), *results)
