"""Tables as plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_MOST_ROWS = 40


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


def whole(table: pd.DataFrame) -> str:
    return aligned([name.replace("_", " ") for name in table], table.itertuples(index=False))


def shown(table: pd.DataFrame, columns: Iterable[str]) -> str:
    """Those of ``columns`` that the table has."""
    table = table[[name for name in columns if name in table]]
    return whole(table.head(_MOST_ROWS)) + (
        f"\n... and {len(table) - _MOST_ROWS:,} more; --out writes them all." if len(table) > _MOST_ROWS else ""
    )


def by_cohort(array: xr.DataArray, heading: str) -> str:
    table = array.to_series()
    table = table.unstack(list(range(1, array.ndim)), sort=False) if array.ndim > 1 else table.to_frame("λ")
    return f"{heading}\n{aligned(['cohort', *map(str, table.columns)], table.round(2).itertuples())}"
