"""A whole study on a cluster: what is left to the client, how it scales, and what each step costs a worker."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import psutil
import xarray as xr
from distributed import Client, get_task_stream

import ctsdask as cts
from benchmarks.harness import ROOT, Bench
from ctsdask.files.location import Location
from ctsdask.kinds.cohort import sample_sheet
from ctsdask.report.export import _beta_frames
from tests.cluster import servers

HEADER = "| Job | Measured | Target |\n|---|---|---|"

# Each worker stands for a machine of one core.
_ONE_CORE = dict.fromkeys(("RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS"), "1")
_ANALYSES = """
[analyses.celldmc]
phenotype = "age"
covariates = "sex"
fractions = "{cohort}-fractions.csv"

[analyses.meta]
of = "celldmc"
"""
# It imports only what the command does, and reads all the clocks at the start, before the report and at the end.
_CLIENT = """
import gc, json, sys, time
gc.set_threshold(100_000, 20, 20)
import psutil
plan, to, address, *pids = sys.argv[1:]
me, others, marks = psutil.Process(), [psutil.Process(int(pid)) for pid in pids], []

def mark():
    cpu = [sum(each.cpu_times()[:2]) for each in (me, *others)]
    marks.append({"time": time.perf_counter(), "cpu": cpu, "read": me.io_counters().read_chars})

mark()
import distributed
from ctsdask.study import runner
mark()
write = runner.write_report
runner.write_report = lambda *given: (mark(), write(*given))[1]
runner.run_study(plan, to=to, scheduler=address, quiet=True)
mark()
peak = next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps(dict(zip(("start", "imported", "computed", "end"), marks), peak=peak)))
"""


def rows(bench: Bench) -> Iterator[str]:
    shape = bench.scaled(150_000), 150
    size = f"12 cohorts of {shape[0]:,} × {shape[1]}"
    runs = {}
    for workers in (2, 1):
        if bench.wants(f"A study on {workers} of 2 workers"):
            with _cluster(bench, workers) as cluster:
                run = runs[workers] = _run(cluster, _plan(bench, 12, *shape), bench.folder / "study-on-workers")
            whole, before = (_share(run, until) for until in ("end", "computed"))
            yield f"| {size}, {workers} of 2 workers: time; the client's imports | {_seconds(run)} | |"
            yield f"| The client's share of CPU time; with the report | {before:.1%}; {whole:.1%} | 10%; 20% |"
            if workers == 1:
                yield _costs(run, 12, shape)
    if len(runs) == 2:
        one, two = (runs[workers]["end"]["time"] - runs[workers]["imported"]["time"] for workers in (1, 2))
        yield f"| {size}: two workers against one | {one / two:.2f}x | 1.8x |"

    if bench.wants("A study: the same as on threads"):
        plan, remote, local = _plan(bench, 12, *shape), bench.folder / "study-on-workers", bench.folder / "study-here"
        if not remote.exists():
            with _cluster(bench, 2) as cluster:
                _run(cluster, plan, remote)
        shutil.rmtree(local, ignore_errors=True)
        seconds = bench.command("run", plan, "--to", local, "--workers", 2, "--quiet", repeats=1).seconds
        equal = _compared(remote, cts.open_study(local))
        yield f"| {size}: the command on two threads; results that equal theirs | {seconds:.1f} s; {equal} | all |"
        shutil.rmtree(local)

    for count in (12, 120):
        if bench.wants(f"A study that grows: {count} cohorts"):
            with _cluster(bench, 2) as cluster:
                yield _growth(bench, cluster, count)

    if bench.wants("A study's steps with 1,000 samples"):
        wide = shape[0] // 5, 1000
        with _cluster(bench, 1) as cluster:
            yield _costs(_run(cluster, _plan(bench, 2, *wide), to := bench.folder / "study-wide"), 2, wide)
        shutil.rmtree(to)


def _plan(bench: Bench, cohorts: int, cpgs: int, samples: int) -> Path:
    """Of ingest from CSV, check, CellDMC with 7 cell types, and meta."""
    folder = bench.folder / f"study-{cpgs}-{samples}"
    folder.mkdir(exist_ok=True)
    names = [f"c{number}" for number in range(cohorts)]
    for seed in range(cohorts):
        _write_cohort(folder, seed, cpgs, samples)
    entries = [f'[cohorts.{name}]\npath = "{name}.csv"\nsamples = "{name}-sheet.csv"\n' for name in names]
    (plan := folder / f"{cohorts}.toml").write_text("".join([*entries, _ANALYSES]))
    return plan


def _write_cohort(folder: Path, seed: int, cpgs: int, samples: int) -> None:
    if not (sheet := folder / f"c{seed}-sheet.csv").exists():
        cohort = cts.simulate(cpgs, samples, cell_types=7, seed=seed)
        with (folder / f"c{seed}.csv").open("wb") as file:
            for number, frame in enumerate(_beta_frames(cohort, None, None)):
                frame.write_csv(file, include_header=number == 0, float_precision=4)
        cts.export(cohort[["fraction"]], folder / f"c{seed}-fractions.csv")
        sample_sheet(cohort).to_csv(sheet)


@contextmanager
def _cluster(bench: Bench, workers: int) -> Iterator[Any]:
    """Each worker is held to a core of its own, and has done a tiny study, so its imports are behind it."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.folder)))
        cluster = stack.enter_context(servers.dask_cluster(folder, workers, _ONE_CORE))
        for worker, core in zip(cluster.workers, sorted(os.sched_getaffinity(0)), strict=False):
            for thread in psutil.Process(worker.pid).threads():
                os.sched_setaffinity(thread.id, {core})
        plan = str(_plan(bench, 2, 2000, 60))
        with Client(cluster.address, set_as_default=False) as client:
            client.gather([client.submit(_warm, plan, workers=[each], pure=False) for each in client.nthreads()])
        yield cluster


