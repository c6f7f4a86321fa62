"""Annotation, regions and sets of genes. They need the real data, and R with dmrff and goseq.

``python -m benchmarks.genome`` prints how far the results agree with those of the peers and of Illumina.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import ctsdask as cts
from benchmarks.calibration.data import real_file
from benchmarks.calibration.genome import REGIONS, larger, mucosa, permuted
from benchmarks.calibration.neighbours import array
from benchmarks.harness import Bench, Row
from ctsdask.catalog.arrays import ARRAYS, array_probes, cache_key
from ctsdask.catalog.downloads import cached_table
from ctsdask.catalog.genes import find_genes, genes
from ctsdask.methods.enrichment.gene_sets import GeneMap, gene_ontology
from ctsdask.readers.r import read_r
from ctsdask.report.tables import result_frames

_PEERS_COPIES = 2


def rows(bench: Bench) -> Iterator[Row]:
    if bench.wants(job := "What annotation adds to a table of 930,000 CpGs × 7 types"):
        plain, detailed = (bench.python(_table, bench.folder, details) for details in (False, True))
        yield Row(job, replace(detailed, seconds=detailed.seconds - plain.seconds), target="under 1 s")
    copies = bench.scaled(20)
    if bench.wants(job := f"Regions, {copies * len(mucosa().beta):,} CpGs × 200 samples"):
        store = bench.store("regions", partial(_copies, copies))
        if not len(cts.list_results(store)):
            cts.save(cts.ewas(cts.open_cohort(store), phenotype="group", quiet=True), store)
        if not (folder := bench.folder / "dmrff").exists():
            _write_for_dmrff(_copies(_PEERS_COPIES), folder)
        theirs = bench.r("dmrff.R", folder, repeats=1)
        peer = f"dmrff, from {_PEERS_COPIES / copies:.0%} of the CpGs"
        yield Row(job, bench.python(_regions, store), peer, theirs and theirs.times(copies / _PEERS_COPIES), "20x")
    if bench.wants(job := "All GO terms, 450K array"):
        if not (bench.folder / "sets.csv").exists():
            _write_for_goseq(_hits(0), bench.folder)
        yield Row(job, bench.python(_gene_sets), "goseq", bench.r("goseq.R", bench.folder, repeats=1), "20x")


def _table(folder: Path, details: bool) -> Callable[[], Any]:
    """Rows of the 450K's annotation under made-up ids stand for EPIC v2's. Each call reads them from the cache."""
    random, known = np.random.default_rng(0), array_probes(ARRAYS["450k"])
    ids = "cg" + pd.Index(np.sort(random.choice(28_000_000, 930_000, replace=False))).astype(str).str.zfill(8)
    os.environ["CTSDASK_CACHE"] = str(folder / "cache")
    cached_table(
        cache_key(ARRAYS["epicv2"]), lambda: known.sample(len(ids), replace=True, random_state=0).set_axis(ids)
    )
    values = ("cpg", "cell_type"), random.random((len(ids), 7))
    effects = xr.Dataset(
        dict.fromkeys(("estimate", "se", "p", "fdr"), values), {"cpg": ids, "cell_type": list("abcdefg")}
    )

    def write() -> None:
        array_probes.cache_clear()
        for frame in result_frames(effects, details):
            assert not details or frame["gene"].count()

    return write


def _copies(count: int) -> xr.Dataset:
    """Chromosomes 18 and 21 again and again, each time with other noise and other regions."""
    random, parts = np.random.default_rng(0), []
    for number in range(count):
        part = larger(random)[0]
        part = part.isel(sample=np.argsort(part["group"].values)).assign_coords(sample=part["sample"].values)
        parts.append(
            part.assign_coords(chromosome=("cpg", [f"{name}.{number}a" for name in part["chromosome"].values]))
        )
    whole = xr.concat(parts, "cpg", coords="minimal", compat="override").clip(0, 1)
    return whole.assign_coords(cpg=[f"cg{number:08d}" for number in random.permutation(whole.sizes["cpg"])])


def _regions(store: Path) -> Callable[[], Any]:
    return partial(cts.regions, store, quiet=True)


def _write_for_dmrff(cohort: xr.Dataset, folder: Path) -> xr.Dataset:
    folder.mkdir()
    effects = cts.ewas(cohort, phenotype="group", quiet=True)
    effects[["estimate", "se", "p"]].to_dataframe().to_csv(folder / "cpgs.csv")
    cohort["beta"].values.tofile(folder / "beta")
    return effects


def _hits(seed: int) -> np.ndarray:
    """Around 1,500 random probes, and 300 that favour the genes of 10 GO terms."""
    random, mapped = np.random.default_rng(seed), GeneMap.of(array().ids, None, None, None)
    members = gene_ontology().members
    favoured = members[random.choice(np.flatnonzero(members.sum(axis=1) > 50), 10)].indices
    seeds = random.choice(mapped.rows[np.isin(mapped.genes, favoured)], 300)
    return array().around(np.append(array().any(random, 1500), seeds))


def _gene_sets() -> Callable[[], Any]:
    return partial(cts.enrich, array().result(_hits(0)), sets="go", quiet=True)


def _write_for_goseq(hits: np.ndarray, folder: Path) -> None:
    """It is given the genes and their sets ready-made, while our time includes finding them."""
    ontology, mapped = gene_ontology(), GeneMap.of(array().ids, None, None, None)
    mapped = mapped.within(ontology.eligible[mapped.genes])
    pairs = pd.DataFrame({"gene": mapped.genes, "hit": np.isin(mapped.rows, hits).astype(int)})
    pairs.groupby("gene")["hit"].agg(hit="max", probes="size").to_csv(folder / "genes.csv")
    terms, members = ontology.members.nonzero()
    pd.DataFrame({"gene": members, "category": ontology.names.str.slice(-11, -1)[terms]}).to_csv(
        folder / "sets.csv", index=False
    )


def _beside_goseq(bench: Bench) -> None:
    hits = _hits(0)
    if not (bench.folder / "goseq.csv").exists():
        _write_for_goseq(hits, bench.folder)
        bench.r("goseq.R", bench.folder)
    theirs = pd.read_csv(bench.folder / "goseq.csv", index_col="category")["over_represented_pvalue"]
    both = cts.to_table(cts.enrich(array().result(hits), sets="go", quiet=True)).set_index("set")
    both["theirs"] = theirs.reindex(both.index.str.slice(-11, -1)).to_numpy()
    first = len(both.nsmallest(100, "p").index.intersection(both.nsmallest(100, "theirs").index))
    rho = [part["p"].corr(part["theirs"], "spearman") for part in (both, both[both["size"] >= 10])]
    print(
        f"goseq: Spearman {rho[0]:.3f}; {rho[1]:.3f} with 10 or more genes; {first} of the first 100 terms are the same"
    )


def _beside_dmrff(bench: Bench, name: str, draw: Callable[..., tuple[xr.Dataset, np.ndarray]], runs: int = 10) -> None:
    studies = [draw(np.random.default_rng([1, run])) for run in range(runs)]
    folders = [bench.folder / f"{name}-{run}" for run in range(runs)]
    effects = [_write_for_dmrff(cohort, folder) for (cohort, _), folder in zip(studies, folders, strict=True)]
    bench.r("dmrff.R", *folders)
    ours = [
        cts.to_table(cts.regions(each, correlations=study[0], quiet=True))
        for each, study in zip(effects, studies, strict=True)
    ]
    theirs = [
        pd.read_csv(folder / "regions.csv", dtype={"chr": str}).rename(columns={"chr": "chromosome"})
        for folder in folders
    ]
    known, cluster = mucosa().known, np.searchsorted(mucosa().first, np.arange(len(mucosa().known)), "right")
    for method, tables in (("ctsdask", ours), ("dmrff", theirs)):
        found = false = 0
        for table, (_, signs) in zip(tables, studies, strict=True):
            inside = [
                (known["chromosome"] == row.chromosome) & known["position"].between(row.start, row.end)
                for row in table.itertuples()
            ]
            planted = [set(cluster[each.to_numpy(bool) & (signs != 0)]) for each in inside]
            found, false = found + len(set().union(*planted)), false + planted.count(set())
        print(f"{name}, {method}: power {found / runs / REGIONS:.2f}, FDP {false / sum(map(len, tables)):.3f}")


def _beside_illumina() -> None:
    (theirs,) = read_r(real_file("annotation_data.rda")).values()
    names = pd.Series(theirs["UCSC_RefGene_Name"].astype(str).to_numpy(), theirs["IlmnID"].astype(str))
    ours = array_probes(ARRAYS["450k"]).join(names[names != ""].rename("theirs"), how="inner").fillna({"gene": ""})
    listed = [ours[name].str.split(";").explode().astype("str") for name in ("theirs", "gene", "genes")]
    given, one, every = (pd.Series(find_genes(pd.Index(each)), each.index).groupby(level=0).agg(set) for each in listed)
    coding = set(np.flatnonzero(genes()["coding"]))

    def verdict(named: set[int], chosen: set[int], over: set[int]) -> str:
        if not (named := named - {-1}):
            return "Illumina's symbols are withdrawn, ambiguous or of no placed gene"
        if named & chosen:
            return "ours is among Illumina's"
        if named & over:
            return f"Illumina's is here too, and {'codes' if named & coding else 'does not code'}"
        return "Illumina's is elsewhere"

    print(len(ours), pd.Series(map(verdict, given, one, every)).value_counts(normalize=True).round(4).to_dict())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        once = Bench(Path(scratch), repeats=1)
        _beside_illumina()
        _beside_dmrff(once, "DR3", partial(permuted, regions=REGIONS))
        _beside_dmrff(once, "DR4", larger)
        _beside_goseq(once)
