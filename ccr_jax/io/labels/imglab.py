"""dlib's imglab XML format."""

from pathlib import Path
from xml.etree.ElementTree import ParseError, parse

import numpy as np

from ccr_jax.errors import MALFORMED_DATA_ERRORS, wrap_input_errors
from ccr_jax.io.labels.annotations import Annotation, AnnotationFile
from ccr_jax.io.paths import get_natural_key


def read_imglab(path: Path) -> AnnotationFile:
    """Read the boxes that have parts, with points in the natural order of their names."""
    with wrap_input_errors(path, "cannot read the labels", ParseError, *MALFORMED_DATA_ERRORS):
        boxes = [
            (image.attrib["file"], {part.attrib["name"]: part for part in box.iter("part")})
            for image in parse(path).iter("image")
            for box in image.iter("box")
            if box.get("ignore", "0") == "0" and box.find("part") is not None
        ]
        names = sorted({name for _, parts in boxes for name in parts}, key=get_natural_key)
        objects = []
        for file, parts in boxes:
            points = np.full((len(names), 2), np.nan, np.float32)
            for name, part in parts.items():
                points[names.index(name)] = float(part.attrib["x"]), float(part.attrib["y"])
            objects.append(Annotation(path.parent / file.replace("\\", "/"), points))
    return AnnotationFile(objects, names, ignores_orientation=True)