def _warm(plan: str) -> None:
    from ctsdask.engine.scheduler import as_task

    with tempfile.TemporaryDirectory() as folder:
        as_task(lambda: cts.run_study(plan, to=folder, quiet=True))


def _run(cluster: Any, plan: Path, to: Path, address: str | None = None) -> dict[str, Any]:
    shutil.rmtree(to, ignore_errors=True)
    pids = [str(each.pid) for each in (cluster.scheduler, *cluster.workers)]
    command = [sys.executable, "-c", _CLIENT, plan, to, address or cluster.address, *pids]
    with Client(cluster.address, set_as_default=False) as client, get_task_stream(client) as stream:
        run = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout)
    sizes = {part: sum(each.size for each in Location.of(to).entries(part).values()) for part in ("cohorts", "results")}
    return run | {"tasks": stream.data, "sizes": sizes}


def _cpu(run: dict[str, Any], since: str, until: str) -> list[float]:
    """The seconds of the client, the scheduler and each worker."""
    return [after - before for before, after in zip(run[since]["cpu"], run[until]["cpu"], strict=True)]


def _share(run: dict[str, Any], until: str) -> float:
    """With the client's imports."""
    cpu = _cpu(run, "start", until)
    return cpu[0] / sum(cpu)


def _seconds(run: dict[str, Any]) -> str:
    start, imported, computed, end = (run[mark]["time"] for mark in ("start", "imported", "computed", "end"))
    client, scheduler, *workers = _cpu(run, "imported", "end")
    cpu = f"CPU: client {client:.1f} s, scheduler {scheduler:.1f} s, workers {sum(workers):.1f} s"
    return f"{end - imported:.1f} s, {end - computed:.1f} of them for the report ({cpu}); {imported - start:.1f} s"


def _compared(folder: Path, local: Any) -> str:
    remote = cts.open_study(folder)
    assert remote.steps["summary"].tolist() == local.steps["summary"].tolist()
    assert remote.manifest["findings"] == local.manifest["findings"]
    made = [(step["analysis"], step["cohort"]) for step in local.manifest["steps"] if "result" in step]
    for key in made:
        xr.testing.assert_equal(remote.result(*key).compute(), local.result(*key).compute())
    return f"{len(made)} of {len(made)}, bit for bit"


def _growth(bench: Bench, cluster: Any, count: int) -> str:
    shape, to = (bench.scaled(30_000), 40), bench.folder / "study-growing"
    with closing(servers.Relay(int(cluster.address.rpartition(":")[2]))) as relay:
        run = _run(cluster, _plan(bench, count, *shape), to, relay.url.replace("http", "tcp"))
    results = run["sizes"]["results"]
    shutil.rmtree(to)
    read, (client, scheduler, *_) = run["end"]["read"] - run["imported"]["read"], _cpu(run, "imported", "end")
    return (
        f"| {count} cohorts of {shape[0]:,} × {shape[1]}: the client's memory; bytes from the cluster; from files; "
        f"CPU a cohort, and the scheduler's | {run['peak'] / 1e6:,.0f} MB; {relay.received / 1e6:.2f} MB, "
        f"{relay.received / results:.2%} of {results / 1e6:,.0f} MB of results; {read / 1e6:.1f} MB; "
        f"{client / count:.3f} s, {scheduler / count:.3f} s | flat; under 1% |"
    )


def _costs(run: dict[str, Any], count: int, shape: tuple[int, int]) -> str:
    """From Dask's own record of a run on one worker, where no step shares out its work."""
    seconds = Counter[str]()
    for task in run["tasks"]:
        name = str(task["key"]).rpartition("-")[0].replace("_", " ")
        seconds[name] += sum(span["stop"] - span["start"] for span in task["startstops"])
    costs = ", ".join(f"{name} {total / count:.2f} s" for name, total in seconds.items())
    stored = ", ".join(f"{part} {size / count / 1e6:,.0f} MB" for part, size in run["sizes"].items())
    return f"| {count} cohorts of {shape[0]:,} × {shape[1]:,}: for each, on one core | {costs}; {stored} | |"
