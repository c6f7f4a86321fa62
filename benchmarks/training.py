"""Training clocks from a store, on CpGs that are correlated as real ones are.

Both sides get the same folds, and each prints its least held-out RMSE, which stands beside its name.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ctsdask as cts
from benchmarks.harness import Bench, Row, Timing
from ctsdask.engine.blocks import iter_blocks
from ctsdask.methods.training.splitting import stratified

_TYPES = 5
_ALL = {"features": "all"}
_NESTED = {"features": "dmct", "cell_type": "type1", "fractions": "truth", "covariates": "sex"}


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(50_000)
    if bench.wants(job := f"10-fold elastic net, {cpgs:,} × 1,000"):
        store = _store(bench, cpgs, 1000)
        theirs = _peer(bench, "cv_glmnet.R", store)
        yield _row(job, bench.python(_train, store, _ALL), "cv.glmnet", theirs, "10x")
        command = bench.command("train", store, "--features", "all", "--out", bench.folder / "clock.json", "--quiet")
        yield Row("The same by the CLI", command, "cv.glmnet", theirs)

    for name, options in {"all CpGs": _ALL, "DMCTs": _NESTED}.items():
        if bench.wants(job := f"A score of a diagnosis on {name}, {cpgs:,} × 1,000"):
            store = _store(bench, cpgs, 1000)
            score, clock = (bench.python(_train, store, options | {"target": each}) for each in ("diagnosis", "age"))
            yield Row(job, score, "the same of age", clock, "1x")

    if bench.wants(job := f"A clock on DMCTs by pinpoint, {cpgs:,} × 1,000, {_TYPES} types"):
        store = _store(bench, cpgs, 1000)
        ours, plain = (bench.python(_train, store, _NESTED | {"choose": each}) for each in ("pinpoint", "celldmc"))
        yield Row(job, ours, "by CellDMC", plain)

    if bench.wants(job := "10-fold elastic net, 1,000 × 1,000"):
        store = _store(bench, 1000, 1000)
        yield _row(job, bench.python(_train, store, _ALL), "cv.glmnet", _peer(bench, "cv_glmnet.R", store), "2x")

    cpgs = bench.scaled(800_000)
    if bench.wants(job := f"Nested cross-validation with CellDMC, {cpgs:,} × 210, {_TYPES} types"):
        store = _store(bench, cpgs, 210)
        theirs = _peer(bench, "nested.R", store)
        yield _row(job, bench.python(_train, store, _NESTED), "a loop of limma and glmnet", theirs, "20x")

    cpgs = bench.scaled(314_436)
    if bench.wants(job := f"10-fold elastic net, {cpgs:,} × 3,739"):
        yield _row(job, bench.python(_train, _store(bench, cpgs, 3739), _ALL, repeats=1), "", None, "under 3 GB")


def _row(job: str, ours: Timing, peer: str, theirs: Timing | None, target: str) -> Row:
    job, peer = (
        f"{name} (RMSE {float(t.output.split()[-1]):.3f})" if t else name for name, t in ((job, ours), (peer, theirs))
    )
    return Row(job, ours, peer, theirs, target)


def _store(bench: Bench, cpgs: int, samples: int) -> Path:
    truth = cts.simulate(cpgs, samples, cell_types=_TYPES, correlation=0.6, age_noise=3.0)
    store = bench.store(f"training-{cpgs}-{samples}", lambda: truth)
    cts.save(truth[["fraction"]], store, name="truth")
    return store


def _peer(bench: Bench, script: str, store: Path) -> Timing | None:
    cohort, f = cts.open_cohort(store), cts.open_result(store, "truth")["fraction"].values
    age, beta, sheet = cohort["age"].values, bench.folder / "training.f32", bench.folder / "training.csv"
    fold = stratified(cohort["sample"].values, age, 10, seed=0) + 1
    design = np.column_stack([f, cohort["sex"].values == "male", (f * age[:, None])[:, ::-1]])
    pd.DataFrame(np.column_stack([age, fold, design])).to_csv(sheet, index=False)
    with beta.open("wb") as file:
        for block in iter_blocks(cohort["beta"]):
            block.tofile(file)
    timing = bench.r(script, beta, sheet, repeats=1)
    beta.unlink()
    return timing


def _train(store: Path, options: dict[str, Any]) -> Callable[[], Any]:
    return lambda: print(cts.train(store, **options, quiet=True).accuracy["rmse"])
