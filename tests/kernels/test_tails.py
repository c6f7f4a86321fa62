import numpy as np
import pytest
from scipy import stats

from ctsdask.kernels.tails import benjamini_hochberg, f_test_p, simes, t_margin, t_test_p


@pytest.mark.parametrize("df", [1, 7, 19, 20, 21, 33.5, 85, 985, 99_000, 3e7, np.inf])
def test_p_is_scipys_from_the_centre_to_the_far_tail(df):
    t = np.r_[np.linspace(-45, 45, 4001), 0, 1e-9, 1e3, np.inf]
    np.testing.assert_allclose(t_test_p(t, np.full(len(t), float(df))), 2 * stats.t.sf(np.abs(t), df), rtol=1e-9)


def test_each_cpg_has_its_own_df_and_nan_stays_nan():
    random = np.random.default_rng(0)
    t, df = random.normal(0, 4, (3, 500)), random.integers(3, 90, 500).astype(float)
    t[1, 5] = df[9] = np.nan
    np.testing.assert_allclose(t_test_p(t, df), 2 * stats.t.sf(np.abs(t), df), rtol=1e-9)


@pytest.mark.parametrize("terms", [1, 2, 3, 7, 12, 29, 100, 400])
def test_the_p_of_f_is_scipys_for_any_df(terms):
    random = np.random.default_rng(terms)
    f, df = np.r_[random.lognormal(0, 1.5, 20_000), 0, np.inf, np.nan], random.lognormal(5, 2, 20_003)
    np.testing.assert_allclose(f_test_p(f, np.full(len(f), terms), df), stats.f.sf(f, terms, df), rtol=2e-9)


def test_the_margin_of_an_interval_is_scipys():
    df = np.r_[np.geomspace(0.5, 1e6, 500), np.inf, np.nan]
    np.testing.assert_allclose(t_margin(df), stats.t.ppf(0.975, df), rtol=1e-10)


def test_fdr_is_scipys_over_the_tests_that_were_made():
    p = np.random.default_rng(0).random(400).round(2) ** 3
    p[::7] = np.nan
    fdr = benjamini_hochberg(p)
    assert np.isnan(fdr[::7]).all()
    np.testing.assert_allclose(fdr[np.isfinite(p)], stats.false_discovery_control(p[np.isfinite(p)]), rtol=1e-12)
    assert np.isnan(benjamini_hochberg(np.full(3, np.nan))).all()


@pytest.mark.parametrize("tests", [1, 2, 3, 7])
def test_simes_p_is_the_least_fdr_of_the_tests_that_were_made(tests):
    random = np.random.default_rng(0)
    p = np.where(random.random((tests, 60)) < 0.3, np.nan, random.random((tests, 60)))
    made = [column[~np.isnan(column)] for column in p.T]
    expected = [stats.false_discovery_control(column).min() if len(column) else np.nan for column in made]
    np.testing.assert_allclose(simes(p), expected)
