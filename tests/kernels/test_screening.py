import numpy as np
import pytest

from ctsdask.kernels.features import inputs, learn_scaling
from ctsdask.kernels.folds import factor_folds
from ctsdask.kernels.screening import Screen


@pytest.mark.parametrize("columns", [1, 5])
def test_a_solution_holds_exactly_until_a_left_out_row_scores_above_one(columns):
    """Each row in turn is the only one left out, and is scaled to pass 1 by a hair at its best penalty, or just not."""
    random = np.random.default_rng(columns)
    values = random.random((30, 60), dtype=np.float32)
    values[:20][random.random((20, 60)) < 0.3] = np.nan
    folds = factor_folds(np.column_stack([np.ones(60), random.random((60, columns - 1))]), np.arange(60) % 3)
    scaling, part, rows = learn_scaling(values, folds), folds.parts[1], np.arange(30)
    x = inputs(values, rows, scaling.coordinates[:, 1], scaling.factor[:, 1], part, part.training)
    residuals = random.normal(size=40) + 0.01 * random.normal(size=(12, 40)).cumsum(axis=0)
    for row, scores in enumerate(np.abs(x @ residuals.T / 40)):
        for margin in (0.9999, 1.0001):
            scale = margin / scores.max()
            screen = Screen.of(scaling, folds.parts, {1: residuals * scale}, {1: np.delete(rows, row)})
            assert screen(values, slice(0, 30))[1] == np.r_[scores * scale > 1, True].argmax()
