"""From files to a finished store, beside readers that only load them. The probes are in no order, as minfi's are."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from xopen import xopen

import ctsdask as cts
from benchmarks.harness import Bench, Row, Timing
from ctsdask.files.paths import replacing

_MEMORY = "under 1.5 GB"
_VALUES_AT_A_TIME = 10**7


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(200_000)
    if bench.wants(job := f"Ingest gzipped CSV, {cpgs:,} × 1,000"):
        path = _input(bench, "beta.csv.gz", _csv, cpgs, 1000)
        fread = bench.r("fread.R", path)
        yield Row(job, bench.python(_ingest, path), "data.table::fread", fread, "2x")
        yield Row("The same by the CLI", _command(bench, path), "data.table::fread", fread, "2x")
    if bench.wants(job := f"Ingest plain CSV, {cpgs:,} × 1,000"):
        path = _input(bench, "beta.csv", _csv, cpgs, 1000)
        polars = bench.python(_polars, path)
        yield Row(job, bench.python(_ingest, path), "polars.read_csv", polars, "0.5x")
        yield Row("The same by the CLI", _command(bench, path), "polars.read_csv", polars, "0.5x")

    if bench.wants(job := f"Ingest an R file, {bench.scaled(850_000):,} × 40") and shutil.which("Rscript"):
        path = bench.folder / "beta.rds"
        theirs = bench.r("readRDS.R", path, bench.scaled(850_000), 40)
        yield Row(job, bench.python(_ingest, path), "readRDS", theirs)

    # At ten times the size the values repeat, so that the inputs and stores take little disk; memory is the same.
    for kind, name, write, large in (
        ("gzipped CSV", "beta.csv.gz", _csv, (10 * cpgs, 1000)),
        ("Parquet", "beta.parquet", _parquet, (10 * cpgs, 1000)),
        ("samples in rows", "rows.csv.gz", _samples_in_rows, (5 * cpgs, 2000)),
        ("one file a sample", "samples", _file_a_sample, (cpgs, 10_000)),
    ):
        if write is not _csv and bench.wants(job := f"Ingest {kind}, {cpgs:,} × 1,000"):
            yield Row(job, _command(bench, _input(bench, name, write, cpgs, 1000), 1), target=_MEMORY)
        if bench.wants(job := f"Ten times: ingest {kind}, {large[0]:,} × {large[1]:,}"):
            path = _input(bench, f"large-{name}", partial(write, repeating=True), *large)
            yield Row(job, _command(bench, path, 1), target=_MEMORY)


def _input(bench: Bench, name: str, write: Callable[..., None], cpgs: int, samples: int) -> Path:
    path = bench.folder / name
    if not path.exists():
        numbers = np.random.default_rng(0).choice(28_000_000, cpgs, replace=False)
        with replacing(path) as partial_path:
            write(partial_path, [f"cg{number:08d}" for number in numbers], [f"S{at}" for at in range(samples)])
    return path


def _frames(index: list[str], columns: list[str], repeating: bool) -> Iterator[pl.DataFrame]:
    random, step = np.random.default_rng(1), max(1, _VALUES_AT_A_TIME // len(columns))
    for start in range(0, len(index), step):
        ids = index[start : start + step]
        if start == 0 or not repeating:
            values = random.random((3, 3) if repeating else (len(ids), len(columns)), np.float32)
            values = np.resize(values, (len(ids), len(columns))) if repeating else values
            frame = pl.DataFrame(values, columns, orient="row")
        yield frame.head(len(ids)).insert_column(0, pl.Series("ID", ids))


def _csv(path: Path, cpgs: list[str], samples: list[str], repeating: bool = False) -> None:
    with xopen(path, "wb", threads=0) as file:
        for number, frame in enumerate(_frames(cpgs, samples, repeating)):
            file.write(frame.write_csv(include_header=number == 0, float_precision=6).encode())


def _parquet(path: Path, cpgs: list[str], samples: list[str], repeating: bool = False) -> None:
    tables = (frame.to_arrow() for frame in _frames(cpgs, samples, repeating))
    with pq.ParquetWriter(path, (first := next(tables)).schema, use_dictionary=repeating) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _samples_in_rows(path: Path, cpgs: list[str], samples: list[str], repeating: bool = False) -> None:
    random = np.random.default_rng(1)
    with xopen(path, "wb", threads=0) as file:
        file.write(",".join(["sample", *cpgs]).encode() + b"\n")
        for number, sample in enumerate(samples):
            if number == 0 or not repeating:
                values = pl.DataFrame(np.resize(random.random(9 if repeating else len(cpgs)), len(cpgs)))
                line = values.write_csv(include_header=False, float_precision=6, line_terminator=",")[:-1]
            file.write(f"{sample},{line}\n".encode())


def _file_a_sample(path: Path, cpgs: list[str], samples: list[str], repeating: bool = False) -> None:
    """As GDC's: no header. They are links to one file."""
    path.mkdir()
    first, *others = (path / f"{sample}.txt" for sample in samples)
    pl.concat(_frames(cpgs, ["beta"], repeating)).write_csv(first, separator="\t", include_header=False)
    for other in others:
        other.hardlink_to(first)


def _command(bench: Bench, path: Path, repeats: int = 0) -> Timing:
    store = path.with_name("ingested.zarr")
    clear = partial(shutil.rmtree, store, ignore_errors=True)
    timing = bench.command("ingest", path, "--to", store, "--quiet", before=clear, repeats=repeats)
    clear()
    return timing


def _ingest(path: Path) -> Callable[[], Any]:
    store, ingest = path.with_name("ingested.zarr"), cts.ingest

    def call() -> None:
        shutil.rmtree(store, ignore_errors=True)
        ingest(path, to=store, quiet=True)

    return call


def _polars(path: Path) -> Callable[[], Any]:
    return partial(pl.read_csv, path)
