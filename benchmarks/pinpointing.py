"""``pinpoint`` on a whole array, beside its CellDMC and TCA."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ctsdask as cts
from benchmarks.harness import Bench, Row
from benchmarks.power.calls import installed_peers, peer_calls
from benchmarks.power.studies import Study

_OPTIONS = {"phenotype": "age", "covariates": "sex", "fractions": "truth", "quiet": True}
_PEER_CPGS = 500


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(850_000)
    if not bench.wants(job := f"pinpoint, {cpgs:,} × 7 types"):
        return
    truth = cts.simulate(cpgs, 1000, cell_types=7)
    store, fractions = bench.store("pinpoint", lambda: truth), truth["fraction"].to_pandas()
    cts.save(truth[["fraction"]], store, name="truth")
    cts.save(_celldmc(store)(), store, name="effects")
    ours = bench.python(_pinpoint, store)
    yield Row(job, ours, "its CellDMC, on 1,000 samples", bench.python(_celldmc, store), "0.1x")
    if "TCA" in installed_peers():
        some = cts.open_cohort(store).isel(cpg=slice(_PEER_CPGS))
        cohort = some.assign_coords(x=some["age"]).reset_coords()[["beta", "x"]].set_coords("x").compute()
        tca = peer_calls(bench, "TCA", Study(cohort, fractions, np.zeros((_PEER_CPGS, 7))))[1]
        yield Row("The same", ours, "TCA", tca and tca.times(cpgs / _PEER_CPGS), "100x")


def _celldmc(store: Path) -> Callable[[], Any]:
    cohort = cts.open_cohort(store)
    return lambda: cts.celldmc(cohort, **_OPTIONS)


def _pinpoint(store: Path) -> Callable[[], Any]:
    return lambda: cts.pinpoint(store, result="effects", quiet=True)
