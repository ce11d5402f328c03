"""Short hashes that identify models."""

import hashlib
from typing import Any

import jax
import numpy as np

from ccr_jax.core.model import Model


def compute_fingerprint(tree: Any) -> str:
    """Hash every array and static field of a pytree. The value may change between releases."""
    return _hash_arrays(jax.tree.leaves(tree), str(jax.tree.structure(tree)))


def hash_regressors(model: Model) -> str:
    """Identify what a state's corrections apply to. States store it, so it must not change."""
    return _hash_arrays([a.matrix for x in model.levels for a in (x.regressor, x.projection)])


def hash_components(model: Model) -> str:
    """Identify the features of saved statistics, which store it, so it must not change."""
    return _hash_arrays([level.reduction.components for level in model.levels])


def _hash_arrays(arrays: list[Any], text: str = "") -> str:
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:12]
