"""A figure of the worst held-out fits, which often reveals wrong labels."""

from pathlib import Path

from matplotlib.figure import Figure

from ccr_jax.io.atomic import replace_atomically
from ccr_jax.io.ownership import Job
from ccr_jax.training.validation import Validation

_ROWS, _COLUMNS = 3, 4


def plot_worst_fits(validation: Validation, path: Path, job: Job) -> None:
    figure = Figure(figsize=(3 * _COLUMNS, 3.2 * _ROWS), layout="constrained")
    figure.suptitle(f"The worst held-out fits in red, and their labels in green. All: {validation}")
    for position, index in enumerate(validation.errors.argsort()[::-1][: _ROWS * _COLUMNS], 1):
        axes = figure.add_subplot(_ROWS, _COLUMNS, position)
        axes.imshow(validation.images[index], cmap="gray", vmin=0, vmax=255)
        axes.autoscale(False)
        axes.plot(*validation.truth[index].T, ".", markersize=3, color="lime")
        axes.plot(*validation.fitted[index].T, ".", markersize=3, color="red")
        name = validation.photos[index].encode(errors="replace").decode()[-30:]
        axes.set_title(f"{name}: {validation.errors[index]:.1f}%", fontsize=9, parse_math=False)
        axes.set_axis_off()
    with replace_atomically(path, job) as temporary_path:
        figure.savefig(temporary_path, dpi=100)
