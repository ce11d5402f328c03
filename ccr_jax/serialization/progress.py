"""The progress of gradient training, from which an interrupted run resumes."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from ccr_jax.errors import MALFORMED_DATA_ERRORS, wrap_input_errors
from ccr_jax.io.ownership import Job, list_contents
from ccr_jax.serialization import tree_store

_KIND = "progress"
_JOB = Job(_KIND, overwrite=True)  # `load_progress` has rejected anything but this run's progress.

# Format 2 trained with these values, but did not hash them.
_IMPLIED_SETTINGS = {
    **{"pass_weights": (0.4, 0.4, 1.0), "neighbour_weight": 0.4, "lost_weight": 1.0},
    **{"lost_error_threshold": 0.12, "imputed_weight": 0.05, "adam_rate_ratio": 0.15},
    **{"warmup_fraction": 0.02},
}


class Progress(NamedTuple):
    """The number of completed steps, and the leaves of the parameters and the optimiser state."""

    step_count: int
    arrays: tuple[Any, ...]


class TrainingCheckpointer(Protocol):
    def load_progress(self, run_id: str) -> Progress | None:
        """Return the last saved progress of the run, if any."""

    def save_progress(self, run_id: str, progress: Progress) -> None:
        """Replace the saved progress."""


class ProgressFolder:
    """The `journal` of `train`. It neither resumes nor replaces the progress of another run.

    Args:
        folder: The directory in which progress is saved.
    """

    def __init__(self, folder: str | Path) -> None:
        self.directory = Path(folder)
        tree_store.check_layout(self.directory, _KIND)
        _JOB.check_outputs([self.directory])

    def load_progress(self, run_id: str) -> Progress | None:
        if not (self.directory.exists() and list_contents(self.directory)):
            return None
        problem = "cannot resume (delete it to start again)"
        with wrap_input_errors(self.directory, problem, *MALFORMED_DATA_ERRORS):
            arrays, about = tree_store.read_tree(self.directory, _KIND)
            if about["run"] != run_id:
                raise ValueError("it was saved with other faces, another seed or other settings")
            return Progress(about["steps"], arrays)

    def save_progress(self, run_id: str, progress: Progress) -> None:
        about = {"run": run_id, "steps": progress.step_count}
        tree_store.write_tree(progress.arrays, self.directory, _KIND, about, _JOB)


def compute_run_id(labels: NDArray, settings: Mapping[str, Any], *parameters: Any) -> str:
    """Hash what a run depends on. Saved progress stores the hash, so its text must not change."""
    items = (f"{k}={v!r}" for k, v in settings.items() if (k, v) not in _IMPLIED_SETTINGS.items())
    text = f"(LearningSettings({', '.join(items)}), {', '.join(map(repr, parameters))})"
    return hashlib.sha256(labels.tobytes() + text.encode()).hexdigest()[:12]
