"""Plans know an analysis only by its declaration."""

import ast
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import pytest

import ctsdask as cts
from ctsdask.core import registry
from ctsdask.core.options import Cohort, Option, Quiet, Refers, Scheduler, Where, Workers
from ctsdask.core.provenance import provenance
from ctsdask.core.registry import Gives, Takes, analyses, analysis
from ctsdask.inputs.samples import matching
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.kinds.description import Description, make_result

PACKAGE = Path(cts.__file__).parent


def words(folder, kinds=(ast.Constant, ast.alias)):
    """The strings and imported names in a folder's source, by file."""
    for path in sorted((PACKAGE / folder).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, kinds):
                yield path.name, node.name if isinstance(node, ast.alias) else node.value


@pytest.mark.parametrize("folder", ["study", "cli"])
def test_the_source_names_no_analysis(folder):
    assert [(file, word) for file, word in words(folder) if word in analyses()] == []


def test_the_source_of_plans_names_no_option():
    plans_own = {"cohorts", "name", "where", "annotation", "result"}
    options = {name for each in analyses().values() for name in each.options} - plans_own
    strings = words("study", ast.Constant)  # An option is never imported by its name, but the module time is.
    assert [(file, word) for file, word in strings if word in options and file != "demos.py"] == []


@pytest.fixture
def outside(monkeypatch):
    """Two analyses from outside the package. Their options share names with ours, but mean other things."""
    analyses()
    monkeypatch.setattr(registry, "_declared", dict(registry._declared))

    @analysis(takes=Takes.COHORT, gives=Gives.DATASET)
    def spread(
        cohort: Cohort,
        *,
        trait: Annotated[str, Option("The column.", refers=Refers.COLUMN)],
        method: Annotated[str, Option("How to interpolate.", choices=("lower", "higher"))] = "lower",
        probes: Annotated[Iterable[float], Option("The quantiles.", many="list")] = (0.5,),
        where: Where = None,
        scheduler: Scheduler = None,
        workers: Workers = None,
        quiet: Quiet = False,
    ):
        """Quantiles of a column."""
        sheet = sample_sheet(cohort)
        found = sheet[trait][matching(sheet, where)[0]].quantile(list(probes), interpolation=method)
        about = Description(name="spread", provenance=provenance("spread", {"trait": trait}, {})).of(cohort)
        return make_result(about, {"value": ("quantile", found.to_numpy())}, {"quantile": list(map(str, probes))})

    @analysis(takes=Takes.COHORT, gives=Gives.DATASET)
    def everyone(cohort: Cohort, *, scheduler: Scheduler = None, workers: Workers = None, quiet: Quiet = False):
        """It has no option that chooses samples."""


def test_an_analysis_from_outside_runs_in_a_plan_and_is_in_its_report(outside, planned, tmp_path):
    step = '[analyses.oldest]\nrun = "spread"\ntrait = "age"\nmethod = "higher"\nprobes = [1]\n'
    plan = planned("a", "b", more=f'where = "age<50"\n{step}')
    study = cts.run_study(plan)
    ages = sample_sheet(cts.open_cohort(tmp_path / "study-results/cohorts/b.zarr"))["age"]
    assert study.result("oldest", "b")["value"].item() == ages[ages < 50].max() < ages.max()
    assert "oldest" in (tmp_path / "study-results/report.html").read_text()

    del registry._declared["spread"]
    assert cts.open_study(tmp_path / "study-results").result("oldest", "a").sizes == {"quantile": 1}
    cts.write_report(tmp_path / "study-results", tmp_path / "again.html")
    assert "oldest" in (tmp_path / "again.html").read_text()


def test_each_option_is_checked_by_its_own_declaration(outside, planned):
    step = '[analyses.spread]\ntrait = "aeg"\nmethod = "rpc"\nprobes = "sex"\n[analyses.everyone]\n'
    with pytest.raises(cts.InputError, match="4 mistakes") as error:
        cts.run_study(planned("a", more=f'where = "age<50"\n[cohorts.c]\npath = "a.parquet"\n{step}'))
    for mistake in (
        "Did you mean 'age'",
        "spread.method: There is no method 'rpc'. Choose from 'lower' and 'higher'",
        "spread.probes: It takes a list of numbers, not 'sex'",
        "everyone: It cannot choose samples, so it cannot keep to the 'where' of 'a'",
    ):
        assert mistake in str(error.value)


@pytest.mark.parametrize(
    ("step", "mistake"),
    [
        ('run = "train"\nfeatures = "DMCT"', "To train on DMCTs it needs 'cell_type'"),
        ('run = "train"\nfeatures = "all"\nseed = -1', "seed must be 0 or more"),
        ('run = "train"\nfeatures = "all"\nselect_on = "b"\nselect_where = "sex=mail"', "select_on, in 'b': .*'male'"),
        ('run = "ewas"\nphenotype = "age"\ncovariates = { a = "sex" }', "takes text in quotes or a list of texts"),
        ('run = "ewas"\nphenotype = "diagnosis"\nbaseline = "contrl"', "has no level 'contrl'"),
        ('run = "meta"\nof = "disease"\ncohorts = "a"', "only the cohort 'a', so there is nothing to pool"),
        ('run = "meta"\nof = "fractions"', "earlier analysis that runs celldmc or ewas or associate"),
        ('run = "validate"\nof = "disease"\nin = "b"', "one cohort or a pooled result, not 'a' and 'b'"),
        ('run = "enrich"\nquery = "hanum"', "query: .*Did you mean 'hannum'"),
    ],
)
def test_a_mistake_is_found_from_what_the_analysis_declares(planned, step, mistake):
    plan = planned("a", "b")
    plan.write_text(f"{plan.read_text()}\n[analyses.last]\n{step}\n")
    with pytest.raises(cts.InputError, match=mistake):
        cts.run_study(plan, dry_run=True)
