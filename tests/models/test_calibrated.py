"""The default tests, against clubSandwich, SciPy and planted truths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import ctsdask as cts
from benchmarks.calibration import clocks, models, noise
from benchmarks.calibration import data as real_data
from benchmarks.calibration.studies import as_cohort, cases

FIXTURES = Path(__file__).parent / "fixtures"
SCENARIOS = {each.key: each for each in noise.SCENARIOS + models.SCENARIOS + clocks.SCENARIOS}


@pytest.mark.parametrize(
    ("model", "clustered", "options"),
    [
        ("between", True, {"phenotype": "exposed", "covariates": "bmi"}),
        ("between", False, {"phenotype": "exposed", "covariates": "bmi"}),
        ("within", True, {"phenotype": "dose", "covariates": "bmi"}),
        ("within", False, {"phenotype": "dose", "covariates": "bmi"}),
        ("paired", True, {"phenotype": "dose", "covariates": "person"}),
        ("types", True, {"phenotype": "dose", "fractions": ["f", "rest"]}),
        ("types", False, {"phenotype": "dose", "fractions": ["f", "rest"]}),
    ],
)
def test_cr2_and_its_degrees_of_freedom_agree_with_club_sandwich(model, clustered, options):
    study, tests = (pd.read_csv(FIXTURES / f"club_sandwich{name}.csv") for name in ("", "_tests"))
    cohort = as_cohort(
        study[["whole", "gappy"]].to_numpy().T, study.iloc[:, :5].assign(rest=1 - study["f"]).to_dict("list")
    )
    ours = (cts.celldmc if model == "types" else cts.ewas)(cohort, **options, donor=None if clustered else "none")
    expected = tests[(tests["model"] == model) & (tests["clustered"] == clustered)]
    for name in ("estimate", "se", "df", "p"):
        np.testing.assert_allclose(ours[name].values.ravel(), expected[name], rtol=1e-4)


@pytest.mark.parametrize(("cpgs", "covariates"), [(353, "donor"), (20, "donor"), (20, None)])
def test_paired_t_cells_give_the_paired_t_test(data, cpgs, covariates):
    beta, donor, is_cd8 = real_data.t_cells()
    beta = beta[:cpgs].astype(np.float32).astype(float)
    cohort = as_cohort(beta, {"cells": np.where(is_cd8, "CD8", "CD4"), "donor": donor, "age": 20.0 + donor % 50})
    ours = cts.ewas(cohort, phenotype="cells", covariates=covariates, age_model=None if covariates else "none")
    cd4, cd8 = (beta[:, side][:, np.argsort(donor[side])] for side in (~is_cd8, is_cd8))
    theirs = stats.ttest_rel(cd8, cd4, axis=1)
    for name, expected in (("t", theirs.statistic), ("df", theirs.df), ("p", theirs.pvalue)):
        np.testing.assert_allclose(ours[name], expected, rtol=1e-5)


def at_most(tally, excess):
    """Whether so many small p are within what chance gives at that excess, but for once in a thousand."""
    return tally.small_nulls <= stats.poisson.ppf(0.999, excess * tally.level * tally.nulls)


@pytest.mark.parametrize(
    ("key", "runs", "power", "classic_fails"),
    [
        ("A", 1, 0.85, False),
        ("B", 20, 0.81, True),
        ("C", 12, 0.63, True),
        ("C1", 10, 0.7, True),
        ("C2", 25, 0.63, True),
        ("D", 2, 0.25, True),
        ("E", 1, 0.73, True),
        ("F", 1, 0.89, False),
        ("G", 1, 0.82, False),
        ("H", 2, 0.75, True),
        ("I", 20, None, True),
        ("J", 1, 0.75, True),
        ("K", 20, None, True),
        ("L", 1, 0.85, True),
        ("M", 30, None, True),
        ("N", 80, None, True),
        ("P", 30, None, True),
        ("S3", 12, 0.7, True),
        ("U2", 1, 0.45, True),
        ("U3", 1, 0.55, True),
    ],
)
def test_the_default_holds_its_level_where_the_classic_test_does_not(data, key, runs, power, classic_fails):
    ours, classic = SCENARIOS[key].tallies(runs)
    assert at_most(ours, 1.2)
    assert at_most(classic, 1.2) != classic_fails
    if power:
        assert ours.power > power
        assert ours.false_hits <= stats.binom.ppf(0.999, ours.false_hits + ours.true_hits, 0.055)


def test_no_power_is_lost_where_the_classic_model_is_true(data):
    ours, classic = SCENARIOS["A"].tallies(2)
    assert ours.power == pytest.approx(classic.power, abs=0.01)


def test_an_intrinsic_clock_finds_the_years_that_were_planted_beside_a_loss_of_neurons(data, tmp_path):
    random = np.random.default_rng(0)
    cohorts = [clocks.cortex(random, years) for years in (0, 3) for _ in range(4)]
    found = [cts.associate(each, clocks="neu-in,neu-sin", phenotype="x")["estimate"][0] for each in cohorts]
    none, three = np.reshape(found, (2, 4)).mean(axis=1)
    assert none == pytest.approx(0, abs=0.5)
    assert three > 1.5  # The clock's year is shorter than the calendar's.

    cohort = cts.ingest(cohorts[0], to=tmp_path / "cortex.zarr")
    ages = cts.open_result(
        tmp_path / "cortex.zarr", cts.save(cts.predict(cohort, clocks="neu-in"), tmp_path / "cortex.zarr")
    )
    table = cts.deconvolve(cohort, reference="hibed3")["fraction"].to_pandas()
    table = table.div(table.sum(axis=1), axis=0).assign(y=ages["dnam_age"][:, 0], age=cohort["age"], x=cohort["x"])
    theirs = smf.ols("y ~ x + age + neuronal + glial", table).fit(cov_type="HC2")
    for given in (ages, cts.accel(ages), ages.sel(clock="neu-in")):
        ours = cts.associate(given, phenotype="x", age_model="linear")
        np.testing.assert_allclose([ours["estimate"][0], ours["se"][0]], [theirs.params["x"], theirs.bse["x"]], 1e-5)
    result = cts.accel(ages, measure="residual,control", controls="x=0", age_model="linear")["acceleration"][:, 0]
    line = smf.ols("y ~ age + neuronal + glial", table[table["x"] == 0]).fit()
    expected = smf.ols("y ~ age + neuronal + glial", table).fit().resid, table["y"] - line.predict(table)
    np.testing.assert_allclose(result.T, expected, atol=1e-6)
    with pytest.raises(cts.InputError, match="Run predict again"):
        cts.associate(ages.drop_vars("own_fraction"), phenotype="x")


@pytest.mark.parametrize("column", [None, "subject"])
def test_results_do_not_depend_on_blocks_or_on_the_order_of_cpgs_and_samples(column):
    random = np.random.default_rng(0)
    cohort = cts.simulate(1500, 90, seed=3, missing=0.05).compute()
    if column:
        cohort = cohort.assign_coords({column: ("sample", random.integers(50, size=90))})
        cohort["beta"] += random.normal(0, 0.02, (1500, 50)).astype(np.float32)[:, cohort[column]]
    options = {"phenotype": "diagnosis", "covariates": "sex", "fractions": cohort.drop_vars("beta")}
    shuffled = cohort.isel(cpg=random.permutation(1500), sample=random.permutation(90)).chunk(cpg=170)
    expected = cts.celldmc(cohort, **options)
    xr.testing.assert_allclose(cts.celldmc(shuffled, **options).sel(cpg=cohort["cpg"]), expected, rtol=1e-7)


def test_an_effect_that_rests_on_one_person_is_not_tested():
    beta = np.random.default_rng(0).normal(0.5, 0.02, (300, 40))
    with pytest.raises(cts.InputError, match="rests on one sample"):
        cts.ewas(as_cohort(beta, {"x": cases(1, 40)}), phenotype="x")
    with pytest.raises(cts.InputError, match="rests on one donor"):
        cts.ewas(as_cohort(beta, {"x": cases(4, 40), "donor": np.arange(40) // 4}), phenotype="x")
    beta[0, 1:10] = beta[1, :10] = np.nan
    for cpgs in (300, 3):
        effects = cts.ewas(as_cohort(beta[:cpgs], {"x": cases(10, 40)}), phenotype="x")
        assert effects["p"].isnull().values.nonzero()[0].tolist() == [0, 1]
        assert any("too few values: 2 CpGs" in note for note in effects.attrs["provenance"]["notes"])
