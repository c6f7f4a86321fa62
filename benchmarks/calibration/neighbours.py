"""Enrichment of hits that come in runs of neighbours, on the real positions of the 450K array's probes."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.data import real_file
from benchmarks.calibration.tally import Outcome, Scenario
from ctsdask.catalog.annotation import probe_genes
from ctsdask.catalog.arrays import ARRAYS, array_probes
from ctsdask.methods.enrichment.genome import genome_places

Random = np.random.Generator
_CATALOG = "EWAS_Catalog_20-02-2018.txt.gz"


class Array:
    """Probes are rows, in the order of their ids."""

    def __init__(self) -> None:
        self.positions = array_probes(ARRAYS["450k"]).dropna(subset="position")
        self.ids, self.places = self.positions.index, genome_places(self.positions)
        self.order = np.argsort(self.places)

    def around(self, rows: np.ndarray, reach: int = 500) -> np.ndarray:
        """These probes and all within ``reach`` of them."""
        along = self.places[self.order]
        ends = zip(*np.searchsorted(along, [self.places[rows] - reach, self.places[rows] + reach + 1]), strict=True)
        return np.unique(np.concatenate([self.order[start:stop] for start, stop in ends]))

    def any(self, random: Random, count: int) -> np.ndarray:
        return random.choice(len(self.ids), count, replace=False)

    @cached_property
    def genes(self) -> list[np.ndarray]:
        rows = pd.Series(self.ids.get_indexer(probe_genes().index), probe_genes()["gene"])
        return [each.to_numpy() for _, each in rows[rows >= 0].groupby(level=0)]

    def of_genes(self, random: Random, count: int) -> np.ndarray:
        return np.concatenate([self.genes[at] for at in random.choice(len(self.genes), count, replace=False)])

    @cached_property
    def traits(self) -> list[np.ndarray]:
        table = pd.read_csv(real_file(_CATALOG), sep="\t", encoding="latin-1", usecols=["Trait", "CpG"])
        rows = pd.Series(self.ids.get_indexer(table["CpG"]), table["Trait"].str.lower())
        return [each.unique() for _, each in rows[rows >= 0].groupby(level=0)]

    def result(self, hits: np.ndarray) -> xr.Dataset:
        fdr = np.ones(len(self.ids))
        fdr[hits] = 0.01
        return xr.Dataset(dict.fromkeys(("estimate", "se", "fdr"), ("cpg", fdr)), {"cpg": self.ids})

    def sets(self, members: list[np.ndarray]) -> Any:
        traits = np.repeat(np.arange(len(members)), list(map(len, members)))
        return cts.read_sets(pd.DataFrame({"trait": traits, "cpg": self.ids[np.concatenate(members)]}))


array = cache(Array)


def _both(hits: np.ndarray, planted: Any, **options: Any) -> Iterator[Outcome]:
    """``planted`` has the names of the sets that are truly enriched, and of those that count neither way."""
    true, unclear = ([str(name) for name in names] for names in planted)
    for classic in (False, True):
        found = cts.enrich(array().result(hits), classic=classic, quiet=True, **options).drop_sel(set=unclear)
        yield found["p"], found["fdr"], found.indexes["set"].isin(true)


def _gene_sets(
    random: Random, seeds: int = 150, reach: int = 500, kept: float = 1.0, planted: int = 15, **options: Any
) -> Iterator[Outcome]:
    """Set 0 holds ``planted`` of the seeds. ``kept`` is the share of their neighbours that are hits too."""
    sets = [array().of_genes(random, 100) for _ in range(201)]
    centres = np.append(array().any(random, seeds - planted), random.choice(sets[0], planted, replace=False))
    near = array().around(centres, reach)
    hits = np.append(centres, near[random.random(len(near)) < kept])
    # A set that shares a gene with set 0 may hold a planted seed too.
    unclear = [at for at, members in enumerate(sets) if at and np.isin(centres[-planted:], members).sum() > 1]
    return _both(hits, ([0], unclear), sets=array().sets(sets), **options)


def _catalog(random: Random, reach: int, planted: int = 4) -> Iterator[Outcome]:
    """Of 150 seeds, ``planted`` are CpGs of one trait that has from 20 to 2,000. Related traits are not counted."""
    traits = array().traits
    chosen = random.choice([at for at, members in enumerate(traits) if 20 <= len(members) <= 2000])
    own = random.choice(traits[chosen], planted, replace=False)
    related = array().around(own, reach)
    unclear = [at for at, members in enumerate(traits) if at != chosen and np.isin(members, related).any()]
    hits = np.append(related, array().around(array().any(random, 150 - planted), reach))
    return _both(hits, ([chosen], unclear), sets=array().sets(traits))


def _large(random: Random) -> Iterator[Outcome]:
    """Set 0 is around 300 of the query's own seeds, and 7,700 others."""
    seeds = array().any(random, 8000)
    sets = [array().around(np.append(seeds[: 300 * (at == 0)], array().any(random, 7700)), 200) for at in range(21)]
    return _both(array().around(seeds, 200), ([0], []), sets=array().sets(sets))


def _near(random: Random) -> Iterator[Outcome]:
    """In every other run, 8 of the 150 seeds are markers."""
    markers, planted = array().any(random, 600), 8 * random.integers(2)
    hits = array().around(np.append(markers[:planted], array().any(random, 150 - planted)))
    reference = pd.DataFrame({"a": 0.1, "b": 0.9}, array().ids[markers])
    return ((p, fdr, [planted > 0]) for p, fdr, _ in _both(hits, ([], []), near=reference))


def _scenario(key: str, design: str, run: Callable[..., Iterator[Outcome]], runs: int, **options: Any) -> Scenario:
    return Scenario(key, design, partial(run, **options), runs, level=0.01)


SCENARIOS = [
    _scenario("Q", "`enrich`: all probes within 500 bp of 150, against 200 sets of 100 genes", _gene_sets, 100),
    _scenario("W1", "The same by the binomial test", _gene_sets, 100, test="binomial"),
    _scenario("W2", "The same, with half of the probes within 2 kb", _gene_sets, 100, reach=2000, kept=0.5),
    _scenario(
        "W3", "The same hits as in Q against the EWAS Catalog; 4 seeds are of one trait", _catalog, 100, reach=500
    ),
    _scenario("W4", "The same, the 150 seeds alone", _catalog, 100, reach=0),
    _scenario("W5", "All probes within 200 bp of 8,000, against 20 such sets", _large, 100),
    _scenario("W6", "As Q, with 30% of the probes within 10 kb", _gene_sets, 100, reach=10_000, kept=0.3),
    Scenario("W7", "`enrich --near` 600 markers, the hits as in Q", _near, 200, level=0.05),
]
