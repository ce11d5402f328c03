"""Execution of the tracker on chunks: for one video, or for several as a sharded batch."""

import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ccr_jax.core.model import Model
from ccr_jax.core.tracker.scan import SKIP, track, track_buffer
from ccr_jax.core.tracker.step import Result, State, StepOutput
from ccr_jax.runtime.executables import cached_jit
from ccr_jax.runtime.sharding import REPLICATED, make_row_sharding, pad_rows, vmap_sharded
from ccr_jax.tracking.chunks import Chunk

ScanOutput = tuple[State, StepOutput]
ChunkScanner = Callable[[State, Chunk, range], ScanOutput]
"""Tracks a range of a chunk's frames up to the first loss, and returns one output per frame."""

_stack_buffers = jax.jit(jnp.stack)
_track_buffer = cached_jit(track_buffer)


def track_batch(
    model: Model, states: State, videos: Any, devices: Sequence[Any] | None = None
) -> tuple[State, Result]:
    """Apply `track` to a batch of videos that is sharded over devices.

    Args:
        model: The trained tracker.
        states: One state per video: each leaf has a leading axis B.
        videos: Grey pixels (B, T, H, W). B need not be a multiple of the device count.
        devices: By default, all local devices.

    Returns:
        `(final_states, results)`, each with a leading axis B.
    """
    sharding = make_row_sharding(devices or jax.local_devices())
    batch = jax.device_put(pad_rows((states, videos), sharding.num_devices), sharding)
    model = jax.device_put(model, sharding.update(spec=REPLICATED))
    return jax.tree.map(lambda x: x[: len(videos)], vmap_sharded(track, sharding)(model, batch))


def scan_chunk(model: Model, length: int, state: State, chunk: Chunk, indices: range) -> ScanOutput:
    buffer, offsets = chunk.get_device_buffer(None), chunk.get_offsets(indices, length)
    state, outputs = _track_buffer(model, state, buffer, chunk.frame_size, offsets)
    return state, jax.tree.map(lambda leaf: np.asarray(leaf)[: len(indices)], outputs)


class BatchScheduler:
    """A sharded batch of fixed size, with one row for each video in progress.

    Each video calls its scanner from its own thread. Whenever the devices are idle, the pending
    rows run together, so no video waits for another's decoding or detection.
    """

    def __init__(self, model: Model, step_count: int, row_count: int, devices: Sequence) -> None:
        self._sharding, self._devices = make_row_sharding(devices), devices
        self._model = jax.device_put(model, self._sharding.update(spec=REPLICATED))
        self._spacing = model.adaptation.spacing
        self._rows_per_device = -(-row_count // len(devices))
        self._step_count = step_count + self._spacing - 1
        self._get_zeros = cache(lambda size, device: jnp.zeros(size, jnp.uint8, device=device))
        self._condition, self._is_busy = threading.Condition(), False
        self._pending: dict[int, tuple[jax.Array, tuple]] = {}
        self._finished: dict[int, ScanOutput] = {}

    def get_scanner(self, index: int) -> ChunkScanner:
        """Consecutive indices are assigned to different devices."""
        row, device = divmod(index, len(self._devices))
        return partial(self._scan_row, device * self._rows_per_device + row)

    def _scan_row(self, row: int, state: State, chunk: Chunk, indices: range) -> ScanOutput:
        # The delay puts the updates of all rows on the same steps.
        delay = int(state.adaptation.frames) % self._spacing if state.adaptation else 0
        buffer = chunk.get_device_buffer(self._devices[row // self._rows_per_device])
        offsets = chunk.get_offsets(indices, self._step_count, delay)
        request = buffer, (jax.device_get(state), chunk.frame_size, offsets)
        with self._condition:
            self._pending[row] = request
            self._condition.wait_for(lambda: row in self._finished or not self._is_busy)
            if is_leader := row not in self._finished:
                batch = {r: job for r, job in self._pending.items() if job[0].size == buffer.size}
                self._is_busy = True
        if is_leader:
            self._dispatch_batch(batch)
        state, outputs = self._finished.pop(row)
        return state, jax.tree.map(lambda leaf: leaf[delay : delay + len(indices)], outputs)

    def _dispatch_batch(self, batch: dict[int, tuple[jax.Array, tuple]]) -> None:
        finished = {}
        try:
            finished = self._run_batch(batch)
        finally:
            with self._condition:
                self._finished.update(finished)
                self._pending = {r: job for r, job in self._pending.items() if r not in finished}
                self._is_busy = False
                self._condition.notify_all()

    def _run_batch(self, batch: dict[int, tuple[jax.Array, tuple]]) -> dict[int, ScanOutput]:
        buffer, (state, size, offsets) = next(iter(batch.values()))
        idle = (state, np.ones_like(size), np.full_like(offsets, SKIP))
        shards, host_inputs = [], []
        for index, device in enumerate(self._devices):
            rows = range(index * self._rows_per_device, (index + 1) * self._rows_per_device)
            jobs = [batch.get(row, (self._get_zeros(buffer.size, device), idle)) for row in rows]
            shards.append(_stack_buffers([job[0] for job in jobs]))
            host_inputs += [job[1] for job in jobs]
        shape = (len(host_inputs), buffer.size)
        buffers = jax.make_array_from_single_device_arrays(shape, self._sharding, shards)
        states, sizes, offsets = jax.tree.map(lambda *leaves: np.stack(leaves), *host_inputs)
        scan = vmap_sharded(track_buffer, self._sharding)
        outputs = jax.device_get(scan(self._model, (states, buffers, sizes, offsets)))
        return {row: jax.tree.map(lambda leaf, r=row: leaf[r].copy(), outputs) for row in batch}
