"""CellDMC, fractions and clocks, from a store; and the demo."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import ctsdask as cts
from benchmarks.harness import PEERS, Bench, Row, Timing, self_timed, watched
from ctsdask.catalog.clocks import clock_names
from ctsdask.catalog.references import load_reference
from ctsdask.engine.blocks import iter_blocks, map_blocks
from ctsdask.methods.simulation.simulate import true_reference

NINE_CLOCKS = ["neu-in", "neu-sin", "glia-in", "glia-sin", "brain", "hep", "liver", "horvath2013", "hannum"]
# With omniage's names for them.
TEN_CLOCKS = {
    "horvath2013": "Horvath2013", "horvath2018": "Horvath2018", "hannum": "Hannum", "phenoage": "PhenoAge",
    "damage": "DamAge", "adaptage": "AdaptAge", "causage": "CausalAge", "intrinclock": "IntrinClock",
    "pedbe": "PedBE", "dnamtl": "DNAmTL",
}  # fmt: skip
_TYPES = 7


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(200_000)
    for missing, target in ((0, "15x"), (0.01, "30x"), (0.15, "15x")):
        job = f"CellDMC, {cpgs:,} × 1,000, {_TYPES} types, " + (f"{missing:.0%} missing" if missing else "complete")
        if not bench.wants(job):
            continue
        store = _celldmc_store(bench, cpgs, 1000, missing)
        # With missing values limma fits CpG by CpG, so a twentieth of them tells its time.
        limma = _limma(bench, store, cpgs // 20 if missing else cpgs)
        ours = bench.python(_celldmc, store)
        yield Row(job, ours, "limma", limma, target)
        classic = bench.python(_celldmc, store, {"classic": True})
        yield Row("The same, classic", classic, "the default", ours, "at most 1.5x")
        if not missing:
            yield Row("The same, classic, beside limma", classic, "limma", limma, "25x")
            donors = bench.python(_celldmc, store, {"donor": "pair"})
            yield Row("The same, by default", ours, "with 500 donors", donors, "at most 1.5x")
            cases = {"phenotype": "diagnosis"}
            yield Row(
                "The same of a diagnosis, with age's spline in each type: classic",
                bench.python(_celldmc, store, cases | {"classic": True}),
                "the default",
                bench.python(_celldmc, store, cases),
                "at most 1.5x",
            )
            options = ["--phenotype", "age", "--covariates", "sex", "--fractions", "truth", "--quiet"]
            yield Row("The same by the CLI, saved", bench.command("celldmc", store, *options), "limma", limma, "7x")

    if bench.wants(job := "The first demo of a new installation"):
        first, second = _demos()
        yield Row("The second demo", second, job, first, "at most 1.5x")

    samples = bench.scaled(5000)
    if bench.wants(job := f"rpc, 600 markers × 12 types × {samples:,} samples"):
        truth = cts.simulate(1200, samples, cell_types=12)
        store, reference = bench.store("rpc", lambda: truth), true_reference(truth)
        reference.to_csv(bench.folder / "rpc.csv")
        truth["beta"].sel(cpg=reference.index).values.tofile(bench.folder / "rpc.f32")
        theirs = bench.r("rlm.R", bench.folder / "rpc.f32", bench.folder / "rpc.csv", repeats=1)
        yield Row(job, bench.python(_rpc, store, bench.folder / "rpc.csv"), "MASS::rlm", theirs, "30x")

    cpgs = bench.scaled(850_000)
    if bench.wants(job := f"Nine clocks, {cpgs:,} × 1,000, open cohort"):
        store = clocks_store(bench, cpgs)
        yield Row(job, bench.python(_predict, store), "one scan of the store", bench.python(scan, store), "5x")

    if bench.wants(job := f"Ten common clocks, {cpgs:,} × 1,000, from opening the file"):
        store = clocks_store(bench, cpgs)
        yield Row(
            job,
            bench.python(_ten_clocks, store),
            "omniage from Parquet",
            _omniage(bench, store),
            "10x, a tenth of its memory",
        )

    if bench.wants(job := f"CellDMC, {cpgs:,} × 5,000"):
        store = _celldmc_store(bench, cpgs, 5000, 0)
        ours, scanned = bench.python(_celldmc, store, repeats=1), bench.python(scan, store, repeats=1)
        yield Row(job, ours, "one scan of the store", scanned, "under 2 GB")


def clocks_store(bench: Bench, cpgs: int) -> Path:
    return bench.store(
        "clocks", lambda: cts.simulate(array_ids(cpgs), 1000, cell_types=load_reference("hibed3").profiles)
    )


def array_ids(cpgs: int) -> pd.Index:
    """With every bundled clock's CpGs, which sort among the others as on a real array."""
    needed = pd.Index([cpg for name in clock_names() for cpg in cts.load_clock(name).cpgs]).unique()
    numbers = np.random.default_rng(0).choice(28_000_000, cpgs, replace=False)
    return needed.append("cg" + pd.Index(numbers).astype(str).str.zfill(8)).unique()[: max(cpgs, len(needed))]


