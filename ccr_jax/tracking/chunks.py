"""Packing of frames into buffers of a few sizes, which bounds the number of compilations."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ccr_jax.concurrency import prefetch_items
from ccr_jax.core.backend import allocate_aligned
from ccr_jax.core.tracker.scan import SKIP
from ccr_jax.core.tracker.shots import compute_frame_signatures
from ccr_jax.io.video_reader import RgbReader, VideoFrame

_MAX_CHUNK_BYTES = 32 * 2**20


@dataclass
class Chunk:
    """Consecutive frames of one size: a flat `buffer`, and `images`, a view of that buffer."""

    buffer: NDArray[np.uint8]
    images: NDArray[np.uint8]
    timestamps: list[float]
    rgb_readers: list[RgbReader | None]
    signatures: NDArray[np.float32]
    _device_buffer: jax.Array | None = field(default=None, init=False)

    @property
    def frame_size(self) -> NDArray[np.int32]:
        return np.array(self.images.shape[:0:-1], np.int32)

    def get_device_buffer(self, device: Any) -> jax.Array:
        """Transfer the buffer to its video's `device`, once."""
        if self._device_buffer is None:
            self._device_buffer = jax.device_put(self.buffer, device)
        return self._device_buffer

    def get_offsets(self, indices: range, step_count: int, delay: int = 0) -> NDArray[np.int32]:
        """Return the offsets of a scan that skips `delay` steps, then reads `indices`."""
        offsets = np.full(step_count, SKIP, np.int32)
        offsets[delay : delay + len(indices)] = np.array(indices) * self.images[0].size
        return offsets


def get_bucket_size(byte_count: int) -> int:
    """Round up to 2, 8, 32, 128 MiB and so on."""
    size = 2 * 2**20
    while size < byte_count:
        size *= 4
    return size


def read_chunks(frames: Iterable[VideoFrame], chunk_size: int, keep_rgb: bool) -> Generator[Chunk]:
    """Yield chunks, decoding one ahead. A `chunk_size` of 1, for live input, reads on demand."""
    chunks = _pack_frames(frames, chunk_size, keep_rgb)
    yield from chunks if chunk_size == 1 else prefetch_items(chunks)


def _pack_frames(frames: Iterable[VideoFrame], chunk_size: int, keep_rgb: bool) -> Iterator[Chunk]:
    for (height, width), group in groupby(frames, lambda frame: frame.pixels.shape):
        area = height * width
        length = max(1, min(chunk_size, _MAX_CHUNK_BYTES // area))
        while True:
            buffer, timestamps, readers = allocate_aligned(get_bucket_size(length * area)), [], []
            images = buffer[: length * area].reshape(length, height, width)
            for index, frame in enumerate(islice(group, length)):
                images[index] = frame.pixels
                timestamps.append(frame.timestamp)
                readers.append(frame.read_rgb if keep_rgb else None)
            if not timestamps:
                break
            images = images[: len(timestamps)]
            yield Chunk(buffer, images, timestamps, readers, compute_frame_signatures(images))
