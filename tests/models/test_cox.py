"""Cox models, against R's survival and statsmodels, and the level of their default test."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

import ctsdask as cts
from ctsdask.kinds.description import describe

SAMPLES = 200
COX = {"time": "years", "event": "death", "age_model": "linear"}


def survivors(cpgs=6, seed=0, **columns):
    """Times have many ties. The first CpG and age raise the hazard; the others have outliers or missing values."""
    rng = np.random.default_rng(seed)
    beta, age = rng.normal(0.3, 0.03, (cpgs, SAMPLES)), rng.uniform(50, 90, SAMPLES)
    death = rng.exponential(size=SAMPLES) * 12 / np.exp(0.06 * (age - 70) + 30 * (beta[0] - 0.3))
    end = rng.uniform(2, 15, SAMPLES)
    beta[1, np.argsort(death)[[0, 7]]] = 0.9
    beta[2, rng.random(SAMPLES) < 0.3] = np.nan
    beta[3] += 0.01 * (age - 70)
    sheet = {"years": np.ceil(2 * np.minimum(death, end)) / 2, "death": (death <= end) * 1, "age": age}
    sheet |= {"sex": rng.choice(["female", "male"], SAMPLES)} | columns
    coords = {name: ("sample", values) for name, values in sheet.items()}
    coords |= {"cpg": [f"cg{i:08}" for i in range(cpgs)], "sample": [f"s{i}" for i in range(SAMPLES)]}
    return xr.Dataset({"beta": (("cpg", "sample"), beta.astype(np.float32))}, coords)


def efron(cohort, x, *covariates):
    x, known = np.asarray(x, float), np.isfinite(np.asarray(x))
    terms = np.column_stack([x, *covariates])[known]
    fit = PHReg(cohort["years"].values[known], terms, cohort["death"].values[known], ties="efron").fit()
    return fit.params[0], fit.bse[0]


def agrees(result, expected):
    estimate, se = np.transpose(expected)
    assert_allclose(result["estimate"] / se, estimate / se, rtol=0, atol=1e-4)
    assert_allclose(result["se"], se, rtol=1e-4)


def test_the_classic_fit_is_that_of_statsmodels():
    cohort = survivors()
    result = cts.ewas(cohort, covariates="sex", classic=True, **COX)
    agrees(result, [efron(cohort, row, cohort["age"], cohort["sex"] == "male") for row in cohort["beta"]])
    assert result["events"][2] == cohort["death"][cohort["beta"][2].notnull()].sum()
    assert_allclose(
        result["hazard_ratio_per_sd"], np.exp(result["estimate"] * cohort["beta"].std("sample", ddof=1)), 1e-5
    )
    bare = cts.ewas(cohort, classic=True, **COX | {"age_model": "none"})
    agrees(bare, [efron(cohort, row) for row in cohort["beta"]])


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_it_is_that_of_coxph_although_a_batch_has_no_events_or_no_values(tmp_path):
    cohort = survivors()
    batch = np.where((cohort["death"] == 0) & (np.arange(SAMPLES) < 40), "z", np.array(["x", "y", "w"] * 70)[:SAMPLES])
    cohort = cohort.assign_coords(batch=("sample", batch))
    cohort["beta"][4, batch == "y"] = np.nan
    table = pd.DataFrame(cohort["beta"].values.T.astype(float)).add_prefix("b")
    table.assign(**{name: cohort[name].values for name in ("years", "death", "age", "batch")}).to_csv(
        tmp_path / "d.csv"
    )
    script = """d <- read.csv("d.csv")
        for (i in 0:5) {
          fit <- survival::coxph(survival::Surv(years, death) ~ d[[paste0("b", i)]] + age + batch, d)
          cat(format(c(coef(fit)[1], sqrt(fit$var[1, 1])), digits = 12), "\n")
        }"""
    (tmp_path / "fit.R").write_text(script)
    done = subprocess.run(["Rscript", "fit.R"], cwd=tmp_path, capture_output=True, text=True)
    if "no package called" in done.stderr:
        pytest.skip("R lacks survival")
    agrees(cts.ewas(cohort, batches="batch", classic=True, **COX), np.loadtxt(done.stdout.splitlines()))


def test_the_default_keeps_the_estimates_and_does_not_depend_on_blocks_or_order():
    cohort = survivors(300).drop_vars("sex")
    result, classic = (cts.ewas(cohort, classic=each, **COX) for each in (False, True))
    assert_allclose(result["estimate"], classic["estimate"])
    assert_allclose(result["t"], result["estimate"] / result["se"])
    assert list(np.flatnonzero(result["fdr"] < 0.01)) == [0]
    assert (result["se"] >= classic["se"]).all()
    assert np.median(result["se"] / classic["se"]) == pytest.approx(1, abs=0.15)
    shuffled = cohort.isel(sample=np.random.default_rng(1).permutation(SAMPLES)).chunk(cpg=37)
    assert_allclose(cts.ewas(shuffled, **COX)["p"], result["p"], rtol=1e-5)


def test_a_donor_given_twice_counts_once():
    once = survivors(300, subject=np.arange(SAMPLES))
    twice = xr.concat([once, once.assign_coords(sample=[f"t{i}" for i in range(SAMPLES)])], "sample")
    one, two, classic = cts.ewas(once, **COX), cts.ewas(twice, **COX), cts.ewas(twice, classic=True, **COX)
    by_score = (one["se"] > cts.ewas(once, classic=True, **COX)["se"]).values  # the others have Wald's error
    assert np.median((two["t"] / one["t"])[by_score]) == pytest.approx(1, abs=0.03)
    assert np.median(classic["t"] / one["t"]) > 1.3


def test_the_default_holds_its_level_with_few_events_and_outliers():
    rng = np.random.default_rng(2)
    cohort = survivors(8000, death=(np.arange(SAMPLES) < 15) * 1, years=rng.uniform(1, 9, SAMPLES))
    cohort["beta"][:] = 0.02 * rng.lognormal(0, 0.8, cohort["beta"].shape)
    ours, classic = ((cts.ewas(cohort, classic=each, **COX)["p"] < 1e-3).sum() for each in (False, True))
    assert ours <= 12  # 8 are expected
    assert classic > 24


def test_a_clock_has_hazard_ratios_per_year_and_per_sd_of_its_acceleration():
    cohort = survivors()
    clock = cts.Clock(name="own", cpgs=["cg00000000", "cg00000003"], weights=[100.0, 100.0], intercept=10.0)
    ages, age = cts.predict(cohort, clocks=clock)["dnam_age"].values.ravel(), cohort["age"].values
    result = cts.associate(cohort, clocks=clock, classic=True, **COX)
    estimate, se = efron(cohort, ages, age)
    sd = np.std(ages - np.polyval(np.polyfit(age, ages, 1), age), ddof=2)
    assert_allclose(result["hazard_ratio"], np.exp(estimate), rtol=1e-5)
    assert_allclose(result["hazard_ratio_per_sd_low"], np.exp(sd * (estimate - 1.959964 * se)), rtol=1e-4)
    groups = cts.associate(cohort, clocks=clock, by="sex", **COX)
    assert groups["events"].sum() == cohort["death"].sum()
    assert (groups["hazard_ratio_low"] > 1).all()


def test_ages_at_which_nobody_dies_do_not_overflow_the_spline():
    cohort = survivors(age=np.linspace(18, 90, SAMPLES))
    cohort = cohort.assign_coords(death=cohort["death"] * (cohort["age"] > 74))
    everyone = cts.ewas(cohort, classic=True, **COX | {"age_model": "spline"})
    assert everyone["p"].notnull().all()
    assert everyone["t"][0] > 2


def test_a_cpg_that_orders_the_deaths_perfectly_has_no_estimate():
    cohort = survivors(years=np.arange(1.0, SAMPLES + 1))
    cohort["beta"][4], cohort["beta"][5] = (
        np.where(np.arange(SAMPLES) < np.argmax(cohort["death"].values) + 1, 0.9, 0.1),
        0.5,
    )
    assert list(cts.ewas(cohort, classic=True, **COX)["p"].isnull()) == [False] * 4 + [True] * 2


@pytest.mark.parametrize(
    ("levels", "baseline"),
    [(("alive", "Dead"), None), ((False, True), None), (("no", "yes"), None), ((1, 2), 1), ((1, 0), 1)],
)
def test_the_event_can_be_written_in_any_way(levels, baseline):
    cohort = survivors()
    written = cohort.assign_coords(death=("sample", np.array(levels)[cohort["death"].values]))
    result = cts.ewas(written, baseline=baseline, **COX)
    assert_allclose(result["p"], cts.ewas(cohort, **COX)["p"])
    assert (describe(result).phenotype, describe(result).time) == ("death", "years")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event": None}, "both --time"),
        ({"phenotype": "sex"}, "no --phenotype"),
        ({"interaction": "sex"}, "--by"),
        ({"event": "status"}, "'1' and '2', which does not say who had the event"),
        ({"event": "censored"}, "does not say who had the event"),
        ({"event": "cause"}, "two levels"),
        ({"time": "age"}, "holds ages"),
        ({"time": "date"}, "holds dates"),
        ({"time": "sex"}, "takes numbers"),
        ({"time": "since"}, "negative in 3 samples"),
        ({"where": "death=0"}, "0 events"),
        ({"event": "rare", "batches": "cause", "covariates": "sex"}, "6 events are too few .* it needs 7"),
    ],
)
def test_an_outcome_that_is_not_clear_is_refused(options, message):
    codes = np.arange(SAMPLES)
    cohort = survivors(status=codes % 2 + 1, censored=codes % 2, cause=codes % 3, since=codes - 3, rare=codes < 6)
    cohort = cohort.assign_coords(date=("sample", pd.date_range("2020-01-01", periods=SAMPLES)))
    with pytest.raises(cts.InputError, match=message):
        cts.ewas(cohort, **COX | options)


def test_hits_are_replicated_in_the_same_model():
    replicated = cts.validate(cts.ewas(survivors(), **COX), cohorts=survivors(seed=1), fdr=1e-4).sel(direction="hyper")
    assert replicated["agrees"].item()
    assert replicated["estimate"].item() == pytest.approx(30, rel=0.3)
