import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ctsdask as cts
from ctsdask.store.arrays import StoredArray


def ran(study):
    steps = study.steps.query("status in ('ran', 'will run')")
    return set(zip(steps["analysis"], steps["cohort"], strict=True))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def by_hand(folder, name, **options):
    cohort = cts.ingest(folder / f"{name}.parquet", samples=folder / f"{name}.csv", to=folder / f"{name}.zarr")
    fractions = cts.deconvolve(cohort, reference=folder / "types.csv")
    return cts.celldmc(cohort, phenotype="diagnosis", fractions=fractions, **options)


def test_a_plan_gives_what_the_functions_give_with_each_cohorts_own_words_and_filter(planned, tmp_path):
    words = """columns = { diagnosis = "State" }
levels.diagnosis = { case = [2], control = 1 }
where = "age>30"
"""
    plan = planned("a", "b", more=words)
    expected = cts.meta([by_hand(tmp_path, "a"), by_hand(tmp_path, "b", where="age>30")])
    sheet = pd.read_csv(tmp_path / "b.csv")
    sheet.assign(state=sheet.pop("diagnosis").map({"case": 2, "control": 1})).to_csv(tmp_path / "b.csv", index=False)
    pooled = cts.run_study(plan).result("pooled-disease")
    np.testing.assert_allclose(pooled["p"], expected["p"], rtol=1e-9)
    assert pooled.attrs["contrast"] == "case vs control"
    assert cts.open_study(tmp_path / "study-results").result("disease", "b")["n"][0] == (sheet["age"] > 30).sum()


def test_cohorts_trained_together_keep_their_own_filters_and_stores_are_left_alone(planned, tmp_path):
    planned("a", "b")
    cohorts = [
        cts.ingest(tmp_path / f"{n}.parquet", samples=tmp_path / f"{n}.csv", to=tmp_path / f"{n}.zarr") for n in "ab"
    ]
    (tmp_path / "own.toml").write_text("""
cohorts.a = { path = "a.zarr", where = "sex=male" }
cohorts.b = { path = "b.zarr" }
analyses.fractions = { run = "deconvolve", reference = "types.csv" }
analyses.clock = { run = "train", features = "dmc", fractions = "fractions", folds = 3 }
""")
    assert cts.run_study(tmp_path / "own.toml").result("clock").provenance["trained_on"]["samples"] == 90
    assert not any(cts.info(cohort.attrs["store"])["results"] for cohort in cohorts)


def test_only_what_has_changed_is_run_again(planned, tmp_path, monkeypatch):
    plan = planned("a", "b", clock=True)
    dry = cts.run_study(plan, dry_run=True)
    assert not (tmp_path / "study-results").exists()
    assert ran(cts.run_study(plan)) == ran(dry)

    with monkeypatch.context() as patch:
        patch.setattr(StoredArray, "take", lambda self, rows: pytest.fail(f"read {self.key}"))
        (tmp_path / "b.parquet").touch()
        (tmp_path / "a.parquet").rename(tmp_path / "gone")
        assert not ran(cts.run_study(plan))
    (tmp_path / "gone").rename(tmp_path / "a.parquet")

    plan = planned("a", "b", "c", clock=True)
    own = {(analysis, "c") for analysis in ("ingest", "check", "fractions", "disease", "older")}
    assert ran(cts.run_study(plan, dry_run=True)) == ran(cts.run_study(plan)) == own | {("pooled-disease", "pooled")}
    edit(plan, "folds = 3", "folds = 4")
    assert ran(cts.run_study(plan)) == {("clock", "pooled"), ("older", "b"), ("older", "c")}
    edit(tmp_path / "c.csv", ",case", ",control")
    cts.remove(tmp_path / "study-results/results/b.zarr", "older")
    assert ran(cts.run_study(plan)) == own | {("pooled-disease", "pooled"), ("older", "b")}


def test_a_failing_cohort_stops_only_what_needs_it_and_is_never_left_out_of_a_pool(planned, tmp_path, command):
    cts.run_study(planned("a", "b"))
    plan = planned("a", "b", "c", "d")
    intact = (tmp_path / "c.parquet").read_bytes()
    (tmp_path / "c.parquet").write_bytes(intact[:2000])
    message = command("run", plan, code=1).stderr
    assert "- ingest (c): " in message
    study = cts.open_study(tmp_path / "study-results")
    assert study.result("disease", "d")["n"][0] == 60
    with pytest.raises(cts.InputError, match=r"needs disease \(c\)"):
        study.result("pooled-disease")
    assert not cts.info(tmp_path / "study-results/results/pooled.zarr")["results"]
    assert "This report is incomplete" in (tmp_path / "study-results/report.html").read_text()
    (tmp_path / "c.parquet").write_bytes(intact)
    assert cts.run_study(plan).result("pooled-disease").sizes["cohort"] == 4


