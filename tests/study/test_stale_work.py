"""A study's folder holds what its plan gives now, and all that the user put there."""

import json
import shutil

import pandas as pd
import pytest

import ctsdask as cts
from ctsdask.study import execution
from tests.study.test_runs import edit, ran


def made(folder):
    """Its tables, clocks and summaries, and its stores' results."""
    files = {path.name for part in ("tables", "clocks", "send") for path in folder.glob(f"{part}/*")}
    stores = folder.glob("results/*.zarr")
    return files | {f"{each['name']} in {store.stem}" for store in stores for each in cts.info(store)["results"]}


@pytest.fixture
def done(planned, tmp_path):
    """The plan of a study that has been run, and its folder."""
    cts.run_study(plan := planned("a", "b", clock=True))
    return plan, tmp_path / "study-results"


def test_a_step_that_now_fails_leaves_nothing_of_its_own_or_of_those_that_need_it(done):
    plan, folder = done
    before = made(folder)
    edit(plan, "folds = 3", "folds = 99")
    edit(plan, 'phenotype = "diagnosis"', 'phenotype = "diagnosis"\nwhere = "diagnosis=case"')
    with pytest.raises(cts.StudyError, match="3 steps failed"):
        cts.run_study(plan)
    assert made(folder) == {name for name in before if name.startswith("fractions")}
    with pytest.raises(cts.InputError, match="no saved effects"):
        cts.meta(sorted(folder.glob("results/[ab].zarr")), result="disease")


def test_renamed_and_deleted_steps_and_cohorts_leave_what_a_new_folder_would_hold(planned, tmp_path):
    cts.run_study(planned("a", "b", "c", clock=True))
    plan, folder = planned("a", "b"), tmp_path / "study-results"
    plan.write_text(plan.read_text().replace('disease"', 'illness"').replace("disease]", "illness]"))
    before = made(folder)
    cts.run_study(plan, dry_run=True)
    assert made(folder) == before
    assert {analysis for analysis, _ in ran(cts.run_study(plan))} == {"illness", "pooled-illness"}
    cts.run_study(plan, to=tmp_path / "new")
    assert made(folder) == made(tmp_path / "new")
    assert not (folder / "results/c.zarr").exists()
    assert cts.verify(folder / "cohorts/c.zarr")  # Its matrix may be gone.


def test_a_run_that_is_stopped_leaves_no_result_of_the_plan_before(done, monkeypatch):
    def stop(*given):
        raise KeyboardInterrupt

    plan, folder = done
    before = made(folder)
    edit(plan, 'phenotype = "diagnosis"', 'phenotype = "sex"')
    monkeypatch.setattr(execution.Execution, "_analyse", stop)
    with pytest.raises(KeyboardInterrupt):
        cts.run_study(plan)
    assert before - made(folder) == {name for name in before if "disease" in name} != set()


def test_a_users_files_and_results_in_the_folder_stay(done):
    plan, folder = done
    cts.export(result := cts.open_study(folder).result("disease", "a"), folder / "tables/mine.csv")
    cts.save(result, folder / "results/a.zarr", name="mine")
    (folder / "clocks/mine.json").write_text("mine")
    (folder / "tables/new.a.csv").write_text("mine")
    plan.write_text(
        plan.read_text().split("[analyses")[0] + '[analyses.new]\nrun = "deconvolve"\nreference = "types.csv"'
    )
    with pytest.raises(cts.StudyError, match=r"new\.a\.csv, but this study did not write it"):
        cts.run_study(plan)
    assert made(folder) == {"mine.csv", "mine in a", "mine.json", "new.a.csv", "new.b.csv", "new in b"}
    assert (folder / "tables/new.a.csv").read_text() == "mine"
    edit(plan, 'role = "training"', 'where = "age>30"')
    with pytest.raises(cts.StudyError, match="holds 'mine'"):
        cts.run_study(plan)
    assert cts.open_result(folder / "results/a.zarr", "mine")


def test_a_clock_stays_if_the_plan_now_reads_its_file(done):
    plan, folder = done
    edit(plan, '[analyses.clock]\nrun = "train"\ncohorts = "training"\nfeatures = "dmc"\nfolds = 3', "")
    edit(plan, 'clocks = "clock"', 'clocks = "study-results/clocks/clock.json"\ncohorts = "b"')
    assert ("older", "b") in ran(cts.run_study(plan))
    assert (folder / "clocks/clock.json").exists()


@pytest.mark.parametrize("place", ["cohorts/c.zarr", "cohorts/b.zarr", "results/c.zarr"])
def test_a_users_store_is_not_replaced(planned, truth, tmp_path, place):
    cts.run_study(planned("a", "b"))
    shutil.rmtree(store := tmp_path / "study-results" / place, ignore_errors=True)
    own = cts.ingest(truth, to=store).attrs["cohort_id"]
    with pytest.raises(cts.StudyError, match=r"(?i)move it"):
        cts.run_study(planned("a", "b", "c"))
    assert cts.info(store)["id"] == own


