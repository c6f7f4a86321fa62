import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from scipy import stats

import ctsdask as cts
from ctsdask.kinds.clock_steps import Standardise


def scores(table, *clocks):
    """Ages as ``predict`` gives them, from a table with a column for each clock."""
    sheet = {name: ("sample", column.to_numpy()) for name, column in table.drop(columns=list(clocks)).items()}
    about = {"unit": "years", "target": "age", "relative": False}
    coords = {"sample": table.index.astype(str), "clock": list(clocks), **sheet}
    coords |= {name: ("clock", [value] * len(clocks)) for name, value in about.items()}
    return xr.Dataset({"dnam_age": (("sample", "clock"), table[list(clocks)].to_numpy())}, coords)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    age, case = random.uniform(20, 90, 90), np.arange(90) % 3 == 0
    columns = {"age": age, "group": np.where(case, "case", "control"), "sex": random.choice(["female", "male"], 90)}
    columns |= {name: 8 + 0.8 * age + 3 * case + random.normal(0, 4, 90) for name in ("hannum", "other")}
    columns |= {
        name: slope * age + random.normal(0, 9, 90) for name, slope in (("naive", -1), ("spent", 0.2), ("pb", 0.1))
    }
    share = random.uniform(0.2, 0.6, 90)
    return pd.DataFrame(columns).assign(f1=share, f2=1 - share)


@pytest.fixture(scope="module")
def ages(table):
    return scores(table, "hannum", "other")


@pytest.fixture(scope="module")
def parkinsons(real, data):
    cohort = real("GSE111629_horvath_clock_beta_values.csv", samples=data / "sheets/GSE111629_samples.csv")
    return cohort.assign_coords(old=cohort["age"] > 75)


def test_each_measure_is_what_its_formula_says(table, ages):
    options = {"controls": "group=control", "fractions": ["f1", "f2"], "covariates": "sex"}
    result = cts.accel(ages, measure="residual,delta,control,ieaa", **options)
    line = smf.ols("hannum ~ age", table.query("group == 'control'")).fit()
    expected = [
        smf.ols("hannum ~ age + sex", table).fit().resid,
        table["hannum"] - table["age"],
        table["hannum"] - line.predict(table),
        smf.ols("hannum ~ age + sex + f1", table).fit().resid,
    ]
    np.testing.assert_allclose(result["acceleration"].sel(clock="hannum").T, expected, atol=1e-9)
    assert result["formula"].values[3] == "residual of DNAm age on age + sex + the fractions of f1, f2"
    assert list(cts.to_table(result))[:4] == ["sample", "clock", "measure", "acceleration"]


def test_eeaa_is_the_residual_of_klemera_and_doubals_mean(table, ages):
    fits = {name: smf.ols(f"{name} ~ age", table).fit() for name in ("hannum", "naive", "spent", "pb")}
    top = sum((table[name] - f.params["Intercept"]) * f.params["age"] / f.scale for name, f in fits.items())
    combined = table.assign(bio=top / sum(f.params["age"] ** 2 / f.scale for f in fits.values()))
    result = cts.accel(ages, measure="eeaa", immune="naive,spent,pb")
    np.testing.assert_allclose(result["acceleration"][:, 0, 0], smf.ols("bio ~ age", combined).fit().resid, atol=1e-9)
    assert result["acceleration"].sel(clock="other").isnull().all()
    tested = cts.associate(result, phenotype="group").sel(clock="hannum-eeaa")
    assert -tested["t"] == pytest.approx(
        smf.ols("bio ~ group + age + sex", combined).fit(cov_type="HC2").tvalues.iloc[1]
    )


def test_a_mean_is_tested_against_zero_only_where_that_has_a_meaning(table, ages):
    (mean, _) = cts.accel(ages, measure="residual,delta").attrs["means"]
    assert (mean["measure"], mean["n"]) == ("delta", 90)
    assert mean["p"] == pytest.approx(stats.ttest_1samp(table["hannum"] - table["age"], 0).pvalue)


