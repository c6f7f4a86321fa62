"""The report's list of hits, which its reader can search, sort and open."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.names import counted, joined
from ctsdask.kinds.description import Description
from ctsdask.methods.differential.hit_details import OpenedEffects, details, effects_at
from ctsdask.report.displays import for_each
from ctsdask.report.hits import hit_table, of_all_cohorts, strength, strongest
from ctsdask.report.section import HITS, Browsing, Entry, Section, Table, cell, cells, interval

MOST_HITS = 1000

_PRINTED, _PRINTED_NUMBERS = 5, ("estimate", "p", "lfsr", "fdr")
_MOST_CELLS, _LEAST_OPENED = 20_000, 10
_SEARCHED = ("CpG", "gene", "position", "probe", "cohort", "cell type", "term")
_NUMBERS = {
    "hazard_ratio_per_sd": "HR per sd",
    "p": "p",
    "lfsr": "lfsr",
    "fdr": "FDR",
    "specific": "this type alone",
}


@dataclass(frozen=True)
class _Strongest:
    """The strongest hits of one cohort's result."""

    places: dict[str, Positions]
    strengths: Floats
    hits: int
    cpgs: list[str]
    cells: int
    """What it adds to each opened hit."""


def add_hits(section: Section, entries: list[Entry]) -> pd.DataFrame:
    """List the strongest hits of one analysis in any number of cohorts, and return them."""
    if section.printing:
        _print_strongest(section, entries)
        return pd.DataFrame()
    found = for_each(_strongest, entries)
    if not (total := sum(each.hits for each in found)):
        return pd.DataFrame()
    owners = np.repeat(np.arange(len(found)), [len(each.cpgs) for each in found])
    order = np.argsort(np.concatenate([each.strengths for each in found]), kind="stable")[:MOST_HITS]
    cpgs = pd.Index([cpg for each in found for cpg in each.cpgs], name="cpg")[order].unique()
    opened = cpgs[: max(_MOST_CELLS // sum(each.cells for each in found), _LEAST_OPENED)]
    listed = np.bincount(owners[order], minlength=len(found))
    jobs = [
        (entry, {dim: at[:count] for dim, at in each.places.items()})
        for entry, each, count in zip(entries, found, listed, strict=True)
    ]
    tables, effects = zip(*for_each(partial(_read, opened), jobs), strict=True)
    section.used.arrays += [name for table in tables for name in table.attrs.get("arrays", [])]
    missing = [table.attrs["missing"] for table in tables if table.attrs.get("missing") and table["gene"].isna().any()]
    named = [table.assign(cohort=entry.cohort) for entry, table in zip(entries, tables, strict=True) if len(table)]
    hits = pd.concat(named).sort_values(strength(named[0]), kind="stable", ignore_index=True)

    about = effects[0].about
    columns = _columns(hits if len(entries) > 1 else hits.drop(columns="cohort"), about)
    header, first = list(columns), hits.drop_duplicates("cpg").set_index("cpg").loc[opened]
    browsing = Browsing(
        ranks={header.index(name): ranks for name, (_, ranks) in columns.items() if ranks},
        searched=[header.index(name) for name in _SEARCHED if name in header],
        details=details([_title(hit) for hit in first.reset_index().to_dict("records")], list(effects)),
        opens=[None if at < 0 else at for at in opened.get_indexer(hits["cpg"]).tolist()],
    )
    caption = _caption(hits, total, effects, len(opened) if len(opened) < len(cpgs) else None)
    rows = [list(row) for row in zip(*(texts for texts, _ in columns.values()), strict=True)]
    numeric = [name not in (*_SEARCHED, "direction") for name in header]
    if missing:
        caption += " Some CpGs have no annotation; the notes say why."
        section.notes += dict.fromkeys(missing)
    section.tables.append(Table(caption, header, rows, numeric, total, browsing))
    return hits


def _print_strongest(section: Section, entries: list[Entry]) -> None:
    """Without their genes, so that no test waits for the download of an array's annotation."""
    tables = []
    for entry in entries:
        result = of_all_cohorts(entry.load())
        at = {dim: xr.Variable("hit", places) for dim, places in strongest(result, _PRINTED)[0].items()}
        own = (
            result[[name for name in _PRINTED_NUMBERS if name in result]]
            .reset_coords(drop=True)
            .isel(at)
            .to_dataframe()
        )
        tables.append(own.assign(cohort=entry.cohort if len(entries) > 1 else ""))
    if len(hits := pd.concat(tables).sort_values(strength(own), kind="stable").head(_PRINTED)):
        caption = "The strongest hits. The report, and export --details, have their genes and positions."
        section.add_table(caption, hits, ["cpg", "cohort", "cell_type", "term", *_PRINTED_NUMBERS])


def _strongest(entry: Entry) -> _Strongest:
    result: xr.Dataset = entry.load()
    places, strengths, hits = strongest(result, MOST_HITS)
    rows = result.sizes.get("cohort", 0) * (1 + ("without_p" in result)) + result.sizes.get("subgroup", 1)
    size = rows * result.sizes.get("cell_type", 1) * result.sizes.get("term", 1)
    return _Strongest(places, strengths, hits, list(result.indexes["cpg"][places["cpg"]]), size)


def _read(opened: pd.Index, job: tuple[Entry, dict[str, Positions]]) -> tuple[pd.DataFrame, OpenedEffects]:
    entry, places = job
    result = entry.load()
    return hit_table(result, places), effects_at(result, opened, entry.cohort)


def _columns(hits: pd.DataFrame, about: Description) -> dict[str, tuple[list[str], list[int]]]:
    """By heading: the cells, and the rows' ranks unless they are in the order of their text."""
    several_builds = hits["build"][hits["position"].notna()].nunique(dropna=False) > 1
    places = [_place(hit, several_builds) for hit in hits[["chromosome", "position", "build"]].to_dict("records")]
    along = hits["chromosome"].str.replace(r"^(\d)$", r"0\1", regex=True).rank() * 1e10 + hits["position"].astype(float)
    columns = {
        "CpG": (cells(hits["cpg"]), []),
        "gene": (cells(hits["gene"].map(_genes, na_action="ignore")), []),
        "position": (places, _ranks(along)),
        "probe": (["masked" * masked for masked in hits["masked"].fillna(False).tolist()], []),
    }
    columns |= {
        name.replace("_", " "): (cells(hits[name]), []) for name in ("cohort", "cell_type", "term") if name in hits
    }
    effects = hits.reindex(columns=["estimate", "ci_low", "ci_high"]).itertuples(index=False)
    columns[f"{about.effect_name} (95% interval)"] = [interval(*row) for row in effects], _ranks(hits["estimate"])
    columns |= {title: (cells(hits[name]), _ranks(hits[name])) for name, title in _NUMBERS.items() if name in hits}
    if "i2" in hits:
        columns["I²"] = ["-" if np.isnan(i2) else f"{i2:.0%}" for i2 in hits["i2"]], _ranks(hits["i2"])
    if "direction" in hits:
        columns["direction"] = [text.replace("-", "−") for text in hits["direction"]], []
    if "loo_p" in hits:
        columns["worst p, one left out"] = cells(hits["loo_p"]), _ranks(hits["loo_p"])
    return {name: column for name, column in columns.items() if any(column[0])}


def _ranks(values: pd.Series) -> list[int]:
    return values.rank(method="dense", na_option="bottom").astype(int).tolist()


def _genes(listed: str) -> str:
    """A manifest names a gene once for each of its transcripts."""
    return ", ".join(dict.fromkeys(listed.split(";")))


def _place(hit: Mapping[Any, Any], with_build: bool) -> str:
    chromosome, position, build = hit["chromosome"], hit["position"], hit["build"]
    if pd.isna(chromosome) or pd.isna(position):
        return ""
    return cell(f"chr{chromosome}:{position:,}") + (f" ({build})" if with_build and pd.notna(build) else "")


def _title(hit: Mapping[Any, Any]) -> str:
    known = [
        hit["cpg"],
        pd.notna(hit["gene"]) and _genes(hit["gene"]),
        _place(hit, with_build=True),
    ]
    known += [hit[name] for name in ("island", "state") if pd.notna(hit[name])]
    return cell(" · ".join(map(str, filter(None, [*known, pd.notna(hit["masked"]) and hit["masked"] and "masked"]))))


def _caption(hits: pd.DataFrame, total: int, effects: tuple[OpenedEffects, ...], opened: int | None) -> str:
    what = f"The {counted(total, 'hit')}" if total == len(hits) else f"The strongest {len(hits):,} of {total:,} hits"
    each = ["cell type"] * ("cell_type" in hits) + ["term"] * ("term" in hits)
    each += ["cohort"] * (len(effects) > 1 or "direction" in hits)
    which = "a CpG" if opened is None else f"one of the first {opened:,} CpGs"
    sentences = [
        f"{what} at {HITS}{' within each cohort' * (len(effects) > 1)}.",
        f"Click {which} for its {f'effect in each {joined(each)}' if each else 'details'}.",
    ]
    if len(builds := hits["build"][hits["position"].notna()].unique()) == 1 and pd.notna(builds[0]):
        sentences.append(f"Positions are in {builds[0]}.")
    if masked := int(hits["masked"].sum()):
        sentences.append(f"Masked probes are known to be unreliable: {masked:,} here.")
    if "lfsr" in hits:
        sentences.append(
            "An effect is the posterior mean ± 1.96 sd, and lfsr the chance that it is 0 or of the other sign."
        )
    if "direction" in hits:
        sentences.append(f"Directions are those in {joined(effects[0].cohorts, 12)}; ? is untested.")
    return " ".join(sentences)
