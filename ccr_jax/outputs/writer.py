"""The interface of a writer."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from ccr_jax.io.ownership import Job
from ccr_jax.io.video_reader import RgbReader
from ccr_jax.tracking.results import FrameResult
from ccr_jax.tracking.video import VideoTracker


class WriterContext(NamedTuple):
    """What is known before the first frame: the tracker, the frame rate, and the outputs' job."""

    tracker: VideoTracker
    rate: Fraction
    job: Job


FrameSink = Callable[[FrameResult, RgbReader], None]
Writer = Callable[[Path, WriterContext], AbstractContextManager[FrameSink]]
"""Yields a function to call for each frame. The output appears only if the block succeeds."""


class Output(NamedTuple):
    """A path and its writer.

    Attributes:
        needs_rgb: Whether colour frames must be retained.
        check_paths: Validates `path` for this writer, and returns every path that it will write.
    """

    path: Path
    writer: Writer
    check_paths: Callable[[Path], list[Path]]
    needs_rgb: bool = False

    def list_paths(self) -> list[Path]:
        return self.check_paths(self.path)


class StopRecording(Exception):
    """A writer raises this to end a live source and keep the outputs."""
