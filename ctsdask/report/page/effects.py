"""Sections on tests: of CpGs, clocks and fractions, in each cohort and pooled."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kernels.tails import benjamini_hochberg
from ctsdask.kinds.effects import SIGNIFICANT, cohorts_pooled
from ctsdask.report.contents import Entry
from ctsdask.report.hits import Family, hit_counts
from ctsdask.report.marks import method_of, remarked, training_remarks, untrained
from ctsdask.report.page.parts import HITS, Part, Section, among, each_part, p_text
from ctsdask.report.plots.across import forest
from ctsdask.report.plots.effects import by_cell_type, manhattan, qq, volcano
from ctsdask.report.tables import to_table

_TOP = 10
_CPG_FIGURES = {
    "QQ plot. The grey band is where p-values lie when there is no effect.": qq,
    f"Volcano plot. Above the dashed line, {HITS}.": volcano,
    "Manhattan plot.": manhattan,
}


def _subject(about: dict[str, Any]) -> str:
    return (
        f"{about.get('phenotype', 'the phenotype')} ({about['contrast']})" if "contrast" in about else "the phenotype"
    )


def _tests(effects: xr.Dataset) -> xr.Dataset:
    """What the tables and figures by CpG need, read once."""
    effects = effects.isel(subgroup=0, missing_dims="ignore", drop=True)
    return effects[[name for name in ("estimate", "p", "fdr", "detectable") if name in effects]].compute()


def _counts(name: str, effects: xr.Dataset) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """For each cell type: its hits, and its strongest CpGs."""
    counts = hit_counts(effects).rename(columns={"cell_type": "cell type", "detectable": "detectable Δβ"})
    empty = {"cohort": name, "cell type": ""}
    genes, strongest = effects["gene"].values if "gene" in effects.coords else None, []
    for kind, estimate, p, fdr in by_cell_type(effects):
        hits = np.flatnonzero(fdr < SIGNIFICANT)
        for row in hits[np.argsort(p[hits])[:_TOP]]:
            cpg = {"cell type": kind, "cpg": effects.indexes["cpg"][row], "gene": None if genes is None else genes[row]}
            strongest.append(empty | cpg | {"Δβ": estimate[row], "p": p[row], "fdr": fdr[row]})
    return [
        empty | row | {"detectable Δβ": row.get("detectable Δβ", np.nan)} for row in counts.to_dict("records")
    ], strongest


def _loaded_tests(part: Part) -> xr.Dataset:
    return _tests(part.load())


def _found(counts: pd.DataFrame) -> str:
    """In one cohort, or pooled."""
    found = [f"{hits:,} {kind}".strip() for kind, hits in zip(counts["cell type"], counts["hits"], strict=True)]
    by_type = counts["cell type"].any()
    return f"{joined(found, 12)} {'DMCTs' if by_type else 'CpGs'} at {HITS}{' in each type' * (len(found) > 1)}"


def _found_in_all(families: dict[str, Family]) -> str:
    """In several cohorts, whose tests of one cell type are a family."""
    found = [f"{each.hits():,} of {counted(each.tests, f'{kind} test'.strip())}" for kind, each in families.items()]
    return f"{joined(found, 12)} at {HITS} over all the cohorts{', in each type' * (len(found) > 1)}"


def _hits_section(section: Section, parts: list[Part], counts: pd.DataFrame, top: list[Any], finding: str) -> None:
    if not counts["hits"].any() and counts["detectable Δβ"].notna().any():
        finding += f" A change of β under {counts['detectable Δβ'].min():.2g} could not have been found."
    section.findings.append(finding)
    apart = " within each cohort" * (len(parts) > 1)
    caption = f"Hits at {HITS}{apart}. λ is the inflation of the tests, which true effects raise too."
    if counts["detectable Δβ"].notna().any():
        caption += " An effect of the detectable size is found 4 times in 5."
    section.add_table(caption, counts.drop(columns="cohort") if len(parts) == 1 else counts)
    if top:
        strongest = pd.DataFrame(top).nsmallest(_TOP, "p")
        section.add_table(
            f"The strongest hits{apart}.", strongest.drop(columns="cohort") if len(parts) == 1 else strongest
        )
    for part in section.drawn(parts):
        load = partial(_loaded_tests, part)
        for caption, plot in _CPG_FIGURES.items():
            section.add_picture(caption, plot, load, part.name if len(parts) > 1 else "")


def cpg_tests(section: Section, entries: list[Entry]) -> None:
    parts, counts, top, used, methods = [], [], [], [], {}
    families: dict[str, Family] = defaultdict(Family)
    for part, effects in each_part(entries):
        tests = _tests(effects)
        rows, strongest = _counts(part.name, tests)
        for kind, _, p, _ in by_cell_type(tests):
            families[kind].add(p)
        methods[part.name] = method_of(effects)
        samples = {"samples": int(effects["n"].max())}
        counts += [{"cohort": part.name, **samples, **row} for row in rows]
        parts.append(part)
        top += strongest
        used += effects.attrs["covariates"]
    adjusted = [*dict.fromkeys(used), *(["cell fractions"] if effects.attrs.get("panel") else [])]
    section.remarks += [f"Adjusted for {joined(adjusted, 12)}."] * bool(adjusted)
    section.name_methods(methods)
    lead, table = f"Against {_subject(effects.attrs)}, {among(part.name for part in parts)}", pd.DataFrame(counts)
    found = _found_in_all(families) if len(parts) > 1 else _found(table)
    _hits_section(section, parts, table, top, f"{lead}: {found}.")


def _effect(row: Any) -> str:
    what = row["clock"] if "clock" in row else f"the fraction of {row['cell_type']}"
    return f"{what} {row['estimate']:+.3g} {row.get('unit', '')}".strip()


def associations(section: Section, entries: list[Entry]) -> None:
    tables, methods = [], {}
    for part, effects in each_part(entries):
        tables.append(to_table(effects).assign(cohort=part.name))
        methods[part.name] = method_of(effects)
    table = remarked(pd.concat(tables, ignore_index=True), effects)
    table["fdr"] = benjamini_hochberg(np.where(untrained(table), table["p"].astype(float), np.nan))
    counted_tests = table.dropna(subset="fdr")
    hits = table[table["fdr"] < SIGNIFICANT].sort_values("p")
    named = [f"{_effect(row)} in {row['cohort']} ({p_text(row['p'])})" for _, row in hits.iterrows()]
    if len(counted_tests):
        what = "clocks" if "clock" in table else "fractions"
        section.findings.append(
            f"Against {_subject(effects.attrs)}, {among(counted_tests['cohort'])}: {len(hits):,} of "
            f"{counted(len(counted_tests), 'test')} of {what} at {HITS}" + (f"; {joined(named, 2)}." if named else ".")
        )
    section.name_methods(methods)
    section.remarks.append(
        "The FDR is over all the tests in the table."
        + " A clock's test in a cohort that it was trained on is biased, and does not count." * ("remark" in table)
    )
    columns = ["cohort", "clock", "cell_type", "n", "estimate", "se", "p", "fdr", "unit", "remark"]
    adjusted = joined(effects.attrs["covariates"], 12)
    section.add_table(
        f"Effect of {_subject(effects.attrs)}{f', adjusted for {adjusted}' * bool(adjusted)}.", table, columns
    )


def pooled(section: Section, entries: list[Entry]) -> None:
    (entry,) = entries
    result = entry.load()
    lead = f"Pooled over {counted(cohorts_pooled(result), 'cohort')}, against {_subject(result.attrs)}"
    section.name_methods({"": method_of(result)})
    if "cpg" in result.dims:
        rows, top = _counts("", _tests(result))
        counts = pd.DataFrame(rows)
        _hits_section(section, [Part("", entry.load)], counts, top, f"{lead}: {_found(counts)}.")
        section.add_picture("The strongest CpGs in each cohort, with 95% intervals.", forest, entry.load)
        return
    table = to_table(result)
    if remarks := training_remarks(result):
        table["remark"] = table["clock"].map(remarks).fillna("")
    whole = table[table["subgroup"] == table["subgroup"].iloc[0]] if "subgroup" in table else table
    named = [
        f"{_effect(row)} (95% CI {row['ci_low']:.3g} to {row['ci_high']:.3g}; {p_text(row['p'])}"
        + (f"; {row['remark']})" if row.get("remark") else ")")
        for _, row in whole[whole["fdr"] < SIGNIFICANT].sort_values("p").iterrows()
    ]
    what = "clocks" if "clock" in table else "cell types"
    none = f"none of the {whole['p'].count()} {what} has {HITS}"
    section.findings.append(f"{lead}: {joined(named, 3) or none}.")
    columns = [
        "clock",
        "cell_type",
        "subgroup",
        "k",
        "estimate",
        "ci_low",
        "ci_high",
        "p",
        "fdr",
        "i2",
        "subgroup_p",
        "unit",
        "remark",
    ]
    section.add_table("Pooled effects.", table, columns)
    section.add_picture("Forest plot: each cohort's effect and the pooled one, with 95% intervals.", forest, entry.load)
