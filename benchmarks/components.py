"""Principal components, and an EWAS with latent factors."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ctsdask as cts
from benchmarks.harness import Bench, Row, Timing
from ctsdask.engine.blocks import iter_blocks

_COMPONENTS, _TYPES = 20, 7


def rows(bench: Bench) -> Iterator[Row]:
    cpgs = bench.scaled(200_000)
    for samples in (1000, 10_000):
        size, peers = f"{cpgs:,} × {samples:,}", samples == 1000
        repeats, memory = 0 if peers else 1, "under 1.5 GB"
        store = partial(bench.store, f"celldmc-{samples}-0", partial(cts.simulate, cpgs, samples, cell_types=_TYPES))
        if bench.wants(job := f"{_COMPONENTS} principal components, {size}"):
            ours = bench.python(_pca, store(), repeats=repeats)
            peer = "scikit-learn's randomised PCA, from memory"
            yield (
                Row(job, ours, peer, bench.python(_sklearn, store()), "3x") if peers else Row(job, ours, target=memory)
            )
        # The fractions are not given, so they are the hidden factors.
        if bench.wants(job := f"EWAS with --latent auto, {size}"):
            ours = bench.python(_ewas, store(), repeats=repeats)
            peer = "sva, told the number, and limma"
            yield Row(job, ours, peer, _sva(bench, store(), cpgs), "20x") if peers else Row(job, ours, target=memory)


def _pca(store: Path) -> Callable[[], Any]:
    return lambda: cts.pca(cts.open_cohort(store), components=_COMPONENTS, quiet=True)


def _sklearn(store: Path) -> Callable[[], Any]:
    from sklearn.decomposition import PCA

    return partial(
        PCA(_COMPONENTS, svd_solver="randomized", random_state=0).fit_transform, cts.open_cohort(store)["beta"].values.T
    )


def _ewas(store: Path) -> Callable[[], Any]:
    return lambda: cts.ewas(cts.open_cohort(store), phenotype="age", covariates="sex", latent="auto", quiet=True)


def _sva(bench: Bench, store: Path, cpgs: int) -> Timing | None:
    """Its time is linear in the CpGs, so a tenth of them tells it."""
    cohort, part = cts.open_cohort(store), cpgs // 10
    design = {"intercept": 1, "male": (cohort["sex"].values == "male") * 1, "age": cohort["age"].values}
    pd.DataFrame(design).to_csv(bench.folder / "sva.csv", index=False)
    with (bench.folder / "sva.f32").open("wb") as file:
        for block in iter_blocks(cohort["beta"], rows=np.arange(part)):
            block.tofile(file)
    timing = bench.r("sva.R", bench.folder / "sva.f32", bench.folder / "sva.csv", part, _TYPES - 1, repeats=1)
    (bench.folder / "sva.f32").unlink()
    return timing and timing.times(cpgs / part)
