"""Saving and loading of models and tracker states."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ccr_jax.core.model import Model
from ccr_jax.core.tracker.step import State, fit_from_start, init, step
from ccr_jax.defaults import DEFAULT_MODEL
from ccr_jax.errors import MALFORMED_DATA_ERRORS, InputError, wrap_input_errors
from ccr_jax.io.ownership import Job
from ccr_jax.runtime.cache import load_or_compute
from ccr_jax.serialization.digests import hash_regressors
from ccr_jax.serialization.tree_store import make_save_job, read_tree, write_tree

_PACKAGE = Path(__file__).parents[1]
# A wheel has the shipped models inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent
_SHIPPED = sorted(path.parent.name for path in _ROOT.glob("checkpoints/*/model.json"))


def save_model(
    model: Model,
    folder: str | Path,
    about: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write a checkpoint, atomically. It may replace one that this function wrote.

    Args:
        model: The model to save.
        folder: The checkpoint directory.
        about: JSON metadata, such as the training settings, credit and licence.
        overwrite: Whether it may also replace a command's checkpoint, or a damaged one.
    """
    write_tree(model, Path(folder), "model", about or {}, make_save_job("model", overwrite))


def load_model(name: str | Path = DEFAULT_MODEL) -> Model:
    """Load a model of any released format. No code in the checkpoint is executed.

    Args:
        name: "learned", "hog", or a checkpoint directory. "./hog" denotes a directory.

    Returns:
        The model.

    >>> load_model("hog").scheme.names[36]
    'right_eye_0'
    """
    return load_checkpoint(name)[0]


def load_checkpoint(name: str | Path) -> tuple[Model, dict[str, Any]]:
    """Return the model and its metadata."""
    directory = _ROOT / "checkpoints" / name if name in _SHIPPED else Path(name)
    if not (directory / "model.json").is_file():
        cause = "it has no model.json" if directory.exists() else "no such directory"
        raise InputError(f"{name}: cannot load the model: {cause} (shipped: {', '.join(_SHIPPED)})")
    with wrap_input_errors(name, "cannot load the model", *MALFORMED_DATA_ERRORS):
        model, about = read_tree(directory, "model")
        if name not in _SHIPPED:  # Tracing is slow, so commands cache the outcome.
            key = f"valid {(directory / 'model.json').read_bytes()!r}"
            load_or_compute(key, partial(_check_structure, model))
    return model, about


def resolve_model(model: Model | str | Path | None) -> Model:
    """Return `model` itself, or load it by name or path. None is the default model."""
    return model if isinstance(model, Model) else load_model(model or DEFAULT_MODEL)


def _check_structure(model: Model) -> None:
    """Trace a fit and a step, which fails if the manifest's fields and arrays conflict."""
    mean, frame = model.shape_model.mean, np.zeros((8, 8), np.uint8)
    model.scheme.check_point_count(model.point_count)
    fit_from_start.eval_shape(model, frame, mean)
    step.eval_shape(model, jax.eval_shape(init, model, frame, mean), frame)


def save_state(model: Model, state: State, folder: str | Path, *, overwrite: bool = False) -> None:
    """Write a tracker state, atomically. It may replace one that this function wrote.

    Args:
        model: The model that produced the state.
        state: One state, or a batch of states.
        folder: The output directory.
        overwrite: Whether it may also replace a command's state, or a damaged one.
    """
    write_state(model, state, Path(folder), make_save_job("state", overwrite))


def write_state(model: Model, state: State, directory: Path, job: Job) -> None:
    write_tree(state, directory, "state", {"regressors": hash_regressors(model)}, job)


def load_state(model: Model, folder: str | Path) -> State:
    """Read a tracker state.

    Args:
        model: It must have the regressors with which the state was saved.
        folder: The directory that `save_state` wrote.

    Returns:
        The state.
    """
    state, regressors = _read_state(folder)
    if regressors != hash_regressors(model):
        name = find_shipped_model(folder)
        other = f"the model {name}" if name else "another model"
        raise InputError(f"{folder}: cannot load the state: it was saved with {other}")
    return state


def find_shipped_model(state_directory: str | Path) -> str | None:
    """Return the name of the shipped model with which a state was saved, if any."""
    regressors = _read_state(state_directory)[1]
    return next((n for n in _SHIPPED if hash_regressors(load_model(n)) == regressors), None)


def _read_state(directory: str | Path) -> tuple[State, str]:
    with wrap_input_errors(directory, "cannot load the state", *MALFORMED_DATA_ERRORS):
        state, about = read_tree(Path(directory), "state")
        if not all(isinstance(x, jax.Array) for x in (state.landmarks, state.velocity)):
            raise TypeError("its landmarks and velocity must be arrays")
        return state, about["regressors"]
