"""Enrichment against thousands of sets."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.harness import Bench, Row

_PEER = "a loop of fisher_exact"


def rows(bench: Bench) -> Iterator[Row]:
    cpgs, count = bench.scaled(850_000), bench.scaled(5000)
    if not bench.wants(job := f"Enrichment, {count:,} sets, {cpgs:,} CpGs, sets in memory"):
        return
    folder = bench.folder / "enrichment"
    if not (folder / "catalog.tsv").exists():
        _write_inputs(folder, cpgs, count)
    yield Row(job, bench.python(_ours, folder, False), _PEER, bench.python(_theirs, folder, False), "20x")
    from_file = bench.python(_theirs, folder, True, repeats=1)
    yield Row("The same from the catalog's file", bench.python(_ours, folder, True), f"pandas and {_PEER}", from_file)
    yield Row("The same in memory, allowing for neighbours", bench.python(_with_neighbours, folder))


def _write_inputs(folder: Path, cpgs: int, count: int) -> None:
    """As in the EWAS Catalog, most sets are small, a few are huge, and some of their CpGs were not tested."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    ids = "cg" + pd.Index(np.sort(random.choice(28_000_000, cpgs * 11 // 10, replace=False))).astype(str).str.zfill(8)
    tested = ids[np.sort(random.choice(len(ids), cpgs, replace=False))]
    fdr = np.where(random.random(cpgs) < 0.02, 0.01, 0.5)
    pd.DataFrame({"estimate": random.normal(size=cpgs), "se": 1.0, "fdr": fdr}, tested).to_parquet(folder / "effects")
    sizes = np.minimum(random.lognormal(4.5, 1.8, count), cpgs / 5).astype(int) + 1
    members = np.concatenate([random.choice(len(ids), size, replace=False) for size in sizes])
    traits = "trait " + pd.Index(np.repeat(np.arange(count), sizes)).astype(str)
    pd.DataFrame({"Trait": traits, "CpG": ids[members]}).to_csv(folder / "catalog.tsv", sep="\t", index=False)


def _ours(folder: Path, from_file: bool) -> Callable[[], Any]:
    effects = xr.Dataset(pd.read_parquet(folder / "effects").rename_axis("cpg"))
    sets = folder / "catalog.tsv" if from_file else cts.read_sets(folder / "catalog.tsv")
    return partial(cts.enrich, effects, sets=sets, classic=True, quiet=True)


def _with_neighbours(folder: Path) -> Callable[[], Any]:
    """The CpGs lie in runs, as on an array. The peer has no such test."""
    effects, random = xr.Dataset(pd.read_parquet(folder / "effects").rename_axis("cpg")), np.random.default_rng(0)
    along = random.permutation(np.cumsum(random.lognormal(6.5, 1.8, effects.sizes["cpg"]).astype(int) + 2))
    chromosome, position = np.divmod(along, 150_000_000)
    effects = effects.assign_coords(chromosome=("cpg", (chromosome + 1).astype(str)), position=("cpg", position))
    return partial(cts.enrich, effects, sets=cts.read_sets(folder / "catalog.tsv"), quiet=True)


def _theirs(folder: Path, from_file: bool) -> Callable[[], Any]:
    from scipy.stats import false_discovery_control, fisher_exact

    def read() -> list[set[str]]:
        return [set(cpgs.tolist()) for _, cpgs in pd.read_csv(folder / "catalog.tsv", sep="\t").groupby("Trait")["CpG"]]

    effects, ready = pd.read_parquet(folder / "effects"), None if from_file else read()

    def loop() -> Any:
        background, hits = set(effects.index.tolist()), set(effects.index[effects["fdr"] < 0.05].tolist())
        p = []
        for members in ready or read():
            size, both = len(members & background), len(members & hits)
            table = [[both, len(hits) - both], [size - both, len(background) - len(hits) - size + both]]
            p.append(fisher_exact(table, alternative="greater").pvalue)
        return false_discovery_control(p)

    return loop
