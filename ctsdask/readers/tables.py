"""Small tables as people save them: delimited text, Excel, Parquet or an R file."""

import csv
import io
import re
from collections import Counter

import pandas as pd

from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath, local
from ctsdask.model.names import distinct_names, listing
from ctsdask.model.notes import note
from ctsdask.readers.cells import as_text, is_number, typed
from ctsdask.readers.files import kind_of, read_text, reading

Row = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""

ROW_NAMES = "row"
"""The name of a first column that has none."""

# In order of preference: a file with semicolons has commas in its numbers.
_SEPARATORS = "\t;|, "


def read_table(path: FilePath) -> pd.DataFrame:
    """A table with a default index, any row names as its first column, and numbers as numbers."""
    return typed(read_cells(path))


def read_cells(path: FilePath) -> pd.DataFrame:
    """As ``read_table``, but the cells of text and Excel files stay as they were written."""
    kind = kind_of(path)
    if kind == "parquet":
        import pyarrow as pa

        with reading(path, pa.ArrowException, ValueError):
            return flattened(pd.read_parquet(local(path)))
    if kind == "r":
        from ctsdask.readers.r import read_r, tables_in

        tables = tables_in(read_r(path))
        if len(tables) != 1:
            raise InputError(
                f"{path} must hold one matrix or data frame, and holds {listing(tables) or 'none'}. "
                "Save the one that you mean with saveRDS."
            )
        return flattened(*tables.values())
    return _table(filled_rows(path), path)


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """With distinct column names that are strings, and any index of labels as first columns."""
    names = [str(name).strip() for name in table.columns]
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        return table.set_axis(distinct_names(names), axis=1).reset_index(drop=True)
    labels = [str(name or ROW_NAMES) for name in table.index.names]
    distinct = distinct_names(names + labels)
    return table.set_axis(distinct[: len(names)], axis=1).rename_axis(distinct[len(names) :]).reset_index()


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A user's DataFrame, ``flattened``. What is left of a default index after filtering or sorting is no id."""
    numbered = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    return flattened(frame.reset_index(drop=True) if numbered else frame)


def filled_rows(path: FilePath) -> list[Row]:
    """The rows of a text file or a workbook that are not empty."""
    if kind_of(path) == "excel":
        return excel_rows(path)
    text = read_text(path)
    if stated := re.match(r'"?sep=(.)"?[\r\n]', text):  # Excel's own way to name the separator.
        text = "\n" + text[stated.end() :].lstrip("\n")
    rows = split_rows(text, stated[1] if stated else _separator(text, path), path)
    if rows and "\n" in (last := rows[-1][1][-1]) and not text.rstrip().endswith('"'):
        line = rows[-1][0] - last.rstrip("\n").count("\n")
        raise InputError(f"{path}, line {line}: a quotation mark is not closed. Close or remove it.")
    return rows


def split_rows(text: str, separator: str, path: FilePath) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Look for a quotation mark that is not closed."
        ) from error
    return [(line, cells) for line, cells in rows if any(map(str.strip, cells))]


def _separator(text: str, path: FilePath) -> str:
    """The one that gives the most rows the same number of cells."""
    head = text[: 2**16]
    head = head[head.find("[Data]") + 1 :]

    def evenness(separator: str) -> float:
        widths = [len(cells) for _, cells in split_rows(head, separator, path)]
        counts = Counter(width for width in widths if width > 1)
        # R's short header counts too. Spaces are in prose and in labels, so they have to win clearly.
        even = max((count + (widths[0] == width - 1) / 2 for width, count in counts.items()), default=0)
        return even / max(len(widths), 1) * (0.6 if separator == " " else 1)

    best = max(_SEPARATORS, key=evenness)
    return best if best != " " or evenness(best) > 0.3 else "\t"


