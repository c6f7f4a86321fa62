"""A section, or any table, as plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from ctsdask.kinds.description import describe
from ctsdask.report.displays import fill
from ctsdask.report.section import Entry, Section, Table, cell


def printed(analysis: str, result: Any) -> str:
    """What a command prints of the result of the function ``analysis``."""
    cohort = describe(result).cohort if isinstance(result, xr.Dataset) else None
    section = Section(printing=True)
    fill(section, [Entry(analysis, analysis, cohort or "the cohort", lambda: result, [])])
    return as_text(section)


def as_text(section: Section) -> str:
    sentences = "\n".join(map(cell, [*section.findings, *section.remarks]))
    return "\n\n".join(filter(None, [sentences, *map(_table, section.tables)]))


def _table(table: Table) -> str:
    more = table.total - len(table.rows)
    lines = [cell(table.caption), _lined_up([list(map(cell, table.header)), *table.rows], table.numeric)]
    return "\n".join(filter(None, [*lines, f"... and {more:,} more; --out writes them all." if more else ""]))


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A plain table: text to the left, numbers to the right."""
    rows = list(rows)
    numeric = [not any(isinstance(row[place], str) for row in rows) for place in range(len(header))]
    return _lined_up([list(header), *([cell(value) for value in row] for row in rows)], numeric)


def _lined_up(rows: list[list[str]], numeric: list[bool]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.rjust if right else str.ljust for right in numeric]
    lines = ("  ".join(pad(text, w) for pad, text, w in zip(pads, row, widths, strict=True)) for row in rows)
    return "\n".join(line.rstrip() for line in lines)
