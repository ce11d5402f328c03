"""One job: tracking one source into its outputs."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Event

from tqdm import tqdm

from ccr_jax.errors import IncompleteVideoError
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import describe_skipped, list_skipped
from ccr_jax.io.sequences import list_source_files
from ccr_jax.io.sources import open_source
from ccr_jax.outputs.summary import VideoSummary
from ccr_jax.outputs.writer import Output, StopRecording, WriterContext
from ccr_jax.tracking.video import VideoTracker

logger = logging.getLogger(__name__)


def make_source_job(command: str, source: Path | int, overwrite: bool) -> Job:
    """A camera or a pipe never delivers the same frames again, so it has no reruns."""
    is_repeatable = isinstance(source, Path) and not (source.is_fifo() or source.is_char_device())
    return Job(command, [Path(str(source))] if is_repeatable else None, overwrite)


def check_source_outputs(
    job: Job, source: Path | int, outputs: list[Path], searched: list[Path], other_inputs: list
) -> str:
    """Check one source's `outputs`. Return the note on the skipped files in `searched`."""
    files = list_source_files(source) if isinstance(source, Path) else []
    job.check_outputs(outputs, [*files, *filter(None, other_inputs)])
    return describe_skipped(list_skipped(searched, [*files, *outputs]))


def run_job(
    tracker: VideoTracker,
    outputs: Sequence[Output],
    job: Job,
    model_name: str,
    stop: Event | None = None,
    note: str = "",
) -> VideoSummary:
    """Write every output, and log a closing line with `note`. Ctrl-C ends a live source normally.

    A job with a `stop` event is one of many: it has no progress bar and one decoding thread, and
    it aborts when the event is set.
    """
    start, summary, options = time.perf_counter(), VideoSummary(), tracker.options
    with ExitStack() as stack:
        opened = open_source(tracker.source, options.rate, int(bool(stop)), options.start)
        context = WriterContext(tracker, (stream := stack.enter_context(opened)).rate, job)
        sinks = [stack.enter_context(output.writer(output.path, context)) for output in outputs]
        needs_rgb = any(output.needs_rgb for output in outputs)
        frames = stack.enter_context(closing(tracker.track_stream(stream, needs_rgb)))
        total = None if options.start or options.end else stream.expected_frame_count
        progress = frames if stop else tqdm(frames, None, total, False, unit="frame", disable=None)
        try:
            for result, read_rgb in progress:
                if stop and stop.is_set():
                    raise KeyboardInterrupt
                summary.add_result(result)
                for sink in sinks:
                    sink(result, read_rgb)
        except IncompleteVideoError as error:
            summary.incomplete_message = f"{error}, and {outputs[0].path} has only those"
        except (KeyboardInterrupt, StopRecording):
            if not (isinstance(tracker.source, int) and summary.frame_count):
                raise
    summary.saw_others = tracker.saw_others
    speed = summary.frame_count / (time.perf_counter() - start)
    note += "; other faces were seen but not tracked (see --faces)" * summary.saw_others
    counts = f"{summary.describe_counts()}, {speed:.0f} frames/s"
    logger.info("%s: model %s, %s%s", outputs[0].path, model_name, counts, note)
    if summary.incomplete_message:
        logger.error("%s", summary.incomplete_message)
    return summary
