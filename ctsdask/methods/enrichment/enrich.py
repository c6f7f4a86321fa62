"""Enrichment of a result's hits, a clock's CpGs or a list."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.references import load_reference
from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import fingerprint, ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import HYPER, TESTED, binomial_p, contingency, fisher_p, permutation_p
from ctsdask.kernels.shared_regions import Shared
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.cohort import plain_values
from ctsdask.kinds.description import Description, Inference, describe, make_result
from ctsdask.methods.enrichment.genome import gwas_links, near_markers
from ctsdask.methods.enrichment.neighbours import count_regions, find_places
from ctsdask.methods.enrichment.query import QueryLike, on_background, open_query
from ctsdask.methods.enrichment.sets import CpgSets, read_sets
from ctsdask.readers.variants import build_name


def measure_enrichment(query: QueryLike, options: Options) -> xr.Dataset:
    """The work of ``enrich``."""
    sets, near, gwas, mqtl = options.sets, options.near, options.gwas, options.mqtl
    test, classic, background = options.test, options.classic, options.background
    if [sets is not None, near is not None, gwas is not None].count(True) != 1 or (gwas is None) != (mqtl is None):
        raise InputError("Give one of: --sets FILE|CLOCK,...; --near REFERENCE; --gwas FILE with --mqtl FILE.")
    if test is not None and sets is None:
        raise InputError("--test is for --sets. Leave it out.")
    build = options.build and build_name(str(options.build))
    opened = open_query(query, options.result, options.cell_type, options.fdr)
    if options.direction and not opened.signed:
        raise InputError("A list has no signs, so --direction has no meaning for it. Leave it out.")
    hits = opened.hits if gwas is not None and background is None else on_background(opened, background)
    hits = hits.by_direction(options.direction)
    if not (hits.states >= HYPER).any():
        note(f"{opened.name} has no hits at an FDR of {options.fdr:g}, so nothing can be enriched.")
    parameters: dict[str, Any] = {"query": opened.name, "labels": hits.labels, "max_p": options.max_p}
    parameters |= {"fdr": options.fdr if opened.effects is not None else None}
    places: Positions | None = None
    inference: Inference | None = None
    if gwas is not None and mqtl is not None:
        links = gwas_links(hits, gwas, mqtl, options.max_p, options.annotation, build)
        columns = {str(name): ("link", plain_values(column)) for name, column in links.items()}
        variables = {name: columns.pop(name) for name in ("snp", "trait", "mqtl_p", "gwas_p", "gene")}
        coords: dict[Any, Any] = {"link": np.arange(1, len(links) + 1), **columns}
        against, word = fingerprint(links.to_csv()), "gwas"
    else:
        if near is not None:
            hits, members, located = near_markers(
                hits, load_reference(near), options.distance, options.annotation, options.tss, build
            )
            chosen, parameters["distance"] = CpgSets.of([members]), options.distance
            if classic:
                parameters |= {"permutations": options.permutations, "seed": options.seed}
            else:
                places, test = located, "fisher"
        elif sets is not None:
            chosen = read_sets(sets, set_column=options.set_column, max_p=options.max_p)
            places = None if classic else find_places(hits, options.annotation, opened.effects, background)
            parameters |= {"test": test, "set_column": options.set_column, "min_size": options.min_size}
        inference = "classic" if places is None else "calibrated"
        parameters |= {"classic": bool(classic), "inference": inference}
        table = chosen.table.assign(test=test) if test else chosen.table
        # A clock is not tested against itself.
        wanted = ~((table["source"] == "clocks") & (table.index == opened.name) & (opened.clock is not None))
        least = 0 if near is not None else options.min_size
        variables, coords = _tested(
            hits, chosen, table, wanted.to_numpy(), least, places, options.permutations, options.seed
        )
        parameters["sources"] = sources = table["source"].unique().tolist()
        against, word = chosen.fingerprint, "-".join(["near"] * (near is not None) + sources[:2])
    inputs = {"cpgs": ids_fingerprint(hits.cpgs), "hits": _digest(hits.states), "against": against}
    inputs |= {} if places is None else {"places": _digest(places)}
    named = {key: value for key, value in parameters.items() if key not in ("query", "labels", "sources", "inference")}
    named |= hits.chosen_labels(Description() if opened.effects is None else describe(opened.effects))
    named |= {"classic": parameters.get("inference") == "classic", "sets": parameters.get("sources", [])[2:]}
    named["background"] = None if background is None else inputs["cpgs"]
    about = Description(
        kind="enrichment" if gwas is None else "links",
        name=default_name(["enrich", opened.name, word], named),
        provenance=provenance("enrich", parameters, inputs),
        query=opened.name,
        inference=inference,
    )
    return make_result(about, variables, coords)


def _digest(array: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def _tested(
    hits: Hits,
    sets: CpgSets,
    table: pd.DataFrame,
    wanted: Mask,
    least: int,
    places: Positions | None,
    permutations: int,
    seed: int,
) -> tuple[dict[str, Any], dict[Any, Any]]:
    background, found = (np.count_nonzero(hits.states >= state, axis=0) for state in (TESTED, HYPER))
    if ((found == background) & (found > 0)).any():
        raise InputError("Every CpG of the background is in the query. Give --background all that were tested.")
    counts = sets.count(hits)
    size, overlap = (counts[:, :, state:].sum(axis=2).T for state in (TESTED, HYPER))
    kept = wanted & (size.max(axis=0) >= least)
    if not kept.any():
        raise InputError(
            f"No other set has {counted(least, 'CpG')} in the background. Check that both hold ids such as cg00000029."
        )
    if (small := table[wanted & ~kept]).size:
        note(
            f"Not tested, having under {counted(least, 'CpG')} in the background: {counted(len(small), 'set')} of "
            f"{listing(small['source'].unique())}."
        )
    table = table[kept]
    cells = [
        each.ravel()
        for each in np.broadcast_arrays(overlap[:, kept], found[:, None], size[:, kept], background[:, None])
    ]
    values, tests = contingency(*cells), np.tile(table["test"].to_numpy(object), len(found))
    testable = (values["size"] >= least) & (values["background"] > 0)
    order = ["overlap", "expected", "odds_ratio", "p", "fdr", "hits", "size", "background"]
    coords: dict[Any, Any] = {**hits.labels, "set": table.index}
    if places is None:
        p = _classic_p(cells, np.where(testable, tests, ""), permutations, seed)
    else:
        shared = Shared._make(field[:, kept].ravel() for field in count_regions(hits, sets, places))
        # A set none of whose CpGs has a position has no test.
        p = np.where(testable & ((shared.size > 0) | (values["size"] == 0)), shared.p(tests == "binomial"), np.nan)
        values |= {"shared_regions": shared.overlap, "expected_regions": shared.expected}
        order += ["shared_regions", "expected_regions"]
        coords["region_gap"] = tuple(hits.labels), shared.gap.reshape(*hits.shape, -1)[..., 0]
    values |= {"p": p, "fdr": np.apply_along_axis(benjamini_hochberg, 1, p.reshape(len(found), -1))}
    variables = {name: ((*hits.labels, "set"), values[name].reshape(*hits.shape, -1)) for name in order}
    return variables, coords | {name: ("set", plain_values(table[name])) for name in table}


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
