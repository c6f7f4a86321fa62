"""What a plan checks, of its own columns and in its cohorts."""

from inspect import signature

import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.core.registry import analyses
from ctsdask.study import sheets
from ctsdask.study.plan import CohortEntry


def checks(study):
    return {step["cohort"]: step["findings"] for step in study.manifest["steps"] if "findings" in step}


def findings(study, cohort):
    return {each["check"]: each for each in checks(study)[cohort]}


def test_the_check_is_of_the_cohorts_own_samples_and_of_what_the_plan_uses_on_it(planned, tmp_path):
    predict = '[analyses.ages]\nrun = "predict"\nclocks = "hannum"\ncohorts = "a"\n'
    plan = planned("a", "b", more=f'tissue = "brain"\nwhere = "sex=male,female"\n{predict}')
    for name in "ab":
        sheet = pd.read_csv(tmp_path / f"{name}.csv")
        sheet.assign(sex=sheet["sex"].mask(sheet.index < 3)).to_csv(tmp_path / f"{name}.csv", index=False)
    study = cts.run_study(plan)
    assert "3 samples with no sex" in str(checks(study)["a"])
    assert "with no sex" not in str(checks(study)["b"])
    assert "hannum" in findings(study, "a")["clocks"]["message"]
    assert "clocks" not in findings(study, "b")
    assert "markers of types" in findings(study, "b")["reference"]["message"]
    assert not any(word in str(checks(study)).casefold() for word in ("horvath", "hibed"))


@pytest.mark.parametrize("option", ["donor", "batches"])
def test_none_is_no_column(option):
    def lacking(value):
        return list(sheets.lacking(pd.DataFrame({"plate": [1]}), analyses()["ewas"], {option: value}, [], False))

    assert [lacking(value) for value in ("none", "None", ["none"], "plate")] == [[]] * 4
    assert "Did you mean 'plate'" in lacking("plat")[0]


def test_a_plan_names_a_worksheet_and_follows_a_change_to_another(planned, tmp_path):
    plan = planned("a", "b")
    sheet = pd.read_csv(tmp_path / "b.csv")
    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        sheet.to_excel(book, sheet_name="Old", index=False)
        sheet.assign(age=sheet["age"] + 1).to_excel(book, sheet_name="New", index=False)
    for before, name, older in (("b.csv", "Old", 0), ("b.xlsx#Old", "New", 1)):
        plan.write_text(plan.read_text().replace(before, f"b.xlsx#{name}"))
        ages = cts.run_study(plan).result("fractions", "b")["age"]
        assert ages.values == pytest.approx(sheet["age"].to_numpy() + older)


def test_a_cohort_takes_each_option_of_ingest_that_says_how_to_read_files():
    others = {"source", "to", "name", "cpgs", "sample_ids", "scratch", "scheduler", "workers", "quiet"}
    assert signature(cts.ingest).parameters.keys() - others <= CohortEntry.model_fields.keys()
    assert CohortEntry(sample_columns="A").ingest_options().keys() <= signature(cts.ingest).parameters.keys()
