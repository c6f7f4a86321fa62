"""The rows of one worksheet of a workbook: the one in ``book.xlsx#Name``, or the only one with a table."""

from collections.abc import Callable
from typing import Any

from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, listing
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath, local, split_worksheet
from ctsdask.readers.extents import check_extent
from ctsdask.readers.files import reading
from ctsdask.readers.lines import Row

Holds = Callable[[list[Row]], bool]
"""Whether the rows of a worksheet are the kind of table that is wanted."""


def excel_rows(path: FilePath, holds: Holds | None = None) -> list[Row]:
    """Those that are not empty."""
    import fastexcel

    file, wanted = split_worksheet(path)
    with reading(file, fastexcel.FastExcelError):
        check_extent(file)
        book = fastexcel.read_excel(local(file).read_bytes())
        names = book.sheet_names
        if wanted is not None:
            numbered = wanted not in names and wanted in map(str, range(1, len(names) + 1))
            names = [names[int(wanted) - 1] if numbered else choose(wanted, names, f"worksheet in {file} called")]
        sheets = {name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names}
        filled = {name: rows for name, sheet in sheets.items() if (rows := _rows(sheet))}
    tests: list[Callable[[str], bool]] = [
        lambda name: sheets[name].visible == "visible",
        lambda name: holds is None or holds(filled[name]),
        lambda name: not _is_prose(filled[name]),
    ]
    tables = list(filled)
    for test in tests:
        tables = list(filter(test, tables)) or tables
    if len(tables) > 1:
        raise InputError(
            f"{file} has tables in the worksheets {listing(tables, 20)}. "
            f"Say which to read, such as: '{file}#{tables[0]}'"
        )
    if others := [name for name in filled if name not in tables]:
        note(f"Read the worksheet {tables[0]!r} of {file}, and not {listing(others)}.")
    return filled[tables[0]] if tables else []


def _rows(sheet: Any) -> list[Row]:
    columns = [column.to_pylist() for column in sheet.to_arrow().columns]
    rows = ((line, row) for line, row in enumerate(zip(*columns, strict=True), 1) if any(row))
    cleaned = ((line, [(cell or "").removesuffix(" 00:00:00").strip() for cell in row]) for line, row in rows)
    return [(line, cells) for line, cells in cleaned if any(cells)]


def _is_prose(rows: list[Row]) -> bool:
    """Notes have a sentence a row; a list has single words."""
    cells = [list(filter(None, row)) for _, row in rows[:100]]
    return len(rows) < 2 or (max(map(len, cells)) == 1 and 2 * sum(" " in row[0] for row in cells) >= len(cells))
