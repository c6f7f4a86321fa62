"""Regions of a result by CpG."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError, StoreError, within
from ctsdask.core.names import as_list, counted
from ctsdask.core.notes import note
from ctsdask.core.parameters import Options
from ctsdask.core.provenance import array_fingerprint, fingerprint, provenance
from ctsdask.core.result_names import default_name
from ctsdask.inputs.annotation import GIVE_MANIFEST, annotate
from ctsdask.inputs.cohorts import opened
from ctsdask.inputs.effects import EffectsLike, effects_fingerprint, one_effects
from ctsdask.inputs.hits import chosen_tests
from ctsdask.inputs.hits_only import refuse_hits_only
from ctsdask.kernels.runs import expand_runs
from ctsdask.kinds.cohort import cohort_name, plain_values
from ctsdask.kinds.description import Description, describe, make_result
from ctsdask.methods.enrichment.genome import genome_places
from ctsdask.methods.regions.correlations import CorrelationSource, cluster_correlations
from ctsdask.methods.regions.search import Found, Search
from ctsdask.store.cohort import open_cohort
from ctsdask.store.root import is_store

LABELS = ("cohort", "cell_type", "term")


def find_regions(given: EffectsLike, options: Options) -> xr.Dataset:
    """The work of ``regions``."""
    effects = one_effects(given, options.result)
    about, made_of = describe(effects), effects_fingerprint(effects)
    name = about.known_as or "effects"
    refuse_hits_only(effects, "regions")
    effects = chosen_tests(effects, options.fdr, options.cell_type, "regions")
    types = list(effects.indexes["cell_type"]) if as_list(options.cell_type) else []
    sources = []
    for cohort in _own_cohort(given, about) if options.correlations is None else opened(options.correlations):
        with within(cohort_name(cohort)):
            sources.append(CorrelationSource(cohort, about, effects.indexes["cpg"], options.where, options.fractions))
    known = annotate(effects, annotation=options.annotation)
    places = _places(known)

    tables, sites, tests = [], [], 0
    for labels, part in _parts(effects):
        models = [source.residuals(describe(part), labels.get("cohort")) for source in sources]
        found = Search(part, places, options.gap).run(partial(cluster_correlations, sources, models), options.fdr)
        families = {"cell_type": part.indexes["cell_type"][found.regions["family"]]} if "cell_type" in part.dims else {}
        tables.append(_regions(found, known).assign(**labels, **families))
        sites.append(_sites(found, known, sum(map(len, tables[:-1]))))
        tests = max(tests, found.tests)
    if not tests:
        raise InputError(f"No two tested CpGs lie within {options.gap:,} bp, so there are no regions. Raise --gap.")

    parameters = {"of": name, "gap": options.gap, "fdr": options.fdr, "cell_type": types}
    parameters |= {"correlations": [source.name for source in sources], "clusters": tests}
    inputs: dict[str, Any] = {"effects": made_of, "places": array_fingerprint(places)}
    inputs |= {"cohorts": [source.inputs for source in sources]}
    named = {key: parameters[key] for key in ("gap", "fdr", "cell_type")}
    if options.correlations is not None and not all(source.own for source in sources):
        named["correlations"] = parameters["correlations"]
    if any(each is not None for each in (options.where, options.fractions, options.annotation)):
        named["with"] = fingerprint(inputs)
    result = Description(
        kind="regions",
        name=default_name(["regions", name], named),
        provenance=provenance("regions", parameters, inputs),
        query=name,
        **{key: getattr(about, key) for key in ("phenotype", "values", "time")},
    )
    return _result(replace(result.of(effects), contrast=about.contrast), tables, sites, known.attrs["build"])


def _own_cohort(given: EffectsLike, about: Description) -> list[xr.Dataset]:
    """That of the store which holds the result, or else of the one that it was made in."""
    store = given if is_store(given) else about.sampling.get("store")
    try:
        if store and (cohort := open_cohort(store)).sizes["cpg"]:
            return [cohort]
    except StoreError as error:
        note(str(error))
    raise InputError(
        "Regions need the correlations of neighbouring CpGs, and this result's β is not at hand. Give --correlations "
        "its cohort's store; for a pooled result or a table, that of any cohort of the same tissue."
    )


def _places(known: pd.DataFrame) -> Positions:
    places = genome_places(known)
    if (unplaced := np.count_nonzero(places < 0)) == len(places):
        raise InputError(
            f"The positions of these CpGs are not known. {GIVE_MANIFEST}\n{known.attrs['missing']}".strip()
        )
    if unplaced:
        note(f"Left out {unplaced:,} of {counted(len(places), 'CpG')}, whose position is not known.")
    return places


def _parts(effects: xr.Dataset) -> Iterator[tuple[dict[str, str], xr.Dataset]]:
    """Each group of samples and each term, with its labels."""
    dims = [dim for dim in ("cohort", "term") if dim in effects["estimate"].dims]
    for labels in product(*(effects.indexes[dim] for dim in dims)):
        chosen = dict(zip(dims, labels, strict=True))
        yield {dim: str(label) for dim, label in chosen.items()}, effects.sel(chosen)


def _regions(found: Found, known: pd.DataFrame) -> pd.DataFrame:
    table = found.regions.reset_index(drop=True)
    first, last = (known.iloc[found.order[ends]].set_axis(table.index) for ends in (table["first"], table["stop"] - 1))
    region, rows = expand_runs(table["first"], table["stop"] - table["first"])
    genes: list[dict[str, None]] = [{} for _ in range(len(table))]
    for number, names in zip(region, known["gene"].iloc[found.order[rows]].fillna("").tolist(), strict=True):
        genes[number] |= dict.fromkeys(filter(None, names.split(";")))
    place = {"chromosome": first["chromosome"], "start": first["position"], "end": last["position"]}
    columns = (
        place | {"cpgs": table["stop"] - table["first"]} | {key: table[key] for key in ("estimate", "se", "p", "fdr")}
    )
    return pd.DataFrame(columns).assign(genes=pd.array([";".join(each) or None for each in genes], "str"))


def _sites(found: Found, known: pd.DataFrame, before: int) -> pd.DataFrame:
    """The CpGs of the regions' clusters. The regions are numbered on from those ``before``."""
    table = found.regions
    region, along = expand_runs(table["cluster_first"], table["cluster_size"])
    rows, family = found.order[along], table["family"].to_numpy()[region]
    columns = {
        "region": region + before,
        "cpg": known.index[rows],
        "position": known["position"].array[rows],
        "inside": (along >= table["first"].to_numpy()[region]) & (along < table["stop"].to_numpy()[region]),
        "estimate": found.estimate[rows, family],
        "se": found.se[rows, family],
    }
    return pd.DataFrame(columns)


def _result(about: Description, tables: list[pd.DataFrame], sites: list[pd.DataFrame], build: str | None) -> xr.Dataset:
    table, cpgs = pd.concat(tables, ignore_index=True), pd.concat(sites, ignore_index=True)
    table = table.sort_values(["p", "chromosome", "start"], kind="stable")
    cpgs["region"] = np.argsort(table.index.to_numpy())[cpgs["region"]] + 1
    cpgs = cpgs.sort_values("region", kind="stable")
    variables = {str(name): ("region", plain_values(column)) for name, column in table.items()}
    coords: dict[str, Any] = {"region": np.arange(1, len(table) + 1), "site": np.arange(1, len(cpgs) + 1)}
    coords |= {name: variables.pop(name) for name in LABELS if name in variables}
    coords |= {"build": ("region", np.full(len(table), build, object))} if build else {}
    variables |= {f"site_{name}": ("site", plain_values(column)) for name, column in cpgs.items()}
    return make_result(about, variables, coords)
