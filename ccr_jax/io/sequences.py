"""The frames of a directory of images, and their order."""

import re
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from ccr_jax.errors import InputError
from ccr_jax.io.paths import IMAGE_SUFFIXES, get_natural_key, walk_files

_DECIMAL = re.compile(r"(\d+)(?:\.(\d+))?")


def list_sequence_images(directory: Path) -> list[Path]:
    """List the images directly in `directory`, in the order of the numbers in their names.

    In `t_1.5` and `t_1.25`, the digits after the point may be a fraction or a second counter.
    Where the two readings give different orders, the other names decide.
    """
    paths = sorted(list_source_files(directory), key=get_natural_key)
    if not paths:
        raise InputError(f"{directory}: the directory contains no images")
    numbers = [list(_DECIMAL.finditer(path.stem)) for path in paths]
    fractions = {match[2] for matches in numbers for match in matches if match[2]}
    if not fractions or (decimal_order := sorted(paths, key=_get_decimal_key)) == paths:
        return paths
    if len(set(map(len, fractions))) == 1:
        return decimal_order
    # Unpadded, a counter never starts with 0, and a fraction never ends with 0.
    is_fraction = any(digits[0] == "0" for digits in fractions if len(digits) > 1)
    is_counter = any(digits[-1] == "0" for digits in fractions if len(digits) > 1)
    times = sorted(Decimal(matches[-1][0]) for matches in numbers if matches)
    if is_fraction or (not is_counter and len({b - a for a, b in pairwise(times)}) == 1):
        return decimal_order
    if is_counter:
        return paths
    first, second = next(
        pair for pair in zip(paths, decimal_order, strict=True) if len({*pair}) > 1
    )
    raise InputError(
        f"{directory}: the order of {first.name} and {second.name} is ambiguous: "
        "give every name the same number of digits after the point"
    )


def list_source_files(source: Path) -> list[Path]:
    """List a video itself, or the frames of a sequence, in arbitrary order."""
    if not source.is_dir():
        return [source]
    return [path for path in walk_files(source, IMAGE_SUFFIXES) if path.parent == source]


def _get_decimal_key(path: Path) -> str:
    return get_natural_key(_DECIMAL.sub(lambda m: f"{m[1]}.{m[2] or '':0<20}", path.stem))
