"""Scores of other traits, the transform of age, the error by cohort, and which samples were trained on."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import ctsdask as cts
from ctsdask.inputs.seen import seen_by
from ctsdask.methods.training.accuracy import Truth
from ctsdask.methods.training.target import Target
from ctsdask.methods.training.tuning import NoSkill


def cohort(seed, samples=120, **options):
    made = cts.simulate(500, samples, seed=seed, dmct_share=0.15, age_noise=2, **options).compute()
    dose = 10 * (made["diagnosis"].values == "case") + np.random.default_rng(seed).normal(25, 2, samples)
    return made.assign_coords(dose=("sample", dose)).assign_attrs(cohort=f"c{seed}")


A, B, C = cohort(1), cohort(2, 60), cohort(3, 60)


def scores(data, clock, **options):
    return cts.predict(data, clocks=clock, **options)["score"].values[:, 0]


@pytest.mark.parametrize("kind", ["semi-intrinsic", "intrinsic"])
@pytest.mark.parametrize("features", ["dmct", "dmc", "all"])
def test_a_score_of_two_levels_or_of_a_number_predicts_in_another_cohort(features, kind):
    options = {"features": features, "kind": kind, "fractions": A, "folds": 4}
    options |= {"cell_type": "glial"} if features == "dmct" else {}
    disease, dose = (cts.train(A, target=target, **options) for target in ("Diagnosis", "dose"))
    assert (disease.is_age, disease.target, disease.unit) == (False, "diagnosis", "points (control 0, case 1)")
    assert min(disease.accuracy["auc"], roc_auc_score(B["diagnosis"] == "case", scores(B, disease, fractions=B))) > 0.95
    assert min(dose.accuracy["r"], np.corrcoef(B["dose"], scores(B, dose, fractions=B))[0, 1]) > 0.7
    assert ("age" in dose.provenance["parameters"]["covariates"]) == (features != "all")
    if features == "dmct":
        planted = A["disease_effect"].sel(cell_type="glial", cpg=disease.cpgs).values != 0
        assert np.abs(disease.weights)[planted].sum() > 0.8 * np.abs(disease.weights).sum()


def test_the_cpgs_of_a_score_are_chosen_with_age_in_the_model():
    older = A.assign_coords(x=("sample", A["age"].values + np.random.default_rng(0).normal(0, 10, 120)))
    with pytest.raises(cts.InputError, match="There is no x-DMC at FDR"):
        cts.train(older, target="x", features="dmc")
    assert cts.train(older, target="x", features="dmc", age_model="none").accuracy["r"] > 0.7
    hits = cts.ewas(A, phenotype="diagnosis", classic=True)["fdr"] < 0.05
    assert cts.train(A, target="diagnosis", features="dmc").provenance["selection"]["hits"][-1] == hits.sum()


def test_the_baseline_scores_low_also_in_a_selection_cohort_that_spells_it_otherwise():
    judge = B.assign_coords(diagnosis=("sample", [name.upper() for name in B["diagnosis"].values]))
    clock = cts.train(A, target="diagnosis", baseline="case", features="dmc", top=3, select_on=judge)
    assert clock.accuracy["auc"] == pytest.approx(roc_auc_score(B["diagnosis"] == "control", scores(B, clock)))
    assert clock.accuracy["auc"] > 0.8


def test_the_auc_compares_only_samples_of_one_group():
    random = np.random.default_rng(0)
    groups = np.repeat([1, 2], [30, 50])
    y = (random.random(80) < 0.3 * groups) * 1.0
    x = (y + random.normal(size=80) + 5 * groups).round()
    each = [(roc_auc_score(y[own], x[own]), y[own].sum() * (1 - y[own]).sum()) for own in (groups == 1, groups == 2)]
    truth = Truth(Target("y", "1", "0"), y, np.zeros(80), groups, np.arange(80))
    assert truth.measures(x)["auc"] == pytest.approx(np.average([a for a, _ in each], weights=[w for _, w in each]))


@pytest.mark.parametrize("design", ["unbalanced", "donors", "cohorts"])
def test_a_shuffled_target_gives_no_score(design):
    """Copies of a donor in other folds, or the cohorts' technical difference, would each show great skill."""
    data, shares = A, np.full(120, 0.15)
    if design == "donors":
        data = A.isel(sample=np.arange(120) % 40).assign_coords(sample=A["sample"].values)
        data, shares = data.assign_coords(donor=("sample", np.arange(120) % 40)), np.full(40, 0.4)
    if design == "cohorts":
        data, shares = cts.combine(B, C.assign(beta=C["beta"] * 0.8)), np.repeat([0.15, 0.85], 60)
    given = 0
    for seed in range(10):
        x = np.resize(np.random.default_rng(seed).random(len(shares)) < shares, 120)
        try:
            cts.train(data.assign_coords(x=("sample", x)), target="x", features="all", folds=4)
            given += 1
        except NoSkill:
            pass
    assert given <= 1


