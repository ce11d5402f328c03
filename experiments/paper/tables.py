"""Markdown tables of scores, with bootstrap confidence intervals."""

from typing import Any

import numpy as np
from context import TEST_SETS, Run
from numpy.typing import NDArray

from ccr_jax.evaluation.metrics import compute_score

SCORE_COLUMNS = [f"{name}: {metric}" for name in TEST_SETS for metric in ("AUC", "re-initialised")]
_RESAMPLE_COUNT = 2000


def concatenate_errors(run: Run, test_set: str) -> NDArray:
    return np.concatenate([errors for errors, _ in run[test_set]])


def format_auc(run: Run, test_set: str, baseline: Run | None = None) -> str:
    """Format the AUC, or its gain over `baseline`, with a 95% interval from resampling clips."""

    def compute_weighted_aucs(run: Run) -> NDArray:
        return np.array(
            [len(errors) and len(errors) * compute_score(errors).auc for errors, _ in run[test_set]]
        )

    sums = compute_weighted_aucs(run) - (compute_weighted_aucs(baseline) if baseline else 0)
    lengths = np.array([len(errors) for errors, _ in run[test_set]])
    indices = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLE_COUNT, len(sums)))
    low, high = np.percentile(sums[indices].sum(1) / lengths[indices].sum(1), [2.5, 97.5])
    spec = "+.3f" if baseline else ".3f"
    return f"{sums.sum() / lengths.sum():{spec}} ({low:{spec}} to {high:{spec}})"


def format_restart_rate(run: Run, test_set: str) -> str:
    restart_count = sum(count for _, count in run[test_set])
    return f"{100 * restart_count / len(concatenate_errors(run, test_set)):.2f}%"


def format_scores(run: Run) -> list[str]:
    """Return the cells of `SCORE_COLUMNS`."""
    formatters = (format_auc, format_restart_rate)
    return [format_cell(run, test_set) for test_set in TEST_SETS for format_cell in formatters]


def format_gains(title: str, comparisons: dict[str, tuple[Run, Run]]) -> str:
    """Return a table of the AUC gain of each named (run, baseline) pair."""
    rows = [
        [name, *(format_auc(run, test_set, baseline) for test_set in TEST_SETS)]
        for name, (run, baseline) in comparisons.items()
    ]
    return format_table([title, *TEST_SETS], rows)


def format_table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
