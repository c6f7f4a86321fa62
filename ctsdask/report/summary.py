"""The few lines that a command prints about its result."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.model.effects import SIGNIFICANT
from ctsdask.model.names import counted


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A plain table: text to the left, numbers to the right."""
    rows = list(rows)
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    left = [any(isinstance(row[place], str) for row in rows) for place in range(len(header))]
    lines = (
        "  ".join(each.ljust(w) if text else each.rjust(w) for each, w, text in zip(row, widths, left, strict=True))
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "-" if np.isnan(value) else f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.3g}"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "".join(letter if letter.isprintable() else " " for letter in str(value))


def fractions_summary(result: xr.Dataset) -> str:
    table = pd.DataFrame(result["fraction"].to_pandas()).dropna()
    heading = (
        f"Fractions of {counted(len(table), 'sample')} by {result.attrs['reference']} ({result.attrs['method']}); "
        f"median marker coverage {float(result['coverage'].median()):.0%}, "
        f"fit error {float(result['fit_error'].median()):.3f}"
    )
    rows = [(name, *np.round([f.mean(), f.std(), f.min(), f.max()], 3)) for name, f in table.items()]
    return f"{heading}\n{aligned(['cell type', 'mean', 'sd', 'min', 'max'], rows)}"


def effects_heading(result: xr.Dataset) -> str:
    about = result.attrs
    adjusted = [*about["covariates"], *(["cell fractions"] if about.get("panel") else [])]
    return f"Effect of {about['phenotype']} ({about['contrast']}) in {counted(about['samples'], 'sample')}" + (
        f", adjusted for {', '.join(adjusted)}" if adjusted else ""
    )


def hits_summary(result: xr.Dataset) -> str:
    """Of CellDMC or an EWAS: the hits, and the smallest effect that could have been one."""
    dims = [dim for dim in ("cohort", "cell_type") if dim in result.dims]
    fdr, estimate = (result[name].transpose(*dims, "cpg").values for name in ("fdr", "estimate"))
    detectable = result["detectable"].transpose(*dims).values
    rows = []
    for index in np.ndindex(detectable.shape):
        found = estimate[index][fdr[index] < SIGNIFICANT]
        labels = [str(result.indexes[dim][place]) for dim, place in zip(dims, index, strict=True)]
        counts = np.count_nonzero(~np.isnan(fdr[index])), len(found), (found > 0).sum(), (found < 0).sum()
        rows.append([*labels, *counts, float(detectable[index])])
    header = [*(dim.replace("_", " ") for dim in dims), "tested", f"FDR < {SIGNIFICANT}", "hyper", "hypo", "detectable"]
    lines = [effects_heading(result), aligned(header, rows)]
    if "joint_fdr" in result:
        lines.append(f"Joint test across cell types: {counted(int((result['joint_fdr'] < SIGNIFICANT).sum()), 'hit')}.")
    lines.append(f"detectable: the smallest change of β ({result.attrs['contrast']}) that would be found 4 times in 5.")
    return "\n".join(lines)


def associations_summary(result: xr.Dataset) -> str:
    table = result[["n", "estimate", "se", "p", "fdr"]].reset_coords(drop=True).to_dataframe().reset_index()
    if "unit" in result.coords:
        table["unit"] = table["clock"].map(units(result))
    about = result.attrs | ({"panel": None} if "cell_type" in result.dims else {})
    header = [name.replace("_", " ") for name in table]
    return f"{effects_heading(result.assign_attrs(about))}\n{aligned(header, table.itertuples(index=False))}"


def units(result: xr.Dataset) -> pd.Series:
    """By clock."""
    return result["unit"].to_series() + np.where(result["relative"], ", relative to the cohort", "")


