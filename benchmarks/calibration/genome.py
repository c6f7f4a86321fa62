"""Regions, on the real correlations of chromosomes 18 and 21; and sets of genes, on the real 450K array."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.data import adult_fractions, real_file
from benchmarks.calibration.neighbours import array
from benchmarks.calibration.tally import Outcome, Scenario
from ctsdask.catalog.genes import genes
from ctsdask.kernels.windows import clusters
from ctsdask.methods.enrichment.gene_sets import GeneMap, gene_ontology
from ctsdask.methods.enrichment.genome import genome_places
from ctsdask.readers.r import read_r

Random = np.random.Generator
REGIONS = 60


class Mucosa:
    """The CpGs of GSE199057 on chromosomes 18 and 21 that are on the 450K or MSA array, along the genome."""

    def __init__(self) -> None:
        beta = read_r(real_file("beta.rda"))["beta"].T.rename(index=str).dropna()
        known = cts.annotate(beta.index).query("chromosome in ['18', '21']")
        self.known = known.sort_values(["chromosome", "position"])
        self.beta, self.places = beta.loc[self.known.index].to_numpy(np.float32), genome_places(self.known)
        self.first, self.size = clusters(self.places, 500)

    def cohort(self, beta: np.ndarray, **sheet: Any) -> xr.Dataset:
        coords = {"cpg": self.known.index, "sample": [f"s{number}" for number in range(beta.shape[1])]}
        coords |= {name: ("cpg", self.known[name].to_numpy()) for name in ("chromosome", "position")}
        coords |= {name: ("sample", values) for name, values in sheet.items()}
        return xr.Dataset({"beta": (("cpg", "sample"), beta.astype(np.float32))}, coords)

    def noise(self, random: Random, samples: int) -> np.ndarray:
        """More samples than there are: each cluster has its own draw of the real ones, with random signs."""
        block = np.searchsorted(self.first, np.arange(len(self.beta)), side="right")
        shape, centred = (block.max() + 1, samples), self.beta - self.beta.mean(axis=1, keepdims=True)
        drawn = np.take_along_axis(centred, random.integers(self.beta.shape[1], size=shape)[block], axis=1)
        return drawn * random.choice([-1, 1], shape)[block]

    def planted(self, random: Random, count: int) -> np.ndarray:
        """±1 in so many runs of 4 to 10 CpGs, each anywhere in a cluster that has room for it; 0 elsewhere."""
        signs = np.zeros(len(self.beta))
        for which in random.choice(np.flatnonzero(self.size >= 4), count, replace=False):
            length = min(random.integers(4, 11), self.size[which])
            start = self.first[which] + random.integers(self.size[which] - length + 1)
            signs[start : start + length] = random.choice([-1, 1])
        return signs

    def outcomes(self, effects: xr.Dataset, cohorts: Any, signs: np.ndarray) -> Iterator[Outcome]:
        """Of each cluster by its region; and by its best single CpG, with the FDR of the CpGs."""
        found = cts.regions(effects, correlations=cohorts, fdr=1, quiet=True)
        effects = effects.sel(cpg=self.known.index)
        sites = pd.DataFrame({name: found[f"site_{name}"].values for name in ("region", "cpg", "inside")})
        rows = self.known.index.get_indexer(sites["cpg"])
        sites = sites.assign(
            cluster=np.searchsorted(self.first, rows, "right") - 1, true=sites["inside"] & (signs[rows] != 0)
        )
        each = sites.groupby("region").agg(cluster=("cluster", "first"), true=("true", "any"))
        types = effects.indexes.get("cell_type")
        family = np.zeros(len(each), int) if types is None else types.get_indexer(found["cell_type"].values)
        edges = np.column_stack([self.first, self.first + self.size]).ravel()
        planted = np.zeros((len(self.first), 1 if types is None else len(types)), bool)
        planted[:, 0] = np.add.reduceat(np.append(signs != 0, 0), edges)[::2] > 0
        p, fdr, at = np.ones(planted.shape), np.ones(planted.shape), (each["cluster"].to_numpy(int), family)
        p[at], fdr[at] = found["p"].values, found["fdr"].values
        # A region that misses what was planted in its cluster is false.
        missed = np.zeros(planted.shape, bool)
        missed[at] = ~each["true"].to_numpy(bool) & (found["fdr"].values < 0.05)
        yield p, fdr, planted & ~missed
        single = (effects[name].values.reshape(len(signs), -1) for name in ("p", "fdr"))
        p, fdr = (np.fmin.reduceat(np.vstack([values, values[:1]]), edges)[::2] for values in single)
        yield np.minimum(p * self.size[:, None], 1), fdr, planted


mucosa = cache(Mucosa)


def permuted(random: Random, cases: int = 12, regions: int = 0, z: float = 2.5) -> tuple[xr.Dataset, np.ndarray]:
    """The 24 real samples with random labels, and effects of ``z`` standard errors at each CpG of the regions."""
    data, case = mucosa(), random.permutation(24) < cases
    signs = data.planted(random, regions)
    effect = signs * z * data.beta.std(axis=1, ddof=1) * np.sqrt(1 / cases + 1 / (24 - cases))
    return data.cohort(data.beta + effect[:, None] * case, group=np.where(case, "case", "control")), signs


def _permuted(random: Random, **design: Any) -> Iterator[Outcome]:
    cohort, signs = permuted(random, **design)
    return mucosa().outcomes(cts.ewas(cohort, phenotype="group", quiet=True), cohort, signs)


def larger(random: Random, donors: int = 200, repeats: int = 1, z: float = 2.5) -> tuple[xr.Dataset, np.ndarray]:
    """A donor's samples share the real noise; what is their own is as large, and independent between CpGs."""
    data, case = mucosa(), np.repeat(random.permutation(donors) < donors // 4, repeats)
    noise, sd = np.repeat(data.noise(random, donors), repeats, axis=1), data.beta.std(axis=1)
    if repeats > 1:
        noise = noise + sd[:, None] * random.standard_normal(noise.shape)
        sd = sd * np.sqrt(1 + 1 / repeats)
    signs = data.planted(random, REGIONS)
    beta = 0.5 + noise + (signs * z * sd * np.sqrt(16 / 3 / donors))[:, None] * case
    sheet = {"group": np.where(case, "case", "control"), "donor": [f"d{each // repeats}" for each in range(len(case))]}
    return data.cohort(beta, **sheet), signs


def _larger(random: Random, **design: Any) -> Iterator[Outcome]:
    cohort, signs = larger(random, **design)
    return mucosa().outcomes(cts.ewas(cohort, phenotype="group", quiet=True), cohort, signs)


def _cell_types(random: Random) -> Iterator[Outcome]:
    """The effects are in the first of three types."""
    data, case, fractions = mucosa(), random.permutation(200) < 100, adult_fractions(random, 200, 3)
    signs, shares = data.planted(random, REGIONS), fractions.to_numpy()
    design = np.hstack([shares, shares * case[:, None]])
    effect = signs * 2.5 * data.beta.std(axis=1) * np.sqrt(np.linalg.inv(design.T @ design)[3, 3])
    beta = 0.5 + data.noise(random, 200) + effect[:, None] * design[:, 3]
    cohort = data.cohort(beta, group=np.where(case, "case", "control"), **{k: v.values for k, v in fractions.items()})
    return data.outcomes(cts.celldmc(cohort, phenotype="group", fractions=list(fractions), quiet=True), cohort, signs)


def _pooled(random: Random, tau: float) -> Iterator[Outcome]:
    """In each of 5 cohorts, each cluster's effect is off by ``tau`` standard errors. One gives the correlations."""
    data, cohorts = mucosa(), []
    signs, se = data.planted(random, REGIONS), data.beta.std(axis=1) * np.sqrt(4 / 60)
    block = np.searchsorted(data.first, np.arange(len(signs)), side="right")
    for number in range(5):
        case, own = random.permutation(60) < 30, tau * random.standard_normal(block.max() + 1)[block]
        effect = (signs * 2.5 * np.sqrt((1 + tau**2) / 5) + own) * se
        cohort = data.cohort(
            0.5 + data.noise(random, 60) + effect[:, None] * case, group=np.where(case, "case", "control")
        )
        cohorts.append(cohort.assign_attrs(cohort=f"c{number}"))
    effects = [cts.ewas(cohort, phenotype="group", quiet=True) for cohort in cohorts]
    return data.outcomes(cts.meta(effects, quiet=True), cohorts[0], signs)


@cache
def _mapped() -> GeneMap:
    return GeneMap.of(array().ids, None, None, None)


def _cpgs(random: Random) -> np.ndarray:
    return array().any(random, int(random.choice([100, 1000, 10_000])))


def _runs(random: Random, reach: int) -> np.ndarray:
    return array().around(array().any(random, int(random.choice([50, 500, 3000]))), reach)


def _clusters(random: Random) -> np.ndarray:
    """Each cluster is as likely as any other, whatever its number of probes."""
    cluster = np.cumsum(np.diff(array().places[array().order], prepend=0) > 500)
    return array().order[np.isin(cluster, random.choice(cluster.max(), int(random.choice([50, 500, 3000]))))]


def _many(draw: Callable[[Random], np.ndarray], random: Random, sets: str) -> Iterator[Outcome]:
    query = array().result(draw(random))
    for classic in (False, True):
        found = cts.enrich(query, sets=sets, classic=classic, quiet=True)
        yield found["p"], found["fdr"], np.zeros(found.sizes["set"], bool)


def _planted_set(random: Random) -> Iterator[Outcome]:
    """500 runs at random, and one in each of 20 genes of a GO term that has from 50 to 200."""
    ontology, mapped = gene_ontology(), _mapped()
    sizes = ontology.members.sum(axis=1)
    term = random.choice(np.flatnonzero((sizes >= 50) & (sizes <= 200)))
    chosen = random.choice(np.intersect1d(ontology.members[[term]].indices, mapped.genes), 20, replace=False)
    seeds = [random.choice(mapped.rows[mapped.genes == gene]) for gene in chosen]
    query = array().result(array().around(np.append(array().any(random, 500), seeds)))
    # Terms that share any of those genes count neither way.
    related = ontology.members @ np.isin(np.arange(len(genes())), chosen) > 0
    related[term] = False
    for classic in (False, True):
        found = cts.enrich(query, sets="go", classic=classic, quiet=True)
        found = found.isel(set=~found.indexes["set"].isin(ontology.names[related]))
        yield found["p"], found["fdr"], found.indexes["set"] == ontology.names[term]


def _planted_islands(random: Random) -> Iterator[Outcome]:
    islands = np.flatnonzero(array().positions["island"] == "island")
    query = array().result(array().around(np.append(array().any(random, 500), random.choice(islands, 100))))
    for classic in (False, True):
        found = cts.enrich(query, sets="islands", classic=classic, quiet=True)
        yield found["p"], found["fdr"], found.indexes["set"] == "island"


def _of_regions(key: str, design: str, run: Callable[..., Iterator[Outcome]], runs: int, **options: Any) -> Scenario:
    return Scenario(key, design, partial(run, **options), runs, level=1e-3)


def _of_sets(key: str, design: str, draw: Callable[[Random], np.ndarray], sets: str = "go") -> Scenario:
    return Scenario(key, design, partial(_many, draw, sets=sets), *((60, 1e-3) if sets == "go" else (30, 0.01)))


# For regions, the columns of the classic test hold what single CpGs find.
SCENARIOS = [
    _of_regions("DR1", "`regions`: 24 real samples of chromosomes 18 and 21, labels permuted 12:12", _permuted, 200),
    _of_regions("DR2", "The same, 6:18", _permuted, 100, cases=6),
    _of_regions("DR3", "As DR1, with 60 regions of 2.5 se at each CpG", _permuted, 60, regions=REGIONS),
    _of_regions("DR4", "The same regions in 50 cases and 150 controls, drawn from those samples", _larger, 20),
    _of_regions("DR5", "The same in 60 donors × 3", _larger, 20, donors=60, repeats=3),
    _of_regions("DR6", "The same in one of 3 cell types, by CellDMC; n = 200", _cell_types, 20),
    _of_regions(
        "DR7", "The same in `meta` of 5 cohorts of 60, one of which gives the correlations", _pooled, 20, tau=0
    ),
    _of_regions("DR8", "The same, where each cluster's effect varies between cohorts by 1 se", _pooled, 20, tau=1),
    _of_sets("GS1", "`enrich --sets go`: 100, 1,000 or 10,000 random CpGs", _cpgs),
    _of_sets("GS2", "The same, all probes within 500 bp of 50, 500 or 3,000", partial(_runs, reach=500)),
    _of_sets("GS3", "The same, within 5 kb", partial(_runs, reach=5000)),
    _of_sets("GS4", "The same, whole clusters, each as likely as any other", _clusters),
    Scenario("GS5", "500 random regions, and one in each of 20 genes of a GO term", _planted_set, 20, level=1e-3),
    _of_sets("GS6", "`enrich --sets islands,states`, the hits as in GS1", _cpgs, "islands,states"),
    _of_sets("GS7", "The same, the hits as in GS2", partial(_runs, reach=500), "islands,states"),
    _of_sets("GS8", "The same, the hits as in GS4", _clusters, "islands,states"),
    Scenario("GS9", "As GS7 with 500 regions, and 100 more in islands", _planted_islands, 20, level=0.01),
]
