"""Work on a `dask scheduler` and `dask worker` processes, with the stores on S3."""

import os
import pickle
import pty
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import ctsdask as cts
from ctsdask.engine import blocks, cluster, work
from ctsdask.engine.blocks import map_blocks, map_each
from ctsdask.engine.scheduler import concurrent_jobs
from ctsdask.engine.source import lazy_array
from ctsdask.files.location import Location
from ctsdask.store.arrays import StoredArray
from tests.cluster import servers


@pytest.fixture
def client(workers):
    workers.wait(2)
    with Client(workers.address, set_as_default=False) as connected:
        yield connected


def test_the_demo_study_on_a_cluster_and_s3_equals_the_local_one(s3, s3_server, workers, tmp_path, command):
    ran = command("demo", "--to", s3, "--scheduler", workers.address)
    assert f"Dashboard: http://127.0.0.1:{workers.dashboard}/status" in ran.stderr
    command("demo", "--to", tmp_path / "demo")
    remote, local = cts.open_study(s3), cts.open_study(tmp_path / "demo/output")
    assert remote.steps["summary"].tolist() == local.steps["summary"].tolist()
    stores = cts.list_stores(s3)["store"].str.removeprefix(s3)
    compared = 0
    for store in stores:
        for name in cts.list_results(s3 + store)["result"]:
            theirs = cts.open_result(f"{tmp_path}/demo/output{store}", name)
            xr.testing.assert_allclose(cts.open_result(s3 + store, name).compute(), theirs.compute(), 1e-7, 1e-9)
            compared += 1
    assert compared >= 20

    place = Location.of(s3)
    texts = [place.read(key) for key in place.entries() if "/c/" not in key] + [ran.output.encode()]
    texts += [log.read_bytes() for log in workers.folder.glob("*.log")]
    keys = [env[name] for env in (s3_server.env, s3_server.read_only) for name in env if "KEY" in name]
    assert b"<html" in place.read("report.html")
    assert not [key for key in keys for text in texts if key.encode() in text]


def test_workers_read_beta_with_their_own_keys_and_the_client_reads_none(s3, s3_server, stored, wide, workers, setenv):
    stored(f"{s3}/a.zarr", 256)
    options = {"phenotype": "age", "fractions": wide[["fraction"]]}
    with s3_server.relay() as relay:
        setenv({"AWS_ENDPOINT_URL": relay.url})
        effects = cts.celldmc(cts.open_cohort(f"{s3}/a.zarr"), scheduler=str(workers.file), **options)
    assert relay.received < wide["beta"].nbytes / 50
    xr.testing.assert_allclose(effects, cts.celldmc(wide, **options))


_ON_ROWS = {
    "deconvolve": lambda cohort, truth: cts.deconvolve(cohort, reference=cts.true_reference(truth))["fraction"],
    "check": lambda cohort, truth: cts.check(cohort, clocks=[]).samples["distance"],
    "train": lambda cohort, truth: cts.train(cohort, features="dmc", top=40, folds=3).weights,
    "ridge": lambda cohort, truth: cts.train(cohort, features="dmc", top=40, folds=3, alpha=0).weights,
}


@pytest.mark.parametrize("analysis", _ON_ROWS)
def test_rows_that_are_needed_together_stay_on_the_workers(analysis, stored, wide, client, tmp_path, monkeypatch):
    cohort, gathered, run = stored(tmp_path / "a.zarr", 1024), [], cluster.run_graph
    local = _ON_ROWS[analysis](cohort, wide)

    def watched(client, graph, keys, finished):
        run(client, graph, keys, lambda key, value: (gathered.append(pickle.dumps(value)), finished(key, value)))

    def take(self, rows):
        pytest.fail("The client reads β.")

    monkeypatch.setattr(cluster, "run_graph", watched)
    monkeypatch.setattr(cluster, "is_in_process", lambda client: True)  # so that the client does the step
    monkeypatch.setattr(StoredArray, "take", take)  # The workers look theirs up by name.
    with cts.running(client):
        np.testing.assert_allclose(_ON_ROWS[analysis](cohort, wide), local, rtol=1e-6)
    # No row's first two values are side by side in what came back.
    beta = wide["beta"].values.view(np.uint32)
    pairs = beta[:, 0].astype(np.uint64) | beta[:, 1].astype(np.uint64) << np.uint64(32)
    text = b"".join(gathered)
    words = np.ndarray(len(text) - 7, np.uint64, text, strides=1)
    assert not np.isin(pairs[np.isfinite(wide["beta"].values[:, :2]).all(axis=1)], words).any()


def test_saved_effects_and_summary_files_on_s3_are_pooled_on_the_workers(s3, client):
    cohorts = [cts.simulate(300, 40, seed=seed) for seed in range(3)]
    effects = [cts.ewas(cts.ingest(c, to=f"{s3}/{n}.zarr"), phenotype="age") for n, c in enumerate(cohorts)]
    for number in (0, 1):
        cts.save(effects[number], f"{s3}/{number}.zarr")
    cts.share(effects[2], f"{s3}/site.parquet")
    pooled = cts.meta([f"{s3}/0.zarr", f"{s3}/1.zarr", f"{s3}/site.parquet"], scheduler=client)
    np.testing.assert_allclose(pooled["estimate"], cts.meta(effects)["estimate"])


