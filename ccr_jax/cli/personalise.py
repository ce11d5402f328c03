"""`ccr personalise`: a model and a few labelled frames to a model for that person."""

from ccr_jax.lazy_imports import __lazy_modules__

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from ccr_jax.cli import options as opt
from ccr_jax.datasets.loading import read_dataset
from ccr_jax.defaults import DEFAULT_MODEL, DEFAULT_PERSONAL_WEIGHT
from ccr_jax.errors import InputError
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import describe_skipped, list_skipped
from ccr_jax.serialization.checkpoints import load_checkpoint
from ccr_jax.serialization.tree_store import check_layout, write_tree
from ccr_jax.training.closed_form.personalising import personalise
from ccr_jax.training.validation import validate_model

logger = logging.getLogger(__name__)

_HELD_OUT_FRACTION = 0.25
_Weight = Annotated[float, Option(min=0, help="Of the frames, relative to the training set.")]


def run_command(
    inputs: opt.Labelled,
    out: opt.Checkpoint,
    model_name: opt.ModelName = DEFAULT_MODEL,
    weight: _Weight = DEFAULT_PERSONAL_WEIGHT,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Update a model with a few labelled frames of one person."""
    job = Job("personalise", inputs, overwrite)
    check_layout(out, "model")
    job.check_outputs([out], [Path(model_name)])
    model, about = load_checkpoint(model_name)
    if not (faces := (dataset := read_dataset(inputs, None, model.point_count)).faces):
        raise InputError(f"{', '.join(map(str, inputs))}: no labelled images or frames")
    about |= {"personalised_on": len(faces)}
    write_tree(personalise(model, faces, weight), out, "model", about, job)
    logger.info("%s: saved%s", out, describe_skipped(list_skipped(inputs, [*dataset.files, out])))
    if len(faces) == 1:
        logger.info("With one frame, none can be held out to measure the gain")
        return
    # The last frames are held out together, because neighbouring frames are near duplicates.
    count = max(int(_HELD_OUT_FRACTION * len(faces)), 1)
    trial = personalise(model, faces[:-count], weight)
    before, after = (validate_model(candidate, faces[-count:]) for candidate in (model, trial))
    logger.info("Settled error on %d held-out frames:", count)
    logger.info("before: %s; after training on the other %d: %s", before, len(faces) - count, after)
