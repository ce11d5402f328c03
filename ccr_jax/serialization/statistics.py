"""A model's sufficient statistics, as one `.npz` file."""

import zipfile
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np

from ccr_jax.core.model import Model
from ccr_jax.core.regression import continuous
from ccr_jax.core.regression.continuous import SufficientStatistics
from ccr_jax.errors import MALFORMED_DATA_ERRORS, wrap_input_errors
from ccr_jax.io.atomic import check_file_name, replace_atomically
from ccr_jax.io.ownership import Job
from ccr_jax.serialization.digests import hash_components

_FORMAT_VERSION = 1
_CORRUPTION_ERRORS = (*MALFORMED_DATA_ERRORS, EOFError, zipfile.BadZipFile)


def save_statistics(
    model: Model, statistics: SufficientStatistics, path: str | Path, *, overwrite: bool = False
) -> None:
    """Write the statistics for `retrain`. They may replace a file that this function wrote.

    Args:
        model: The model that was trained with the statistics.
        statistics: From the report of `train`.
        path: An `.npz` file.
        overwrite: Whether any other file at `path` may be replaced too.
    """
    job = Job("save_statistics", (), overwrite, _is_statistics_file)
    write_statistics(model, statistics, Path(path), job)


def _is_statistics_file(path: Path) -> bool:
    with suppress(*_CORRUPTION_ERRORS), zipfile.ZipFile(path) as archive:
        return {"format_version.npy", "sums_of_level.npy"} <= set(archive.namelist())
    return False


def write_statistics(model: Model, statistics: SufficientStatistics, path: Path, job: Job) -> None:
    """Moments that several levels share are stored once."""
    check_file_name(path, "statistics", [".npz"])
    job.check_outputs([path])
    ridge, shape_prior, principal_components = vars(statistics.regulariser).values()
    ids = list(map(id, statistics.moments))
    arrays = {
        "format_version": _FORMAT_VERSION,
        "features": hash_components(model),
        "motion_mean": statistics.motion.mean,
        "motion_covariance": statistics.motion.covariance,
        "widening": [statistics.motion_gain, statistics.jolt],
        "regulariser": [ridge, shape_prior, principal_components or 0],
        "sums_of_level": list(map(ids.index, ids)),
    }
    for level in set(map(ids.index, ids)):
        moments = statistics.moments[level]
        arrays |= {f"count_{level}": moments.count, f"totals_{level}": moments.totals}
        arrays |= {f"gram_{level}_{pair}": gram for pair, gram in enumerate(moments.gram)}
    with replace_atomically(path, job) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, **{k: np.asarray(v) for k, v in arrays.items()})


def load_statistics(model: Model, path: str | Path) -> SufficientStatistics:
    """Read the statistics that `save_statistics` wrote.

    Args:
        model: It must have the features over which the statistics were summed.
        path: The `.npz` file.

    Returns:
        The statistics for `retrain`.
    """
    problem = "cannot load the statistics"
    with wrap_input_errors(path, problem, *_CORRUPTION_ERRORS), Path(path).open("rb") as file:
        saved = np.lib.npyio.NpzFile(file)
        if saved["format_version"] > _FORMAT_VERSION:
            raise ValueError(f"their format, {saved['format_version']}, needs a newer ccr_jax")
        if saved["features"] != hash_components(model):
            raise ValueError("they belong to another model")
        levels, moments = saved["sums_of_level"].tolist(), {}
        for level in set(levels):
            gram = tuple(saved[f"gram_{level}_{n}"] for n in range(len(continuous.GRAM_PAIRS)))
            arrays = jax.device_put((saved[f"count_{level}"], saved[f"totals_{level}"], gram))
            moments[level] = continuous.FeatureMoments(*arrays)
        arrays = jax.device_put((saved["motion_mean"], saved["motion_covariance"]))
        motion = continuous.DisplacementStatistics(*arrays)
        gain, jolt = saved["widening"].tolist()
        ridge, shape_prior, component_count = saved["regulariser"].tolist()
        regulariser = continuous.Regulariser(ridge, bool(shape_prior), int(component_count) or None)
    return SufficientStatistics(tuple(moments[n] for n in levels), motion, gain, jolt, regulariser)
