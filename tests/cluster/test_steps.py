"""Whole steps on real clusters: the client only directs, and nothing is published twice or in part."""

import os
import re
import shutil
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, get_task_stream

import ctsdask as cts
from ctsdask.core.errors import DownloadError
from ctsdask.core.notes import note
from ctsdask.core.registry import analyses
from ctsdask.engine.blocks import map_each
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import current_host
from ctsdask.engine.steps import Step, lacking
from ctsdask.files.location import Location
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.methods.cohorts.ingest import write_store
from ctsdask.methods.directing import MAY_BE_FILES
from ctsdask.methods.save import staged
from ctsdask.store.arrays import StoredArray
from tests.cluster import servers

PLAN = """
cohorts.a = {path = "a.parquet", samples = "a.csv"}
cohorts.b = {path = "b.parquet", samples = "b.csv"}
analyses.fractions = {run = "deconvolve", reference = "types.csv"}
analyses.celldmc = {phenotype = "age", fractions = "fractions"}
analyses.meta.of = "celldmc"
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Two cohorts and a plan in the working directory, which is not the workers'."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        cohort = cts.simulate(600, 60, seed=seed, dmct_share=0.05)
        cts.export(cohort, f"{name}.parquet")
        sample_sheet(cohort).to_csv(f"{name}.csv")
    cts.true_reference(cohort).to_csv("types.csv")
    Path("study.toml").write_text(PLAN)


@pytest.fixture
def client(workers):
    workers.wait(2)
    with Client(workers.address, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def only_directs(monkeypatch):
    """From the call on, this process fails if it reads or writes an array. The workers have their own."""

    def refuse(*given):
        pytest.fail("The client handles an array.")

    return lambda: [monkeypatch.setattr(StoredArray, name, refuse) for name in ("take", "write")]


def test_a_study_is_done_by_the_workers_alone_and_equals_that_on_threads(files, client, only_directs, monkeypatch):
    local = cts.run_study("study.toml", to="here")
    only_directs()
    remote = cts.run_study("study.toml", to="there", scheduler=client)
    assert set(cts.run_study("study.toml", to="there", scheduler=client).steps["status"]) == {"up to date"}
    monkeypatch.undo()
    folders = [Path(str(study.folder.location)) for study in (local, remote)]
    for field in ("summary", "notes", "findings", "table_digest"):
        assert [step.get(field) for step in remote.manifest["steps"]] == [s.get(field) for s in local.manifest["steps"]]
    xr.testing.assert_equal(remote.result("meta").compute(), local.result("meta").compute())
    pages = [(folder / "report.html").read_text().replace(str(folder), "") for folder in folders]
    assert pages[0].count("data:image/png") > 5
    assert [line for line in pages[0].splitlines() if "were done with" not in line] == [
        line for line in pages[1].splitlines() if "were done with" not in line
    ]
    assert not list(folders[1].rglob("*.partial"))


def test_commands_print_and_write_what_they_do_on_threads(files, workers, command, only_directs):
    lines = [
        ("ingest a.parquet --samples a.csv --to a.zarr", 0),
        ("deconvolve a.zarr --reference types.csv --out f.csv", 0),
        ("celldmc a.zarr --phenotype age --fractions f.csv --out e.csv", 0),
        ("export a.zarr beta --out beta.csv", 0),
        ("check a.zarr --strict", 1),
        ("ewas a.zarr --phenotype age --exclude absent.txt", 1),
        ("ewas a.zarr --phenotype age --out a.csv", 1),
    ]

    def run(*where):
        said = [command(*line.split(), *where, code=code).output.splitlines() for line, code in lines]
        shown = [[line for line in each if "Dashboard" not in line] for each in said]
        return shown, [Path(name).read_text() for name in ("f.csv", "e.csv", "beta.csv")]

    expected = run()
    shutil.rmtree("a.zarr")
    only_directs()
    assert run("--scheduler", workers.address) == expected


def test_in_python_a_result_that_is_saved_comes_back_lazily(store, client, only_directs, monkeypatch, tmp_path):
    cohort = cts.open_cohort(store)
    expected = cts.ewas(cohort, phenotype="age")
    only_directs()
    xr.testing.assert_equal(cts.ewas(cohort, phenotype="age", scheduler=client), expected)
    with cts.running(client, save=True):
        effects = cts.ewas(cohort, phenotype="age")
        cts.export(effects, tmp_path / "effects.csv")
        cts.save(effects, tmp_path / "copy.zarr", create=True)
    monkeypatch.undo()
    assert effects["p"].chunks
    assert effects.attrs["saved"]["name"] == "ewas-age"
    xr.testing.assert_equal(effects.compute(), expected)
    assert len(pd.read_csv(tmp_path / "effects.csv")) == 600
    assert len(cts.list_results(tmp_path / "copy.zarr")) == 1


def test_a_workers_output_never_replaces_what_this_session_has_read(store, client, tmp_path):
    cohort = cts.open_cohort(store)
    (skip := tmp_path / "skip.csv").write_text(cohort.indexes["cpg"][0])
    with cts.running(client):
        cts.ewas(cohort, phenotype="age", exclude=skip)
        with pytest.raises(cts.InputError, match="is an input"):
            cts.export(cohort, skip)


def test_one_cohorts_blocks_spread_over_idle_workers(stored, client, tmp_path):
    cohort = stored(tmp_path / "a.zarr", 64)
    with get_task_stream(client) as stream:
        effects = cts.ewas(cohort, phenotype="age", scheduler=client)
    assert len({task["worker"] for task in stream.data if isinstance(task["key"], tuple | list)}) == 2
    xr.testing.assert_equal(effects, cts.ewas(cohort, phenotype="age"))


def test_idle_workers_write_the_shards_of_a_lazy_result(store, client):
    values = xr.DataArray(np.arange(200_000.0).reshape(-1, 2), dims=["cpg", "cohort"])
    result = xr.Dataset({"estimate": values.chunk(cpg=7000)}, {"cpg": [f"cg{row:08d}" for row in range(len(values))]})
    result["direction"] = (signs := values.astype(str).astype(object)).chunk(cpg=50_000)
    with cts.running(client), get_task_stream(client) as stream:
        cts.save(result, store, name="large")
    assert len([task for task in stream.data if "ctsdask-" in str(task["key"])]) >= 4
    np.testing.assert_array_equal(cts.open_result(store, "large")["direction"], signs)
    np.testing.assert_array_equal(cts.open_result(store, "large")["estimate"], values)
    assert not list(store.rglob("*.partial"))


def test_a_step_whose_helpers_have_gone_finishes_on_one_thread(tmp_path):
    def nested():
        current_host()._spare, current_host()._asked = True, float("inf")  # as when the last other worker just left
        return map_each(abs, [-1, -2, -3]), float(xr.DataArray([1.0, 2.0]).chunk(1).sum())

    with servers.dask_cluster(tmp_path, 1) as one, cts.running(one.address):
        assert Step("nested").run(nested) == ([1, 2, 3], 3.0)


def test_notes_and_progress_come_while_the_step_runs(client, tmp_path, monkeypatch, caplog):
    seen = tmp_path / "seen"

    def work():
        note("Early.")
        with progress("Counting", 10) as advance:
            deadline = time.monotonic() + 60
            while not seen.exists() and time.monotonic() < deadline:
                advance(1)
                time.sleep(0.05)
        return seen.exists()

    def bar(label, total):
        assert (label, total, caplog.messages[-1]) == ("Counting", 10, "note: Early.")
        yield lambda amount: seen.touch()

    monkeypatch.setattr("ctsdask.engine.sending.shows_progress", lambda: True)
    monkeypatch.setattr("ctsdask.engine.sending.progress", contextmanager(bar))
    with cts.running(client):
        assert Step("work").run(work)
    assert caplog.messages.count("note: Early.") == 1


def test_a_step_whose_worker_dies_after_writing_is_run_again_and_publishes_once(store, workers, client, tmp_path):
    result, tried = cts.ewas(cts.open_cohort(store), phenotype="age"), tmp_path / "tried"

    def save():
        written = staged(result, store)
        write_store(cts.open_cohort(store), to=tmp_path / "new.zarr")
        if not tried.exists():
            tried.touch()
            os._exit(1)
        return written

    with workers.worker("--name", "victim") as victim, cts.running(client):
        workers.wait(3)
        with dask.annotate(workers=["victim"], allow_other_workers=True):
            written = Step("save").run(save)
        assert victim.wait(5) == 1
    assert len(cts.list_results(store)) == 0
    written.publish()
    assert len(cts.list_results(store)) == 1
    assert len(list((store / "results").iterdir())) == 3  # zarr.json, the result, and what the dead worker left
    cts.clean(store, idle="0s")
    assert len(list((store / "results").iterdir())) == 2
    xr.testing.assert_equal(cts.open_result(store, "ewas-age").compute(), result)
    assert cts.verify(tmp_path / "new.zarr")


def test_a_step_whose_client_has_gone_stops_and_publishes_nothing(workers, store, tmp_path):
    started, stopped = tmp_path / "started", tmp_path / "stopped"

    def ingest():
        write_store(cts.open_cohort(store), to=tmp_path / "new.zarr")
        started.touch()
        with pytest.raises(cts.ClusterError), progress(None, None) as advance:  # noqa: PT012
            for _ in range(1200):
                advance(1)
                time.sleep(0.05)
        stopped.touch()

    with Client(workers.address, set_as_default=False) as leaving:
        closer = threading.Thread(target=lambda: servers.wait_for(started.exists, "the step") and leaving.close())
        closer.start()
        with cts.running(leaving), pytest.raises(cts.ClusterError, match="lost, or the work was cancelled"):
            Step("ingest").run(ingest)
        closer.join()
    servers.wait_for(stopped.exists, "the step to stop")
    with pytest.raises(cts.StoreError, match="incomplete"):
        cts.open_cohort(tmp_path / "new.zarr")


def test_workers_with_keys_that_write_do_a_study_on_s3(s3, s3_server, files, tmp_path, only_directs, caplog):
    Path("study.toml").write_text(PLAN.split("cohorts.b")[0] + 'analyses.ewas.phenotype = "age"')
    with servers.dask_cluster(tmp_path, 1, s3_server.env) as one:
        only_directs()
        study = cts.run_study("study.toml", to=s3, scheduler=one.address)
    assert "this machine" not in caplog.text
    assert study.result("ewas").sizes["cpg"] == 600
    assert b"<html" in Location.of(s3).read("report.html")
    assert not [key for key in Location.of(s3).entries() if key.endswith(".partial")]


def test_with_read_only_keys_the_client_does_the_step_and_says_so(s3, stored, workers, command):
    expected = cts.ewas(stored(store := f"{s3}/a.zarr"), phenotype="age")
    said = command("ewas", store, "--phenotype", "age", "--scheduler", workers.address).stderr
    assert "ewas runs on this machine, since the worker" in said
    assert "cannot write its output" in said
    xr.testing.assert_equal(cts.open_result(store, "ewas-age").compute(), expected)
    assert not [key for key in Location.of(store).entries() if key.endswith(".partial")]


def test_a_worker_with_another_folder_of_that_name_leaves_the_step_to_the_client(files, client, caplog):
    """Through /proc/self/cwd, one path leads each process to a folder of its own."""
    with cts.running(client):
        step = Step("reading")
        step.reading("/proc/self/cwd/types.csv")
        assert step.run(os.getpid) == os.getpid()
    assert "does not see /proc/self/cwd/types.csv as this machine does" in caplog.text


@pytest.mark.parametrize("client_has_it", [True, False])
def test_work_that_went_on_without_a_download_is_done_again_by_a_client_that_has_it(client, client_has_it):
    mine = os.getpid()

    def download():
        if not (client_has_it and os.getpid() == mine):
            raise DownloadError("There is no network.")

    def work():
        try:
            download()
        except DownloadError:
            lacking(download)
        return os.getpid()

    with cts.running(client):
        assert (Step("work").run(work) == mine) == client_has_it


def test_a_worker_with_too_little_memory_is_an_error(store, tmp_path, command, monkeypatch):
    monkeypatch.setattr("ctsdask.engine.workers._STUCK_SECONDS", 1)
    ewas = ["ewas", store, "--phenotype", "age", "--scheduler"]
    with servers.dask_cluster(tmp_path, 0) as small:
        with small.worker("--memory-limit", "200MB"):
            small.wait(1)
            assert "may use only 200 MB of memory" in command(*ewas, small.address, code=1).stderr
        small.wait(0)
        with small.worker("--memory-limit", "2GB", env={"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "0.01"}):
            small.wait(1)
            assert "has paused for lack of memory" in command(*ewas, small.address, code=1).stderr


def test_every_option_that_can_name_a_file_says_so_and_thus_reaches_a_worker():
    for declared in analyses().values():
        for each in declared.options.values():
            if re.search("FILE|STORE|TABLE", each.option.metavar or ""):
                assert each.option.refers & MAY_BE_FILES, f"{declared.name} {each.flag} needs refers=Refers.FILE"
