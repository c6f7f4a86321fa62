from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.catalog.references import load_reference
from ctsdask.methods.training import matrix
from ctsdask.methods.training.splitting import assign_folds


def cohort(seed, samples=100, **options):
    return cts.simulate(500, samples, seed=seed, dmct_share=0.2, age_noise=2, **options).compute()


A, B = cohort(1), cohort(2, 60)
GLIAL = {"features": "dmct", "cell_type": "Glial", "fractions": A}


def ages(data, clock, **options):
    return cts.predict(data, clocks=clock, **options)["dnam_age"].isel(clock=0, drop=True)


def test_a_cell_type_clock_weighs_that_types_dmcts_and_predicts_in_another_cohort(tmp_path):
    cts.train(A, **GLIAL).save(tmp_path / "glial.json")
    clock = cts.load_clock(tmp_path / "glial.json")
    planted = A["age_effect"].sel(cell_type="glial", cpg=clock.cpgs).values != 0
    assert np.abs(clock.weights)[planted].sum() > 0.8 * np.abs(clock.weights).sum()
    assert np.corrcoef(ages(B, clock), B["age"])[0, 1] > 0.8
    assert (clock.accuracy["kind"], clock.accuracy["method"]) == ("tuning error", "nested 10-fold cross-validation")
    np.testing.assert_allclose(clock.fill, A["beta"].sel(cpg=clock.cpgs).mean("sample"), rtol=1e-5)


def test_an_intrinsic_clock_scores_one_new_sample_with_fractions_of_its_own():
    tissue = {"cell_types": load_reference("blood6").profiles}
    training, other = cohort(1, 150, **tissue), cohort(2, 30, **tissue)
    first, second, third = load_reference("blood6").profiles.columns[:3]
    fractions = cts.deconvolve(training, reference="blood6", merge=f"x={first}+{second}")
    options = {"fractions": fractions, "merge": f"y=x+{third}", "covariates": "sex,diagnosis"}
    clock = cts.train(training, features="dmc", kind="intrinsic", **options)
    assert clock.input.fractions.merge == {"y": [first, second, third]}
    assert clock.input.covariates == []  # or no effect of the diagnosis could ever be found with it
    together = ages(other, clock, scale="training")
    assert ages(other.isel(sample=[7]), clock, scale="training").item() == pytest.approx(together[7].item())
    assert np.corrcoef(together, other["age"])[0, 1] > 0.85


def test_with_all_cpgs_covariates_are_regressed_out_of_intrinsic_inputs():
    clock = cts.train(A, features="all", kind="intrinsic", fractions=A, covariates="sex")
    assert (clock.input.covariates, clock.input.training) == (["sex"], None)
    by_sex = ages(B, clock, fractions=B).groupby(B["sex"]).mean()
    np.testing.assert_allclose(by_sex, A["age"].mean())


@pytest.mark.parametrize("kind", ["semi-intrinsic", "intrinsic"])
def test_a_selection_cohort_chooses_the_lambda_of_its_least_error(kind):
    judge = B.isel(cpg=slice(100, None))
    clock = cts.train(A, **GLIAL, kind=kind, select_on=judge, select_fractions=B, select_where="sex=male")
    error = ages(judge, clock, fractions=B, where="sex=male") - judge["age"]
    assert np.sqrt((error**2).mean()) == pytest.approx(min(clock.accuracy["path"]["rmse"]))
    assert clock.accuracy["samples"] == 30
    assert set(clock.cpgs) <= set(judge.indexes["cpg"])


def test_several_stores_are_combined_with_the_fractions_saved_in_each(tmp_path):
    shifted = B.assign(beta=B["beta"] * 0.9).isel(cpg=slice(50, None))
    for name, each in {"a": A, "b": shifted}.items():
        cts.ingest(each, to=tmp_path / name, tissue="brain")
        cts.save(each[["fraction"]], tmp_path / name, name="truth")
    clock = cts.train([tmp_path / "a", tmp_path / "b"], **GLIAL | {"fractions": "truth"}, kind="intrinsic")
    data = clock.provenance["trained_on"]
    assert [each["cohort_id"] for each in data["cohorts"]] == [cts.open_cohort(tmp_path / n).cohort_id for n in "ab"]
    assert (data["cpgs"], data["samples"], clock.tissues) == (450, 160, ["brain"])
    assert clock.provenance["parameters"]["covariates"] == ["cohort"]
    assert clock.accuracy["r"] > 0.8
    with pytest.raises(cts.InputError, match=r"selection cohort.*has training samples"):
        cts.train([tmp_path / "a", tmp_path / "b"], features="all", select_on=tmp_path / "b")


def test_only_cpgs_in_every_restriction_are_used(tmp_path):
    cpgs = A.indexes["cpg"]
    (tmp_path / "array.txt").write_text("\n".join(cpgs[::2] + "_TC21"))
    lists = [tmp_path / "array.txt", B.isel(cpg=slice(300)), *cpgs[100:]]
    clock = cts.train(A, features="all", restrict_to=lists, exclude=cpgs[[100]])
    assert clock.provenance["trained_on"]["cpgs"] == 99
    assert set(clock.cpgs) <= set(cpgs[102:300:2])


def test_a_clock_file_holds_nothing_of_single_samples(store, truth):
    data = cts.open_cohort(store).assign_coords(donor=("sample", [f"person{n // 2}" for n in range(80)]))
    fractions = truth["fraction"].to_pandas().copy()
    fractions.iloc[5] *= 3  # which a note names
    clock = cts.train(data, features="dmc", kind="intrinsic", fractions=fractions, where="donor!=person1")
    for private in ("S1_", "person", str(store.parent)):
        assert private not in clock.to_json()
    assert clock.training_ages == (20, 90)


