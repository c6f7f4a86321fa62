import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsdask.kernels.features import inputs, learn_scaling
from ctsdask.kernels.folds import factor_folds, t_tests
from ctsdask.kernels.least_squares import factor, fit_block


def drawn(seed, missing, rows=40, samples=60, columns=3):
    random = np.random.default_rng(seed)
    design = np.column_stack([np.ones(samples), random.normal(size=(samples, columns))])
    values = (
        0.5 + 0.02 * random.normal(size=(rows, columns + 1)) @ design.T + random.normal(0, 0.02, (rows, samples))
    ).astype("f4")
    values[random.random(values.shape) < missing] = np.nan
    return values, design, random.permutation(np.arange(samples) % 5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([0, 0.02, 0.1, 0.3, 0.7]), st.sampled_from([3, 14]))
def test_subtracting_a_fold_gives_the_fit_without_it(seed, missing, columns):
    values, design, fold = drawn(seed, missing, samples=20 * columns, columns=columns)
    folds = factor_folds(design, fold)
    for part, (t, p) in zip(folds.parts, t_tests(values, folds), strict=True):
        expected = fit_block(values, factor(design[part.training], 1, part.training))
        np.testing.assert_allclose(t, expected.t[0], rtol=1e-6, atol=1e-8)
        np.testing.assert_allclose(p, expected.p[0], rtol=1e-6)


def test_rows_past_the_first_tiles_match_statsmodels():
    values, design, fold = drawn(0, 0.05, rows=4100)
    _, p = next(t_tests(values, factor_folds(design, fold)))
    for row in (0, 255, 256, 3839, 3840, 4099):
        fit = sm.OLS(values[row, fold != 0].astype(float), design[fold != 0], missing="drop").fit()
        assert p[row] == pytest.approx(fit.pvalues[-1], rel=1e-6)


def test_a_plate_that_is_all_held_out_is_dropped_from_that_fold():
    values, design, fold = drawn(1, 0.05)
    plate = (fold == 2) & (design[:, 1] > 0)
    t = [t for t, _ in t_tests(values, factor_folds(np.insert(design, 1, plate, axis=1), fold))]
    kept = np.flatnonzero(fold != 2)
    np.testing.assert_allclose(t[2], fit_block(values, factor(design[kept], 1, kept)).t[0], rtol=1e-6)
    tested = [p for _, p in t_tests(values, factor_folds(np.column_stack([design, plate]), fold))]
    assert np.isnan(tested[2]).all()
    assert np.isfinite(tested[0]).all()


def test_a_row_that_is_constant_or_mostly_missing_in_a_part_is_not_used_there():
    values, design, fold = drawn(2, 0)
    values[0, fold != 1] = 0.7
    values[1, np.argsort(fold)[:25]] = np.nan  # folds 0 and 1, and one sample of fold 2
    values[2] = np.nan
    used = learn_scaling(values, factor_folds(design[:, :1], fold)).factor > 0
    assert used[:3].tolist() == [[1, 0, 1, 1, 1, 1], [1, 1, 1, 0, 0, 1], [0] * 6]


def test_held_out_values_change_nothing_that_their_fold_learns():
    values, design, fold = drawn(3, 0.1)
    changed = np.where(fold == 0, 1 - values[::-1], values)
    folds, made = factor_folds(design, fold), []
    for each in (values, changed):
        scaling, part = learn_scaling(each, folds), folds.parts[0]
        made.append(inputs(each, np.arange(40), scaling.coordinates[:, 0], scaling.factor[:, 0], part, part.training))
    np.testing.assert_allclose(*made, atol=1e-5)
    np.testing.assert_allclose((made[0] ** 2).mean(axis=1), 1, rtol=1e-5)
