"""A labelled face."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LabelledFace:
    """One face in one image.

    Attributes:
        photo: The photo's name. Faces that share it are on the same side of the split.
        landmarks: (N, 2) in 0-based pixels, NaN where a point is not labelled.
        read: Returns the grey image. It is called on demand, so no image stays in memory.
    """

    photo: str
    landmarks: NDArray[np.float32]
    read: Callable[[], NDArray[np.uint8]]