def excel_rows(path: FilePath) -> list[Row]:
    """Of the worksheet with the most cells: the others tend to be notes and legends."""
    import fastexcel

    with reading(path, fastexcel.FastExcelError):
        book = fastexcel.read_excel(local(path).read_bytes())
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
        sheet = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height * sheet.width))
        if len(sheets) > 1:
            note(f"{path} has {len(sheets)} worksheets; read the largest, {sheet.name!r}.")
        columns = [column.to_pylist() for column in sheet.to_arrow().columns]
    rows = ([(cell or "").removesuffix(" 00:00:00") for cell in row] for row in zip(*columns, strict=True))
    return [(line, cells) for line, cells in enumerate(rows, 1) if any(map(str.strip, cells))]


def _table(rows: list[Row], path: FilePath) -> pd.DataFrame:
    rows = _section(rows)
    if len(rows) < 2:
        raise InputError(f"{path} has no table: it needs a header, and rows under it.")
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
    usual = sorted(filled)[len(filled) // 2] if len(rows) > 4 else max(filled)
    start = next((at for at in range(len(rows) - 1) if not _is_title(rows[at : at + 30], usual)), 0)
    header, body = [cell.strip() for cell in rows[start][1]], rows[start + 1 :]
    # A remark under or among the rows fills one cell, with words.
    body = [row for row, count in zip(body, filled[start + 1 :], strict=True) if not _is_remark(row[1], count, usual)]
    body = [(line, cells) for line, cells in body if cells != rows[start][1]]
    if all(len(cells) == len(header) + 1 for _, cells in body) and any(cells[-1].strip() for _, cells in body):
        header.insert(0, "")
    width = len(header)
    for line, cells in body:
        if len(cells) > width and any(map(str.strip, cells[width:])):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells, but the header has {width}. "
                "Look for a separator inside a cell, and put that cell in quotation marks."
            )
    table = pd.DataFrame(
        [cells[:width] + [""] * (width - len(cells)) for _, cells in body], columns=range(width), dtype="str"
    )
    kept = [at for at, name in enumerate(header) if name or table[at].str.strip().ne("").any()]
    names = as_text(pd.Series([header[at] or (ROW_NAMES if at == kept[0] else f"column_{at + 1}") for at in kept]))
    return table[kept].set_axis(distinct_names(names), axis=1)


def _section(rows: list[Row]) -> list[Row]:
    """In Illumina's files, the part with the samples or the probes."""
    marks = {at: cells[0].strip().lower() for at, (_, cells) in enumerate(rows) if cells[0].startswith("[")}
    marks = {at: mark for at, mark in marks.items() if mark.endswith("]") and not any(rows[at][1][1:])}
    start = next((at for at, mark in marks.items() if mark in ("[data]", "[assay]")), None)
    if start is None:
        return rows
    return rows[start + 1 : min((at for at in marks if at > start), default=len(rows))]


def _is_title(rows: list[Row], usual: int) -> bool:
    """Whether the first of these rows stands above the header. ``usual`` cells of a row are filled."""
    (line, cells), (next_line, below) = rows[:2]
    names, next_names = ([cell for cell in row if cell.strip()] for row in (cells, below))
    width = len(names) + (not cells[0].strip() or len(cells) < len(below))  # Row names have no name of their own.
    if width < min(usual, max(2, usual * 0.6)) or (cells[0].startswith("#") and len(names) < usual):
        return True
    # A title that is nearly as wide as the table shows by what is under it: words, and numbers under those.
    numbers = [any(is_number(cell) or cell == "NA" for cell in row) for _, row in rows[1:]]
    prose = " " in names[0].strip() or names[0].endswith(":")
    apart = len(rows) > 2 and next_line - line > rows[2][0] - next_line
    if len(names) < len(next_names) and cells[0].strip():
        alone = len(names) == 1
        return (alone and prose) or (not numbers[0] and (apart or ((alone or prose) and any(numbers))))
    return any(numbers) and not numbers[0] and (names[0].endswith(":") or (prose and apart))


def _is_remark(cells: list[str], filled: int, usual: int) -> bool:
    return filled == 1 < usual and (cells[0].startswith("#") or cells[0].strip().count(" ") >= 2)
