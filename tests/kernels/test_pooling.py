import numpy as np
import pytest
from scipy import stats

from ctsdask.kernels.heterogeneity import fit_prior
from ctsdask.kernels.inflation import inflation, z_histogram
from ctsdask.kernels.pooling import pool

Y = np.array([0.42, 0.11, 0.95, -0.2, 0.63, 0.3, 1.3])[:, None]
SE = np.array([0.2, 0.15, 0.4, 0.3, 0.25, 0.1, 0.35])[:, None]
KNOWN = np.full(Y.shape, np.inf)
# metafor 3.8: rma(Y, sei = SE, method = ..., control = list(threshold = 1e-12))
FIELDS = ("estimate", "se", "p", "ci_low", "tau2", "i2")
METAFOR = {
    "reml": (0.4352609637, 0.1592531843, 0.006273400092, 0.123130458, 0.1177134443, 0.7450347646),
    "dl": (0.4176380111, 0.1365618645, 0.002226463308, 0.149981675, 0.07444373891, 0.6488741555),
    "fixed": (0.3308375677, 0.06884792604, 1.544901468e-06, 0.1958981123, 0, 0.6488741555),
}


def null(cohorts, df, tests, seed=0):
    random = np.random.default_rng(seed)
    sigma = random.lognormal(0, 0.4, (cohorts, 1))
    shape = cohorts, tests
    return sigma * random.normal(size=shape), sigma * np.sqrt(random.chisquare(df, shape) / df), np.full(shape, df)


@pytest.mark.parametrize("model", METAFOR)
def test_the_classic_result_is_metafors_and_so_is_the_defaults_heterogeneity(model):
    classic, default = pool(Y, SE, np.full(Y.shape, 10.0), model=model, classic=True), pool(Y, SE, KNOWN, model=model)
    assert [classic[name][0] for name in FIELDS] == pytest.approx(METAFOR[model], rel=1e-8)
    for pooled in (classic, default):
        assert (pooled["tau2"][0], pooled["i2"][0]) == pytest.approx(METAFOR[model][-2:], rel=1e-8)
        assert (pooled["q"][0], pooled["q_p"][0]) == pytest.approx((17.08789055, 0.00896560354), rel=1e-8)


def test_a_fixed_effect_of_known_errors_is_metafors():
    pooled = pool(Y, SE, KNOWN, model="fixed")
    assert [pooled[name][0] for name in FIELDS] == pytest.approx(METAFOR["fixed"], rel=1e-8)


def test_hartung_knapp_is_metafors_and_by_default_never_narrows():
    pooled = pool(Y, SE, KNOWN, classic=True, hartung_knapp=True)
    assert [pooled[name][0] for name in ("se", "p", "ci_low")] == pytest.approx(
        [0.1734759092, 0.04596178181, 0.01078070564]
    )
    values = null(4, 25.0, 2000)
    assert (pool(*values, hartung_knapp=True)["p"] >= pool(*values, classic=True)["p"] - 1e-12).all()


@pytest.mark.parametrize("scale", [1e-120, 1e-9, 1e7, 1e120])
@pytest.mark.parametrize("classic", [False, True])
def test_the_scale_of_the_effects_changes_nothing_else(scale, classic):
    pooled, plain = (pool(Y * each, SE * each, KNOWN, classic=classic) for each in (scale, 1.0))
    found = pooled["estimate"][0] / scale, pooled["tau2"][0] / scale**2, pooled["p"][0]
    assert found == pytest.approx([plain[name][0] for name in ("estimate", "tau2", "p")], rel=1e-8)


@pytest.mark.parametrize("cohorts", [2, 3, 8, 30])
def test_reml_finds_the_best_optimum_of_every_row(cohorts):
    random = np.random.default_rng(cohorts)
    se = random.lognormal(0, 1.5, (cohorts, 3000))
    y = se * random.standard_t(2, se.shape) + random.normal(size=se.shape) * random.lognormal(-1, 3, 3000)

    def deviance(tau2):
        w = 1 / (se**2 + tau2)
        mean = (w * y).sum(0) / w.sum(0)
        return (w * (y - mean) ** 2 - np.log(w)).sum(0) + np.log(w.sum(0))

    tau2 = pool(y, se, np.full(y.shape, np.inf))["tau2"]
    others = [0, tau2 * 0.999, tau2 * 1.001, *np.logspace(-6, 12, 200)]
    assert (deviance(tau2) <= np.min([deviance(other) for other in others], axis=0) + 1e-7).all()


@pytest.mark.parametrize("model", METAFOR)
@pytest.mark.parametrize("cohorts", [5, 30])
def test_small_cohorts_keep_the_level_into_the_tail(model, cohorts):
    tests = 100_000
    values = null(cohorts, 14.0, tests)
    p = pool(*values, model=model, priors=[fit_prior(*values, np.arange(cohorts))])["p"]
    for level in (0.05, 0.001):
        assert (p < level).sum() <= stats.binom.ppf(0.99, tests, level)
    assert (p < 0.05).mean() > 0.02


def test_one_cohort_gives_its_own_t_test_and_none_gives_nothing():
    y, se = np.array([[2.0, np.nan], [np.nan, 1.0]]), np.array([[0.7, 1.0], [1.0, 0.0]])
    pooled = pool(y, se, np.full((2, 2), 187.0))
    assert list(pooled["k"]) == [1, 0]
    assert pooled["p"][0] == pytest.approx(2 * stats.t.sf(2 / 0.7, 187))
    assert np.isnan([pooled["estimate"][1], pooled["p"][1], pooled["q_p"][0]]).all()


def test_inflation_is_the_median_chi_square_of_the_p_values():
    y, se, df = null(2, 12.0, 30_000)
    y[:, 1::3] *= 1.3
    chi_square = stats.chi2.isf(2 * stats.t.sf(np.abs(y / se), 12), 1).reshape(2, -1, 3)
    expected = np.median(chi_square, axis=1) / stats.chi2.median(1)
    np.testing.assert_allclose(inflation(z_histogram(y, se, df[:, ::3].copy(), 3)), expected, rtol=5e-3)
