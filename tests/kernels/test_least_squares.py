import numpy as np
import pytest
import statsmodels.api as sm
from scipy.interpolate import CubicSpline

from ctsdask.kernels.least_squares import dependent_columns, factor, fit_block, residuals
from ctsdask.kernels.spline import natural_spline

N = 90
PLATE = np.arange(N) % 5


def problem(seed=0, rows=30):
    random = np.random.default_rng(seed)
    f, age = random.dirichlet([5, 3, 2], N), random.uniform(20, 90, N)
    matrix = np.column_stack([f, PLATE[:, None] == np.arange(1, 5), f * age[:, None]])
    beta = (0.5 + 0.001 * age * f[:, 0] + random.normal(0, 0.03, (rows, N))).astype(np.float32)
    return random, matrix, beta


def assert_as_statsmodels(fit, beta, matrix):
    for row, y in enumerate(beta.astype(float)):
        known = np.isfinite(y)
        x = matrix[known]
        independent = [
            j
            for j in range(x.shape[1])
            if np.linalg.matrix_rank(x[:, : j + 1])
            > np.linalg.matrix_rank(x[:, :j].reshape(len(x), -1) if j else np.zeros((1, 1)))
        ]
        ols = sm.OLS(y[known], x[:, independent]).fit()
        for ours, theirs in ((fit.estimate, ols.params), (fit.se, ols.bse), (fit.p, ols.pvalues)):
            np.testing.assert_allclose(ours[:, row], theirs[-3:], rtol=1e-6)
        assert fit.n[row] == known.sum()
        np.testing.assert_allclose(fit.joint_p[row], ols.f_test(np.eye(len(independent))[-3:]).pvalue, rtol=1e-6)


@pytest.mark.parametrize("missing", [0, 0.01, 0.05, 0.15, 0.6])
def test_each_row_is_fitted_as_statsmodels_fits_its_observed_samples(missing):
    random, matrix, beta = problem()
    beta[random.random(beta.shape) < missing] = np.nan
    beta[3, PLATE == 2] = beta[4, PLATE == 0] = beta[5, PLATE < 2] = np.nan
    if missing > 0.5:
        beta = np.delete(beta, 5, axis=0)
    assert_as_statsmodels(fit_block(beta, factor(matrix, 3)), beta, matrix)


def test_a_plate_of_two_samples_can_be_all_missing():
    random, matrix, beta = problem(rows=4)
    matrix = np.insert(matrix, 3, np.arange(N) < 2, axis=1)
    beta[0, :2] = beta[1, :3] = beta[2, 1:4] = beta[3, random.choice(N, 5)] = np.nan
    assert_as_statsmodels(fit_block(beta, factor(matrix, 3)), beta, matrix)


def test_only_the_effect_that_cannot_be_estimated_is_nan():
    random, _, beta = problem(rows=1)
    f = random.dirichlet([5, 3, 2], N)
    f[20:, 1] = 0
    f /= f.sum(axis=1, keepdims=True)
    age = random.uniform(20, 90, N)
    beta[0, :20] = np.nan
    fit = fit_block(beta, factor(np.column_stack([f, f * age[:, None]]), 3))
    others = np.column_stack([f, f * age[:, None]])[20:, [0, 2, 3, 5]]
    ols = sm.OLS(beta[0, 20:].astype(float), others).fit()
    assert np.isnan([fit.estimate[1, 0], fit.p[1, 0]]).all()
    np.testing.assert_allclose(fit.t[[0, 2], 0], ols.tvalues[2:], rtol=1e-7)


def test_no_effect_is_estimated_where_one_group_is_all_missing():
    _, matrix, beta = problem(rows=1)
    case = np.arange(N) < 40
    beta[0, case] = np.nan
    fit = fit_block(beta, factor(np.column_stack([matrix[:, :3], matrix[:, :3] * case[:, None]]), 3))
    assert np.isnan(fit.estimate).all()


def test_constant_and_nearly_empty_rows_are_nan():
    _, matrix, beta = problem(rows=6)
    beta[0], beta[1], beta[2], beta[3] = 0.7, 0, np.nan, 0.3
    beta[3, ::4] = beta[4, 12:] = np.nan
    fit = fit_block(beta, factor(matrix, 3))
    assert np.isnan(fit.p[:, :5]).all()
    assert np.isnan(fit.joint_p[:5]).all()
    assert np.isfinite(fit.p[:, 5]).all()


def test_a_row_that_barely_varies_keeps_its_digits():
    random, matrix, _ = problem()
    beta = (0.97 + random.normal(0, 3e-7, (4, N))).astype(np.float32)
    beta[2:, :7] = np.nan
    assert_as_statsmodels(fit_block(beta, factor(matrix, 3)), beta, matrix)


def test_residuals_are_those_of_the_observed_samples():
    _, matrix, beta = problem(rows=2)
    beta[1, ::3] = np.nan
    left, _ = residuals(beta, factor(matrix))
    for y, ours in zip(beta.astype(float), left, strict=True):
        np.testing.assert_allclose(ours[np.isfinite(y)], sm.OLS(y, matrix, missing="drop").fit().resid, atol=1e-10)
    assert np.isnan(left[1, ::3]).all()


def test_collinear_columns_are_named_and_others_are_not():
    _, matrix, _ = problem()
    assert dependent_columns(matrix) == []
    assert dependent_columns(np.column_stack([matrix, 1e6 * matrix[:, 3] - matrix[:, 5]])) == [3, 5, 10]


def test_the_spline_spans_scipys_natural_splines_on_its_knots():
    age = np.random.default_rng(0).uniform(20, 90, 300)
    knots = np.quantile(age, [0.05, 0.275, 0.5, 0.725, 0.95], method="nearest")
    inside = (age >= knots[0]) & (age <= knots[-1])
    curve = CubicSpline(knots, [1, -2, 0.5, 3, 1], bc_type="natural")(age[inside])
    assert sm.OLS(curve, sm.add_constant(natural_spline(age))[inside]).fit().ssr < 1e-18
    assert natural_spline(np.resize([30.0, 40.0], 200)).shape == (200, 1)