def scan(store: Path) -> Callable[[], Any]:
    """Reading all of β and doing nothing with it."""
    return partial(map_blocks, lambda block, span: None, cts.open_cohort(store)["beta"])


def _celldmc_store(bench: Bench, cpgs: int, samples: int, missing: float) -> Path:
    truth = cts.simulate(cpgs, samples, cell_types=_TYPES, missing=missing)
    store = bench.store(f"celldmc-{samples}-{missing}", lambda: truth)
    cts.save(truth[["fraction"]], store, name="truth")
    return store


def _limma(bench: Bench, store: Path, cpgs: int) -> Timing | None:
    cohort, f = cts.open_cohort(store), cts.open_result(store, "truth")["fraction"].values
    design = np.column_stack([f, cohort["sex"].values == "male", f * cohort["age"].values[:, None]])
    pd.DataFrame(design).to_csv(bench.folder / "design.csv", index=False)
    with (bench.folder / "limma.f32").open("wb") as file:
        for block in iter_blocks(cohort["beta"], rows=np.arange(cpgs)):
            block.tofile(file)
    timing = bench.r("limma.R", bench.folder / "limma.f32", bench.folder / "design.csv", cpgs, _TYPES)
    (bench.folder / "limma.f32").unlink()
    return timing and timing.times(cohort.sizes["cpg"] / cpgs)


def _omniage(bench: Bench, store: Path) -> Timing | None:
    """It needs NumPy < 2, so OMNIAGE_PYTHON names the Python of an environment that has it and PyArrow."""
    if "OMNIAGE_PYTHON" not in os.environ:
        return None
    table = bench.folder / "clocks.parquet"
    if not table.exists():
        cts.export(cts.open_cohort(store), table, quiet=True)
    classes = ",".join(TEN_CLOCKS.values())
    return self_timed([os.environ["OMNIAGE_PYTHON"], PEERS / "omniage_clocks.py", table, classes, bench.repeats])


def _demos() -> list[Timing]:
    """With Numba's and Matplotlib's caches empty, and then again in another folder."""
    with TemporaryDirectory() as base, patch.dict(os.environ, NUMBA_CACHE_DIR=base, MPLCONFIGDIR=base):
        return [watched([sys.executable, "-m", "ctsdask", "demo", "--quiet", "--to", Path(base, to)]) for to in "ab"]


def _ten_clocks(store: Path) -> Callable[[], Any]:
    return lambda: cts.predict(cts.open_cohort(store), clocks=list(TEN_CLOCKS), quiet=True)


def _celldmc(store: Path, more: dict[str, Any] | None = None) -> Callable[[], Any]:
    options = {"phenotype": "age", "covariates": "sex", "fractions": "truth", "quiet": True, **(more or {})}

    def run() -> Any:
        cohort = cts.open_cohort(store)
        pairs = {"pair": ("sample", np.arange(cohort.sizes["sample"]) // 2)} if "donor" in options else {}
        return cts.celldmc(cohort.assign_coords(pairs), **options)

    return run


def _rpc(store: Path, reference: Path) -> Callable[[], Any]:
    profiles = pd.read_csv(reference, index_col=0)
    return lambda: cts.deconvolve(cts.open_cohort(store), reference=profiles, quiet=True)


def _predict(store: Path) -> Callable[[], Any]:
    return partial(cts.predict, cts.open_cohort(store), clocks=NINE_CLOCKS, quiet=True)
