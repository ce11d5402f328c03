"""The exceptions that invalid input raises."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

MALFORMED_DATA_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError),
    *(ArithmeticError, RecursionError, MemoryError),
)
"""What code raises when parsed data has an unexpected structure or size."""


class InputError(Exception):
    """A file or setting is invalid. The one-line message names it and the cause."""


class SettingError(InputError, ValueError):
    """An option has an invalid value."""


class IncompleteVideoError(InputError):
    """Part of a video is corrupt or missing. It is raised after the last readable frame."""


@contextmanager
def wrap_input_errors(
    path: str | PathLike[str], problem: str, *error_types: type[Exception]
) -> Iterator[None]:
    """Convert an `OSError`, or one of `error_types`, to a one-line `InputError` about `path`."""
    caught: tuple[type[Exception], ...] = (OSError, *error_types)
    try:
        yield
    except caught as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(f"{path}: {problem}: {cause.splitlines()[0][:300]}") from error


def check_minimum(minimum: float, **values: float) -> None:
    """Raise a `SettingError` that names the first of `values` outside [`minimum`, inf)."""
    for name, value in values.items():
        if not minimum <= value < float("inf"):
            raise SettingError(f"{name} must be at least {minimum} and finite, got {value}")