def test_at_930_000_cpgs_and_50_000_samples_blocks_and_the_graph_stay_small(tmp_path, monkeypatch):
    sizes = {"cpg": 930_000, "sample": 50_000}
    array = StoredArray.create(Location.of(tmp_path), "beta", "id", sizes=sizes, dtype=np.dtype("f4"), fill=np.inf)
    beta, graphs = xr.DataArray(lazy_array(array), dims=list(sizes)), []
    monkeypatch.setattr(work, "compute", lambda graph, *_: graphs.append(graph) or [])
    map_blocks(len, beta)
    assert len(pickle.dumps(graphs[0])) < 3e6
    for memory, most in ((None, 2**24), (2**27, 2**23)):
        monkeypatch.setattr(blocks, "thread_memory", lambda memory=memory: memory)
        for each in (beta, beta[:5000].chunk(cpg=2500)):
            spans = [span for _, span in blocks._work(len, each, None).arguments]
            assert most / 2 < max(span.stop - span.start for span in spans) * 50_000 * 4 <= most


def test_the_work_of_two_analyses_is_on_the_workers_at_once(client, tmp_path):
    def meet(number):
        (tmp_path / str(number)).touch()
        deadline = time.monotonic() + 30
        while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:  # noqa: PTH208
            time.sleep(0.01)
        return len(os.listdir(tmp_path)), os.getpid()  # noqa: PTH208

    with cts.running(client), ThreadPoolExecutor(concurrent_jobs()) as pool:
        jobs = [pool.submit(copy_context().run, map_each, meet, [number]) for number in range(2)]
        met = [job.result()[0] for job in jobs]
    assert [seen for seen, _ in met] == [2, 2]
    assert len({pid for _, pid in met}) == 2


def test_a_worker_killed_in_the_middle_changes_nothing(s3, stored, workers, client, monkeypatch):
    cohort = stored(f"{s3}/a.zarr", 64)
    expected, held = cts.ewas(cohort, phenotype="age"), []
    with workers.worker("--name", "victim") as victim:
        workers.wait(3)
        address = next(at for at, each in client.scheduler_info(-1)["workers"].items() if each["name"] == "victim")

        def kill_when_busy():
            held.extend(servers.wait_for(lambda: client.processing([address])[address], "a task", pause=0.005))
            victim.kill()

        killer = threading.Thread(target=kill_when_busy)
        killer.start()
        effects = cts.ewas(cohort, phenotype="age", scheduler=client)
        assert victim.wait(5) is not None
        killer.join()
    assert held
    xr.testing.assert_equal(effects, expected)


def test_an_unfit_worker_is_one_clear_error_before_any_work(s3, stored, workers, client, tmp_path, command):
    stored(store := f"{s3}/a.zarr")
    ewas = ["ewas", store, "--phenotype", "age", "--scheduler", workers.address, "--quiet"]
    done = lambda: client.run(lambda dask_worker: dask_worker.state.executed_count)  # noqa: E731
    (tmp_path / "ctsdask.py").write_text("__version__ = '0.0.1'")
    for options, env, words in [
        ([], {"PYTHONPATH": str(tmp_path)}, ["the worker tcp://127.0.0.1", "has ctsdask 0.0.1"]),
        (["--nthreads", 40, "--memory-limit", "2GiB"], {}, ["only 51 MB for each of its threads"]),
    ]:
        with workers.worker(*options, env=env):
            workers.wait(3)
            before = done()
            message = command(*ewas, code=1).stderr
            assert done() == before
        assert all(each in message for each in words), message
        assert message.count("error:") == 1
        workers.wait(2)


def test_a_store_that_a_worker_cannot_read_is_read_by_the_client_which_says_so(s3, stored, workers, client, command):
    expected = cts.ewas(stored(store := f"{s3}/a.zarr"), phenotype="age")
    with workers.worker(env={"AWS_SECRET_ACCESS_KEY": "wrong-secret"}):
        workers.wait(3)
        message = command("ewas", store, "--phenotype", "age", "--scheduler", workers.address).stderr
    assert "read on this machine, since 1 of 3 workers cannot read the store" in message
    assert "access is denied" in message
    assert "wrong-secret" not in message
    xr.testing.assert_equal(cts.open_result(store, "ewas-age").compute(), expected)


def test_a_scheduler_that_goes_away_is_a_clear_error(tmp_path, store):
    with servers.dask_cluster(tmp_path, 0) as cluster:
        command = [sys.executable, "-m", "ctsdask", "ewas", store, "--phenotype", "age", "--scheduler", cluster.address]
        env = {**os.environ, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
            assert any("Waiting for the cluster's first worker" in line for line in process.stderr)
            cluster.scheduler.kill()
            message = process.stderr.read()
    assert process.returncode == 1
    assert "error: The connection to the Dask scheduler is lost" in message
    assert "Traceback" not in message, message


def test_a_terminal_shows_a_bar_and_the_dashboard(store, workers):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "ctsdask", "verify", store, "--scheduler", workers.address]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, stdout=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        with suppress(OSError):
            while text := os.read(screen, 9999):
                shown += text
    os.close(screen)
    assert process.returncode == 0
    assert all(each in shown.decode() for each in ("verify", "━", f"http://127.0.0.1:{workers.dashboard}/status"))
