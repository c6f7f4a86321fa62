"""Each fixture is what a release wrote from simulated data. It is never written again.

It has a study's folder with a clock, a summary file, and the store ``b.zarr`` with a result of each analysis.
``results.json`` has those results as they were before they were saved. The paths in it no longer exist.
"""

import json

import numpy as np
import pandas as pd
import pytest

import ctsdask as cts


@pytest.fixture(params=["0.2.0", "0.3.0"])
def released(unpacked, request):
    return unpacked(f"study-{request.param}.tar.gz")


def test_the_cohort_opens_whole_with_its_corrected_sheet(released):
    cohort, sheet = cts.open_cohort(released / "b.zarr"), pd.read_csv(released / "b-sheet.csv")
    np.testing.assert_array_equal(cohort["beta"], pd.read_csv(released / "b.csv", index_col=0).astype("float32"))
    assert all(cohort[name].values.tolist() == sheet[name].tolist() for name in sheet)
    np.testing.assert_array_equal(cohort["bmi"], np.arange(36) / 4 + 20)
    assert cohort["chromosome"].values.tolist() == ["1", "2"] * 60


def test_each_kind_of_result_opens_whole_and_is_exported_and_reported(released):
    store, expected = released / "b.zarr", json.loads((released / "results.json").read_text())
    assert cts.list_results(store)["state"].value_counts().to_dict() == {"current": 12, "superseded": 1}
    assert cts.verify(store)["results"] == 13
    for name, variables in expected.items():
        result = cts.open_result(store, name)
        for label, variable in variables.items():
            values = [None if pd.isna(value) else value for value in result[label].values.ravel().tolist()]
            assert {"dims": list(result[label].dims), "values": values} == variable, (name, label)
        cts.export(result, released / f"{name}.csv")
        assert len(pd.read_csv(released / f"{name}.csv"))
    cts.write_report(store, released / "report.html", check=False)
    page = (released / "report.html").read_text()
    assert all(name in page for name in expected)
    assert "This report is incomplete" not in page
    assert "It lacks some" not in page
    assert "Other results" not in page


def test_the_clock_gives_the_ages_that_it_gave(released):
    store = released / "b.zarr"
    ages = cts.predict(cts.open_cohort(store), clocks=released / "study/clocks/clock.json", fractions="deconvolve")
    np.testing.assert_allclose(ages["dnam_age"], cts.open_result(store, "predict")["dnam_age"], rtol=1e-6)


def test_the_summary_pools_as_its_result_does(released):
    a, b = cts.open_study(released / "study").result("ewas", "a"), cts.open_result(released / "b.zarr", "ewas")
    by_hand = np.average([a["estimate"], b["estimate"]], axis=0, weights=[a["se"] ** -2, b["se"] ** -2])
    pooled = cts.meta([a, released / "summary.parquet"], model="fixed", classic=True)
    np.testing.assert_allclose(pooled["estimate"], by_hand, rtol=1e-5)


def test_saved_effects_have_regions_and_pinpoint_says_what_they_lack(released):
    store = released / "b.zarr"
    assert cts.regions(store, result="ewas", gap=10**6, fdr=1).sizes["region"]
    with pytest.raises(cts.InputError, match="Run celldmc again"):
        cts.pinpoint(store, result="celldmc")


def test_a_summary_of_celldmc_without_correlations_pools_with_a_new_result(unpacked):
    folder = unpacked("study-0.3.0.tar.gz")
    cohort, old = cts.open_cohort(folder / "study/cohorts/a.zarr"), cts.open_result(folder / "b.zarr", "celldmc")
    new = cts.celldmc(cohort, phenotype="age", fractions=cts.deconvolve(cohort, reference=folder / "types.csv"))
    pooled = cts.meta([new, folder / "celldmc-summary.parquet"], model="fixed", classic=True)
    by_hand = np.average([new["estimate"], old["estimate"]], axis=0, weights=[new["se"] ** -2, old["se"] ** -2])
    np.testing.assert_allclose(pooled["estimate"], by_hand, rtol=1e-4)
    assert "joint_estimate" not in pooled


def test_the_study_opens_and_goes_on_with_an_edited_plan(released):
    study, plan = cts.open_study(folder := released / "study"), released / "study.toml"
    assert study.result("meta").sizes["cohort"] == 2
    assert any("Pooled over 2 cohorts" in line for line in cts.write_report(study, released / "report.html"))
    plan.write_text(plan.read_text().split("[analyses.clock]")[0].replace("analyses.fractions", "analyses.types"))
    (released / "b-sheet.csv").write_text((released / "b-sheet.csv").read_text().replace(",case", ",control", 1))
    assert cts.run_study(plan).steps.query("run == 'ingest'")["status"].tolist() == ["up to date", "ran"]
    assert sorted(path.name for part in ("clocks", "tables") for path in (folder / part).iterdir()) == [
        "ewas.a.csv",
        "ewas.b.csv",
        "meta.csv",
        "types.a.csv",
        "types.b.csv",
    ]
    assert [each["name"] for each in cts.info(folder / "results/a.zarr")["results"]] == ["ewas", "types"]


def test_a_store_is_removed_without_a_trace(released):
    cts.remove(released / "b.zarr")
    assert not (released / "b.zarr").exists()
