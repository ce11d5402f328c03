"""The COCO keypoints JSON format, and the face points of COCO-WholeBody."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ccr_jax.errors import MALFORMED_DATA_ERRORS, wrap_input_errors
from ccr_jax.io.labels.annotations import Annotation, AnnotationFile


def read_coco(path: Path) -> AnnotationFile:
    """Read the objects that have at least three points. Visibility 0 marks a missing point."""
    with wrap_input_errors(
        path, "cannot read the labels as COCO keypoints", *MALFORMED_DATA_ERRORS
    ):
        coco = json.loads(path.read_bytes())
        images = {str(image["id"]): image for image in coco["images"]}
        is_whole_body = any("face_kpts" in entry for entry in coco["annotations"])
        objects, category_ids = [], set()
        for entry in coco["annotations"]:
            values = entry.get("face_kpts" if is_whole_body else "keypoints") or ()
            triples = np.array(values, np.float32).reshape(-1, 3)
            is_valid = not is_whole_body or _parse_flag(entry, "face_valid", True)
            if (
                (triples[:, 2] > 0).sum() >= 3
                and is_valid
                and not _parse_flag(entry, "iscrowd", False)
            ):
                image, points = images[str(entry["image_id"])], triples[:, :2]
                size = (int(image["width"]), int(image["height"])) if image.get("width") else None
                points[triples[:, 2] <= 0] = np.nan
                objects.append(Annotation(_find_image(path, image["file_name"]), points, size))
                category_ids.add(str(entry.get("category_id")))
        categories = [c for c in coco.get("categories", ()) if str(c["id"]) in category_ids]
        name_lists = {tuple(category.get("keypoints", ())) for category in categories}
        if len(name_lists) > 1:
            raise ValueError("its categories have different keypoints: use one file per category")
    names = [] if is_whole_body else list(map(str, next(iter(name_lists), ())))
    return AnnotationFile(objects, names, ignores_orientation=False)


def _parse_flag(entry: dict[str, Any], key: str, default: bool) -> bool:
    """Some exporters write a flag as the text "0" or "false"."""
    value = default if entry.get(key) is None else entry[key]
    return bool(json.loads(value.lower() or "0") if isinstance(value, str) else value)


def _find_image(label_path: Path, name: str) -> Path:
    """Search the conventional layouts, as COCO does not record the image directory."""
    split, root = label_path.stem.rpartition("_")[2], label_path.absolute().parent.parent
    directories = [label_path.parent, label_path.parent / "images", root / "images"]
    directories += [root / split, root / "images" / split, root]
    candidates = [directory / name.replace("\\", "/") for directory in directories]
    return next(filter(Path.is_file, candidates), candidates[0])