def test_a_log_linear_clock_is_the_fit_to_transformed_age_and_answers_in_years():
    def childhood(data):
        fitted = (data["age"].values - 70) / 20
        return data.assign_coords(age=("sample", np.where(fitted < 0, 21 * np.exp(fitted) - 1, 21 * fitted + 20)))

    clock, plain = cts.train(childhood(A), features="dmc", transform="log-linear"), cts.train(A, features="dmc")
    assert clock.cpgs == plain.cpgs
    np.testing.assert_allclose(np.multiply(clock.weights, 20), plain.weights, atol=0.01)
    error = cts.predict(B, clocks=clock)["dnam_age"][:, 0] - childhood(B)["age"]
    assert np.sqrt((error**2).mean()) == pytest.approx(clock.accuracy["rmse"], rel=0.4)
    assert clock.accuracy["rmse"] < 0.7 * cts.train(childhood(A), features="dmc").accuracy["rmse"]


def test_each_held_out_cohort_has_the_error_of_a_clock_trained_without_it(tmp_path, command):
    members = [A, B, C.assign(beta=C["beta"] + 0.01)]
    stores = [str(tmp_path / each.cohort) for each in members]
    for each, store in zip(members, stores, strict=True):
        cts.ingest(each, to=store, name=each.cohort)
    files = [
        f"--{flag}={tmp_path / name}" for flag, name in [("out", "a.json"), ("out-folds", "a.csv"), ("plot", "a.png")]
    ]
    printed = command("train", *stores, "--features=all", "--folds=cohort", *files).output
    assert "in each held-out cohort" in printed
    table, clock = pd.read_csv(tmp_path / "a.csv", index_col=0), cts.load_clock(tmp_path / "a.json")
    others = cts.combine(members[:2])
    fit = cts.ClockRegressor(penalty=clock.accuracy["lambda"]).fit(others["beta"].values.T, others["age"].values)
    error = fit.predict(members[2]["beta"].values.T) - C["age"].values
    assert table["samples"].to_dict() == {"c1": 120, "c2": 60, "c3": 60}
    assert list(table.loc["c3", ["rmse", "bias"]]) == pytest.approx(
        [np.sqrt((error**2).mean()), error.mean()], abs=0.01
    )
    bars = cts.plots.tuning_curve(clock).axes[1].patches
    assert [bar.get_width() for bar in bars] == pytest.approx(list(table["rmse"]), rel=1e-4)


def test_an_intrinsic_clock_centres_a_held_out_cohort_as_predict_does():
    shifted = C.assign(beta=C["beta"] + 0.05 * np.sign(C["age_effect"].sum("cell_type")))
    clock = cts.train([A, B, shifted], features="all", kind="intrinsic", folds="cohort")
    assert clock.accuracy["folds"][2]["bias"] == pytest.approx(
        np.r_[A["age"], B["age"]].mean() - C["age"].mean().item()
    )


def test_folds_that_are_people_are_not_named_in_the_clock_file():
    data = A.assign_coords(donor=("sample", [f"person{number % 20}" for number in range(120)]))
    clock = cts.train(data, features="dmc", folds="donor")
    assert clock.accuracy["folds"] == []
    assert "person" not in clock.to_json()


def test_training_samples_are_known_one_by_one_to_those_who_have_the_store(tmp_path):
    stored, other = (cts.ingest(each, to=tmp_path / each.cohort) for each in (A, B))
    male = stored["sex"].values == "male"
    cts.train([stored.isel(sample=slice(100)), other], features="dmc", where="sex=male").save(tmp_path / "a.json")
    clock, used = cts.load_clock(tmp_path / "a.json"), male & (np.arange(120) < 100)
    np.testing.assert_array_equal(seen_by(clock, stored), used)
    np.testing.assert_array_equal(seen_by(clock, stored.isel(sample=slice(None, 50, -1))), used[:50:-1])
    np.testing.assert_array_equal(seen_by(clock, cts.combine(stored, other)), np.r_[used, B["sex"] == "male"])
    assert not cts.predict(stored, clocks=clock, where="sex=female").attrs["trained_here"]
    assert cts.predict(stored, clocks=clock).attrs["trained_samples"] == {clock.name: list(A["sample"].values[used])}

    # With the ids and the sheet but not β, or without the store, the whole cohort counts.
    assert seen_by(clock, A.assign(beta=A["beta"] * 0.99).assign_attrs(cohort_id=stored.cohort_id)).all()
    part = stored.isel(sample=slice(100, None)).compute()
    shutil.rmtree(tmp_path / "c1")
    assert seen_by(clock, part).all()
    sealed = json.loads(clock.to_json())["provenance"]["trained_on"]["sealed_samples"]
    assert np.packbits(used).tobytes().hex() not in sealed.values()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (A, {"target": "bmi"}, "no sample sheet column 'bmi'"),
        (A, {"target": "dose", "transform": "log-linear"}, "is for ages"),
        (A, {"age_model": "none"}, "goes with --target"),
        (A.assign_coords(age=A["age"] - 30), {"transform": "log-linear"}, "ages above -1"),
        (A.assign_coords(x=("sample", list("abc") * 40)), {"target": "x"}, "has 3 levels"),
        (A.assign_coords(x=("sample", np.arange(120) < 4)), {"target": "x"}, "in only 4 of the people"),
        (A, {"target": "dose", "select_on": B.drop_vars("dose")}, "selection cohort: There is no sample sheet"),
        ([A.assign_coords(x=A["age"] * 0), B.assign_coords(x=B["age"] * 0 + 1)], {"target": "x"}, "cohort"),
    ],
)
def test_a_bad_target_gets_a_clear_error(data, options, message):
    with pytest.raises(cts.InputError, match=message):
        cts.train(data, **{"features": "all"} | options)
