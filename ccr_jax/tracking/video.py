"""Automatic tracking of one source of frames."""

import logging
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ccr_jax.concurrency import prefetch_items
from ccr_jax.core.model import Model
from ccr_jax.core.tracker.step import State
from ccr_jax.errors import IncompleteVideoError, InputError
from ccr_jax.io.sources import FrameStream, Source, get_source_name, open_source
from ccr_jax.io.video_reader import VideoFrame
from ccr_jax.serialization.checkpoints import resolve_model
from ccr_jax.tracking.batching import scan_chunk
from ccr_jax.tracking.chunks import read_chunks
from ccr_jax.tracking.multi_face import MultiFaceTracker
from ccr_jax.tracking.options import TrackingOptions
from ccr_jax.tracking.results import FrameResult, make_faces
from ccr_jax.tracking.tracks import BufferedFrame

logger = logging.getLogger(__name__)


class VideoTracker(Iterator[FrameResult]):
    """An iterator over one source's results. It opens the source when it is first advanced.

    `scan` is a `ChunkScanner`. By default, the source is tracked alone, not in a batch.
    """

    def __init__(
        self, source: Source, model: Model, options: TrackingOptions, scan: Any = None
    ) -> None:
        if isinstance(source, int):
            options = replace(options, chunk_size=1, backwards=False)
        options.check_model(model)
        self.source, self.model, self.options = source, model, options
        self.name = get_source_name(source)
        scan = scan or partial(scan_chunk, model, options.chunk_size)
        self._tracker = MultiFaceTracker(model, options, scan)

    def __next__(self) -> FrameResult:
        return next(self._results)

    def close(self) -> None:
        """Stop early, and release the source."""
        self._results.close()

    @property
    def states(self) -> dict[int, State]:
        """After iteration, the states of the longest tracks, by face id."""
        return self._tracker.get_states()

    @property
    def saw_others(self) -> bool:
        """Whether a face was seen but not tracked."""
        return self._tracker.saw_others

    @property
    def restarts(self) -> int:
        """The number of detections after the first."""
        return max(self._tracker.detection_count - 1, 0)

    def track_stream(self, stream: FrameStream, keep_rgb: bool) -> Generator[tuple]:
        """Yield each result of the opened source, with its `RgbReader` if `keep_rgb`, else None."""
        options, first_index, incomplete_error = self.options, 0, None

        def select_time_range(frames: Iterable[VideoFrame]) -> Iterator[VideoFrame]:
            nonlocal first_index, incomplete_error
            has_started = False
            try:
                for frame in frames:
                    # Rounded as in the tables, so that a timestamp copied from there is exact.
                    time = round(frame.timestamp, 6)
                    if options.end is not None and time >= options.end:
                        break
                    if has_started := has_started or time >= options.start:
                        yield frame
                    else:
                        first_index = frame.index + 1
            except IncompleteVideoError as error:
                incomplete_error = error
            if not has_started:
                cause = "no frame in the time range" if first_index or options.end else "no frames"
                raise incomplete_error or InputError(f"{self.name}: there is {cause}")

        chunks = read_chunks(select_time_range(stream.frames), options.chunk_size, keep_rgb)
        groups = _group_by_chunk(self._tracker.track_chunks(chunks))
        if options.chunk_size > 1:
            groups = prefetch_items(groups)
        # Tracking must stop before decoding, and decoding before the source closes.
        with closing(chunks), closing(groups):
            for frames in groups:
                fits, shape = [frame.fits for frame in frames], frames[0].image.shape
                frame_faces = make_faces(self.model, fits, shape, options.intrinsics)
                for frame, faces in zip(frames, frame_faces, strict=True):
                    result = FrameResult(first_index + frame.index + 1, frame.timestamp, faces)
                    yield result, frame.chunk.rgb_readers[frame.chunk_index]
        if incomplete_error is not None:
            raise incomplete_error

    @cached_property  # Lazy, as it forms a reference cycle that corpus jobs must not create.
    def _results(self) -> Generator[FrameResult]:
        with (
            open_source(self.source, self.options.rate, start=self.options.start) as stream,
            closing(self.track_stream(stream, False)) as pairs,
        ):
            yield from (result for result, _ in pairs)
        if self.saw_others:
            logger.warning("%s: other faces were seen but not tracked: raise `faces`", self.name)


def track_video(
    path: Source, model: Model | str | Path | None = None, **options: Any
) -> VideoTracker:
    """Detect and track faces, and recover them after a loss.

    Args:
        path: A video that FFmpeg decodes, a directory of images, a camera index, or an iterable
            of grey or RGB arrays.
        model: A model, or the argument of `load_model`.
        **options: The fields of `TrackingOptions`.

    Returns:
        An iterator of one `FrameResult` per decoded frame.

    Raises:
        InputError: The video cannot be read.
        IncompleteVideoError: Part of it is damaged. This is raised after the last readable frame.

    >>> import ccr_jax as ccr
    >>> frames = [ccr.read_image(ccr.PORTRAIT)] * 2
    >>> [(result.timestamp, len(result.faces)) for result in track_video(frames, rate=10)]
    [(0.0, 1), (0.1, 1)]
    """
    return VideoTracker(path, resolve_model(model), TrackingOptions(**options))


def _group_by_chunk(frames: Iterable[BufferedFrame]) -> Generator[list[BufferedFrame]]:
    """Group frames for the batched pose solver. `groupby` would block on the next chunk."""
    group = []
    for frame in frames:
        group.append(frame)
        if frame.chunk_index == len(frame.chunk.images) - 1:
            yield group
            group = []
