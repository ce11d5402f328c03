"""Exclusion of concurrent runs that would write the same outputs with different settings.

Shards of one run have equal settings, and never exclude each other.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from ccr_jax.errors import InputError, wrap_input_errors


@contextmanager
def lock_outputs(directory: Path, configuration: str, names: list[str]) -> Iterator[None]:
    """Register a run in `directory`, or raise an `InputError` if it conflicts with a live one.

    Each run holds a lock file of its own, which the system releases if the process is killed.
    """
    runs = directory / ".ccr" / ".runs"
    key = hashlib.sha256(configuration.encode()).hexdigest()[:16]
    own = runs / f"{key}-{uuid4().hex}.json"
    with ExitStack() as stack:
        with wrap_input_errors(directory, "cannot write"):
            runs.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_run, own)
            stack.enter_context(FileLock(own.with_suffix(".lock")))
            own.with_suffix(".new").write_text(json.dumps(names))
            own.with_suffix(".new").replace(own)
            for other in runs.glob("*.json"):
                if not other.name.startswith(key) and _list_locked_names(other) & set(names):
                    raise InputError(
                        f"{directory}: another run is writing the same outputs with another "
                        "model or other options: wait for it, or choose another directory"
                    )
        yield


def _list_locked_names(run: Path) -> set[str]:
    try:
        with FileLock(run.with_suffix(".lock"), blocking=False):
            pass
    except Timeout:
        with suppress(FileNotFoundError):
            return set(json.loads(run.read_bytes()))
    _remove_run(run)
    return set()


def _remove_run(run: Path) -> None:
    for path in (run, run.with_suffix(".lock")):
        with suppress(OSError):
            path.unlink()
