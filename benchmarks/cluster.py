"""How CellDMC scales with workers, CpGs and samples; and what a task and a byte cost on a cluster."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import ctsdask as cts
from benchmarks.core import scan
from benchmarks.harness import Bench, Row
from ctsdask.engine import work
from ctsdask.engine.blocks import map_each
from ctsdask.files.location import Location
from tests.cluster import servers

_TASKS = 500
# Each worker stands for a machine of one core, so its codecs must not borrow the other worker's.
_ONE_CORE = {"RAYON_NUM_THREADS": "1"}


def rows(bench: Bench) -> Iterator[Row]:
    cpgs, samples = bench.scaled(200_000), 5000
    size = f"{cpgs:,} × {samples:,}"
    if bench.wants("Scaling: ten times the CpGs or samples"):
        whole = bench.python(_celldmc, _store(bench, cpgs, samples))
        for what, shape in (("CpGs", (cpgs // 10, samples)), ("samples", (cpgs, samples // 10))):
            tenth = bench.python(_celldmc, _store(bench, *shape))
            yield Row(f"Scaling: CellDMC, {size}", whole, f"a tenth of the {what}", tenth, "at most 10 times its time")

    if bench.wants("Cluster: CellDMC on workers"):
        store = _store(bench, cpgs, samples)
        with tempfile.TemporaryDirectory() as folder, servers.dask_cluster(Path(folder), 1, _ONE_CORE) as cluster:
            one = bench.python(_on, cluster.address, _celldmc, store)
            with cluster.worker():
                cluster.wait(2)
                two = bench.python(_on, cluster.address, _celldmc, store)
        yield Row(f"Cluster: CellDMC, {size}, two workers", two, "one worker", one, "1.7x")
        yield Row(
            "Cluster: the same", two, "two threads", bench.python(_celldmc, store, 2), "at most 1.3 times their time"
        )

    if bench.wants("Cluster: costs of a task and a byte") and servers.program("weed"):
        yield from _costs(bench, _store(bench, cpgs // 10, samples), f"{cpgs // 10 * samples * 4 / 1e6:,.0f} MB")


def _costs(bench: Bench, store: Path, size: str) -> Iterator[Row]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=bench.folder)))
        s3 = stack.enter_context(servers.seaweedfs(folder))
        stack.enter_context(patch.dict(os.environ, s3.env))
        on = partial(bench.python, _on, stack.enter_context(servers.dask_cluster(folder, 1, _ONE_CORE)).address)
        source, copy = Location.of(store), Location.of(f"s3://{servers.BUCKET}/copy.zarr")
        for key in source.entries():
            copy.write(key, source.read(key))
        yield Row(f"Cluster: {_TASKS} empty tasks", on(_tasks, _TASKS, 0))
        yield Row("Cluster: 200 MB of results to the client, in 50 tasks", on(_tasks, 50, 4_000_000))
        for job, prepare in (("reading", scan), ("CellDMC on", _celldmc)):
            times = on(prepare, str(copy)), on(prepare, store)
            yield Row(f"Cluster: {job} {size} of β from S3, one core", times[0], "from a disk", times[1])


def _store(bench: Bench, cpgs: int, samples: int) -> Path:
    truth = cts.simulate(cpgs, samples, cell_types=7)
    store = bench.store(f"cluster-{cpgs}-{samples}", lambda: truth)
    cts.save(truth[["fraction"]], store, name="truth")
    return store


def _celldmc(store: Path | str, workers: int | None = None) -> Callable[[], Any]:
    options = {"phenotype": "age", "covariates": "sex", "fractions": "truth", "workers": workers, "quiet": True}
    return lambda: cts.celldmc(cts.open_cohort(store), **options)


def _on(address: str, prepare: Callable[..., Callable[[], Any]], *arguments: Any) -> Callable[[], Any]:
    """With the connection open, as in a notebook."""
    from distributed import Client

    client, call = Client(address, set_as_default=False), prepare(*arguments)

    def run() -> None:
        with cts.running(client, quiet=True):
            call()

    return run


def _tasks(count: int, result_bytes: int) -> Callable[[], Any]:
    work._MOST_CALLS_A_TASK = 1
    return partial(map_each, lambda size: np.ones(size, np.uint8), [result_bytes] * count)
