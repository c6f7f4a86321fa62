"""An EWAS of survival, from a store."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.harness import Bench, Row, Timing

_COVARIATES = ["age", *(f"x{number}" for number in range(1, 10))]
_PEER_VALUES = 300_000


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(200_000)
    for samples in (1000, 10_000):
        if bench.wants(job := f"Cox EWAS, {cpgs:,} × {samples:,}, 10 covariates, 30% deaths"):
            store = bench.store(f"celldmc-{samples}-0", partial(cts.simulate, cpgs, samples, cell_types=7))
            coxph = _coxph(bench, store)
            yield Row(job, bench.python(_ewas, store, False), "a loop of coxph", coxph, "50x, under 1.5 GB")
            if samples == 1000:
                yield Row("The same, classic", bench.python(_ewas, store, True), "a loop of coxph", coxph, "50x")


def _followed(store: Path) -> xr.Dataset:
    cohort, rng = cts.open_cohort(store), np.random.default_rng(0)
    sheet = {name: rng.normal(size=cohort.sizes["sample"]) for name in _COVARIATES[1:]}
    death = rng.exponential(np.exp(-0.05 * cohort["age"].values - 0.3 * sheet["x1"]))
    end = np.quantile(death, 0.3)
    sheet |= {"days": np.ceil(3650 * np.minimum(death / end, 1)), "death": (death < end) * 1}
    return cohort.assign_coords({name: ("sample", values) for name, values in sheet.items()})


def _ewas(store: Path, classic: bool) -> Callable[[], Any]:
    options = {"time": "days", "event": "death", "covariates": _COVARIATES, "age_model": "linear", "classic": classic}
    return lambda: cts.ewas(_followed(store), quiet=True, **options)


def _coxph(bench: Bench, store: Path) -> Timing | None:
    """Of the first CpGs, scaled up."""
    cohort = _followed(store)
    part = cohort.isel(cpg=slice(_PEER_VALUES // cohort.sizes["sample"]))
    sheet = pd.DataFrame({name: cohort[name].values for name in ["days", "death", *_COVARIATES]})
    sheet.to_csv(bench.folder / "survival.csv", index=False)
    part["beta"].values.tofile(bench.folder / "survival.f32")
    timing = bench.r("coxph.R", bench.folder / "survival.f32", bench.folder / "survival.csv")
    return timing and timing.times(cohort.sizes["cpg"] / part.sizes["cpg"])