def test_a_cohort_without_controls_is_tested_with_the_error_of_the_others_line():
    random, p = np.random.default_rng(1), []

    def cohort(size, youngest):
        age = random.uniform(youngest, youngest + 30, size)
        return scores(pd.DataFrame({"age": age, "c": 10 + 0.7 * age + random.normal(0, 4, size)}), "c")

    for _ in range(150):
        p.append(cts.accel(cohort(80, 50), controls=cohort(15, 35)).attrs["means"][0]["p"])
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_controls_can_be_chosen_in_another_store(command, store, tmp_path):
    cts.ingest(cts.simulate(600, 40, seed=2, dmct_share=0.05), to=tmp_path / "other.zarr")
    cts.Clock(name="c", cpgs=["cg00000003", "cg00000009"], weights=[80, 40]).save(tmp_path / "c.json")
    options = ["--clocks", tmp_path / "c.json", "--controls", tmp_path / "other.zarr", "--controls", "sex=male"]
    assert "(other, sex=male)" in command("accel", store, *options, "--out", tmp_path / "a.csv").output
    theirs, ours = (
        cts.predict(cts.open_cohort(path), clocks=tmp_path / "c.json").to_dataframe()
        for path in (tmp_path / "other.zarr", store)
    )
    line = smf.ols("dnam_age ~ age", theirs.query("sex == 'male'")).fit()
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["acceleration"], ours["dnam_age"] - line.predict(ours))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"relative": ("clock", [True, True])}, {"measure": "delta"}, "relative to its cohort"),
        ({"unit": ("clock", ["years", "kilobases"])}, {"measure": "delta", "clocks": "hannum,other"}, "'other'"),
        ({}, {"measure": "control"}, "needs --controls"),
        ({}, {"measure": "ieaa"}, "needs --fractions"),
        ({}, {"controls": "age>89.9"}, "5 or more controls"),
        ({"age": ("sample", np.full(90, np.nan))}, {}, "needs each sample's age"),
    ],
)
def test_a_measure_without_a_meaning_is_refused(ages, change, options, message):
    with pytest.raises(cts.InputError, match=message):
        cts.accel(ages.assign_coords(change), **options)


def test_an_association_is_one_model_with_age_and_one_fdr(table, ages):
    result = cts.associate(ages, phenotype="group", fractions=["f1", "f2"], by="sex", classic=True)
    fits = [
        smf.ols(f"{clock} ~ I(group == 'case') + age + f1", part).fit()
        for _, part in table.groupby("sex")
        for clock in ("hannum", "other")
    ]
    p = [fit.pvalues.iloc[1] for fit in fits]
    np.testing.assert_allclose(result["estimate"].values.ravel(), [fit.params.iloc[1] for fit in fits])
    np.testing.assert_allclose(result["fdr"].values.ravel(), stats.false_discovery_control(p))


def test_measures_that_give_the_same_test_count_once(ages):
    accelerations = cts.accel(ages, measure="delta,residual,control", controls="group=control")
    xr.testing.assert_allclose(cts.associate(accelerations, phenotype="group"), cts.associate(ages, phenotype="group"))


def test_without_clocks_the_fractions_are_tested(truth):
    result = cts.associate(truth, phenotype="age", fractions=truth, covariates="sex")
    table = truth["fraction"].sel(cell_type="neuronal").to_dataframe()
    assert result["t"].sel(cell_type="neuronal") == pytest.approx(
        smf.ols("fraction ~ age + sex", table).fit(cov_type="HC2").tvalues["age"]
    )
    assert result.attrs["outcome"] == "fraction"


def test_a_phenotype_that_only_tracks_age_is_rarely_a_hit_when_the_clock_slows():
    random, found = np.random.default_rng(0), {None: [], "linear": []}
    names = [f"c{number}" for number in range(200)]
    for _ in range(25):
        age = random.uniform(20, 95, 400)
        dnam = (np.minimum(age, 60) + 0.6 * np.maximum(age - 60, 0))[:, None] + random.normal(0, 3, (400, 200))
        table = pd.DataFrame(dnam, columns=names).assign(age=age, ill=age + random.normal(0, 5, 400) > 75)
        for model, p in found.items():
            p.extend(cts.associate(scores(table, *names), phenotype="ill", age_model=model)["p"].values)
    assert np.mean(np.array(found[None]) < 0.05) < 0.07
    assert np.mean(np.array(found["linear"]) < 0.05) > 0.9


def test_el_khourys_false_association_goes_when_age_is_in_the_model(parkinsons):
    result = cts.diagnose(parkinsons, clocks="horvath2013", phenotype="old", age_model="linear", classic=True).squeeze(
        "clock"
    )
    assert result["slope"] == pytest.approx(0.832, abs=5e-4)
    assert result["p"].sel(model="without age") == pytest.approx(2.0e-7, abs=0.05e-7)
    assert result["p"].sel(model="with age") == pytest.approx(0.20, abs=0.005)
    assert cts.associate(parkinsons, clocks="horvath2013", phenotype="old")["p"] > 0.05


