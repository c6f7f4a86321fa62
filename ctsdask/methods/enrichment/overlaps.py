"""The tests of each query against sets of CpGs and of genes, as the variables of one result."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, distinct_names, listing
from ctsdask.core.notes import note
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import HYPER, TESTED, binomial_p, contingency, fisher_p, permutation_p
from ctsdask.kernels.shared_regions import Shared
from ctsdask.kernels.tails import fdr_by_column
from ctsdask.kinds.cohort import plain_values
from ctsdask.methods.enrichment.gene_sets import GeneMap, GeneSets, tested_genes
from ctsdask.methods.enrichment.neighbours import count_regions, run_share_p
from ctsdask.methods.enrichment.sets import FEATURES, CpgSets
from ctsdask.readers.sets import OF_GENES

_ORDER = (
    *("overlap", "expected", "odds_ratio", "p", "fdr", "hits", "size", "background"),
    *("shared_regions", "expected_regions", "weighted_overlap", "genes"),
)


@dataclass(frozen=True)
class Tested:
    table: pd.DataFrame
    """``source`` and ``test``, indexed by the names of the sets that were tested."""
    values: dict[str, np.ndarray]
    """Each is query × set."""
    coords: dict[str, Any] = field(default_factory=dict)


def of_cpgs(
    hits: Hits,
    sets: CpgSets,
    table: pd.DataFrame,
    wanted: Mask,
    least: int,
    places: Positions | None,
    permutations: int,
    seed: int,
) -> Tested:
    """By regions, or without ``places`` by the classic tests."""
    background, found = (np.count_nonzero(hits.states >= state, axis=0) for state in (TESTED, HYPER))
    counts = sets.count(hits)
    size, overlap = (counts[:, :, state:].sum(axis=2).T for state in (TESTED, HYPER))
    kept = _large_enough(table, size, wanted, least, "CpG")
    if not kept.any():
        return Tested(table[kept], {})
    cells = [
        each.ravel()
        for each in np.broadcast_arrays(overlap[:, kept], found[:, None], size[:, kept], background[:, None])
    ]
    values, tests = contingency(*cells), np.tile(table["test"].to_numpy(object)[kept], len(found))
    testable, coords = (values["size"] >= least) & (values["background"] > 0), {}
    if places is None:
        p = _classic_p(cells, np.where(testable, tests, ""), permutations, seed)
    else:
        shared = Shared._make(each[:, kept].ravel() for each in count_regions(hits, sets, places))
        # A set none of whose CpGs has a position has no test.
        p = np.where(testable & ((shared.size > 0) | (values["size"] == 0)), shared.p(tests == "binomial"), np.nan)
        if table["source"].isin(FEATURES).all():
            # These differ in the density of their probes, so a set must be enriched however the hits are counted.
            by_runs = run_share_p(hits, sets, places, size / np.maximum(background, 1)[:, None])[:, kept].ravel()
            p = np.maximum(p, by_runs)
        values |= {"shared_regions": shared.overlap, "expected_regions": shared.expected}
        coords["region_gap"] = tuple(hits.labels), shared.gap.reshape(*hits.shape, -1)[..., 0]
    return Tested(
        table[kept], {name: each.reshape(len(found), -1) for name, each in (values | {"p": p}).items()}, coords
    )


def of_genes(hits: Hits, sets: GeneSets, mapped: GeneMap, least: int, classic: bool) -> Tested:
    values = tested_genes(hits, sets, mapped, classic)
    table = pd.DataFrame({"source": sets.source, "test": OF_GENES}, sets.names)
    kept = _large_enough(table, values["size"], np.ones(len(table), bool), least, "gene")
    values["p"][values["size"] < least] = np.nan
    return Tested(table[kept], {name: each[:, kept] for name, each in values.items()})


def together(hits: Hits, parts: list[Tested], least: int) -> tuple[dict[str, Any], dict[Any, Any]]:
    """The variables and coordinates of the result, with one FDR over all the sets of each query."""
    if not (parts := [part for part in parts if len(part.table)]):
        raise InputError(
            f"No other set has {counted(least, 'member')} in the background. Check that the query holds ids such as "
            "cg00000029, and the sets such ids or genes."
        )
    values = {
        name: np.hstack([part.values.get(name, np.full(part.values["p"].shape, np.nan)) for part in parts])
        for name in _ORDER
        if any(name in part.values for part in parts)
    }
    values["fdr"] = fdr_by_column(values["p"].T).T
    dims, table = (*hits.labels, "set"), pd.concat([part.table for part in parts])
    variables = {name: (dims, values[name].reshape(*hits.shape, -1)) for name in _ORDER if name in values}
    coords: dict[Any, Any] = {
        **hits.labels,
        "set": table.index if table.index.is_unique else distinct_names(table.index),
    }
    coords |= {name: coord for part in parts for name, coord in part.coords.items()}
    return variables, coords | {name: ("set", plain_values(table[name])) for name in table}


def _large_enough(table: pd.DataFrame, size: Positions, wanted: Mask, least: int, noun: str) -> Mask:
    kept = wanted & (size.max(axis=0) >= least)
    if (small := table[wanted & ~kept]).size:
        few = f"no {noun}" if least == 1 else f"under {counted(least, noun)}"
        note(
            f"Not tested, having {few} in the background: {counted(len(small), 'set')} of "
            f"{listing(small['source'].unique())}."
        )
    return kept


def _classic_p(cells: list[Positions], tests: np.ndarray, permutations: int, seed: int) -> Floats:
    """``cells`` are the overlap, hits, size and background. A row whose test has no name gets NaN."""
    p = np.full(len(tests), np.nan)
    for name in set(tests) - {""}:
        rows = tests == name
        a, n, m, total = (each[rows] for each in cells)
        if name == "permutation":
            p[rows] = [permutation_p(*each, permutations, seed) for each in zip(a, n, m, total, strict=True)]
        else:
            p[rows] = fisher_p(a, n, m, total) if name == "fisher" else binomial_p(a, n, m / total)
    return p
