"""Genomic control and bacon."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import chi2

import ctsdask as cts

IDS = [f"cg{at:08d}" for at in range(20_000)]


def cohorts(z, types=("a", "b")):
    """``z`` is cohort × cpg × type."""
    se, dims = np.random.default_rng(1).lognormal(-4, 0.5, z.shape), ("cohort", "cpg", "cell_type")
    coords = {"cohort": [f"c{at}" for at in range(len(z))], "cpg": IDS[: z.shape[1]], "cell_type": list(types)}
    return xr.Dataset({"estimate": (dims, z * se), "se": (dims, se)}, coords)


def test_genomic_control_widens_each_inflated_cohort_and_type_and_narrows_none():
    z = np.random.default_rng(0).normal(0, [[[1.3, 1.1]], [[0.8, 1.5]]], (2, 20_000, 2))
    given, before = cohorts(z), np.median(z**2, axis=1) / chi2.median(1)
    pooled = cts.meta(given, correct="gc", model="fixed", classic=True, leave_one_out=True)
    np.testing.assert_allclose(pooled["inflation"], before, rtol=0.003)
    np.testing.assert_allclose(pooled["inflation_after"], np.minimum(before, 1), atol=0.005)
    by_hand = given.assign(se=given["se"] * np.sqrt(np.maximum(before, 1))[:, None])
    expected = cts.meta(by_hand, model="fixed", classic=True, leave_one_out=True)
    for name in ("se", "cohort_se", "without_se"):
        np.testing.assert_allclose(pooled[name], expected[name], rtol=0.002)


def test_bacon_finds_a_planted_bias_and_inflation_among_true_effects():
    random = np.random.default_rng(0)
    bias, sd = np.array([[0.3, 0], [-0.2, 0.1]]), np.array([[1.25, 1], [1.1, 1.3]])
    effects = (random.random((1, 20_000, 1)) < 0.04) * random.choice([-5, 5], (1, 20_000, 1))
    given = cohorts(random.normal(bias[:, None] + effects, sd[:, None], (2, 20_000, 2)))
    pooled = cts.meta(given, correct="bacon")
    np.testing.assert_allclose(pooled["null_mean"], bias, atol=0.03)
    # From bacon 1.31.1. Its effects' components take some of the null's tails, so it is 4% under the truth.
    np.testing.assert_allclose(pooled["null_sd"], [[1.202, 0.966], [1.056, 1.248]], atol=0.01)
    np.testing.assert_allclose(pooled["null_mean"], [[0.279, -0.011], [-0.194, 0.090]], atol=0.01)
    expected = given["estimate"] - pooled["null_mean"] * given["se"]
    np.testing.assert_allclose(pooled["cohort_estimate"].transpose(*expected.dims), expected)
    assert (pooled["p"].values[effects.ravel() == 0] < 0.05).mean() < 0.05


def test_bacon_agrees_with_the_r_package_on_three_real_tables(data):
    """The figures are from bacon 1.31.1, with its defaults, on BETA / SE."""
    pooled = cts.meta(sorted((data / "formats").glob("*Cohort*.txt")), correct="bacon")
    np.testing.assert_allclose(pooled["null_mean"], [0.105, -0.050, -0.123], atol=0.01)
    np.testing.assert_allclose(pooled["null_sd"], [1.021, 1.021, 0.964], atol=0.01)


def test_a_correction_needs_many_cpgs():
    with pytest.raises(cts.InputError, match="'c0' has only 30 CpGs"):
        cts.meta(cohorts(np.ones((2, 30, 2))), correct="gc")
    table = pd.DataFrame({"cohort": ["a", "b"], "clock": "hannum", "estimate": 1.0, "se": 0.5})
    with pytest.raises(cts.InputError, match="not of CpGs"):
        cts.meta(table, correct="bacon")
