"""`ccr retrain`: a model and its statistics to a model for other motion."""

from ccr_jax.lazy_imports import __lazy_modules__

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ccr_jax.cli import options as opt
from ccr_jax.datasets.discovery import find_labelled_videos
from ccr_jax.errors import InputError
from ccr_jax.io.labels.annotations import check_point_count
from ccr_jax.io.labels.tracks import read_track
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import describe_skipped, list_skipped
from ccr_jax.serialization.checkpoints import load_checkpoint
from ccr_jax.serialization.statistics import load_statistics
from ccr_jax.serialization.tree_store import check_layout, write_tree
from ccr_jax.training.closed_form.retraining import retrain

logger = logging.getLogger(__name__)


def run_command(
    statistics: Annotated[Path, Argument(help="The file that `train --statistics` wrote.")],
    model_name: opt.ModelName,
    out: opt.Checkpoint,
    videos: Annotated[list[Path] | None, Argument(help="Directories of labelled videos.")] = None,
    motion_gain: Annotated[float | None, Option(min=0, help="Scales the motion variance.")] = None,
    jolt: Annotated[float | None, Option(min=0, help="Sudden shifts, in face sizes.")] = None,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Solve a model's regressors for other motion, in seconds, without images."""
    job, used = Job("retrain", [statistics, *(videos or ())], overwrite), [out]
    check_layout(out, "model")
    job.check_outputs([out], [Path(model_name)])
    (model, about), tracks = load_checkpoint(model_name), []
    for directory in videos or ():
        if not (pairs := find_labelled_videos(directory)):
            raise InputError(f"{directory}: no labelled videos in which to measure motion")
        for video, labels in pairs:
            used += [video, labels]
            tracks.append(read_track(labels))
            check_point_count(labels, tracks[-1], model.point_count)
    model = retrain(model, load_statistics(model, statistics), tracks, motion_gain, jolt)
    changes = {"motion_videos": len(tracks), "motion_gain": motion_gain, "jolt": jolt}
    write_tree(model, out, "model", about | {"retrained": changes}, job)
    logger.info("%s: saved%s", out, describe_skipped(list_skipped(videos or [], used)))
