"""An analysis that is defined in this one file has a command, a place in plans, saved results and a section."""

from typing import Annotated

import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.core import registry
from ctsdask.core.options import Cohort, Option, Quiet, Scheduler, Where, Workers
from ctsdask.core.provenance import provenance
from ctsdask.core.registry import Gives, Takes, analysis
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.samples import select
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.scores import scores_of


def levels_section(section, entries):
    for entry in entries:
        section.findings.append(f"The highest level in {entry.cohort} is {entry.load()['level'].max().item():.3f}.")
    section.methods.append("Each sample's β was averaged.")


@pytest.fixture
def toy(monkeypatch):
    registry.analyses()
    monkeypatch.setattr(registry, "_declared", dict(registry._declared))

    @analysis(takes=Takes.COHORT, gives=Gives.DATASET, cites=("On averages",), chapter="Toys", display=levels_section)
    def levels(
        cohort: Cohort,
        *,
        average: Annotated[str, Option("How to average.", choices=("mean", "median"))] = "mean",
        where: Where = None,
        scheduler: Scheduler = None,
        workers: Workers = None,
        quiet: Quiet = False,
    ):
        """Average each sample's β."""
        selection = select(cohort, where)
        chosen = cohort.isel(sample=selection.chosen)
        inputs = cohort_inputs(cohort, selection.sheet, selection.columns)
        about = Description(name="levels", provenance=provenance("levels", {"where": selection.where}, inputs))
        return scores_of(chosen, about, {"level": ("sample", chosen["beta"].to_pandas().agg(average).values)}, {})

    return levels


@pytest.fixture
def medians(truth):
    return truth["beta"].median("cpg").to_series()[truth["age"].values > 50]


def test_it_has_a_docstring_and_checks_its_choices(toy, truth):
    assert 'average\n    How to average. By default mean. One of ``"mean"`` and ``"median"``.' in toy.__doc__
    with pytest.raises(cts.InputError, match="Did you mean 'median'"):
        toy(truth, average="medain")
    assert toy(truth, average=None).identical(toy(truth))


def test_it_has_a_command_whose_result_is_in_the_store_and_its_report(toy, command, store, medians, tmp_path):
    assert "Average each sample's β." in command("--help").output
    assert "--average [mean|median]" in command("levels", "--help").output
    printed = command("levels", store, "--average", "MEDIAN", "--where", "age>50", "--out", tmp_path / "levels.csv")
    assert f"is {medians.max():.3f}.\nSaved as levels." in printed.output
    assert pd.read_csv(tmp_path / "levels.csv")["level"].tolist() == pytest.approx(medians.tolist(), abs=1e-5)

    saved = cts.open_result(store, "levels")
    assert saved["level"].values == pytest.approx(medians.values)
    assert describe(saved).parameters == {"average": "median", "where": ["age>50"]}

    command("report", store, "--no-check", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Toys", f"is {medians.max():.3f}.", "β was averaged", "On averages"))


def test_it_is_a_step_of_a_plan(toy, store, medians, tmp_path):
    plan = tmp_path / "study.toml"
    plan.write_text(f'[cohorts.a]\npath = "{store.name}"\n[analyses.levels]\naverage = "median"\nwhere = "age>50"\n')
    assert cts.run_study(plan).result("levels", "a")["level"].values == pytest.approx(medians.values)
    assert f"in a is {medians.max():.3f}." in (tmp_path / "study-results/report.html").read_text(encoding="utf-8")

    plan.write_text(plan.read_text().replace("median", "mode"))
    with pytest.raises(cts.InputError, match=r"levels\.average: There is no average 'mode'"):
        cts.run_study(plan)


def test_a_parameter_must_be_declared():
    with pytest.raises(TypeError, match="'top' is not declared"):

        @analysis(takes=Takes.COHORT, gives=Gives.DATASET)
        def undeclared(cohort: Cohort, *, top: int = 3): ...
