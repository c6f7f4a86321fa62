"""How pinpointed cell types are shown."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.differential.display import hit_figures
from ctsdask.methods.differential.hit_display import add_hits
from ctsdask.methods.phenotype_display import subject
from ctsdask.methods.pinpointing import plots
from ctsdask.report.section import HITS, Entry, Section, stacked

_SURE, _PATTERNS = 0.9, 8
_CAPTION = "The commonest patterns. Effects in rare types are often too small to be found, so the bars can differ."


def pinpointed(section: Section, entries: list[Entry]) -> None:
    parts = [part for entry in entries for part in _parts(entry)]
    counts, patterns, learned = {}, {}, {}
    for part in parts:
        result = part.load()[["estimate", "lfsr", "fdr", "specific", "share", "found", "learned"]].compute()
        if not (tested := plots.tested_cpgs(result)):
            continue
        counts[part.cohort], learned[part.cohort] = _counts(result), result["learned"].to_pandas()
        table = pd.DataFrame({"estimated CpGs": (result["share"] * tested).round().astype(int).to_pandas()})
        table["CpGs with just these hits"] = result["found"].to_pandas()
        patterns[part.cohort] = table[table.max(axis=1) > 0].nlargest(_PATTERNS, "estimated CpGs").reset_index()
        found = [f"{row.hits:,} {row[1]}" for row in counts[part.cohort].itertuples()]
        alone, where = counts[part.cohort]["this type alone"].sum(), "" if part.cohort.startswith("pooled") else "in "
        one_type = f"In {counted(alone, 'CpG')} just one type changes."
        section.findings.append(
            f"Pinpointed against {subject(describe(result))}, {where}{part.cohort}: {joined(found, 12)} DMCTs at "
            f"{HITS} in each type. " + (one_type if alone else "No CpG is shown to change in one type alone.")
        )
    section.add_table(f"Hits at {HITS}, and CpGs that change in this type alone with P > {_SURE}.", stacked(counts))
    hits = add_hits(section, parts)
    section.add_table("The commonest patterns of cell types.", stacked(patterns), long=True)
    fits = pd.DataFrame(learned).T.rename(columns={"changed": "share of CpGs that change"})
    section.add_table(
        "What was learned. The fraction error is the greatest sd that fits; inflation is that of the null.",
        fits.rename_axis(index="cohort", columns=None).reset_index(drop=len(fits) == 1),
    )
    section.methods.append(
        "The cell types of each change were pinpointed by empirical Bayes: a prior over patterns of cell types and "
        "sizes of effect was fitted to CellDMC's estimates of all the CpGs, allowing for their correlation and for "
        f"error in the fractions. Hits have a mean local false sign rate under {SIGNIFICANT} in each type."
    )
    section.add_cohort_pictures(
        [(part, {_CAPTION: plots.patterns} | hit_figures(part, hits)) for part in parts if part.cohort in counts]
    )


def _parts(entry: Entry) -> Iterator[Entry]:
    """One for each group and term."""
    result = entry.load()
    dims = [dim for dim in result["share"].dims if dim != "pattern"]
    for index in np.ndindex(*(result.sizes[dim] for dim in dims)):
        chosen = dict(zip(dims, index, strict=True))
        labels = [str(result.indexes[dim][at]) for dim, at in chosen.items() if result.sizes[dim] > 1]
        yield replace(entry, cohort=", ".join([entry.cohort, *labels]), load=partial(_chosen, entry, chosen))


def _chosen(entry: Entry, chosen: dict[Any, int]) -> Any:
    return entry.load().isel(chosen)


def _counts(result: xr.Dataset) -> pd.DataFrame:
    hit, estimate = result["fdr"] < SIGNIFICANT, result["estimate"]
    marks = {"hits": hit, "hyper": hit & (estimate > 0), "hypo": hit & (estimate < 0)}
    marks["this type alone"] = result["specific"] > _SURE
    return pd.DataFrame({name: mark.sum("cpg").to_pandas() for name, mark in marks.items()}).reset_index()
