"""`ccr align`: images to one table."""

from ccr_jax.lazy_imports import __lazy_modules__

import logging
from pathlib import Path
from typing import Annotated

from tqdm import tqdm
from typer import Argument, Exit, Option

from ccr_jax.cli import options as opt
from ccr_jax.concurrency import IMAGE_WORKER_COUNT, map_buffered
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.errors import InputError, SettingError
from ccr_jax.io.atomic import check_file_name
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import IMAGE_SUFFIXES, describe_skipped, find_files, list_skipped
from ccr_jax.outputs.schema import make_model_schema
from ccr_jax.outputs.tables import TABLE_SUFFIXES, open_image_table
from ccr_jax.serialization.checkpoints import load_model
from ccr_jax.tracking.image import align

logger = logging.getLogger(__name__)


def run_command(
    inputs: Annotated[list[Path], Argument(help="Images, or directories to search for images.")],
    out: Annotated[Path, Option("--out", "-o", help="The CSV file.")],
    model_name: opt.ModelName = DEFAULT_MODEL,
    faces: opt.Faces = 1,
    intrinsics: opt.Intrinsics = None,
    overwrite: opt.Overwrite = False,
    _list_skipped: opt.ListSkipped = False,
) -> None:
    """Find landmarks in still images, and write one table."""
    images, camera = [], opt.parse_intrinsics(intrinsics)
    for path in inputs:
        if not (paths := find_files(path, IMAGE_SUFFIXES) if path.is_dir() else [path]):
            note = describe_skipped(list_skipped([path], []))
            raise InputError(f"{path}: the directory contains no images{note}")
        images += paths
    check_file_name(out, "a table", TABLE_SUFFIXES)
    job = Job("align", inputs, overwrite)
    note = describe_skipped(list_skipped(inputs, [*images, out]))
    job.check_outputs([out], images)
    model, found_count, error_count = load_model(model_name), 0, 0

    def try_image(image: Path) -> tuple | InputError:
        try:
            return align(image, model, faces=faces, intrinsics=camera)
        except InputError as error:
            return error

    outcomes = zip(images, map_buffered(try_image, images, IMAGE_WORKER_COUNT), strict=True)
    with open_image_table(out, make_model_schema(model), job) as add_image:
        for image, outcome in tqdm(outcomes, None, len(images), False, unit="image", disable=None):
            if not isinstance(outcome, InputError):
                add_image(image, outcome)
                found_count += bool(outcome)
                continue
            error_count += 1
            # Without any result, an earlier table is kept.
            if isinstance(outcome, SettingError) or error_count == len(images):
                raise outcome
            logger.error("%s", outcome)
    logger.info(
        "%s: a face in %d of %d images%s", out, found_count, len(images) - error_count, note
    )
    raise Exit(bool(error_count))
