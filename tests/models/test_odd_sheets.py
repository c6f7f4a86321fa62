"""Sheets and options as users really give them."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

import ctsdask as cts
from ctsdask.kinds.clock_steps import Standardise


def with_columns(cohort, **columns):
    return cohort.assign_coords({name: ("sample", values) for name, values in columns.items()})


@pytest.fixture(scope="module")
def cohort(truth):
    return truth[["beta"]]


@pytest.fixture(scope="module")
def clock(cohort):
    return cts.Clock(name="own", intercept=30, cpgs=list(cohort.indexes["cpg"][:20]), weights=[2.0] * 20)


@pytest.fixture(scope="module")
def ages(cohort, clock):
    return cts.predict(cohort, clocks=clock)


def test_where_chooses_samples_by_id(cohort, clock, store, command):
    ids = list(cohort.indexes["sample"])
    assert list(cts.predict(cohort, clocks=clock, where=f"Sample={ids[3]},{ids[1]}")["sample"]) == [ids[1], ids[3]]
    assert "78 samples" in command("ewas", store, "--phenotype", "age", "--where", f"sample!={ids[0]},{ids[1]}").output


@pytest.mark.parametrize(("code", "low", "missing"), [(-999, 18, 1), (-9, 0, 1), (999, 18, 1), (-9, -12, 0)])
def test_a_code_for_not_known_is_missing_and_a_real_value_is_not(ages, code, low, missing):
    bmi = np.random.default_rng(0).uniform(low, 40, 80)
    bmi[:4] = code
    table = ages["dnam_age"].isel(clock=0).to_dataframe().assign(bmi=bmi)
    expected = smf.ols("dnam_age ~ bmi + age + sex", table[4 * missing :]).fit()
    found = cts.associate(with_columns(ages, bmi=bmi), phenotype="bmi")
    assert found["n"].item() == 80 - 4 * missing
    assert found["estimate"].item() == pytest.approx(expected.params["bmi"])


def test_an_intrinsic_clock_is_not_compared_between_groups_that_were_standardised_apart(cohort, clock):
    intrinsic = clock.model_copy(update={"name": "inner", "input": Standardise()})
    mixed = with_columns(cohort, Tissue=["cortex", "cerebellum"] * 40)
    with pytest.raises(cts.InputError, match="same mean in each Tissue"):
        cts.associate(mixed, clocks=intrinsic, phenotype="tissue")
    assert cts.associate(mixed, clocks=[intrinsic, clock], phenotype="tissue")["p"].isnull().values.tolist() == [1, 0]
    assert cts.associate(mixed, clocks=intrinsic, phenotype="diagnosis")["p"].notnull().all()


def test_a_dropped_covariate_is_not_said_to_be_adjusted_for(ages):
    found = cts.associate(with_columns(ages, site=["a"] * 80), phenotype="diagnosis", covariates="site,sex")
    assert found.attrs["covariates"] == ["sex", "age"]


def test_a_selected_clock_is_tested_as_in_the_whole(ages):
    one, whole = (cts.associate(each, phenotype="diagnosis") for each in (ages.sel(clock="own"), ages))
    assert one["p"].item() == whole["p"].item()


def test_options_that_do_not_fit_are_refused_with_a_remedy(cohort, ages):
    odd = with_columns(ages, weight=np.linspace(50, 90, 80))
    for call, message in [
        (lambda: cts.accel(ages, measure="delta", covariates="sex"), "no covariates in 'delta'"),
        (lambda: cts.accel(cohort, clocks="hannum"), "No sample has an acceleration"),
        (lambda: cts.diagnose(cohort, clocks="hannum"), "No sample has a DNAm age"),
        (lambda: cts.accel(odd, by="weight"), "make no groups"),
        (lambda: cts.associate(ages, phenotype="diagnosis", fractions="blood6"), "takes β"),
        (lambda: cts.plots.dnam_ages(cohort), "result of predict"),
    ]:
        with pytest.raises(cts.InputError, match=message):
            call()


def test_a_sheet_column_is_not_taken_for_a_diagnostic(ages):
    (axes,) = cts.plots.dnam_ages(with_columns(ages, far=np.linspace(0, 1, 80))).axes
    assert [len(points.get_offsets()) for points in axes.collections] == [80, 0]


def test_notes_call_out_a_training_cohort_and_list_unscored_clocks_once(store, caplog):
    stored = cts.open_cohort(store)
    cts.predict(stored, clocks=[cts.train(stored, features="all", folds=3), "all"])
    assert "was trained on samples of this cohort" in caplog.text
    assert caplog.text.count("No sample can be scored") == 1
    assert "no age for" not in caplog.text


def test_a_stored_combination_is_still_adjusted_for_its_cohorts(cohort, tmp_path):
    halves = {"a": cohort.isel(sample=slice(40)), "b": cohort.isel(sample=slice(40, None))}
    combined = cts.combine(halves)
    stored = cts.ingest(combined, to=tmp_path / "both.zarr")
    lazy, kept = (cts.ewas(each, phenotype="diagnosis") for each in (combined, stored))
    np.testing.assert_allclose(kept["t"], lazy["t"], atol=1e-4)
    assert kept.attrs["covariates"] == ["source_cohort", "sex", "age"]
    clock = cts.Clock(name="c", cpgs=["cg00000003", "cg00000009"], weights=[8, 4], input=Standardise())
    lazy, kept = (cts.accel(each, clocks=clock) for each in (combined, stored))
    for name in ("dnam_age", "acceleration"):
        np.testing.assert_allclose(kept[name], lazy[name], atol=1e-9)


def test_m_values_in_place_of_beta_are_refused_by_clocks_and_references(truth):
    logit = truth.assign(beta=np.log2((truth["beta"] + 0.01) / (1.01 - truth["beta"])))
    with pytest.raises(cts.InputError, match="Convert M-values"):
        cts.deconvolve(logit, reference=cts.true_reference(truth))
    with pytest.raises(cts.InputError, match="Convert M-values"):
        cts.predict(logit, clocks=cts.Clock(name="c", cpgs=truth["cpg"].values[:40].tolist(), weights=[1] * 40))


def test_a_cohort_column_that_restates_the_phenotype_is_no_covariate(ages):
    found = cts.associate(with_columns(ages, Cohort=ages["diagnosis"].values), phenotype="diagnosis")
    assert found.attrs["covariates"] == ["sex", "age"]
