"""Parallel execution of a corpus's jobs."""

import dataclasses
import logging
import os
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from ccr_jax.concurrency import CORE_COUNT
from ccr_jax.core.model import Model
from ccr_jax.corpus.inputs import Inputs, Video
from ccr_jax.corpus.job_records import SUMMARY_NAME, JobRecords, is_summary_table
from ccr_jax.corpus.jobs import run_job
from ccr_jax.corpus.planning import OutputDirectory, plan_corpus
from ccr_jax.corpus.run_lock import lock_outputs
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.errors import InputError, SettingError, check_minimum
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import describe_skipped
from ccr_jax.outputs.formats import make_landmark_output
from ccr_jax.outputs.summary import VideoSummary
from ccr_jax.serialization.checkpoints import resolve_model
from ccr_jax.serialization.digests import compute_fingerprint
from ccr_jax.tracking.batching import BatchScheduler, ChunkScanner
from ccr_jax.tracking.options import TrackingOptions
from ccr_jax.tracking.video import VideoTracker

logger = logging.getLogger(__name__)

_MAX_DEFAULT_SLOTS = 32


class Summary(NamedTuple):
    """The summary table's path, and this run's video counts. `failed` includes the incomplete."""

    path: Path
    done: int
    skipped: int
    failed: int


class CorpusSettings(NamedTuple):
    """How a corpus is run. `track_videos` describes most fields.

    Attributes:
        command: The name of each video's `Job`.
        list_path: The file that lists the videos, which is never overwritten.
    """

    command: str = "track"
    shard: tuple[int, int] = (0, 1)
    slots: int | None = None
    overwrite: bool = False
    summary_path: Path | None = None
    list_path: Path | None = None
    devices: Sequence[Any] | None = None


