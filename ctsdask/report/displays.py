"""Filling a section: by the display that its analysis declares, or else with a plain table."""

from collections.abc import Callable
from typing import TypeVar

import pandas as pd
import xarray as xr

from ctsdask.core.registry import analyses
from ctsdask.engine.steps import shared_out
from ctsdask.report.section import MOST_ROWS, Entry, Section

Item = TypeVar("Item")
T = TypeVar("T")


def for_each(function: Callable[[Item], T], items: list[Item]) -> list[T]:
    """For a display's loop over cohorts, which a cluster's workers share. What it returns must be small."""
    return list(shared_out(function, items, "cohorts") if len(items) > 1 else map(function, items))


def fill(section: Section, entries: list[Entry]) -> None:
    """``entries`` are the results of one analysis, in each of its cohorts."""
    declared = analyses().get(entries[0].run)
    cited = section.cite(*declared.cites) if declared else ""
    display = declared.display_function() if declared else None
    (display or plain_table)(section, entries)
    if cited:
        first, *rest = section.methods or [f"{section.title} is a result of {entries[0].run}."]
        section.methods = [f"{first.removesuffix('.')}{cited}.", *rest]


def plain_table(section: Section, entries: list[Entry]) -> None:
    from ctsdask.report.tables import to_table

    for entry in entries:
        result, caption = entry.load(), f"In {entry.cohort}." if len(entries) > 1 else ""
        if isinstance(result, xr.Dataset) and result.data_vars:
            if (cpgs := result.sizes.get("cpg", 0)) > MOST_ROWS:
                result, caption = result.isel(cpg=slice(MOST_ROWS)), f"{caption} It has {cpgs:,} CpGs in all.".strip()
            section.add_table(caption, to_table(result), long=True)
        elif isinstance(result, pd.DataFrame):
            section.add_grid(caption, result)
        else:
            section.remarks.append(f"{caption} It is a {type(result).__name__}, which has no table.".strip())
