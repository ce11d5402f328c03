"""The summary metrics."""

import numpy as np
import pytest

from ccr_jax.core.standard_schemes import IBUG_68
from ccr_jax.evaluation.metrics import compute_score


def test_scores_of_known_errors():
    truth = np.zeros((4, 68, 2))
    truth[:, 45, 0] = 100
    fitted = truth + np.array([2, 6, 10, np.nan])[:, None, None] * [0.6, 0.8]
    assert compute_score(IBUG_68.compute_errors(fitted, truth)) == pytest.approx((75, 6, 0.25, 50))
    assert [len(subset) for subset in IBUG_68.subsets] == [66, 49]
