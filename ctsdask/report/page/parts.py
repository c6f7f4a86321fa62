"""What a section of the report is made of."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ctsdask.core.names import joined
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.contents import Entry
from ctsdask.report.summaries.text import cell

DRAWN_COHORTS = 4
"""Of one analysis, so many get figures of their own. The tables have them all."""

HITS = f"FDR < {SIGNIFICANT}"

_MOST_ROWS = 400


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]

    @classmethod
    def of(cls, caption: str, table: pd.DataFrame) -> "Table":
        """Columns that are empty throughout are left out."""
        table = table.loc[:, [name for name in table if (table[name].notna() & (table[name].astype(str) != "")).any()]]
        if len(table) > _MOST_ROWS:
            caption, table = f"{caption} The first {_MOST_ROWS} of {len(table):,} rows.", table.head(_MOST_ROWS)
        rows = [list(row) for row in zip(*(_cells(table[name]) for name in table), strict=True)]
        header = [_HEADINGS.get(name, name.replace("_", " ")) for name in map(str, table)]
        return cls(caption, header, rows, [table[name].dtype.kind in "fiu" for name in table])


def _cells(column: pd.Series) -> list[str]:
    """Numbers of a like size get the same decimals, so that they line up."""
    if column.name == "remark":  # which only some cohorts' tables have
        column = column.fillna("")
    sizes = column.abs()[lambda size: size > 0] if column.dtype.kind == "f" else pd.Series()
    if column.name in ("p", "fdr", "subgroup_p", "mqtl_p", "gwas_p"):
        return ["<1e-300" if value < 1e-300 else cell(value) for value in column]
    if not (len(sizes) and 1e-3 < sizes.max() < min(1000, 50 * sizes.min())):
        return [cell(value) for value in column]
    decimals = max(0, 2 - math.floor(math.log10(sizes.max() * 0.999)))
    return ["-" if np.isnan(value) else f"{value:z.{decimals}f}" for value in column]


_HEADINGS = {
    "fdr": "FDR",
    "i2": "I²",
    "cpg": "CpG",
    "rmse": "RMSE",
    "k": "cohorts",
    "ci_low": "95% CI from",
    "ci_high": "to",
}


@dataclass
class Picture:
    caption: str
    plot: Callable[[Any], Figure]
    load: Callable[[], Any]
    group: str = ""
    """Pictures of one group fold away together."""
    image: str = ""
    """A PNG in base64, once it is drawn."""
    inches: float = 0
    problem: str = ""


@dataclass
class Section:
    title: str
    findings: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_table(self, caption: str, table: pd.DataFrame | list[dict[str, Any]], columns: Iterable[str] = ()) -> None:
        """With those of ``columns`` that it has; by default with all."""
        table = pd.DataFrame(table)
        if len(table):
            self.tables.append(Table.of(caption, table[[name for name in columns if name in table] or table.columns]))

    def add_picture(
        self, caption: str, plot: Callable[[Any], Figure], load: Callable[[], Any], group: str = ""
    ) -> None:
        self.pictures.append(Picture(caption, plot, load, group))

    def name_methods(self, methods: dict[str, str]) -> None:
        """``methods`` is by cohort."""
        cohorts = {method: [name for name in methods if methods[name] == method] for method in methods.values()}
        each = [f"{method} in {joined(names, 4)}" if len(cohorts) > 1 else method for method, names in cohorts.items()]
        self.remarks.append(f"By {'; '.join(each)}.")

    def drawn(self, parts: list["Part"]) -> list["Part"]:
        """Those that get figures of their own."""
        if len(parts) > DRAWN_COHORTS:
            self.remarks.append(
                f"Figures are of the first {DRAWN_COHORTS} of {len(parts)}; ctsdask.plots draws any other."
            )
        return parts[:DRAWN_COHORTS]


@dataclass(frozen=True)
class Part:
    """One cohort's share of an analysis."""

    name: str
    load: Callable[[], xr.Dataset]


def each_part(entries: list[Entry]) -> Iterator[tuple[Part, xr.Dataset]]:
    """Effects that were made with ``by`` count as a cohort for each group."""
    for entry in entries:
        result = entry.load()
        if "p" not in result or "cohort" not in result["p"].dims:
            yield Part(entry.cohort, entry.load), result
            continue
        for group in result.indexes["cohort"]:
            name = str(group) if len(entries) == 1 else f"{entry.cohort}: {group}"
            yield Part(name, partial(_of_group, entry.load, group)), result.sel(cohort=group, drop=True)


def _of_group(load: Callable[[], xr.Dataset], group: str) -> xr.Dataset:
    return load().sel(cohort=group, drop=True)


def span(values: Iterable[float], form: str = ",.0f") -> str:
    """``3``, or ``3 to 8``."""
    known = pd.Series(list(values), dtype=float).dropna()
    return " to ".join(dict.fromkeys(format(value, form) for value in (known.min(), known.max())))


def p_text(p: float) -> str:
    return f"p = {p:.2g}" if not p < 1e-300 else "p < 1e-300"


def among(names: Iterable[str]) -> str:
    names = list(dict.fromkeys(names))
    return f"in {names[0]}" if len(names) == 1 else f"in {len(names)} cohorts"
