"""Conversion of stored trees from each released format to the current one.

Formats 1 and 2 name each node by its Python class; format 2 only added fields with defaults.
Format 3 names it by its tag. Renaming a tag or a field takes a new format and a migration here.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from ccr_jax.core.detection.settings import NETWORK_DETECTION
from ccr_jax.core.features import block_hog, convolutional, hog  # noqa: F401  Registers the tags.
from ccr_jax.core.pytree import CLASS_BY_TAG
from ccr_jax.core.standard_schemes import infer_scheme

FORMAT_VERSION = 3

# By class name in format 2: its tag, and its fields, as "old" or "old:new".
_FORMAT_2_CLASSES = {
    "Adaptation": "adaptation_state levels window frames updates refused",
    "AdaptationSettings": "adaptation_settings lambdas window_weights keep dimensions spacing "
    "window forget_every rule gate",
    "Affine": "affine matrix offset",
    "BlockHog": "block_hog crop_size orientations cells cell:cell_size",
    "Confidence": "confidence_classifier weights bias update_threshold loss_threshold",
    "Displacements": "displacement_statistics mean covariance",
    "Head": "head points indices sliding",
    "Hog": "hog crop_size orientations cells octaves contrast_floor",
    "Initialiser": "initialiser shape_in_box stages is_detected:uses_detector",
    "Layer": "conv_layer kernel bias",
    "Level": "level reduction regressor basis projection displacements step",
    "Model": "model feature_map shape_model levels adaptation confidence initialiser head "
    "momentum span",
    "Network": "conv_feature_map stem down:encoder rise:upsampler up:decoder readouts crop_size",
    "Online": "woodbury_state inverse_covariance correction",
    "Reduction": "feature_projection components centre scale",
    "ShapeModel": "shape_model mean basis variances",
    "Stage": "stage reduction regressor basis",
    "State": "state landmarks velocity adaptation",
    "Woodbury": "woodbury",
}
# The built-in classes that can be in each field that also accepts a user's class.
_BUILTINS_BY_FIELD = {
    "Model.feature_map": {"Hog", "BlockHog", "Network"},
    "AdaptationSettings.rule": {"Woodbury"},
    "AdaptationSettings.gate": set(),
    "Adaptation.levels": {"Online"},
}


def migrate_tree(structure: Any, version: int, arrays: Mapping[str, NDArray]) -> Any:
    """Return a manifest's `structure` in the current format."""
    if version < 3:
        structure = _convert_names_to_tags(structure, None)
        if isinstance(structure, dict) and structure["tag"] == "ccr.model":
            _add_scheme_and_settings(structure["fields"], arrays)
    return structure


def _convert_names_to_tags(node: Any, builtins: set[str] | None) -> Any:
    """Where a user's class can be, a node is built in only if it has one of the names `builtins`,
    and that class's fields. `builtins` is None elsewhere."""
    if isinstance(node, list):
        return [_convert_names_to_tags(item, builtins) for item in node]
    if not isinstance(node, dict) or "kind" not in node:
        has_items = isinstance(node, dict) and "items" in node
        return {"items": _convert_names_to_tags(node["items"], builtins)} if has_items else node
    name, fields = node["kind"], dict(node["fields"])
    tag, *entries = _FORMAT_2_CLASSES.get(name, "unknown").split()
    renames = {entry.split(":")[0]: entry.split(":")[-1] for entry in entries}
    if builtins is None or (name in builtins and fields.keys() == renames.keys()):
        allowed = {key: _BUILTINS_BY_FIELD.get(f"{name}.{key}") for key in fields}
        fields = {renames[k]: _convert_names_to_tags(v, allowed[k]) for k, v in fields.items()}
        return {"tag": f"ccr.{tag}", "fields": fields}
    # Inside a user's part, the user's own classes take precedence.
    others = _FORMAT_2_CLASSES.keys() - CLASS_BY_TAG.keys()
    return {
        "tag": name,
        "fields": {k: _convert_names_to_tags(v, others) for k, v in fields.items()},
    }


def _add_scheme_and_settings(fields: dict[str, Any], arrays: Mapping[str, NDArray]) -> None:
    """Store what earlier releases derived from the point count and the feature map's class."""
    scheme = infer_scheme(arrays[fields["shape_model"]["fields"]["mean"]["array"]][None])
    fields["scheme"] = dataclasses.replace(scheme, span=fields.pop("span", None) or scheme.span)
    if fields["feature_map"]["tag"] == "ccr.conv_feature_map":
        is_face = fields["head"] is not None
        fields["detection"] = dataclasses.replace(NETWORK_DETECTION, mirror_averaging=is_face)
