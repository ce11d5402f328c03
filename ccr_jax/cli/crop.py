"""`ccr crop`: videos to aligned crops."""

from ccr_jax.lazy_imports import __lazy_modules__

from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from ccr_jax.cli import options as opt
from ccr_jax.corpus.jobs import check_source_outputs, make_source_job, run_job
from ccr_jax.corpus.planning import OutputDirectory
from ccr_jax.corpus.runner import CorpusSettings, run_corpus
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.errors import InputError, SettingError
from ccr_jax.io.labels.pts import read_pts
from ccr_jax.io.paths import VIDEO_SUFFIXES
from ccr_jax.io.video_display import MAX_FRAME_SIDE
from ccr_jax.outputs.crops import CropWriter, list_crop_paths
from ccr_jax.outputs.writer import Output
from ccr_jax.serialization.checkpoints import load_model
from ccr_jax.tracking.video import VideoTracker


def run_command(
    out: Annotated[str, Option("--out", "-o", help="A video or .npz file, or a directory.")],
    inputs: opt.Videos = None,
    part: Annotated[str, Option(metavar="face|mouth", help="The region to crop.")] = "face",
    size: Annotated[str, Option(metavar="SIDE|WxH", help="In pixels.")] = "224",
    grey: Annotated[bool, Option("--grey", help="Write one channel instead of RGB.")] = False,
    smooth: Annotated[float, Option(min=0, help="The Gaussian's deviation, in frames.")] = 0.0,
    template: Annotated[Path | None, Option(help="The landmarks in the crop, as .pts.")] = None,
    format: Annotated[Literal["mp4", "npz"], Option(help="For an output directory.")] = "mp4",
    model_name: opt.ModelName = DEFAULT_MODEL,
    adapt: opt.Adapt = True,
    list_path: opt.ListPath = None,
    shard: opt.Shard = None,
    slots: opt.Slots = None,
    start: opt.Start = 0.0,
    end: opt.End = None,
    rate: opt.Rate = 25.0,
    box: opt.Box = None,
    shape: opt.Shape = None,
    region: opt.Region = None,
    summary: opt.SummaryPath = None,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Write an aligned crop of the face or mouth for every frame."""
    selection = opt.VideoSelection(inputs or [], list_path, shard)
    options = opt.parse_tracking_options(adapt, start, end, rate, box, shape, region)
    size = size if "x" in size.lower() else f"{size}x{size}"
    sides = opt.parse_numbers("--size", size, "WxH", int)
    if not 2 <= min(sides) <= max(sides) <= MAX_FRAME_SIDE:
        raise SettingError(f"--size needs sides in [2, {MAX_FRAME_SIDE}], got {size}")
    writer = CropWriter(part, sides, grey, smooth, read_pts(template) if template else None)
    model, output = load_model(model_name), Output(Path(out), writer, list_crop_paths)
    writer.get_template(model)  # An invalid template is reported before any tracking.
    # The crops are taken in a second pass, and even opening a FIFO can block.
    for entry in (entries := selection.list_inputs()):
        if (path := entry if isinstance(entry, Path) else Path(entry.path)).is_fifo():
            raise InputError(f"{path}: cannot crop a pipe, which can be read only once")
    source = selection.get_single_source(out, [".npz", *VIDEO_SUFFIXES])
    suffix = output.path.suffix.lower() if source else f".{format}"
    if suffix != ".npz" and (suffix not in VIDEO_SUFFIXES or any(side % 2 for side in sides)):
        raise SettingError(f"{out}: crops need an .npz file or, with even sides, a video")
    if source is None:
        directories = [OutputDirectory(output, suffix)]
        settings = CorpusSettings(
            "crop", selection.parse_shard(), slots, overwrite, summary, list_path
        )
        raise Exit(bool(run_corpus(entries, directories, model_name, options, settings).failed))
    job = make_source_job("crop", source, overwrite)
    note = check_source_outputs(job, source, output.list_paths(), [source], [shape, template])
    outcome = run_job(VideoTracker(source, model, options), [output], job, model_name, note=note)
    raise Exit(bool(outcome.incomplete_message))