def test_what_a_user_added_to_an_ingested_cohort_is_not_lost_to_a_new_ingest(planned, tmp_path, command):
    cts.run_study(plan := planned("a", "b"))
    a, b = (tmp_path / f"study-results/cohorts/{name}.zarr" for name in "ab")
    command("ewas", a, "--phenotype", "age")
    cts.update_samples(b, pd.read_csv(tmp_path / "b.csv")[["sample"]].assign(bmi=25))
    for name in "ab":
        edit(tmp_path / f"{name}.csv", ",case", ",control")
    message = command("run", plan, code=1).stderr
    assert "holds 'ewas-age'" in message
    assert "sheet has been corrected" in message
    for store in (a, b):
        cts.remove(store)
    assert {("ingest", "a"), ("ingest", "b")} < ran(cts.run_study(plan))


def test_whatever_is_damaged_is_made_again(done):
    plan, folder = done
    (disease,) = folder.glob("results/a.zarr/results/*/se/c/0/0")
    older = cts.open_study(folder).result("older").attrs["saved"]["id"]
    for files, again in [
        ([disease], {("disease", "a")}),
        ([folder / f"results/b.zarr/results/{older}/zarr.json"], {("older", "b")}),
        ([folder / "tables/fractions.b.csv"], {("fractions", "b")}),
        ([folder / "clocks/clock.json"], {("clock", "pooled")}),
        ([folder / "results/pooled.zarr/zarr.json"], {("pooled-disease", "pooled")}),
        (folder.glob("results/a.zarr/tables/samples/*"), {("fractions", "a"), ("disease", "a")}),
        ([folder / "report.html"], set()),
        ([folder / "study.json"], set()),
        (folder.glob("state/**/*.json"), set()),
    ]:
        for file in files:
            file.write_bytes(file.read_bytes()[:-40])
        assert ran(cts.run_study(plan)) == again
        assert (folder / "report.html").read_text().rstrip().endswith("</html>")
    assert all(map(cts.verify, folder.glob("*/*.zarr")))


@pytest.mark.parametrize("content", ["", "[]", "[" * 100_000])
def test_with_all_its_records_damaged_a_study_keeps_its_stores_and_runs_again(planned, tmp_path, content):
    first, folder = ran(cts.run_study(plan := planned("a", "b"))), tmp_path / "study-results"
    for file in [folder / "study.json", *folder.glob("state/**/*.json")]:
        file.write_text(content)
    with pytest.raises(cts.DamageError, match="plan again"):
        cts.open_study(folder)
    assert ran(cts.run_study(plan)) == first - {("ingest", "a"), ("ingest", "b")}


def test_a_copied_folder_is_up_to_date_and_a_changed_record_is_not_believed(done, tmp_path):
    plan, folder = done
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy)
    state = json.loads((copy / "state/disease/a.json").read_text())
    (copy / "state/disease/a.json").write_text(json.dumps(state | {"summary": "wrong"}))
    study = cts.run_study(plan, to=copy)
    assert not ran(study)
    assert "wrong" not in study.steps["summary"].tolist()


def test_a_site_keeps_no_summary_that_its_plan_no_longer_gives(planned, tmp_path):
    plan, send = planned("a", "b"), tmp_path / "study-results/send"
    for site in "ab":
        cts.run_study(plan, site=site)
    assert {path.name for path in send.iterdir()} == {"disease.a.parquet", "disease.b.parquet"}
    plan.write_text(plan.read_text().replace('disease"', 'illness"').replace("disease]", "illness]"))
    cts.run_study(plan, site="b")
    assert {path.name for path in send.iterdir()} == {"illness.b.parquet"}
    edit(plan, 'phenotype = "diagnosis"', 'phenotype = "diagnosis"\nwhere = "diagnosis=case"')
    with pytest.raises(cts.StudyError):
        cts.run_study(plan, site="b")
    assert not any(send.iterdir())


def test_a_refusal_to_share_fails_the_run_and_leaves_no_older_summary(planned, tmp_path, command, monkeypatch):
    def refuse(*given, **options):
        raise cts.InputError("It rests on too few people.")

    cts.run_study(plan := planned("a", "b"), site="b")
    monkeypatch.setattr("ctsdask.methods.pooling.share.share", refuse)
    assert "- sharing disease (b): It rests on too few people." in command("run", plan, "--site", "b", code=1).stderr
    assert not any((tmp_path / "study-results/send").iterdir())
    assert cts.open_study(tmp_path / "study-results").result("disease")["n"][0] == 60


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "[" * 200 + "]" * 200,
        "a." * 50_000 + "b = 1",
        "[" + "a." * 900 + "b]",
    ],
    ids=["lists", "fewer lists", "key", "table"],
)
def test_a_deeply_nested_plan_gets_a_clear_error(tmp_path, command, text):
    (plan := tmp_path / "study.toml").write_text(text)
    assert "over 100 deep" in command("run", plan, code=1).stderr


def test_cohorts_that_are_trained_together_can_be_the_folds(planned):
    plan = planned(
        "a", "b", "c", more='[analyses.clock]\nrun = "train"\nfeatures = "dmc"\nfolds = "cohort"\ndonor = "None"\n'
    )
    assert cts.run_study(plan).result("clock").provenance["parameters"]["folds"] == "cohort"
    edit(plan, 'folds = "cohort"', 'folds = "cohort"\ncohorts = "a"')
    with pytest.raises(cts.InputError, match="no sample sheet column 'cohort'"):
        cts.run_study(plan)
