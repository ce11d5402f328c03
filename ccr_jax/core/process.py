"""Detection of a forked process, in which JAX would deadlock."""

import os

_process_ids: set[int] = set()


def check_not_forked() -> None:
    """Record that this process uses JAX, and raise a `RuntimeError` if its parent already did."""
    if _process_ids - {os.getpid()}:
        raise RuntimeError(
            "JAX would deadlock in a process forked after its first use: create the pool with "
            "the start method 'spawn' or 'forkserver', not 'fork'"
        )
    _process_ids.add(os.getpid())
