"""A pytree in a directory: a JSON manifest for the structure, and an array store."""

import dataclasses
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from ccr_jax.core.process import check_not_forked
from ccr_jax.core.pytree import CLASS_BY_TAG, TAG_BY_CLASS
from ccr_jax.errors import MALFORMED_DATA_ERRORS, InputError
from ccr_jax.io.atomic import replace_atomically
from ccr_jax.io.ownership import Job
from ccr_jax.io.paths import is_system_file
from ccr_jax.serialization.array_store import compute_checksum, read_arrays, write_arrays
from ccr_jax.serialization.migrations import FORMAT_VERSION, migrate_tree

_ARRAYS = "arrays"


def get_manifest_path(directory: Path, kind: str) -> Path:
    return directory / f"{kind}.json"


def check_layout(directory: Path, kind: str) -> None:
    """Raise an `InputError` if `directory` holds other entries than a `kind` tree does.

    This applies even with `overwrite`, which therefore never deletes an unrelated directory.
    """
    if directory.exists():
        entries = directory.iterdir() if directory.is_dir() else [directory]
        names = {entry.name for entry in entries if not is_system_file(entry)}
        if not directory.is_dir() or names - {get_manifest_path(directory, kind).name, _ARRAYS}:
            raise InputError(f"{directory}: cannot save a {kind} there: it contains other data")


def make_save_job(kind: str, overwrite: bool) -> Job:
    """Return the job of a Python writer, which may replace an intact tree of this `kind`."""

    def is_intact(directory: Path) -> bool:
        with suppress(OSError, *MALFORMED_DATA_ERRORS):
            return kind in _read_manifest(directory, kind)
        return False

    return Job(f"save_{kind}", (), overwrite, is_intact)


def write_tree(tree: Any, directory: Path, kind: str, about: Mapping[str, Any], job: Job) -> None:
    """Store `tree` with the metadata `about`, atomically."""
    check_layout(directory, kind)
    job.check_outputs([directory])
    arrays: dict[str, NDArray] = {}
    structure = encode_node(tree, kind, arrays)
    with replace_atomically(directory, job) as temporary_path:
        temporary_path.mkdir()
        write_arrays(arrays, temporary_path / _ARRAYS)
        manifest = {"format_version": FORMAT_VERSION, "about": dict(about)}
        manifest |= {"checksum": compute_checksum(temporary_path / _ARRAYS), kind: structure}
        text = json.dumps(manifest, indent=1, ensure_ascii=False)
        get_manifest_path(temporary_path, kind).write_text(text + "\n", encoding="utf-8")


def read_tree(directory: Path, kind: str) -> tuple[Any, dict[str, Any]]:
    """Return the tree, migrated to the current format, and its metadata.

    A corrupt directory raises one of `MALFORMED_DATA_ERRORS`.
    """
    check_not_forked()
    manifest, arrays = _read_manifest(directory, kind), read_arrays(directory / _ARRAYS)
    structure = migrate_tree(manifest[kind], manifest["format_version"], arrays)
    return _decode_node(structure, jax.device_put(arrays)), dict(manifest["about"])


def _read_manifest(directory: Path, kind: str) -> dict[str, Any]:
    manifest = json.loads(get_manifest_path(directory, kind).read_text(encoding="utf-8-sig"))
    if (version := manifest["format_version"]) > FORMAT_VERSION:
        raise ValueError(f"its format, {version}, needs a newer ccr_jax")
    if compute_checksum(directory / _ARRAYS) != manifest["checksum"]:
        raise ValueError("its arrays are missing or damaged")
    return manifest


def encode_node(node: Any, path: str, arrays: dict[str, NDArray]) -> Any:
    """Return the JSON value of a subtree, and add its arrays to `arrays` under their paths."""
    if type(node) in TAG_BY_CLASS:
        names = (field.name for field in dataclasses.fields(node))
        fields = {key: encode_node(getattr(node, key), f"{path}-{key}", arrays) for key in names}
        return {"tag": TAG_BY_CLASS[type(node)], "fields": fields}
    if type(node) is dict:
        return {"items": encode_node(list(node.items()), path, arrays)}
    if type(node) in (tuple, list):
        return [encode_node(item, f"{path}-{index}", arrays) for index, item in enumerate(node)]
    if isinstance(node, jax.Array | np.ndarray | np.generic):
        if not node.size:  # orbax rejects empty arrays.
            return {"empty": node.shape, "dtype": node.dtype.name}
        arrays[path] = np.asarray(node)
        return {"array": path}
    if node is None or isinstance(node, str | int | float):
        return node
    raise TypeError(f"cannot save {path}: declare {type(node).__name__} with `ccr_jax.pytree`")


def _decode_node(node: Any, arrays: Mapping[str, jax.Array]) -> Any:
    match node:
        case list():
            return tuple(_decode_node(item, arrays) for item in node)
        case {"array": name}:
            return arrays[name]
        case {"empty": shape, "dtype": dtype}:
            return jax.device_put(np.empty(0, dtype).reshape(shape))
        case {"items": items}:
            return dict(_decode_node(items, arrays))
        case {"tag": tag, "fields": dict(fields)} if tag in CLASS_BY_TAG:
            return CLASS_BY_TAG[tag](**{k: _decode_node(v, arrays) for k, v in fields.items()})
        case dict():
            raise ValueError(f"it contains a {node['tag']}: import that class first")
    return node
