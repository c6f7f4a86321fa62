import numpy as np
import pytest
import statsmodels.api as sm

from ctsdask.kernels.clusters import Layers, common_correlation, correlation_sums
from ctsdask.kernels.least_squares import factor, residuals
from ctsdask.kernels.sandwich import exact_spread, prepare, spread_block

N = 120
PLATE = np.arange(N) % 5


def problem(rows, correlation, missing):
    random = np.random.default_rng(0)
    f, x = random.dirichlet([5, 3, 2], N), random.permutation(N) < 40
    clusters = random.integers(50, size=N) if correlation else np.arange(N)
    own, shared = random.normal(size=(2, rows, N))
    beta = 0.5 + 0.02 * (np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared[:, clusters])
    beta[random.random(beta.shape) < missing] = np.nan
    return beta.astype(np.float32), np.column_stack([f, PLATE[:, None] == np.arange(1, 5), f * x[:, None]]), clusters


@pytest.mark.parametrize("missing", [0, 0.02, 0.15, 0.6])
@pytest.mark.parametrize("correlation", [0, 0.6])
def test_effects_and_classic_variances_are_those_of_generalised_least_squares(correlation, missing):
    beta, matrix, clusters = problem(8, correlation, missing)
    beta[0, PLATE == 2] = np.nan
    ours = spread_block(beta, prepare(matrix, np.eye(3), clusters, correlation))
    sigma = np.where(np.eye(N), 1, correlation * (clusters[:, None] == clusters))
    for row, y in enumerate(beta.astype(float)):
        known = np.isfinite(y)
        theirs = sm.GLS(y[known], matrix[known][:, matrix[known].any(axis=0)], sigma[known][:, known]).fit()
        np.testing.assert_allclose(ours.estimate[:, row], theirs.params[-3:], rtol=1e-7)
        np.testing.assert_allclose(ours.variance[:, row], theirs.bse[-3:] ** 2, rtol=1e-7)
        assert ours.residual_df[row] == theirs.df_resid


def test_the_sandwich_of_independent_samples_is_hc2():
    beta, matrix, _ = problem(4, 0, 0)
    theirs = [sm.OLS(y, matrix).fit(cov_type="HC2").bse[-3:] ** 2 for y in beta.astype(float)]
    ours = spread_block(beta, prepare(matrix, np.eye(3)))
    np.testing.assert_allclose((ours.variance * ours.ratio).T, theirs, rtol=1e-7)


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_with_missing_values_the_sandwich_is_unbiased_and_near_the_exact_one(correlation):
    beta, matrix, clusters = problem(3000, correlation, 0.15)
    assert spread_block(beta, prepare(matrix, np.eye(3), clusters, correlation)).ratio.mean() == pytest.approx(
        1, abs=0.02
    )
    beta[0, np.flatnonzero(matrix[:, -1])[12:]] = np.nan
    near, exact = (
        spread_block(beta[:40], prepare(matrix, np.eye(3), clusters)),
        exact_spread(beta[:40], matrix, np.eye(3), clusters),
    )
    np.testing.assert_allclose(near.ratio[:, 1:], exact.ratio[:, 1:], rtol=0.1)
    np.testing.assert_allclose(near.df[:, 1:], exact.df[:, 1:], rtol=0.15)
    # The first row has lost most of its cases.
    np.testing.assert_allclose(near.ratio[:, 0], exact.ratio[:, 0], rtol=0.25)
    np.testing.assert_allclose(near.df[:, 0], exact.df[:, 0], rtol=0.25)


def test_in_a_large_cohort_scattered_missing_values_hardly_move_the_sandwich_from_the_exact_one():
    random = np.random.default_rng(0)
    f, x = random.dirichlet(np.full(6, 3), 600), np.arange(600) < 200
    beta = np.where(random.random((30, 600)) < 0.15, np.nan, random.standard_t(4, (30, 600)) * (1 + x))
    matrix = np.column_stack([f, f * x[:, None]])
    near, exact = spread_block(beta, prepare(matrix, np.eye(6))), exact_spread(beta, matrix, np.eye(6))
    np.testing.assert_allclose(np.sqrt(near.ratio), np.sqrt(exact.ratio), rtol=0.1)
    assert near.ratio.mean() == pytest.approx(exact.ratio.mean(), rel=0.01)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("correlation", [0.1, 0.6])
def test_the_correlation_within_clusters_is_recovered(correlation, missing):
    beta, matrix, clusters = problem(1000, correlation, missing)
    layers = Layers.of(clusters)
    design = factor(matrix[layers.order], 0, layers.order)
    found = common_correlation(correlation_sums(residuals(beta, design)[0], layers), design.basis, layers)
    assert found == pytest.approx(correlation, abs=0.04)