def track_videos(
    inputs: str | os.PathLike[str] | Inputs,
    out: str | os.PathLike[str],
    model: Model | str | Path = DEFAULT_MODEL,
    *,
    format: str = "csv",
    shard: tuple[int, int] = (0, 1),
    slots: int | None = None,
    devices: Sequence[Any] | None = None,
    summary: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Summary:
    """Track many videos into a directory, skipping those whose outputs are up to date.

    Args:
        inputs: Videos, directories to search for videos, and `Video` records.
        out: The output directory, which mirrors the tree of each searched directory.
        model: A model, or the argument of `load_model`.
        format: "csv", "npz" or "pts".
        shard: (I, N) selects every Nth video, starting from the Ith.
        slots: The number of videos in progress at once. By default it follows the hardware.
        devices: The devices over which videos are sharded. By default, all local ones.
        summary: The summary table's path. By default, `ccr-summary.csv` in `out`.
        overwrite: Whether to replace files that were not written from the same video.
        **options: The fields of `TrackingOptions`.

    Returns:
        The counts of videos. One that fails is logged and counted, and the others continue.
    """
    directories = [OutputDirectory(make_landmark_output(Path(out), format), f".{format}")]
    inputs = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    summary_path = None if summary is None else Path(summary)
    settings = CorpusSettings("track", shard, slots, overwrite, summary_path, None, devices)
    return run_corpus(inputs, directories, model, TrackingOptions(**options), settings)


def run_corpus(
    inputs: Inputs,
    directories: Sequence[OutputDirectory],
    model: Model | str | Path,
    options: TrackingOptions,
    settings: CorpusSettings,
) -> Summary:
    """`track_videos` for any outputs. The first directory receives the records."""
    (shard_index, shard_count), inputs = settings.shard, list(inputs)
    check_minimum(1, shard_count=shard_count, slots=1 if settings.slots is None else settings.slots)
    if not 0 <= shard_index <= shard_count:
        raise SettingError(f"shard index must be in [0, {shard_count}], got {shard_index}")
    root = directories[0].output.path
    summary_path = settings.summary_path or root / SUMMARY_NAME
    videos, skipped = plan_corpus(inputs, directories, summary_path, settings.list_path)
    name, model = "" if isinstance(model, Model) else str(model), resolve_model(model)
    name = f"{name}@{(fingerprint := compute_fingerprint(model))}".lstrip("@")

    def list_paths(video: Video) -> list[Path]:
        return [path for d in directories for path in d.get_output(video).list_paths()]

    def make_job(video: Video) -> Job:
        recognise = partial(records.is_unrecorded_output, video)
        return Job(settings.command, [Path(video.path)], settings.overwrite, recognise)

    records = JobRecords(root, list_paths, fingerprint, _serialise_settings(options, directories))
    selected = videos[shard_index % shard_count :: shard_count]
    for video in selected:
        make_job(video).check_outputs(list_paths(video))
    Job("summary", (), settings.overwrite, is_summary_table).check_outputs([summary_path])
    # Options that are invalid for every video are reported once.
    if all(video.box is None for video in videos):
        options.check_model(model)
    queue, stop, lock, counts = iter(selected), threading.Event(), threading.Lock(), Counter[str]()

    def try_job(video: Video, scan: ChunkScanner | None) -> VideoSummary | str:
        job, outputs = make_job(video), [directory.get_output(video) for directory in directories]
        try:
            tracker = VideoTracker(Path(video.path), model, video.override_options(options), scan)
            return run_job(tracker, outputs, job, name, stop if len(selected) > 1 else None)
        except Exception as error:  # No failure of one video may stop the others.
            message = str(error) if isinstance(error, InputError) else repr(error)
            if isinstance(error, SettingError) or not isinstance(error, InputError):
                message = f"{video.path}: {message}"
            if moved := job.move_stale_outputs(list_paths(video)):
                message += f" (its earlier outputs were moved to {moved[0].parent})"
            logger.error("%s", message)
            return message

    def run_worker(scan: ChunkScanner | None) -> None:
        for video in queue:
            key, status = records.compute_key(video), "skipped"
            # A change in a user's detector cannot be detected.
            previous = None if options.detector else records.read_row(video, key)
            is_done = previous and previous["status"] == "done"
            if not (is_done and all(map(make_job(video).is_author, list_paths(video)))):
                status = records.write_record(video, key, try_job(video, scan))
            with lock:
                counts[status] += 1
                progress.update()
            if stop.is_set():
                return

    devices = settings.devices or jax.local_devices()
    scanners = _make_scanners(model, options, len(selected), settings.slots, devices)
    names = [video.name + directories[0].suffix for video in selected]
    with lock_outputs(root, repr((fingerprint, records.settings)), names):
        with tqdm(total=len(selected), unit="video", leave=False, disable=None) as progress:
            _run_workers(run_worker, scanners, stop)
        records.write_summary(summary_path, videos, name)
    failed = counts["failed"] + counts["incomplete"]
    summary = Summary(summary_path, counts["done"], counts["skipped"], failed)
    message = "%s: %d done, %d skipped as unchanged, %d failed or incomplete%s"
    level = logging.WARNING if skipped else logging.INFO
    logger.log(level, message, *summary, describe_skipped(skipped))
    return summary


def _serialise_settings(options: TrackingOptions, directories: Sequence[OutputDirectory]) -> dict:
    """Return everything that can change a result, as JSON values."""
    writers = [d.output.writer for d in directories if dataclasses.is_dataclass(d.output.writer)]
    values = {name: value for part in (options, *writers) for name, value in vars(part).items()}
    del values["chunk_size"]
    values["state"] = options.state and compute_fingerprint(options.state)
    values["detector"] = options.detector and "custom"
    return {name: np.asarray(value).tolist() for name, value in values.items() if value is not None}


def _make_scanners(
    model: Model, options: TrackingOptions, video_count: int, slots: int | None, devices: Sequence
) -> list[ChunkScanner | None]:
    """Return a scanner per slot. On one CPU device each thread has a core, so none is batched."""
    is_batched = len(devices) > 1 or devices[0].platform != "cpu"
    slots = slots or max(min(CORE_COUNT * (1 + is_batched), _MAX_DEFAULT_SLOTS), len(devices))
    if not is_batched:
        return [None] * min(slots, video_count)
    scheduler = BatchScheduler(model, options.chunk_size, slots, devices)
    return [scheduler.get_scanner(index) for index in range(min(slots, video_count))]


def _run_workers(worker: Callable[[Any], None], scanners: list[Any], stop: threading.Event) -> None:
    if len(scanners) == 1:
        worker(scanners[0])
        return
    with ThreadPoolExecutor(len(scanners) or 1) as pool:
        try:
            for future in as_completed([pool.submit(worker, scan) for scan in scanners]):
                future.result()
        finally:
            stop.set()
