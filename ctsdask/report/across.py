"""The few lines that meta, share, validate and enrich print."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.kernels.tails import median_inflation
from ctsdask.model.effects import SIGNIFICANT
from ctsdask.model.names import counted
from ctsdask.report.summary import aligned
from ctsdask.report.tables import to_table

_MODELS = {"reml": "random effects (REML)", "dl": "random effects (DerSimonian–Laird)", "fixed": "a fixed effect"}
_MOST_ROWS = 40
_TOP = 5


def _shown(table: pd.DataFrame, columns: Iterable[str]) -> str:
    """Those of ``columns`` that the table has."""
    table = table[[name for name in columns if name in table]]
    text = aligned([name.replace("_", " ") for name in table], table.head(_MOST_ROWS).itertuples(index=False))
    return text + (
        f"\n... and {len(table) - _MOST_ROWS:,} more; --out writes them all." if len(table) > _MOST_ROWS else ""
    )


def pooled_summary(result: xr.Dataset) -> str:
    about = result.attrs
    what = f" of {about['phenotype']}" if "phenotype" in about else "s"
    what += f" ({about['contrast']})" if "contrast" in about else ""
    size = counted(result.sizes["cohort"], "cohort") + (
        f", {counted(about['samples'], 'sample')}" if "samples" in about else ""
    )
    how = _MODELS[about["model"]] + ", Hartung–Knapp" * about["hartung_knapp"] + ", classic" * about["classic"]
    lines = [f"Pooled effect{what} in {size}, by {how}"]
    if "cpg" in result.dims:
        lines += [
            _hit_counts(result),
            "",
            _by_cohort(result["inflation"], "Inflation (λ) in each cohort; true effects raise it too"),
        ]
    else:
        columns = ["estimate", "ci_low", "ci_high", "p", "fdr", "i2", "k", "direction", "loo_p", "subgroup_p", "unit"]
        lines.append(_shown(to_table(result), [*map(str, result["estimate"].dims), *columns]))
    if "relative" in result.coords and result["relative"].any():
        lines += [
            "",
            _by_cohort(
                result["slope"].isel(clock=result["relative"].values.astype(bool)), "Slope on age in each cohort"
            ),
        ]
    return "\n".join(lines)


def _hit_counts(result: xr.Dataset) -> str:
    dims = [str(dim) for dim in result["estimate"].dims if dim != "cpg"]
    rows = []
    for index in np.ndindex(*(result.sizes[dim] for dim in dims)):
        one = result.isel(dict(zip(dims, index, strict=True)))
        p, estimate, i2 = (one[name].values for name in ("p", "estimate", "i2"))
        hit, tested = one["fdr"].values < SIGNIFICANT, p[~np.isnan(p)]
        inflation = median_inflation(tested)
        counts = len(tested), hit.sum(), (estimate[hit] > 0).sum(), (estimate[hit] < 0).sum()
        rows.append(
            [*(one[dim].item() for dim in dims), *counts, np.median(i2[hit]) if hit.any() else np.nan, inflation]
        )
    header = [
        *(dim.replace("_", " ") for dim in dims),
        "tested",
        f"FDR < {SIGNIFICANT}",
        "hyper",
        "hypo",
        "hits' median I²",
        "λ",
    ]
    return aligned(header, rows)


def _by_cohort(array: xr.DataArray, heading: str) -> str:
    table = array.to_series()
    table = table.unstack(list(range(1, array.ndim)), sort=False) if array.ndim > 1 else table.to_frame("λ")
    return f"{heading}\n{aligned(['cohort', *map(str, table.columns)], table.round(2).itertuples())}"


def shared_summary(header: dict[str, Any], path: object) -> str:
    """All the text that leaves the site."""
    about = dict(header["about"])
    groups = about.pop("sampling")["groups"]
    fields = {
        **about,
        **header["keys"],
        "kept": sorted({f"{k}={v}" for g in groups.values() for k, v in g["shared"].items()}),
    }
    rows = [
        (key, ", ".join(value) if isinstance(value, list) else str(value)) for key, value in fields.items() if value
    ]
    return (
        f"Wrote {path}. It holds estimates, errors, degrees of freedom and counts, a hash of each cohort's whole list "
        f"of samples, and this:\n{aligned(['field', 'value'], rows)}"
    )


def validation_summary(result: xr.Dataset) -> str:
    table, check = to_table(result), result.attrs["check"]
    if check == "specificity":
        named = result.assign_coords(
            cohort=[f"{name}{' *' * bool(own)}" for name, own in result["is_target"].to_series().items()]
        )
        lead = _shown(table.drop_duplicates("clock"), ["clock", "estimate", "se", "p", "fdr"])
        each = _by_cohort(named["r"], "Correlation with age; * marks the target")
        return f"{each}\n\nThe target's lead in r, weighted by size\n{lead}"
    if check == "replication":
        table["agrees"] = np.where(table["p"].isna(), "-", np.where(table["agrees"], "yes", "no"))
        columns = ["cohort", "cell_type", "direction", "hits", "estimate", "r", "p", "fdr", "agrees"]
        about = result.attrs
        return f"Mean β of the hits against {about['phenotype']} ({about['contrast']})\n{_shown(table, columns)}"
    sides = [f"{name}_{end}" for end in "ab" for name in ("cohort", "cell_type")]
    columns = [*sides, "hits_a", "hits_b", "overlap", "expected", "fdr", "concordant"]
    return f"Hits in common, among the CpGs that both tested\n{_shown(table, columns)}"


def enrichment_summary(result: xr.Dataset) -> str:
    table, query = to_table(result), result.attrs["query"]
    keys = [name for name in ("cohort", "cell_type", "direction") if name in table]
    if result.attrs["kind"] == "links":
        heading = f"{counted(table['cpg'].nunique(), 'CpG')} of {query} have a GWAS hit for an mQTL."
        return (
            f"{heading}\n{_shown(table, [*keys, 'cpg', 'gene', 'snp', 'trait', 'mqtl_p', 'gwas_p'])}"
            if len(table)
            else heading
        )
    parts = []
    for labels, rows in table.groupby(keys, sort=False) if keys else [((), table)]:
        first, found = rows.iloc[0], int((rows["fdr"] < SIGNIFICANT).sum())
        heading = (
            f"{', '.join([query, *labels])}: {first['hits']:,} of {counted(first['background'], 'CpG')}; "
            f"{found:,} of {counted(rows['p'].count(), 'set')} at FDR < {SIGNIFICANT}"
        )
        top = rows[(rows["overlap"] > 0) | (len(rows) == 1)].nsmallest(_TOP, "p")
        top = top.assign(set=top["set"].str.slice(0, 60))
        columns = ["set", "size", "overlap", "expected", "odds_ratio", "p", "fdr"]
        parts.append(f"{heading}\n{_shown(top, columns)}" if len(top) else heading)
    return "\n\n".join(parts)