def test_horvaths_normalisation_agrees_with_his_script(real, data):
    expected = pd.read_csv(data / "expected/clocks_horvath55.csv", index_col="sample")["normalised"]
    ages = cts.predict(real("MethylationDataExample55.rda"), clocks="hannum,horvath2013", normalise=True)
    error = ages["dnam_age"].sel(clock="horvath2013").to_series() - expected
    assert error.abs().max() < 1.5
    assert np.sqrt((error**2).mean(skipna=False)) < 0.6


def test_diagnostics_find_what_was_planted(tmp_path):
    random = np.random.default_rng(0)
    age = np.linspace(20, 89, 60)
    means = [0.1 + 0.008 * age, 0.9 - 0.002 * age, 0.04 + 0 * age, 0.3 + 0.001 * age]
    beta = pd.DataFrame(
        means + random.normal(0, 0.005, (4, 60)), [f"cg0{n}" for n in range(4)], [f"S{n}" for n in range(60)]
    )
    age[[0, 59]] = age[[59, 0]]
    cohort = xr.Dataset({"beta": xr.DataArray(beta, dims=("cpg", "sample"))}, {"age": ("sample", age)})
    plain = cts.Clock(name="plain", cpgs=[*beta.index], weights=[110, -5, -5, -5])
    relative = plain.model_copy(update={"name": "relative", "input": Standardise(), "weights": [18, -1, -0.1, -0.1]})
    result = cts.diagnose(cohort, clocks=[plain, relative], probes=["cg01"])

    one, dnam = result.sel(clock="plain"), plain.weights @ beta.to_numpy()
    line, error = stats.linregress(age, dnam), dnam - age
    expected = {"slope": line.slope, "r": line.rvalue, "rmse": np.sqrt(np.mean(error**2)), "listed_share": 0.25}
    expected |= {"median_error": np.median(abs(error)), "upper_limit": error.mean() + 1.96 * error.std(ddof=1)}
    assert {name: one[name].item() for name in expected} == pytest.approx(expected)
    assert one["band_bias"].sel(age_band="40 to 49") == pytest.approx(error[age // 10 == 4].mean())
    np.testing.assert_allclose(one["influence"], np.abs(plain.weights) / stats.variation(beta, axis=1, ddof=1))
    assert one["saturated"].values.tolist() == [False, False, True, False]
    assert one["discordant"].values[[0, 1, 3]].tolist() == [False, False, True]
    assert list(result["sample"].values[one["far"]]) == ["S0", "S59"]
    assert result[["rmse", "median_error", "bias"]].sel(clock="relative").to_dataarray().isnull().all()
    left = cts.accel(cohort, clocks=[plain, relative])["acceleration"].squeeze("measure")
    np.testing.assert_allclose(result["correlation"], np.corrcoef(left.T))


def test_diagnose_saves_its_result_and_draws_it(command, store, tmp_path):
    cts.Clock(name="$c^{", cpgs=["cg00000003", "cg00000009"], weights=[80, 40]).save(tmp_path / "c.json")
    options = ["--clocks", tmp_path / "c.json", "--phenotype", "diagnosis", "--figures", tmp_path / "figures"]
    assert "without age" in command("diagnose", store, *options).output
    assert {"bland_altman.png", "confounding.png", "cpgs.csv"} <= {p.name for p in (tmp_path / "figures").iterdir()}
    saved = cts.open_result(store, "diagnose").compute()
    fresh = cts.diagnose(cts.open_cohort(store), clocks=tmp_path / "c.json", phenotype="diagnosis")
    for name, array in fresh.items():
        np.testing.assert_array_equal(saved[name], array)


@pytest.mark.parametrize("stored", [True, False])
def test_adjusted_beta_is_lazy_and_is_the_residuals_plus_the_mean(stored, truth, store, command, tmp_path):
    cohort = cts.open_cohort(store) if stored else truth.where(truth["beta"] < 0.9).chunk(cpg=50, sample=7)
    adjusted = cts.adjust(cohort, fractions=truth, where="age>30")
    assert adjusted["beta"].chunks is not None
    f = truth["fraction"].sel(sample=adjusted["sample"]).values
    for cpg in truth["cpg"].values[::97]:
        y = cohort["beta"].sel(cpg=cpg, sample=adjusted["sample"]).values.astype(float)
        known = np.isfinite(y)
        expected = y - f @ np.linalg.lstsq(f[known], y[known])[0] + y[known].mean()
        np.testing.assert_allclose(adjusted["beta"].sel(cpg=cpg), expected, atol=1e-6)
    if stored:
        cts.save(truth[["fraction"]], store, name="f")
        command("export", store, "beta", "--fractions", "f", "--where", "age>30", "--out", tmp_path / "b.parquet")
        np.testing.assert_array_equal(pd.read_parquet(tmp_path / "b.parquet").iloc[:, 1:], adjusted["beta"])
