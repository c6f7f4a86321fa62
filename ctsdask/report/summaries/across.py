"""What ``validate`` and ``enrich`` print."""

import numpy as np
import xarray as xr

from ctsdask.core.names import counted
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.marks import method_of
from ctsdask.report.summaries.text import by_cohort, shown
from ctsdask.report.tables import to_table

COLUMNS = {
    "specificity": ["clock", "estimate", "se", "p", "fdr"],
    "replication": ["cohort", "cell_type", "direction", "hits", "estimate", "r", "p", "fdr", "agrees"],
    "overlap": [
        *("cohort_a", "cell_type_a", "cohort_b", "cell_type_b"),
        *("hits_a", "hits_b", "overlap", "expected", "fdr", "concordant"),
    ],
    "enrichment": [
        *("set", "size", "hits", "overlap", "expected", "odds_ratio"),
        *("shared_regions", "expected_regions", "p", "fdr"),
    ],
    "links": ["cohort", "cell_type", "direction", "cpg", "gene", "snp", "trait", "mqtl_p", "gwas_p"],
}
"""Those worth showing of each kind of result, here and in the report."""

_TOP = 5


def validation_summary(result: xr.Dataset) -> str:
    table, check, method = to_table(result), result.attrs["check"], method_of(result)
    if check == "specificity":
        named = result.assign_coords(
            cohort=[f"{name}{' *' * bool(own)}" for name, own in result["is_target"].to_series().items()]
        )
        lead = shown(table.drop_duplicates("clock"), COLUMNS[check])
        each = by_cohort(named["r"], "Correlation with age; * marks the target")
        return f"{each}\n\nThe target's lead in r, weighted by size; {method}\n{lead}"
    if check == "replication":
        table["agrees"] = np.where(table["p"].isna(), "-", np.where(table["agrees"], "yes", "no"))
        against = f"{result.attrs['phenotype']} ({result.attrs['contrast']})"
        return f"Mean β of the hits against {against}; {method}\n{shown(table, COLUMNS[check])}"
    return f"Hits in common, among the CpGs that both tested; {method}\n{shown(table, COLUMNS[check])}"


def enrichment_summary(result: xr.Dataset) -> str:
    table, query = to_table(result), result.attrs["query"]
    keys = [name for name in ("cohort", "cell_type", "direction") if name in table]
    if result.attrs["kind"] == "links":
        heading = f"{counted(table['cpg'].nunique(), 'CpG')} of {query} have a GWAS hit for an mQTL."
        return f"{heading}\n{shown(table, COLUMNS['links'])}" if len(table) else heading
    parts = []
    for labels, rows in table.groupby(keys, sort=False) if keys else [((), table)]:
        first, found = rows.iloc[0], int((rows["fdr"] < SIGNIFICANT).sum())
        heading = (
            f"{', '.join([query, *labels])}: {first['hits']:,} of {counted(first['background'], 'CpG')}; "
            f"{found:,} of {counted(rows['p'].count(), 'set')} at FDR < {SIGNIFICANT}"
        )
        top = rows[(rows["overlap"] > 0) | (len(rows) == 1)].nsmallest(_TOP, "p")
        top = top.assign(set=top["set"].str.slice(0, 60)).drop(columns="hits")
        parts.append(f"{heading}\n{shown(top, COLUMNS['enrichment'])}" if len(top) else heading)
    return "\n\n".join([*parts, f"By {method_of(result)}."])
