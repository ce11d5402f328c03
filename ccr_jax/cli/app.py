"""The entry point."""

import atexit
import gc
import logging
import os
import signal
import sys

import typer
from tqdm.contrib.logging import logging_redirect_tqdm

from ccr_jax.cli import align, crop, demo, evaluate, personalise, retrain, track, train
from ccr_jax.errors import InputError
from ccr_jax.runtime.cache import enable_cache

app = typer.Typer(
    help="Track facial landmarks in video with incremental Cascaded Continuous Regression.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (track, crop, align, train, retrain, personalise, evaluate, demo):
    app.command(module.__name__.rpartition(".")[2])(module.run_command)


def _report_unraisable(event: "sys.UnraisableHookArgs") -> None:
    """After a failed write, orbax closes its event loop before the other writes call back."""
    if str(event.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(event)


def main() -> None:
    # Importing and tracing allocate millions of objects, which the collector would keep scanning.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # By default, OpenBLAS's idle threads spin on the cores that tracking needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    logger = logging.getLogger("ccr_jax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    # A scheduler's SIGTERM then runs the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = _report_unraisable
    try:
        with enable_cache(), logging_redirect_tqdm([logger]):
            app(prog_name="ccr")
    except InputError as error:
        logger.error("%s", error)
        sys.exit(1)
