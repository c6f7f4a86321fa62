"""What the report's reader sees on opening a hit: its effect in each cell type, term and cohort."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.methods.differential.counts import column_labels
from ctsdask.report.hits import with_intervals
from ctsdask.report.section import HITS, Detail, Table, cell, interval, p_text

Grid = dict[tuple[str, str], list[str]]
"""By cohort and by cell type or term: a cell for each CpG."""

_OWN = ("estimate", "se", "df", "ci_low", "ci_high", "p", "lfsr", "fdr")


@dataclass(frozen=True)
class OpenedEffects:
    """One result's effects at the CpGs that can be opened."""

    about: Description
    cohorts: list[str]
    """Those that were pooled."""
    grid: Grid
    without: Grid
    """With each cohort left out in turn."""


def effects_at(result: xr.Dataset, cpgs: pd.Index, name: str) -> OpenedEffects:
    about, ids = describe(result), result.indexes["cpg"]
    rows = np.flatnonzero(ids.isin(cpgs))
    rows = rows[~ids[rows].duplicated()]
    wanted = [each for each in result if str(each).removeprefix("cohort_").removeprefix("without_") in _OWN]
    part = result[wanted].reset_coords(drop=True).isel(cpg=rows).compute().reindex(cpg=cpgs)
    own, cohorts = part[[each for each in _OWN if each in part]], list(map(cell, part.indexes.get("cohort", [])))
    if "subgroup" in own.dims:
        pooled = ["pooled", *(f"pooled, {group}" for group in own.indexes["subgroup"][1:])]
        grid = _grid(own, "subgroup", pooled)
    else:
        grid = _grid(own.expand_dims("result"), "result", [name])
    by_cohort = {}
    for prefix in ("cohort_", "without_"):
        names = {each: each.removeprefix(prefix) for each in map(str, part) if each.startswith(prefix)}
        by_cohort[prefix] = _grid(part[list(names)].rename(names), "cohort", cohorts) if names else {}
    # A pooled result's rows are set apart, since a cohort could have any name.
    grid = {(f"◆ {row}" if cohorts else row, column): texts for (row, column), texts in grid.items()}
    return OpenedEffects(about, cohorts, by_cohort["cohort_"] | grid, by_cohort["without_"])


def _grid(effects: xr.Dataset, dim: str, rows: list[str]) -> Grid:
    effects = with_intervals(effects)
    columns = [cell(", ".join(filter(None, labels))) for labels in column_labels(effects)]
    layout = {each: effects.sizes[each] for each in (dim, "cell_type", "term", "cpg") if each in effects.dims}
    arrays = [
        effects.variables.get(name, xr.Variable((), np.nan)).set_dims(layout).values.ravel().tolist()
        for name in ("estimate", "ci_low", "ci_high", "p", "lfsr", "fdr")
    ]
    texts = np.array(list(map(_text, *arrays)), object).reshape(len(rows), len(columns), -1).tolist()
    return {
        (cell(row), column): each
        for row, own in zip(rows, texts, strict=True)
        for column, each in zip(columns, own, strict=True)
    }


def _text(estimate: float, low: float, high: float, p: float, lfsr: float, fdr: float) -> str:
    if math.isnan(estimate):
        return "-"
    test = f"\n{p_text(p)}" if not math.isnan(p) else "" if math.isnan(lfsr) else f"\nlfsr = {lfsr:.2g}"
    return f"{interval(estimate, low, high)}{test}{' *' * (fdr < SIGNIFICANT)}"


def details(titles: list[str], effects: list[OpenedEffects]) -> list[Detail]:
    """One for each CpG, from the ``effects`` of each result."""
    about = effects[0].about
    what = about.effect_name if about.time or not about.contrast else f"{about.effect_name}, {about.contrast}"
    grids = {
        f"{what}, with 95% intervals. * is {HITS}.": {
            key: texts for each in effects for key, texts in each.grid.items()
        },
        "Pooled without each cohort in turn.": effects[0].without,
    }
    tables = [_tables(caption, grid, len(titles)) for caption, grid in grids.items() if grid]
    return [Detail(title, list(own)) for title, *own in zip(titles, *tables, strict=True)]


def _tables(caption: str, grid: Grid, count: int) -> list[Table]:
    """The longer side runs down the page."""
    rows, columns = (list(dict.fromkeys(labels)) for labels in zip(*grid, strict=True))
    if len(columns) > max(len(rows), 3) or (len(rows) == 1 and len(columns) > 1):
        rows, columns, grid = columns, rows, {(column, row): texts for (row, column), texts in grid.items()}
    header, absent = ["", *columns], ["-"] * count
    lines = [(row, [grid.get((row, column), absent) for column in columns]) for row in rows]
    return [
        Table(caption, header, [[row, *(texts[at] for texts in line)] for row, line in lines], [], len(rows))
        for at in range(count)
    ]
