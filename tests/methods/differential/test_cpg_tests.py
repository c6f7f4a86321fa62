"""CellDMC and EWAS give the right numbers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import ctsdask as cts
from ctsdask.readers.r import read_r

TYPES = ["neuronal", "glial", "endothelial_stromal"]


def frame(cohort, row):
    table = cohort["fraction"].to_pandas().assign(y=cohort["beta"].values[row].astype(float))
    return table.assign(**{name: c.values for name, c in cohort.coords.items() if c.dims == ("sample",)})


def joined(effects, expected):
    keys = [key for key in ("cpg", "cell_type") if key in expected]
    both = cts.to_table(effects).merge(expected, on=keys, suffixes=("", "_r"), validate="1:1")
    assert len(both) == len(expected)
    return both


@pytest.mark.parametrize("method", ["celldmc", "ewas"])
def test_murphy_agrees_with_r(method, data, real):
    fractions = pd.read_csv(data / "expected/fractions_murphy_hibed3.csv", index_col="sample")
    fractions.columns = ["endothelial_stromal", "glial", "neuronal"]
    effects = getattr(cts, method)(
        real("MurphyGSE88890.rda"), phenotype="age", fractions=fractions.iloc[::-1], classic=True
    )
    both = joined(effects, pd.read_csv(data / f"expected/{method}_murphy_age.csv"))
    np.testing.assert_allclose(both["t"], both["t_r"], atol=1e-4)
    np.testing.assert_allclose(both[["se", "p", "fdr"]], both[["se_r", "p_r", "fdr_r"]], rtol=1e-4)


def test_rheumatoid_arthritis_agrees_with_r_and_is_not_clipped(data, mirrored, tmp_path):
    ra = read_r(mirrored("RA_100samples.RData"))["RA_100samples"]
    cohort = cts.ingest(ra["Y_raw"], to=tmp_path / "ra.zarr", samples=ra["Pheno"].rename(columns={"gender": "g"}))
    effects = cts.celldmc(
        cohort, phenotype="disease", covariates="g", age_model="linear", fractions=ra["Prop"], classic=True
    )
    both = joined(effects, pd.read_csv(data / "expected/celldmc_ra_disease.csv"))
    np.testing.assert_allclose(both["t"], both["t_r"], atol=1e-4)
    np.testing.assert_allclose(both["estimate"], both["t_r"] * both["se_r"], atol=1e-5)
    assert (both["estimate"].abs() > 1).sum() == 9
    assert effects.attrs["contrast"] == "1 vs 0"


def test_missing_values_and_a_missing_plate_agree_with_statsmodels(truth):
    cohort = truth.isel(cpg=slice(12)).assign_coords(plate=("sample", np.arange(80) % 4 + 1))
    lost = np.random.default_rng(0).random((12, 80)) < 0.1
    lost[2] |= cohort["plate"].values == 1
    lost[3] |= cohort["plate"].values == 3
    cohort["beta"] = cohort["beta"].where(~lost)
    options = {"phenotype": "diagnosis", "covariates": ["sex", "plate"], "fractions": cohort, "classic": True}
    by_type, overall = cts.celldmc(cohort, **options), cts.ewas(cohort, **options)
    for row in range(12):
        table = frame(cohort, row).dropna().assign(x=lambda t: (t["diagnosis"] == "case") * 1.0)
        base = "y ~ neuronal + glial + age + sex + C(plate)"
        null = smf.ols(base, table).fit()
        full = smf.ols(f"{base} + {' + '.join(f'{name}:x' for name in TYPES)}", table).fit()
        np.testing.assert_allclose(by_type["t"][row], full.tvalues[[f"{name}:x" for name in TYPES]], rtol=1e-6)
        np.testing.assert_allclose(by_type["joint_p"][row], full.compare_f_test(null)[1], rtol=1e-6)
        assert (by_type["df"][row], by_type["n"][row]) == (full.df_resid, len(table))
        np.testing.assert_allclose(overall["p"][row], smf.ols(f"{base} + x", table).fit().pvalues["x"], rtol=1e-6)


def test_planted_effects_are_found_in_their_own_cell_type():
    cohort = cts.simulate(3000, 400, seed=4)
    effects = cts.celldmc(cohort, phenotype="age", covariates="diagnosis", fractions=cohort)
    hit, planted = (effects["fdr"] < 0.05).values, cohort["age_effect"].values
    assert hit[planted != 0].mean() > 0.9
    assert (planted[hit] == 0).mean() < 0.12
    assert np.median(effects["estimate"].values[planted != 0] / planted[planted != 0]) == pytest.approx(1, abs=0.05)


def test_the_detectable_effect_is_found_four_times_in_five():
    cohort = cts.simulate(4000, 120, dmct_share=0).compute()
    null = cts.celldmc(cohort, phenotype="age", fractions=cohort)
    assert stats.kstest(null["p"].values[:, 1], "uniform").pvalue > 0.01
    size = null["detectable"].sel(cell_type="glial")
    cohort["beta"] += size * cohort["fraction"].sel(cell_type="glial", drop=True) * cohort["age"]
    found = cts.celldmc(cohort, phenotype="age", fractions=cohort.drop_vars("beta"))["p"].values[:, 1] < 0.05 / 4000
    assert found.mean() == pytest.approx(0.8, abs=0.04)


def test_untested_cpgs_do_not_count_towards_the_fdr(truth):
    spoilt = truth.copy(deep=True)
    spoilt["beta"][:100] = 0.5
    spoilt["beta"][100:200, 4:] = np.nan
    effects = cts.celldmc(spoilt, phenotype="age", fractions=truth)
    assert effects["fdr"][:200].isnull().all()
    rest = cts.celldmc(truth.isel(cpg=slice(200, None)), phenotype="age", fractions=truth)
    np.testing.assert_allclose(effects["fdr"][200:], rest["fdr"], rtol=1e-9)
    assert any("200 CpGs" in note for note in effects.attrs["provenance"]["notes"])


def test_the_coding_of_covariates_and_fractions_changes_nothing(truth):
    bmi = np.random.default_rng(0).normal(25, 4, 80)
    site = np.resize(["a", "b", "c"], 80)
    one = truth.assign_coords(bmi=("sample", bmi), clinic=("sample", site))
    other = truth.assign_coords(
        bmi=("sample", 1e9 - 1e3 * bmi),
        clinic=("sample", pd.Series(site).map({"a": 30, "b": 7, "c": 12})),
        sex=("sample", np.where(truth["sex"] == "male", 1, 2)),
    )
    percent = truth["fraction"].to_pandas() * np.linspace(93, 104, 80)[:, None]
    first = cts.celldmc(one, phenotype="diagnosis", covariates="sex,bmi,clinic", fractions=truth)
    second = cts.celldmc(
        other, phenotype="DIAGNOSIS", covariates="clinic,BMI,sex", categorical="clinic", fractions=percent
    )
    np.testing.assert_allclose(first["t"], second["t"], atol=1e-7)


@pytest.mark.parametrize(
    ("samples", "age_model", "df"),
    [(99, None, 96), (100, None, 94), (100, "linear", 97), (100, "none", 98), (60, "spline", 54)],
)
def test_age_is_a_covariate_by_the_rule(samples, age_model, df):
    assert cts.ewas(cts.simulate(20, samples), phenotype="diagnosis", age_model=age_model, classic=True)["df"][0] == df


def test_each_group_is_analysed_as_it_would_be_alone(truth):
    grouped = cts.celldmc(truth, phenotype="age", fractions=truth, by="sex", where="age>=25")
    assert list(grouped["cohort"].values) == ["female", "male"]
    for sex in ("female", "male"):
        alone = truth.isel(sample=((truth["sex"] == sex) & (truth["age"] >= 25)).values)
        expected = cts.celldmc(alone, phenotype="age", fractions=truth)
        xr.testing.assert_allclose(grouped.sel(cohort=sex, drop=True), expected)


def test_excluded_probes_are_left_out_before_the_fdr(truth, tmp_path):
    cohort = truth.assign_coords(chromosome=("cpg", np.resize(["1", "X", "7", "Y", "2"], 600)))
    (tmp_path / "bad.txt").write_text("cg00000000\ncg00000002\ncg99999999\n")
    effects = cts.ewas(cohort, phenotype="age", exclude=["sex", tmp_path / "bad.txt"])
    kept = cohort.isel(cpg=~cohort["chromosome"].isin(["X", "Y"]).values).isel(cpg=slice(2, None))
    xr.testing.assert_allclose(effects, cts.ewas(kept, phenotype="age"))


def test_sex_probes_come_from_the_450k_annotation_and_unknown_probes_are_refused(data, truth):
    cohort = truth.isel(cpg=slice(3)).assign_coords(cpg=["cg00000029", "cg00050873", "cg00000108"])
    assert list(cts.ewas(cohort, phenotype="age", exclude="sex")["cpg"].values) == ["cg00000029", "cg00000108"]
    with pytest.raises(cts.InputError, match=r"chromosome of .* is not known"):
        cts.ewas(truth, phenotype="age", exclude="sex")


def test_effects_hold_nothing_about_single_samples(truth):
    effects = cts.celldmc(truth, phenotype="diagnosis", fractions=truth, covariates="sex")
    assert "sample" not in effects.dims
    assert "S1_00" not in repr(effects.attrs)
    assert (effects.attrs["covariates"], effects.attrs["panel"]) == (["sex", "age"], TYPES)