def clock_accuracy(result: xr.Dataset) -> pd.DataFrame:
    """A row for each clock of ``predict``'s result."""
    known = "age" in result.coords and result["age"].dtype.kind in "fi"
    age = result["age"].to_series().astype(float) if known else pd.Series(np.nan, result.indexes["sample"])
    rows = []
    for name in result.indexes["clock"]:
        one = result.sel(clock=name)
        predicted = one["dnam_age"].to_series()
        both = pd.concat([predicted, age], axis=1).dropna()
        r = both.corr().iloc[0, 1] if len(both) > 2 else np.nan
        comparable = not one["relative"] and (one["target"].item(), one["unit"].item()) == ("age", "years")
        error = (predicted - age).abs().dropna().median() if comparable else np.nan
        coverage = one["coverage"].to_series().dropna().median()
        rows.append((name, predicted.count(), coverage, predicted.mean(), r, error, units(result)[name]))
    return pd.DataFrame(rows, columns=["clock", "scored", "coverage", "mean", "r with age", "median error", "unit"])


def ages_summary(result: xr.Dataset) -> str:
    table = clock_accuracy(result)
    heading = f"DNAm ages of {counted(result.sizes['sample'], 'sample')}"
    return f"{heading}\n{aligned(list(table), table.itertuples(index=False))}"


def findings_summary(checked: Any) -> str:
    """Of what ``check`` returns."""
    lines = []
    for finding in checked.findings:
        lines.append(f"{finding.status:<8} {finding.check:<11} {finding.message}")
        lines += [f"{'':<20} {finding.remedy}"] * bool(finding.remedy)
    return "\n".join(lines)


def catalog_summary(clocks: pd.DataFrame, references: pd.DataFrame) -> str:
    clock_rows = [
        (row.Index, row.cpgs, ", ".join(row.tissues) or "any", _span(row.training_ages), row.unit, row.description)
        for row in clocks.itertuples()
    ]
    reference_rows = [
        (row.Index, ", ".join(row.tissues), "bundled" if row.bundled else "download", row.description)
        for row in references.itertuples()
    ]
    return "\n\n".join(
        [
            aligned(["clock", "CpGs", "tissue", "trained on ages", "unit", "what it is"], clock_rows),
            aligned(["reference", "tissue", "comes as", "what it is"], reference_rows),
            "Citations and terms of use: ctsdask catalog --json",
        ]
    )


def _span(ages: tuple[float, float] | None) -> str:
    return "-" if ages is None else f"{ages[0]:g} to {ages[1]:g}"


def store_summary(info: dict[str, Any]) -> str:
    """Of what ``ctsdask.info`` returns."""
    tissue = f" of {info['tissue']}" if info["tissue"] else ""
    size = f"{counted(info['cpgs'], 'CpG')} × {counted(info['samples'], 'sample')}"
    parts = [f"{info['name']}: {size}{tissue}\n{info['store']}"]
    if info["columns"]:
        rows = [(name, _values(column), column["missing"]) for name, column in info["columns"].items()]
        parts.append(aligned(["column", "values", "missing"], rows))
    if info["readings"]:
        parts.append("\n".join(["How the files were read:", *(f"  {cell(line)}" for line in info["readings"])]))
    if info["results"]:
        results = [(r["name"], r["created"][:16].replace("T", " "), _parameters(r)) for r in info["results"]]
        parts.append(aligned(["result", "made (UTC)", "how"], results))
    return "\n\n".join(parts)


def _values(column: dict[str, Any]) -> str:
    if "min" in column:
        return f"{column['min']:g} to {column['max']:g}"
    if column["distinct"] > len(column["commonest"]):
        return f"{column['distinct']:,} distinct, such as {next(iter(column['commonest']))[:40]}"
    return ", ".join(f"{level[:30]} ({count:,})" for level, count in column["commonest"].items())


def _parameters(result: dict[str, Any]) -> str:
    parameters = (result["provenance"] or {}).get("parameters", {})
    shown = [
        f"{key}={','.join(map(str, value)) if isinstance(value, list | dict) else value}"
        for key, value in parameters.items()
        if value
    ]
    stale = f"STALE: {' and '.join(result['stale'])}. " if result["stale"] else ""
    return stale + " ".join(shown)[:160]