def test_all_mistakes_are_listed_together_before_any_work(planned, tmp_path, command):
    plan = planned("a", "b", clock=True, more='tisue = "brain"\nwhere = "sex=mail"\n[cohorts.c]\npath = "a.parqet"\n')
    for old, new in [
        ('phenotype = "diagnosis"', 'phenotype = "diagnosys"\ncovariate = "sex"\nage-model = "spine"'),
        ('fractions = "fractions"', 'fractions = "fraction"'),
        ('of = "disease"', 'of = "desease"'),
        ('run = "associate"', 'run = "associate"\ncohorts = "valdation"'),
        ('features = "dmc"\nfolds = 3', "alpha = true"),
        ('clocks = "clock"', 'clocks = ["clock", "hanum"]\n[analyses.x]\nrun = "ewass"'),
    ]:
        edit(plan, old, new)
    message = command("run", plan, code=1).stderr
    for nearest in "tissue male a.parquet diagnosis covariates spline fractions disease validation hannum ewas".split():  # noqa: SIM905
        assert f"Did you mean {nearest!r}" in message
    assert "It needs 'features'" in message
    assert "alpha: It takes a number" in message
    assert not (tmp_path / "study-results").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[cohorts.a\n", "not valid TOML"),
        ("title = 3", "There are none"),
        ('[cohorts."../up"]\npath = "a.parquet"', "A name is"),
        ('cohorts.a = "a.parquet"', "table of its own"),
        ('to = "."\ncohorts.a.path = "a.parquet"', "holds other files"),
        ('cohorts.a.path = "a.parquet"\nanalyses.predict = {clocks = "hannum", scheduler = "x"}', "no such option"),
    ],
)
def test_a_faulty_plan_gets_a_clear_error(planned, text, message):
    (plan := planned("a")).write_text(text)
    with pytest.raises(cts.InputError, match=message):
        cts.run_study(plan)


def test_a_site_sends_only_summaries_and_they_pool_as_its_data_would(planned, tmp_path, command):
    expected = cts.run_study(planned("a", "b"), to=tmp_path / "whole").result("pooled-disease")
    plan = planned("a", "b", more='summaries = "received"\n')
    with pytest.raises(cts.StudyError, match=r"no file .*disease\.b\.parquet"):
        cts.run_study(plan)

    (site := tmp_path / "site").mkdir()
    for name in ("b.parquet", "b.csv", "types.csv", "study.toml"):
        (shutil.move if name[:2] == "b." else shutil.copy)(tmp_path / name, site)
    assert "disease.b.parquet" in command("run", site / "study.toml", "--site", "b").stdout
    (sent,) = (site / "study-results/send").iterdir()
    assert b"S98_00" not in sent.read_bytes()
    shutil.copytree(sent.parent, tmp_path / "received")
    np.testing.assert_allclose(cts.run_study(plan).result("pooled-disease")["p"], expected["p"], rtol=1e-9)


def test_a_site_sends_the_column_that_the_plan_groups_by(planned, tmp_path):
    plan = planned("a", "b")
    plan.write_text(plan.read_text().replace('of = "disease"', 'of = "disease"\nsubgroups = "Array"'))
    for name, array in (("a", "450K"), ("b", "EPIC")):
        pd.read_csv(sheet := tmp_path / f"{name}.csv").assign(array=array, ward="secret").to_csv(sheet, index=False)
        cts.run_study(plan, site=name, to=tmp_path / name)
    sent = [tmp_path / f"{name}/send/disease.{name}.parquet" for name in "ab"]
    assert b"secret" not in sent[0].read_bytes()
    assert cts.meta(sent, subgroups="array")["cohort_subgroup"].values.tolist() == ["450K", "EPIC"]


def test_a_run_killed_again_and_again_ends_as_one_that_was_not(planned, tmp_path):
    plan, random = planned("a", "b", "c", clock=True), np.random.default_rng(0)
    calm, output = cts.run_study(plan, to=tmp_path / "calm"), tmp_path / "study-results"
    for files in np.sort(random.integers(1, sum(1 for _ in (tmp_path / "calm").rglob("*")) - 1, 4)):
        with subprocess.Popen([sys.executable, "-m", "ctsdask", "run", plan, "--quiet"]) as process:
            while process.poll() is None and sum(len(d) + len(f) for _, d, f in os.walk(output)) < files:
                time.sleep(0.002)
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL)
    resumed = cts.run_study(plan)
    assert resumed.result("clock").weights == calm.result("clock").weights
    for result in [("pooled-disease",), ("older", "c"), ("fractions", "b")]:
        xr.testing.assert_equal(resumed.result(*result), calm.result(*result))
