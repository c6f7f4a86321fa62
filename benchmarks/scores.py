"""The clocks that read much of an array: the PC clocks and DunedinPACE."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import ctsdask as cts
from benchmarks.core import array_ids, scan
from benchmarks.harness import PEERS, Bench, Row, Timing, self_timed
from ctsdask.catalog import clocks, downloaded_clocks
from ctsdask.kinds.clock_steps import QuantileNormalise

PC_CLOCKS = "pc-horvath2013,pc-horvath2018,pc-hannum,pc-phenoage"


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(850_000)
    if bench.wants(job := f"Four PC clocks, {cpgs:,} × 1,000, from opening the file"):
        store = _store(bench, cpgs)
        ours = bench.python(_predict, store, PC_CLOCKS)
        yield Row(job, ours, "one scan of the store", bench.python(scan, store), "at most 1.5x, under 1 GB")
    if bench.wants(job := f"DunedinPACE, {cpgs:,} × 1,000, from opening the file"):
        store = _store(bench, cpgs)
        ours = bench.python(_predict, store, "dunedinpace")
        yield Row(job, ours, "omniage, from its rows of Parquet", _omniage(bench, store), "20x, under 1 GB")


def _store(bench: Bench, cpgs: int) -> Path:
    def make() -> Any:
        standard = cts.load_clock("dunedinpace").input
        assert isinstance(standard, QuantileNormalise)
        needed = pd.Index([*cts.load_clock("pc-hannum").cpgs, *standard.cpgs]).unique()
        return cts.simulate(needed.append(array_ids(cpgs)).unique()[: max(cpgs, len(needed))], 1000)

    return bench.store("scores", make)


def _predict(store: Path, names: str) -> Callable[[], Any]:
    def run() -> Any:
        clocks._LOADED.clear()  # Each repeat reads the weights too, as a command does.
        downloaded_clocks._pc_columns.cache_clear()
        return cts.predict(cts.open_cohort(store), clocks=names, quiet=True)

    return run


def _omniage(bench: Bench, store: Path) -> Timing | None:
    """OMNIAGE_PYTHON names the Python of an environment that has it and PyArrow."""
    if "OMNIAGE_PYTHON" not in os.environ:
        return None
    table = bench.folder / "scores.parquet"
    if not table.exists():
        cts.export(cts.open_cohort(store), table, quiet=True)
    return self_timed([os.environ["OMNIAGE_PYTHON"], PEERS / "dunedinpace.py", table, bench.repeats])
