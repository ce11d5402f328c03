"""`ccr track`: videos to tables."""

from ccr_jax.lazy_imports import __lazy_modules__

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from ccr_jax.cli import options as opt
from ccr_jax.corpus.inputs import collect_videos
from ccr_jax.corpus.jobs import check_source_outputs, make_source_job, run_job
from ccr_jax.corpus.planning import OutputDirectory
from ccr_jax.corpus.runner import CorpusSettings, run_corpus
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.errors import InputError, SettingError
from ccr_jax.outputs.formats import FORMATS, make_landmark_output, select_format
from ccr_jax.outputs.overlay import make_overlay_output
from ccr_jax.outputs.report import make_report_output
from ccr_jax.outputs.viewer import open_viewer
from ccr_jax.outputs.writer import Output
from ccr_jax.serialization.checkpoints import (
    find_shipped_model,
    load_model,
    load_state,
    write_state,
)
from ccr_jax.serialization.tree_store import check_layout
from ccr_jax.tracking.video import VideoTracker

_MODEL_HELP = f"{opt.MODEL_HELP} Default: that of --state, or else {DEFAULT_MODEL}."


def run_command(
    out: Annotated[str, Option("--out", "-o", help="A .csv, .npz or .pts name, or a directory.")],
    inputs: opt.Videos = None,
    model: Annotated[str | None, Option(help=_MODEL_HELP)] = None,
    adapt: opt.Adapt = True,
    faces: opt.Faces = 1,
    format: Annotated[Literal["csv", "npz", "pts"] | None, Option(help="Default: csv.")] = None,
    overlay: Annotated[Path | None, Option(help="Also write a video with the landmarks.")] = None,
    report: Annotated[Path | None, Option(help="Also write a one-page .png or .pdf.")] = None,
    show: Annotated[bool, Option("--show", help="Display the tracking in a window.")] = False,
    camera: Annotated[int | None, Option(min=0, help="Track this camera until Ctrl-C.")] = None,
    list_path: opt.ListPath = None,
    shard: opt.Shard = None,
    slots: opt.Slots = None,
    start: opt.Start = 0.0,
    end: opt.End = None,
    rate: opt.Rate = 25.0,
    box: opt.Box = None,
    shape: opt.Shape = None,
    region: opt.Region = None,
    intrinsics: opt.Intrinsics = None,
    state: Annotated[Path | None, Option(help="Start from this saved adaptation.")] = None,
    save_state: Annotated[Path | None, Option(help="Save the longest track's state.")] = None,
    summary: opt.SummaryPath = None,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Track faces in videos, and write a table for each video."""
    selection = opt.VideoSelection(inputs or [], list_path, shard)
    extras = [OutputDirectory(make_overlay_output(overlay), ".mp4")] if overlay else []
    extras += [OutputDirectory(make_report_output(report), ".png")] if report else []
    options = opt.parse_tracking_options(adapt, start, end, rate, box, shape, region)
    options = replace(options, faces=faces, intrinsics=opt.parse_intrinsics(intrinsics))
    model = model or (state and find_shipped_model(state)) or DEFAULT_MODEL
    if state is not None:
        options = replace(options, state=load_state(load_model(model), state))
    if camera is not None and (inputs or list_path):
        raise SettingError("give videos or --camera, not both")
    suffixes, path = [f".{name}" for name in FORMATS], Path(out)
    source = selection.get_single_source(out, suffixes) if camera is None else camera
    if source is None:
        format = format or "csv"
        tables = OutputDirectory(make_landmark_output(path, format), f".{format}")
        files = [p for (p, *_), _ in extras if p.suffix and not p.is_dir()]
        entries = selection.list_inputs()
        if not (files or show or save_state):
            settings = CorpusSettings(
                "track", selection.parse_shard(), slots, overwrite, summary, list_path
            )
            raise Exit(
                bool(run_corpus(entries, [tables, *extras], model, options, settings).failed)
            )
        video, *rest = collect_videos(entries)
        if rest:
            option = f"{files[0]}: that file" if files else "--show" if show else "--save-state"
            raise InputError(f"{option} takes one video, but there are {1 + len(rest)}")
        source, path = Path(video.path), tables.get_output(video).path
        options = video.override_options(options)

    outputs = [make_landmark_output(path, select_format(path, format))]
    outputs += [directory.output for directory in extras]
    job = state_job = make_source_job("track", source, overwrite)
    paths = [path for output in outputs for path in output.list_paths()]
    if save_state is not None:
        check_layout(save_state, "state")
        # A state that continues the one at its path replaces it.
        if state is not None and state.resolve() == save_state.resolve():
            state_job = replace(job, overwrite=True)
        state_job.check_outputs([save_state])
    note = check_source_outputs(job, source, paths, inputs or [], [list_path, shape])
    outputs += [Output(path, open_viewer, lambda _: [], needs_rgb=True)] if show else []

    tracker = VideoTracker(source, load_model(model), options)
    outcome = run_job(tracker, outputs, job, model, note=note)
    if save_state is not None:
        if not tracker.states:
            raise InputError(f"{save_state}: there is no state to save: no face was tracked")
        write_state(tracker.model, next(iter(tracker.states.values())), save_state, state_job)
    raise Exit(bool(outcome.incomplete_message))
