"""Sections on validation and enrichment."""

from functools import partial

import numpy as np
import xarray as xr

from ctsdask.core.names import counted, joined
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.contents import Entry
from ctsdask.report.hits import with_one_fdr
from ctsdask.report.marks import method_of
from ctsdask.report.page.parts import HITS, Part, Section, p_text
from ctsdask.report.plots import across as plots
from ctsdask.report.summaries.across import COLUMNS
from ctsdask.report.tables import to_table

_TOP = 15


def validation(section: Section, entries: list[Entry]) -> None:
    result = entries[0].load()
    table, check = to_table(result), result.attrs["check"]
    section.name_methods({"": method_of(result)})
    if check == "specificity":
        lead = table.drop_duplicates("clock")
        named = [f"{row.estimate:+.2f} for {row.clock} ({p_text(row.p)})" for row in lead.itertuples()]
        section.findings.append(
            f"In the target cohorts, the correlation with age leads the others' by {joined(named, 4)}."
        )
        section.add_table("The target's lead in r, weighted by cohort size.", lead, COLUMNS[check])
        table["target"] = np.where(table["cohort"].map(result["is_target"].to_series()), "yes", "")
        section.add_table("Correlation with age.", table, ["cohort", "target", "clock", "n", "r"])
    elif check == "replication":
        table = table.dropna(subset="p")
        agree = table["agrees"] & (table["fdr"] < SIGNIFICANT)
        section.findings.append(
            f"In other cohorts, the mean β of the hyper and hypo hits moves the same way in {agree.sum():,} of "
            f"{counted(len(table), 'test')}, at {HITS}."
        )
        table["agrees"] = np.where(table["agrees"], "yes", "no")
        section.add_table(f"Mean β of the hits against {result.attrs['phenotype']}.", table, COLUMNS[check])
    else:
        found = (table["fdr"] < SIGNIFICANT).sum()
        section.findings.append(
            f"{found:,} of {counted(table['p'].count(), 'pair')} of hit lists overlap beyond chance, at {HITS}."
        )
        section.add_table("Hits in common, among the CpGs that both tested.", table, COLUMNS[check])


def _enrichment(entry: Entry) -> xr.Dataset:
    """One sentence counts the sets of all its queries."""
    result = entry.load()
    return result if result.attrs["kind"] == "links" else with_one_fdr(result)


def enrichment(section: Section, entries: list[Entry]) -> None:
    keys, parts, methods = ["cohort", "cell_type", "direction"], [], {}
    for entry in entries:
        result = _enrichment(entry)
        table, query = to_table(result), result.attrs["query"]
        subject = query if len(entries) == 1 else f"{query} in {entry.cohort}"
        if result.attrs["kind"] == "links":
            section.findings.append(
                f"{counted(table['cpg'].nunique(), 'CpG')} of {subject} have a GWAS hit for an mQTL."
            )
            section.add_table(f"GWAS hits for mQTLs of {subject}.", table, COLUMNS["links"])
            continue
        methods[entry.cohort] = method_of(result)
        best = table[table["overlap"] > 0].sort_values("p")
        hits = best[best["fdr"] < SIGNIFICANT].drop_duplicates("set")
        named = [
            f"{str(row['set'])[:60]} ({', '.join([*(row[key] for key in keys if key in row), ''])}{p_text(row['p'])})"
            for _, row in hits.iterrows()
        ]
        sets = f"{len(hits):,} of {counted(table['set'].nunique(), 'set')} at {HITS}"
        if table["set"].duplicated().any():
            sets += f" over all {counted(table['p'].count(), 'test')}"
        section.findings.append(f"The hits of {subject} are enriched in {sets}{f': {joined(named, 3)}' * bool(named)}.")
        columns = [*keys, *COLUMNS["enrichment"]]
        section.add_table(f"The sets with the least p, for {subject}.", best.head(_TOP), columns)
        parts += [Part(entry.cohort, partial(_enrichment, entry))] * bool(len(best))
    if methods:
        section.name_methods(methods)
    for part in section.drawn(parts):
        section.add_picture(
            "Overlap against chance.", plots.enrichment, part.load, part.name if len(entries) > 1 else ""
        )
