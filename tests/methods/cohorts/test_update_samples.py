import numpy as np
import pandas as pd
import pytest

import ctsdask as cts


def test_a_correction_changes_only_its_cells_and_makes_results_stale(store, truth):
    cts.save(cts.ewas(cts.open_cohort(store), phenotype="age"), store)
    before = {path: path.stat().st_mtime_ns for path in (store / "beta").rglob("*")}
    ids = truth.sample.values[[3, 1]]
    cohort = cts.update_samples(store, pd.DataFrame({"ID": ids, "Age (yrs)": [33, None], "Sex": "F", "bmi": [20, 30]}))
    age = truth.age.values.copy()
    age[[3, 1]] = 33, np.nan
    np.testing.assert_array_equal(cohort.age, age)
    np.testing.assert_array_equal(cohort.bmi[:5], [np.nan, 30, np.nan, 20, np.nan])
    assert list(cohort.sex.values) == [("female" if at in (1, 3) else sex) for at, sex in enumerate(truth.sex.values)]
    assert list(cohort.diagnosis.values) == list(truth.diagnosis.values)
    assert before == {path: path.stat().st_mtime_ns for path in (store / "beta").rglob("*")}
    assert cts.info(store)["results"][0]["stale"]


def test_an_exported_sheet_changes_nothing(store, truth, tmp_path):
    more = {"cell_type": "T", "dose": np.linspace(0, 1, 80), "smoker": np.arange(80) > 9, "chip": "0012"}
    more["drawn"] = pd.date_range("2020-01-05", periods=80)
    cohort = cts.update_samples(store, pd.DataFrame(more, truth.sample.values))
    cts.export(cohort, tmp_path / "sheet.csv", samples=True)
    revisions = sorted(store.rglob("*.parquet"))
    assert cts.update_samples(store, tmp_path / "sheet.csv").identical(cohort)
    assert sorted(store.rglob("*.parquet")) == revisions


def test_sex_codes_can_be_named_later(store, truth):
    cts.update_samples(store, pd.DataFrame({"sex": np.where(truth.sex == "male", 1, 2)}, truth.sample.values))
    assert list(cts.update_samples(store, sex_codes="1=male,2=female").sex.values) == list(truth.sex.values)


def test_a_sheet_of_other_samples_changes_nothing(store):
    before = cts.info(store)
    with pytest.raises(cts.InputError, match="has the sample ids"):
        cts.update_samples(store, pd.DataFrame({"id": ["x"], "age": [1]}))
    assert cts.info(store) == before
