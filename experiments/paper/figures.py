"""Plots of cumulative error distributions, in one row of panels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

Curves = dict[str, NDArray]
"""By legend label, the errors whose distribution is plotted."""


def save_curves(path: Path, panels: Mapping[str, Curves], x_label: str, x_limit: float) -> None:
    figure = Figure(figsize=(max(9, 2.4 * len(panels)), 3.4), layout="constrained")
    thresholds = np.linspace(0, x_limit, 200)
    for axes, (title, curves) in zip(
        figure.subplots(1, len(panels), sharey=True), panels.items(), strict=True
    ):
        for label, errors in curves.items():
            fractions = np.searchsorted(np.sort(errors), thresholds) / len(errors)
            axes.plot(thresholds, fractions, label=label)
        axes.set(title=title, xlabel=x_label, xlim=(0, x_limit), ylim=(0, 1))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("fraction")
    figure.axes[0].legend(fontsize=8)
    figure.savefig(path, dpi=80)
