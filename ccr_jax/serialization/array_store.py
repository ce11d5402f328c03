"""Named arrays in a directory, as Zarr 2 arrays in one OCDBT store."""

__lazy_modules__ = ["orbax.checkpoint"]

import logging
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
import tensorstore
from numpy.typing import NDArray

from ccr_jax.io.ownership import list_contents


def write_arrays(arrays: dict[str, NDArray], directory: Path) -> None:
    # By default, orbax waits for every process of a distributed run.
    index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=index, active_processes={index})
    layout: dict[str, Any] = {"use_ocdbt": True, "use_zarr3": False}
    handler = ocp.PyTreeCheckpointHandler(**layout, multiprocessing_options=options)
    with (
        _convert_write_errors(),
        ocp.Checkpointer(handler, multiprocessing_options=options) as saver,
    ):
        saver.save(directory, arrays)
    # orbax records the absolute path here, which would leak when the directory is shared.
    (directory / "commit_success.txt").write_text("")


@contextmanager
def _convert_write_errors() -> Iterator[None]:
    """Raise one `OSError`, where orbax logs a traceback per thread and raises a `ValueError`."""
    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    except ValueError as error:
        code = re.search(r"os_error_code='(\d+)'", str(error))
        raise OSError(os.strerror(int(code[1])) if code else str(error)) from error
    finally:
        logger.disabled = was_disabled


def read_arrays(directory: Path) -> dict[str, NDArray]:
    """Read with tensorstore, orbax's storage layer, because importing orbax doubles start-up."""
    base = {"driver": "file", "path": f"{directory.resolve()}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    keys = (key.decode().rpartition("/") for key in store.list().result())
    arrays = {
        name: tensorstore.open({"driver": "zarr"}, kvstore=store / f"{name}/")
        for name, _, entry in keys
        if entry == ".zarray"
    }
    futures = {name: array.result().read() for name, array in arrays.items()}
    return {name: future.result() for name, future in futures.items()}


def compute_checksum(directory: Path) -> int:
    files = (file for file in list_contents(directory) if not file.name.startswith("."))
    return zlib.crc32(b"".join(path.read_bytes() for path in files if path.exists()))
