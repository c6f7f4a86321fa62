import numpy as np
import pytest
from scipy import optimize, stats

from ctsdask.kernels.heterogeneity import Prior, fit_prior
from ctsdask.kernels.normal_mixtures import matched_t
from ctsdask.kernels.pooling import pool


def known(y):
    return np.full(y.shape, np.inf)


@pytest.mark.parametrize("cohorts", [2, 3, 13])
@pytest.mark.parametrize("shift", [0.0, 300.0, 30_000.0])
def test_equal_cohorts_that_differ_widely_give_students_test_and_interval(cohorts, shift):
    y = 1000 * np.random.default_rng(cohorts).normal(size=(cohorts, 1)) + shift
    pooled, expected = pool(y, np.ones(y.shape), known(y)), stats.ttest_1samp(y[:, 0], 0)
    assert pooled["p"][0] == pytest.approx(expected.pvalue, rel=0.05)
    assert pooled["df"][0] == pytest.approx(cohorts - 1, rel=0.03)
    assert pooled["ci_high"][0] - pooled["ci_low"][0] == pytest.approx(np.ptp(expected.confidence_interval()), rel=0.02)


def test_a_test_alone_averages_over_the_roots_of_q():
    y, v = np.array([0.9, 0.2, 1.7, 0.6, 1.1]), np.array([0.1, 0.3, 0.4, 0.25, 0.8]) ** 2

    def weighed(tau2):
        w = 1 / (v + tau2)
        return w @ y / w.sum(), 1 / w.sum(), w @ (y - w @ y / w.sum()) ** 2

    def root(q):
        return 0 if weighed(0)[2] < q else optimize.brentq(lambda tau2: weighed(tau2)[2] - q, 0, 1e6)

    mean, variance, _ = np.transpose([weighed(root(q)) for q in stats.chi2.ppf(np.arange(0.5, 2000) / 2000, 4)])
    p = 2 * stats.norm.sf(mean.mean() / np.sqrt(variance + (mean - mean.mean()) ** 2)).mean()
    pooled = pool(y[:, None], np.sqrt(v)[:, None], known(y[:, None]))
    assert (pooled["estimate"][0], pooled["p"][0]) == pytest.approx((mean.mean(), p), rel=0.01)


def test_a_prior_weighs_each_tau2_by_the_likelihood_of_the_differences():
    y, ratios, weights = np.array([[3.0], [5.5]]), np.array([0, 3.0, 200]), np.array([0.9, 0.09, 0.01])
    posterior = weights * stats.norm.pdf(2.5, scale=np.sqrt(2 * (1 + ratios)))
    p = posterior @ (2 * stats.norm.sf(4.25, scale=np.sqrt((1 + ratios) / 2))) / posterior.sum()
    assert pool(y, np.ones(y.shape), known(y), priors=[Prior(ratios, weights)])["p"][0] == pytest.approx(p, rel=1e-3)


def test_the_prior_finds_the_share_of_heterogeneous_tests_whatever_their_effects():
    random = np.random.default_rng(0)
    y = random.normal(size=(6, 10_000)) * np.where(np.arange(10_000) < 2000, np.sqrt(1 + 9), 1)
    prior, shifted = (
        fit_prior(each, np.ones(y.shape), known(y), np.arange(6)) for each in (y, y + random.normal(0, 20, 10_000))
    )
    assert prior.weights[(prior.ratios > 4) & (prior.ratios < 20)].sum() == pytest.approx(0.2, abs=0.015)
    assert prior.weights[prior.ratios < 1].sum() == pytest.approx(0.8, abs=0.015)
    np.testing.assert_allclose(shifted.weights, prior.weights, rtol=1e-6)


def test_a_test_beyond_the_priors_grid_stands_alone():
    y = np.array([[4000.0], [-1000.0], [2500.0]])
    prior = Prior(np.array([0.0, 1.0]), np.array([0.5, 0.5]))
    p = pool(y, np.ones(y.shape), known(y), priors=[prior])["p"][0]
    assert p == pytest.approx(stats.ttest_1samp(y[:, 0], 0).pvalue, rel=0.01)


@pytest.mark.parametrize("se", [[1, 1, 1], [1e-12, 1, 1]])
def test_an_absurd_outlier_is_no_finding(se):
    y = np.array([[0.3], [1e12], [-0.5]])
    assert pool(y, np.array(se, float)[:, None], known(y))["p"][0] == pytest.approx(0.4226, abs=0.01)


def test_the_error_is_never_under_a_fixed_effects():
    y = np.random.default_rng(0).normal(size=(4, 500)) + np.geomspace(0.01, 100, 500)
    for prior in (None, fit_prior(y, np.ones(y.shape), known(y), np.arange(4))):
        assert pool(y, np.ones(y.shape), known(y), priors=[prior])["se"].min() >= 0.5 - 1e-12


def test_the_matched_t_has_the_mixtures_tail_at_the_observed_value():
    observed, sd, weights = np.geomspace(0.1, 70, 300), np.array([[1.0], [2], [6]]), np.array([[0.95], [0.04], [0.01]])
    scale, inverse_df = matched_t(observed, weights + 0 * observed, sd**2 + 0 * observed, 0 * observed)
    expected = (weights * stats.norm.sf(observed / sd)).sum(axis=0)
    np.testing.assert_allclose(stats.t.sf(observed / scale, 1 / inverse_df), expected, rtol=2e-3)
    covered = (weights * stats.norm.sf(scale * stats.t.ppf(0.975, 1 / inverse_df) / sd)).sum(axis=0)
    np.testing.assert_allclose(covered, 0.025, atol=0.003)