def test_folds_span_the_ages_and_keep_a_donor_together():
    random = np.random.default_rng(0)
    age = np.repeat(random.uniform(20, 90, 100), 2)
    sheet = pd.DataFrame({"donor": [*np.repeat(np.arange(90), 2), *[None] * 20]}, [f"s{n}" for n in range(200)])
    fold = assign_folds(sheet, age, 10, "donor", seed=1)
    assert (fold[:180:2] == fold[1:180:2]).all()
    assert np.ptp(pd.Series(age).groupby(fold).mean()) < 8
    assert (fold != assign_folds(sheet, age, 10, "donor", seed=2)).any()
    with pytest.raises(cts.InputError, match="puts donor 0 in several folds"):
        assign_folds(sheet.assign(plate=np.arange(200) % 4), age, "plate", "donor", seed=0)


def test_the_clock_depends_on_neither_order_nor_blocks_nor_scheduler(cluster, monkeypatch):
    data, random = cohort(1, missing=0.05), np.random.default_rng(0)
    options = {"features": "dmc", "top": 450, "kind": "intrinsic", "fractions": data, "folds": 3}
    monkeypatch.setattr("ctsdask.methods.training.path._CANDIDATES", 200)
    expected = ages(B, cts.train(data, **options, workers=1), fractions=B)
    shuffled = data.isel(cpg=random.permutation(500), sample=random.permutation(100)).chunk(cpg=190)
    monkeypatch.setattr(matrix, "HELD_BYTES", 0)
    for run in ({"workers": 3}, {"scheduler": cluster}):
        np.testing.assert_allclose(ages(B, cts.train(shuffled, **options, **run), fractions=B), expected, atol=2e-3)


def test_calls_from_several_threads_agree_and_the_fingerprint_follows_the_work():
    changes = [
        {},
        {},
        {"seed": 1},
        {"alpha": 1},
        {"top": 9},
        {"where": "age>22"},
        {"restrict_to": A.cpg[1:].to_index()},
    ]
    with ThreadPoolExecutor(4) as pool:
        clocks = list(pool.map(lambda change: cts.train(A, **GLIAL, **change), changes))
    assert (clocks[0].name, clocks[0].weights) == (clocks[1].name, clocks[1].weights)
    assert len({clock.provenance["fingerprint"] for clock in clocks}) == len(changes) - 1


def test_murphy_has_too_few_dmcts_and_top_trains_anyway(real):
    murphy = real("MurphyGSE88890.rda", tissue="brain")
    options = {"features": "dmct", "cell_type": "neuronal", "fractions": "hibed3"}
    with pytest.raises(cts.InputError, match=r"(?s)no age-DMCT of 'neuronal'.*the folds have.*More power.*--top"):
        cts.train(murphy, **options)
    assert cts.train(murphy, **options, top=200).provenance["selection"]["used"] == 200


def test_a_fold_without_a_dmct_is_reported_with_the_counts():
    planted = A["age_effect"].sel(cell_type="glial").values != 0
    fdr = (
        cts.celldmc(A.isel(cpg=planted), phenotype="age", fractions=A, classic=True)["fdr"]
        .sel(cell_type="glial")
        .min()
        .item()
    )
    with pytest.raises(cts.InputError, match=r"in \d+ of the 10 folds: of \d+ CpGs tested, \d+ pass with all"):
        cts.train(A.isel(cpg=planted), **GLIAL, fdr=fdr * 1.01)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (A, {"features": "dmct"}, "needs --fractions"),
        (A, {"features": "dmct", "fractions": A}, "needs --cell-type: one of 'neuronal'"),
        (A, GLIAL | {"cell_type": "glia"}, "Did you mean 'glial'"),
        (A, {"cell_type": "glial"}, "goes with --features dmct"),
        (A, {"top": 5}, "go with --features dmct or dmc"),
        (A, {"features": "dmc", "fdr": 5}, "--fdr must be"),
        (A, {"alpha": float("nan")}, "--alpha must be"),
        (A, {"folds": 1}, "--folds must be"),
        (A, {"folds": "age"}, "folds need from 2"),
        (A, {"restrict_to": "epik"}, "--restrict-to must be"),
        (A, {"restrict_to": "cg99999999"}, "None of the 500 CpGs"),
        (A, {"select_where": "sex=male"}, "Give --select-on"),
        (A, {"select_on": B.drop_vars("age")}, "In the selection cohort: There is no sample sheet column 'age'"),
        (A, {"select_on": B, "kind": "intrinsic", "fractions": A}, "selection cohort: Its cell fractions are needed"),
        (A.drop_vars("age"), {}, "no column 'age'"),
        (A.assign_coords(age=A["sex"]), {}, "must hold numbers"),
        (A.isel(sample=slice(8)), {}, "8 samples are too few"),
        (A.assign(beta=A["beta"] * 0), {}, "No CpG can be used"),
        (A.assign(beta=A["beta"] * 0), {"features": "dmc"}, "can be tested"),
        (A["beta"], {}, "Expected a cohort"),
        ([], {}, "no cohorts"),
    ],
)
def test_bad_input_gets_a_clear_error(data, options, message):
    with pytest.raises(cts.InputError, match=message):
        cts.train(data, **{"features": "all"} | options)
