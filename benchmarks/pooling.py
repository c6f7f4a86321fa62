"""Meta-analysis of CellDMC results, from stores."""

import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import ctsdask as cts
from benchmarks.harness import Bench, Row, Timing
from ctsdask.engine.blocks import map_blocks
from ctsdask.kernels.inflation import null_distribution, z_histogram

_TYPES, _COHORTS, _PEER_TESTS = 7, 30, 200


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(850_000)
    size = f"{cpgs:,} × {_TYPES} types"
    if bench.wants(job := f"REML, {size} × {_COHORTS} cohorts"):
        stores = [_store(bench, cpgs, number) for number in range(_COHORTS)]
        metafor = _metafor(bench, stores, cpgs * _TYPES)
        yield Row(job, bench.python(_one_by_one, stores), "metafor", metafor, "5,000x, under 2 GB")
        yield Row("The same, and the types together", bench.python(_meta, stores), "metafor", metafor)
        by_command = bench.command("meta", *stores, "--quiet", repeats=1)
        yield Row("The same by the CLI", by_command, "reading the results", bench.python(_scan, stores, repeats=1))
    if bench.wants(job := f"REML, {size} × 100 cohorts"):
        stores = [_linked(_store(bench, cpgs, number % _COHORTS), number) for number in range(100)]
        yield Row(job, bench.python(_meta, stores, "overlap", repeats=1), target="memory as for 30")
    if bench.wants(job := f"bacon, {size}"):
        np.savetxt(table := bench.folder / "bacon.csv", _z(cpgs), "%.6f", ",")
        yield Row(job, bench.python(_bacon, cpgs), "bacon", bench.r("bacon.R", table, repeats=1), "50x")


def _store(bench: Bench, cpgs: int, number: int) -> Path:
    """With what CellDMC gives for a cohort of 40 to 400: a tenth of the CpGs have effects, which vary by cohort."""
    store = bench.store(f"pooling-{number}", lambda: cts.simulate(cpgs, 2, cell_types=_TYPES, seed=number))
    if not cts.info(store)["results"]:
        cohort, random = cts.open_cohort(store), np.random.default_rng([1, number])
        n, shape = int(random.integers(40, 400)), (cpgs, _TYPES)
        df = n - 2.0 * _TYPES
        common = np.random.default_rng(0)
        scale = common.lognormal(-4, 0.7, (cpgs, 1))
        truth = scale * common.normal(0, 1.5, shape) * (common.random((cpgs, 1)) < 0.1)
        fractions = random.dirichlet(np.geomspace(20, 2, _TYPES), n)
        covariance = np.linalg.inv(fractions.T @ fractions)
        sd, typical = scale * random.lognormal(0, 0.2, (cpgs, 1)), np.sqrt(np.diag(covariance))
        error = sd * (random.standard_normal(shape) @ np.linalg.cholesky(covariance).T)
        se = sd * typical * np.sqrt(random.chisquare(df, (cpgs, 1)) / df) * random.lognormal(0, 0.02, shape)
        variables = {
            "estimate": (("cpg", "cell_type"), truth * random.normal(1, 0.5, (cpgs, 1)) + error),
            "se": (("cpg", "cell_type"), se),
            "correlation": (("cell_type", "other_type"), covariance / np.outer(typical, typical)),
            "df": ("cpg", np.full(cpgs, df)),
            "n": ("cpg", np.full(cpgs, n, np.int32)),
        }
        types = [f"type{each}" for each in range(_TYPES)]
        coords = {"cpg": cohort.indexes["cpg"], "cell_type": types, "other_type": types}
        cts.save(xr.Dataset(variables, coords, cohort.attrs | {"kind": "effects"}), store, name="celldmc")
    return store


def _linked(store: Path, number: int) -> Path:
    """A copy that takes no room on the disk."""
    copy = store.with_name(f"pooling-copy-{number}.zarr")
    return copy if copy.exists() else shutil.copytree(store, copy, copy_function=os.link)


def _metafor(bench: Bench, stores: list[Path], tests: int) -> Timing | None:
    results = [cts.open_result(store, "celldmc").isel(cpg=slice(_PEER_TESTS), cell_type=0) for store in stores]
    values = np.column_stack([result[name] for name in ("estimate", "se") for result in results])
    np.savetxt(bench.folder / "metafor.csv", values, delimiter=",")
    timing = bench.r("metafor.R", bench.folder / "metafor.csv")
    return timing and timing.times(tests / len(values))


def _meta(stores: list[Path], allow: str | None = None) -> Callable[[], Any]:
    return partial(cts.meta, stores, allow=allow, quiet=True)


def _one_by_one(stores: list[Path]) -> Callable[[], Any]:
    """Without their correlation the cell types are not pooled together, and that is all that metafor is timed on."""
    return lambda: cts.meta([cts.open_result(each, "celldmc").drop_vars("correlation") for each in stores], quiet=True)


def _z(cpgs: int) -> np.ndarray:
    """cpg × type, with a bias, inflation, and effects in a twentieth."""
    random, shape = np.random.default_rng(0), (cpgs, _TYPES)
    return random.normal(0.1, 1.15, shape) + random.normal(0, 4, shape) * (random.random(shape) < 0.05)


def _bacon(cpgs: int) -> Callable[[], Any]:
    z = _z(cpgs).reshape(1, -1)
    se, df = np.ones_like(z), np.full((1, cpgs), np.inf)
    return lambda: null_distribution(z_histogram(z, se, df, _TYPES), "bacon")


def _scan(stores: list[Path]) -> Callable[[], Any]:
    def scan() -> None:
        for store in stores:
            for array in cts.open_result(store, "celldmc").drop_vars("correlation").values():
                map_blocks(lambda block, span: None, array)

    return scan
