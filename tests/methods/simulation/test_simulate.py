import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ctsdask as cts


def leading_shares(beta):
    """Of the variance of the standardised CpGs: in the first 1, 5 and 20 principal components."""
    variance = np.linalg.svd(stats.zscore(beta, axis=1), compute_uv=False) ** 2
    return (variance.cumsum() / variance.sum())[[0, 4, 19]]


def test_a_correlation_of_six_tenths_resembles_a_blood_cohort(mirrored):
    real = pd.read_csv(mirrored("GSE111629_horvath_clock_beta_values.csv"), index_col=0).to_numpy()
    simulated = cts.simulate(7060, 571, cell_types=5, correlation=0.6)["beta"].values[::20]
    np.testing.assert_allclose(leading_shares(simulated), leading_shares(real), atol=0.06)


def test_correlated_noise_keeps_its_size_and_is_strongest_between_neighbours():
    cohort = cts.simulate(2000, 400, dmct_share=0, correlation=0.6)
    noise = cohort["beta"].values - cohort["profile"].values @ cohort["fraction"].values.T
    r = np.corrcoef(noise)
    assert noise.std() == pytest.approx(0.02, rel=0.03)
    assert np.diagonal(r, 1)[::4].mean() - np.diagonal(r, 8).mean() == pytest.approx(0.15, abs=0.03)


def test_age_noise_is_the_error_that_no_clock_can_beat():
    cohort = cts.simulate(600, 300, dmct_share=0.3, age_noise=4)
    assert cts.train(cohort, features="dmc").accuracy["rmse"] == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize(
    ("scenario", "dmcts", "markers", "rises"),
    [("i", 200, 600, False), ("ii", 200, 600, True), ("iii", 180, 420, False), ("iv", 180, 420, True)],
)
def test_a_scenario_is_what_the_paper_describes(scenario, dmcts, markers, rises):
    cohort = cts.simulate(2000, 400, scenario=scenario).compute()
    planted, f, age = cohort["age_effect"].values[:, 2] != 0, cohort["fraction"].values, cohort["age"].values
    assert (planted.sum(), cohort["marker"].sum()) == (dmcts, markers)
    assert (stats.pearsonr(f[:, 2], age).pvalue < 1e-3) == rises
    left = cohort["beta"].values - cohort["profile"].values @ f.T
    assert abs(left[~planted].mean()) < 1e-3
    assert left[~planted].var() == pytest.approx(stats.beta(10, 40).var() * (f**2).sum(axis=1).mean(), rel=0.02)
    lymphocytes = left[planted].mean(axis=0) / f[:, 2] + cohort["profile"].values[planted, 2].mean()
    odds = 2 ** (np.log2(0.1 / 0.9) + 0.1 * (age - 30))
    assert np.abs(lymphocytes - odds / (1 + odds)).mean() < 0.015


@pytest.mark.parametrize("options", [{"correlation": 0.5, "missing": 0.1}, {"scenario": "iv"}])
def test_any_rows_can_be_drawn_alone(options):
    beta = cts.simulate(9000, 12, **options)["beta"]
    np.testing.assert_array_equal(beta[4090:8200:7], beta.values[4090:8200:7])


@pytest.mark.parametrize(
    "options",
    [
        {"cpgs": -1},
        {"correlation": 2},
        {"scenario": "v"},
        {"scenario": "i", "noise": 0.1},
        {"cpgs": 50, "scenario": "i"},
    ],
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(cts.InputError):
        cts.simulate(**options)
