"""Start-up, and each command on cohorts of awkward shapes, beside one scan of the store."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import ctsdask as cts
from benchmarks.core import array_ids, scan
from benchmarks.harness import Bench, Row, Timing, watched

# CpGs, samples, cell types, the share missing, plates.
SHAPES = {
    "small": (20_000, 100, 3, 0, 1),
    "tall": (930_000, 40, 3, 0, 1),
    "wide": (30_000, 20_000, 7, 0, 1),
    "gaps": (200_000, 1000, 7, 0.15, 1),
    "plates": (200_000, 1000, 12, 0.01, 50),
}
_CLOCKS = "horvath2013,hannum,phenoage"
_MODEL = {"phenotype": "diagnosis", "covariates": "sex,plate"}
# None stands for the cohort's own reference.
JOBS: dict[str, dict[str, Any]] = {
    "deconvolve": {"reference": None},
    "celldmc": {**_MODEL, "fractions": "truth"},
    "ewas": {**_MODEL, "fractions": "truth"},
    "predict": {"clocks": _CLOCKS},
    "accel": {"clocks": _CLOCKS},
    "associate": {**_MODEL, "clocks": _CLOCKS},
    "diagnose": {"clocks": _CLOCKS},
    "pca": {},
    "check": {"reference": None},
    "train": {"features": "dmct", "cell_type": "type1", "fractions": "truth", "top": 500},
}
# By the CLI alone, with the store as the first argument.
COMMANDS = {
    "decompose": "decompose --validation OTHER --fractions truth --out OUT.csv",
    "pinpoint": "pinpoint --result dmct --out OUT.csv",
    "meta": "meta --result bysex --out OUT.csv",
    "validate": "validate --result bysex --out OUT.csv",
    "enrich": "enrich --result dmct --sets clocks --out OUT.csv",
    "share": "share dmct --out OUT.parquet",
    "export a result": "export dmct --out OUT.csv",
    "export β": "export beta --out OUT.parquet",
    "export adjusted β": "export beta --fractions truth --out OUT.parquet",
    "report": "report --out OUT.html",
    "verify": "verify",
}


def rows(bench: Bench) -> Iterator[Row]:
    imports = _best(bench, "import xarray, dask.array, zarr")
    if bench.wants("start-up"):
        yield Row("`--help`", bench.command("--help"), "bare Python", _best(bench, "pass"), "within 0.2 s")
    for shape, (cpgs, samples, types, missing, plates) in SHAPES.items():
        wanted, commands = ([job for job in jobs if bench.wants(f"{job} {shape}")] for jobs in (JOBS, COMMANDS))
        if not wanted + commands:
            continue
        store = _store(bench, shape)
        title = f"{bench.scaled(cpgs):,} × {samples:,}, {types} types" + f", {missing:.0%} missing" * bool(missing)
        title += f", {plates} plates" * (plates > 1)
        scanned = bench.python(scan, store)
        peer = ("importing xarray, Dask and Zarr", imports, "0.67x") if shape == "small" else ("one scan", scanned)
        for job in wanted:
            options = {key: value or store.with_suffix(".csv") for key, value in JOBS[job].items()}
            flags = [part for key, value in options.items() for part in (f"--{key.replace('_', '-')}", value)]
            out = bench.folder / ("out.json" if job == "train" else "out.csv")
            if shape != "small":
                yield Row(f"`{job}`, {title}", bench.python(_call, job, store, options), "one scan", scanned)
            yield Row(f"`{job} --out`, {title}", bench.command(job, store, *flags, "--out", out, "--quiet"), *peer)
        if commands:
            for name, by in (("dmct", None), ("bysex", "sex")):
                options = {"phenotype": "age", "fractions": "truth", "by": by, "quiet": True}
                cts.save(cts.celldmc(cts.open_cohort(store), **options), store, name=name)
        for job in commands:
            other = _store(bench, shape, validation=True) if "OTHER" in COMMANDS[job] else store
            command, *flags = (
                word.replace("OUT", str(bench.folder / "out")).replace("OTHER", str(other))
                for word in COMMANDS[job].split()
            )
            yield Row(f"{job}, {title}", bench.command(command, store, *flags, "--quiet"), *peer)


def _best(bench: Bench, program: str) -> Timing:
    return min((watched([sys.executable, "-c", program]) for _ in range(bench.repeats + 2)), key=lambda t: t.seconds)


def _store(bench: Bench, shape: str, validation: bool = False) -> Path:
    cpgs, samples, types, missing, plates = SHAPES[shape]
    if validation:
        shape, samples = f"{shape}-validation", min(samples, 100)

    def make() -> xr.Dataset:
        ids = array_ids(bench.scaled(cpgs))
        cohort = cts.simulate(ids, samples, cell_types=types, missing=missing, seed=int(validation))
        cts.true_reference(cohort).to_csv(bench.folder / f"{shape}.csv")
        fractions.append(cohort[["fraction"]])
        chromosome = (np.arange(cohort.sizes["cpg"]) % 22 + 1).astype(str)
        return cohort.assign_coords(plate=("sample", np.arange(samples) % plates), chromosome=("cpg", chromosome))

    fractions: list[xr.Dataset] = []
    store = bench.store(shape, make)
    for made in fractions:
        cts.save(made, store, name="truth")
    return store


def _call(job: str, store: Path, options: dict[str, Any]) -> Callable[[], Any]:
    return lambda: getattr(cts, job)(cts.open_cohort(store), quiet=True, **options)
