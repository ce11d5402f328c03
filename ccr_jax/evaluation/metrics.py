"""Summary metrics of normalised errors, and their cumulative distribution."""

__lazy_modules__ = ["matplotlib.figure"]

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ccr_jax.core.scheme import FAILURE_THRESHOLD
from ccr_jax.io.atomic import replace_atomically
from ccr_jax.io.ownership import Job

PLOT_SUFFIXES = [
    ".png",
    ".pdf",
    ".svg",
    ".eps",
    ".ps",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".webp",
    "",
]

_FOUND_THRESHOLD = 30.0


class Score(NamedTuple):
    """Errors and rates are in percent.

    Attributes:
        found: The rate of faces with an error under 30.
        nme: The mean error of those faces.
        auc: The area under the cumulative error curve up to 8, in [0, 1].
        failed: The rate of faces with an error over 8, or with no fit.
    """

    found: float
    nme: float
    auc: float
    failed: float


def compute_score(errors: NDArray) -> Score:
    """Summarise the errors of Eq. 36, which are infinite where there is no fit."""
    is_found = errors < _FOUND_THRESHOLD
    nme = errors[is_found].mean() if is_found.any() else np.nan
    auc = np.maximum(1 - errors / FAILURE_THRESHOLD, 0).mean()
    return Score(100 * is_found.mean(), nme, auc, 100 * (errors > FAILURE_THRESHOLD).mean())


def plot_distributions(errors: Mapping[str, NDArray], path: Path, job: Job) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes, limits = figure.subplots(), np.linspace(0, FAILURE_THRESHOLD, 200)
    for name, values in errors.items():
        fractions = np.searchsorted(np.sort(values), limits, side="right") / len(values)
        axes.plot(limits, fractions, label=f"{name} (AUC {compute_score(values).auc:.3f})")
    axes.set(xlabel="normalised error (%)", ylabel="fraction", xlim=limits[[0, -1]], ylim=(0, 1))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    with replace_atomically(path, job) as temporary_path:
        figure.savefig(temporary_path, format=path.suffix[1:] or "png", dpi=150)
