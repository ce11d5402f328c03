"""`ccr train`: labelled data to a checkpoint."""

from ccr_jax.lazy_imports import __lazy_modules__

import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

import jax
import numpy as np
from typer import Option

from ccr_jax.cli import options as opt
from ccr_jax.core.scheme import Scheme
from ccr_jax.core.standard_schemes import infer_scheme
from ccr_jax.datasets.loading import Dataset, read_dataset
from ccr_jax.datasets.splits import split_faces
from ccr_jax.errors import InputError, SettingError, wrap_input_errors
from ccr_jax.io.atomic import check_file_name
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import describe_skipped, list_skipped
from ccr_jax.serialization.progress import ProgressFolder
from ccr_jax.serialization.statistics import write_statistics
from ccr_jax.serialization.tree_store import check_layout, write_tree
from ccr_jax.tracking.dlib_detector import detect_in_photo
from ccr_jax.training.pipeline import TrainingReport, train
from ccr_jax.training.plots import plot_worst_fits
from ccr_jax.training.presets import PRESETS
from ccr_jax.training.validation import validate_model

logger = logging.getLogger(__name__)


def run_command(
    inputs: opt.Labelled,
    out: opt.Checkpoint,
    preset: Annotated[Literal["hog", "learned", "paper"], Option(help="The settings.")] = "hog",
    steps: Annotated[int | None, Option(min=1, help="Gradient steps, for `learned`.")] = None,
    mirror: Annotated[str | None, Option(metavar="A:B,C:D|none", help="0-based pairs.")] = None,
    span: Annotated[str | None, Option(metavar="A,B", help="Points that normalise errors.")] = None,
    frames: Annotated[int | None, Option(min=0, help="Per video; 100 if no stills.")] = None,
    statistics: Annotated[Path | None, Option(help="Write this .npz for `retrain`.")] = None,
    seed: Annotated[int, Option(min=0, help="The seed of every random draw.")] = 0,
    credit: Annotated[str, Option(help="The data's authors; saved in the checkpoint.")] = "",
    licence: Annotated[str, Option(help="The data's terms; saved in the checkpoint.")] = "",
    distributed: Annotated[bool, Option("--distributed", help="Join a SLURM or MPI job.")] = False,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Train a model for any object and any landmarks."""
    if distributed:
        # XLA's preemption service would replace the SIGTERM handler, and ignore the signal.
        jax.config.update("jax_enable_preemption_service", False)
        with wrap_input_errors("--distributed", "cannot join the job", ValueError, RuntimeError):
            jax.distributed.initialize()
    job, plot_path = Job("train", inputs, overwrite), Path(f"{out.resolve()}-worst-fits.png")
    outputs = [out, plot_path, *filter(None, [statistics])]
    check_layout(out, "model")
    job.check_outputs(outputs)
    if statistics is not None:
        check_file_name(statistics, "statistics", [".npz"])
        if out.resolve() in statistics.resolve().parents:
            raise InputError(f"{statistics}: cannot write inside the checkpoint directory")
    settings, feature_map, points = PRESETS[preset]
    if steps is not None:
        if settings.learning is None:
            raise SettingError("--steps needs --preset learned")
        settings = replace(settings, learning=replace(settings.learning, steps=steps))
    journal = ProgressFolder(f"{out.resolve()}-progress") if settings.learning else None
    settings, dataset = replace(settings, seed=seed), read_dataset(inputs, frames)
    if not dataset.faces:
        raise InputError(f"{', '.join(map(str, inputs))}: no labelled images or frames to train on")
    job.check_outputs(outputs, dataset.files)
    note = describe_skipped(list_skipped(inputs, [*dataset.files, *outputs]))
    if points is not None and len(dataset.faces[0].landmarks) == 68:
        dataset = dataset.select_points(points)

    reports: list[TrainingReport] = []
    arguments = dataset.faces, dataset.tracks, detect_in_photo, settings, feature_map
    scheme = _make_scheme(dataset, mirror, span)
    model = train(*arguments, scheme=scheme, report=reports.append, journal=journal)
    if jax.process_index():
        return
    [(sufficient_statistics, validation, before_refit)] = reports
    about = {"credit": credit, "licence": licence, "faces": len(dataset.faces)}
    about |= {"motion_videos": len(dataset.tracks), "training_settings": asdict(settings)}
    about["settled_error"] = round(float(np.median(validation.errors)), 2)
    if before_refit is not None:
        baseline = validate_model(before_refit, split_faces(dataset.faces, settings.held_out)[1])
        logger.info("settled error with the regressors from gradient descent: %s", baseline)
        about["settled_error_before_refit"] = round(float(np.median(baseline.errors)), 2)
    write_tree(model, out, "model", about, job)
    if statistics is not None:
        write_statistics(model, sufficient_statistics, statistics, job)
    if journal is not None:
        shutil.rmtree(journal.directory, ignore_errors=True)
    plot_worst_fits(validation, plot_path, job)
    message = "%s: saved. Settled error on %d held-out faces: %s. The worst fits are in %s%s"
    logger.info(message, out, len(validation.errors), validation, plot_path.name, note)


def _make_scheme(dataset: "Dataset", mirror: str | None, span: str | None) -> "Scheme":
    scheme = infer_scheme(np.stack([face.landmarks for face in dataset.faces]), dataset.point_names)
    count = len(dataset.faces[0].landmarks)

    def parse_pair(option: str, text: str, pattern: str) -> tuple[int, int]:
        first, second = opt.parse_numbers(option, text, pattern, int)
        if not 0 <= min(first, second) < max(first, second) < count:
            raise SettingError(
                f"{option} needs two distinct points in [0, {count - 1}], got {text}"
            )
        return first, second

    if span is not None:
        scheme = replace(scheme, span=parse_pair("--span", span, "A,B"))
    if mirror is None or mirror == "none":
        return scheme if mirror is None else replace(scheme, mirror=None)
    partners = list(range(count))
    for text in mirror.split(","):
        first, second = parse_pair("--mirror", text, "A:B")
        if (partners[first], partners[second]) != (first, second):
            raise SettingError(f"--mirror names a point twice: {text}")
        partners[first], partners[second] = second, first
    return replace(scheme, mirror=tuple(partners))
