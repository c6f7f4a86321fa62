"""Enrichment of a result's hits, a clock's CpGs or a list."""

from typing import Any

import numpy as np
import xarray as xr

from ctsdask.catalog.references import load_reference
from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import array_fingerprint, fingerprint, ids_fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.effects import effects_fingerprint
from ctsdask.inputs.hits import Hits
from ctsdask.kernels.overlaps import HYPER, TESTED
from ctsdask.kinds.cohort import plain_values
from ctsdask.kinds.description import Description, Inference, describe, make_result
from ctsdask.methods.enrichment import overlaps
from ctsdask.methods.enrichment.gene_sets import GeneMap
from ctsdask.methods.enrichment.genome import gwas_links, near_markers
from ctsdask.methods.enrichment.neighbours import annotated, find_places
from ctsdask.methods.enrichment.query import QueryLike, on_background, open_query
from ctsdask.methods.enrichment.sets import CpgSets, read_sets
from ctsdask.readers.variants import build_name


def measure_enrichment(query: QueryLike, options: Options) -> xr.Dataset:
    """The work of ``enrich``."""
    sets, near, gwas, mqtl = options.sets, options.near, options.gwas, options.mqtl
    test, classic, background = options.test, options.classic, options.background
    if [sets is not None, near is not None, gwas is not None].count(True) != 1 or (gwas is None) != (mqtl is None):
        raise InputError("Give one of: --sets go|FILE|CLOCK,...; --near REFERENCE; --gwas FILE with --mqtl FILE.")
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
        tested, against_each = [], []
        if near is not None:
            hits, members, located = near_markers(
                hits, load_reference(near), options.distance, options.annotation, options.tss, build
            )
            of_cpgs, of_genes, parameters["distance"] = [CpgSets.of([members])], [], options.distance
            if classic:
                parameters |= {"permutations": options.permutations, "seed": options.seed}
            else:
                places, test = located, "fisher"
        else:
            chosen = read_sets(sets, set_column=options.set_column, max_p=options.max_p)
            of_cpgs, of_genes = chosen.cpg_sets(hits.cpgs), chosen.of_genes
            if test is not None and not of_cpgs:
                raise InputError("--test is for sets of CpGs, and these are of genes. Leave it out.")
            if of_cpgs and not classic:
                places = find_places(hits, options.annotation, opened.effects, background)
            parameters |= {"test": test, "set_column": options.set_column, "min_size": options.min_size}
        _check_background(hits)
        inference = "classic" if classic or (of_cpgs and places is None) else "calibrated"
        parameters |= {"classic": bool(classic), "inference": inference}
        least = 0 if near is not None else options.min_size
        for each in of_cpgs:
            table = each.table.assign(test=test) if test else each.table
            # A clock is not tested against itself.
            wanted = ~((table["source"] == "clocks") & (table.index == opened.name) & (opened.clock is not None))
            draws = options.permutations, options.seed
            tested.append(overlaps.of_cpgs(hits, each, table, wanted.to_numpy(), least, places, *draws))
            against_each.append(each.fingerprint)
        if of_genes:
            mapped = GeneMap.of(hits.cpgs, annotated(opened.effects, background), options.annotation, build)
            tested += [overlaps.of_genes(hits, each, mapped, least, bool(classic)) for each in of_genes]
            against_each += [mapped.fingerprint, *(each.fingerprint for each in of_genes)]
        variables, coords = overlaps.together(hits, tested, least)
        sources = [source for each in of_cpgs for source in each.table["source"].unique()]
        parameters["sources"] = sources = list(dict.fromkeys([*sources, *(each.source for each in of_genes)]))
        against, word = "".join(against_each), "-".join(["near"] * (near is not None) + sources[:2])
    inputs = {"cpgs": ids_fingerprint(hits.cpgs), "hits": array_fingerprint(hits.states), "against": against}
    inputs |= {} if opened.effects is None else {"effects": effects_fingerprint(opened.effects)}
    inputs |= {} if places is None else {"places": array_fingerprint(places)}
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


def _check_background(hits: Hits) -> None:
    background, found = (np.count_nonzero(hits.states >= state, axis=0) for state in (TESTED, HYPER))
    if ((found == background) & (found > 0)).any():
        raise InputError("Every CpG of the background is in the query. Give --background all that were tested.")
