"""What ``info`` and ``catalog`` print."""

import textwrap
from typing import Any

import pandas as pd

from ctsdask.catalog.trait_scores import FAMILIES
from ctsdask.core.names import counted
from ctsdask.report.section import cell
from ctsdask.report.text import aligned


def store_summary(info: dict[str, Any]) -> str:
    """The text of what ``ctsdask.info`` returns."""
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


def catalog_summary(clocks: pd.DataFrame, references: pd.DataFrame) -> str:
    family = clocks.index.str.partition("-").get_level_values(0)
    clock_rows = [
        (
            row.Index,
            row.cpgs,
            ", ".join(row.tissues) or "any",
            _span(row.training_ages),
            row.unit,
            row.description + " (download)" * (not row.bundled),
        )
        for row in clocks[~family.isin(FAMILIES)].itertuples()
    ]
    families = [
        textwrap.fill(
            f"{fields['description']}, from blood. '{name}' is all of: {', '.join(clocks.index[family == name])}",
            120,
            break_on_hyphens=False,
        )
        for name, fields in FAMILIES.items()
    ]
    reference_rows = [
        (row.Index, ", ".join(row.tissues), "bundled" if row.bundled else "download", row.description)
        for row in references.itertuples()
    ]
    return "\n\n".join(
        [
            aligned(["clock", "CpGs", "tissue", "trained on ages", "unit", "what it is"], clock_rows),
            *families,
            aligned(["reference", "tissue", "comes as", "what it is"], reference_rows),
            "Citations and terms of use: ctsdask catalog --json",
        ]
    )


def _span(ages: tuple[float, float] | None) -> str:
    return "-" if ages is None else f"{ages[0]:g} to {ages[1]:g}"
