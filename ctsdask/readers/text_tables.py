"""The table in a text file of any size or in a worksheet, as cells of text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, distinct_names, listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.bed import bed_header
from ctsdask.readers.cells import as_text
from ctsdask.readers.files import open_bytes, reading
from ctsdask.readers.headers import SECTION, find_header, usual_width
from ctsdask.readers.lines import SPACES, Lines, Row, excerpt, split_rows, trimmed
from ctsdask.readers.separators import find_separator

ROW_NAMES = "row"
"""The name of a first column that has none."""

SLAB_BYTES = 2**23
MOST_COLUMNS = 100_000
TOP_LINES = 300
_MOST_LINES_A_CELL = 1000
_TABLE_SECTIONS = ("data", "assay", "samples table", "sample table", "samples")


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One for each column; '' where the file gives none."""
    written: list[str]
    line: int
    usual: int
    """How many cells of a row are filled."""


def text_pieces(path: FilePath, known: Collection[str] = ()) -> Iterator[tuple[Header, pd.DataFrame]]:
    """The table, some rows at a time. ``known`` are names that its header may have, as ``plain_header`` spells them."""
    where = str(path)
    with open_bytes(path) as stream, reading(path):
        slabs = _table_section(_slabs(Lines(stream, where)), where)
        first, text = next(slabs, (1, ""))
        top = _top(text)
        separator = find_separator(top, where, MOST_COLUMNS)
        rows = split_rows(top, separator, where, first)
        header = _header(rows, known, where)
        body = next(line for line, _ in rows if line > header.line)
        text, first = "".join(text.split("\n", body - first)[body - first :]), body
        while text:
            yield header, _body(_grid(text, first, separator, header, where), header, where)
            first, text = next(slabs, (0, ""))


def text_rows(path: FilePath) -> list[Row]:
    """All that are not empty, for a file that need not be a table."""
    with open_bytes(path) as stream, reading(path):
        text = "".join(text for _, text in _slabs(Lines(stream, str(path))))
    return split_rows(text.split("\n"), find_separator(_top(text), str(path), 10**7), str(path))


def top_rows(path: FilePath) -> list[Row]:
    """As ``text_rows``, but only the first."""
    with open_bytes(path) as stream, reading(path):
        top = _top(next(_slabs(Lines(stream, str(path))), (1, ""))[1])
    return split_rows(top, find_separator(top, str(path), 10**7), str(path))


def worksheet_table(rows: list[Row], known: Collection[str], where: str) -> tuple[Header, pd.DataFrame]:
    marks = {at: found["name"] for at, (_, row) in enumerate(rows) if (found := SECTION.match("\t".join(row[:50])))}
    start = next((at for at, name in marks.items() if name.lower() in _TABLE_SECTIONS), None)
    if start is not None:
        rows = rows[start + 1 : min((at for at in marks if at > start), default=len(rows))]
        note(f"Read the section [{marks[start]}] of {where}, and no other.")
    header = _header(rows[:TOP_LINES], known, where)
    return header, _body(_padded([row for row in rows if row[0] > header.line], header, where), header, where)


def named(header: Header, cells: pd.DataFrame) -> pd.DataFrame:
    """With distinct names, and without the columns that have neither a name nor a value."""
    kept = [at for at, name in enumerate(header.names) if name or cells[at].ne("").any()]
    names = [header.names[at] or (ROW_NAMES if at == kept[0] else f"column_{at + 1}") for at in kept]
    return cells[kept].set_axis(distinct_names(as_text(pd.Series(names))), axis=1).reset_index(drop=True)


def _slabs(lines: Lines) -> Iterator[tuple[int, str]]:
    """Whole rows, and the number of their first line."""
    line = 1
    while content := lines.read(SLAB_BYTES):
        parts, quotes = [content], content.count(b'"')
        while len(parts) < _MOST_LINES_A_CELL and (quotes % 2 or len(parts) < 4) and (more := lines.read()):
            parts.append(more)
            quotes += more.count(b'"')
        text = b"".join(parts).decode()
        yield line, text
        line += text.count("\n")


def _top(text: str) -> list[str]:
    """The first lines, not ending inside a cell."""
    lines = [line + "\n" for line in text.split("\n", TOP_LINES + _MOST_LINES_A_CELL)[:-1]]
    closed = np.flatnonzero(np.cumsum([line.count('"') for line in lines]) % 2 == 0)
    return lines[: next((at + 1 for at in closed if at >= TOP_LINES), len(lines))]


def _table_section(slabs: Iterator[tuple[int, str]], where: str) -> Iterator[tuple[int, str]]:
    """Of one of Illumina's files, the part with the samples or the probes. Of any other, all."""
    first, text = next(slabs, (1, ""))
    marks = SECTION.finditer(text) if text.startswith(("[", '"[')) or "[" in text[: 2**16] else ()
    start = next((mark for mark in marks if mark["name"].lower() in _TABLE_SECTIONS), None)
    if start:
        note(f"Read the section [{start['name']}] of {where}, and no other.")
        first, text = first + text.count("\n", 0, start.end()), text[start.end() :]
    while text:
        end = SECTION.search(text) if start and "[" in text else None
        yield first, text[: end.start()] if end else text
        first, text = (0, "") if end else next(slabs, (0, ""))


def _header(rows: list[Row], known: Collection[str], where: str) -> Header:
    rows = [row for row in rows if not re.fullmatch("sep=.?", row[1][0])]
    if len(rows) < 2:
        raise InputError(f"{where} has no table: it needs a header, and rows under it.")

    def known_names(cells: list[str]) -> int:
        count = len({plain_header(cell) for cell in cells[:200]}.intersection(known)) if known else 0
        return count if count > 1 else 0

    at = find_header(rows, known_names)
    bed = bed_header(rows[at][1], where)
    if at + 1 == len(rows) and not bed:
        raise InputError(f"{where} has no rows under its header.")
    if at:
        titles = [excerpt(cells) for _, cells in rows[:at]]
        note(f"{where}: left out {counted(at, 'line')} above the header: {listing(titles, 2)}.")
    (line, written), usual = rows[at], usual_width(rows)
    if bed:
        note(f"{where} is read as BED, which has no header.")
        return Header(bed, bed, line - 1, usual)
    below = [cells for _, cells in rows[at + 1 :] if cells != written and len(trimmed(cells)) > 1]
    short = all(len(cells) == len(written) + 1 for cells in below) and any(cells[-1] for cells in below)
    return Header([""] * short + written, written, line, usual)


def _grid(text: str, first: int, separator: str, header: Header, where: str) -> pd.DataFrame:
    """The cells, indexed by line."""
    cells = _regular_grid(text, separator, len(header.names))
    if cells is None:
        return _padded(split_rows(text.split("\n"), separator, where, first), header, where)
    return cells.set_axis(range(first, first + len(cells)))


def _regular_grid(text: str, separator: str, width: int) -> pd.DataFrame | None:
    """What ``split_rows`` gives, but much faster; None unless each line is a row of that width."""
    from pyarrow import csv

    spaced = " " in text
    if spaced and separator != " " and (' "' if separator == SPACES else f'{separator} "') in text:
        return None
    if separator == SPACES:
        text = re.sub(r"(?m)^ +| +(?=[ \r]|$)", "", text)
    # Some programs end each row with a separator.
    spare = text.partition("\n")[0].count(separator[0]) == width and '"' not in text
    names = list(map(str, range(width + spare)))
    try:
        table = csv.read_csv(
            pa.py_buffer(text.encode()),
            csv.ReadOptions(column_names=names),
            csv.ParseOptions(delimiter=separator[0], ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != text.count("\n") or text.count('"', text.rfind("\n", 0, -1) + 1) % 2:
        return None
    columns = {at: pd.Series(column, dtype="str") for at, column in enumerate(table.columns)}
    if spaced or not text.isascii() or (separator != "\t" and "\t" in text):
        columns = {at: column.str.strip() for at, column in columns.items()}
    return None if spare and columns.pop(width).ne("").any() else pd.DataFrame(columns)


def _padded(rows: list[Row], header: Header, where: str) -> pd.DataFrame:
    width = len(header.names)
    for line, cells in rows:
        if len(cells) > width and any(cells[width:]) and not cells[0].startswith("#"):
            raise InputError(
                f"{where}, line {line}: {len(cells)} cells, but the header has {width}. "
                "Look for a separator inside a cell, and put that cell in quotation marks."
            )
    # A remark is one cell, whatever it holds.
    fitted = ([" ".join(cells)] if any(cells[width:]) else cells[:width] for _, cells in rows)
    padded = [cells + [""] * (width - len(cells)) for cells in fitted]
    return pd.DataFrame(padded, [line for line, _ in rows], range(width), dtype="str")


def _body(cells: pd.DataFrame, header: Header, where: str) -> pd.DataFrame:
    """Without empty rows, remarks, and the headers of tables that were joined end to end."""
    filled = cells.ne("").to_numpy().sum(axis=1)
    start = cells[0]
    remarks = start.str.startswith(("# ", "##")).to_numpy(copy=True)
    if header.usual > 1 and (alone := filled == 1).any():
        remarks[alone] |= start[alone].str.contains(r"^#| .* ").to_numpy()
    if remarks.any():
        said = listing(start[remarks].str[:40], 2)
        note(f"{where}: left out {counted(int(remarks.sum()), 'remark')} among the rows: {said}.")
    repeated = start.eq(header.written[0]).to_numpy(copy=True)
    repeated[repeated] = [trimmed(row) == trimmed(header.written) for row in cells[repeated].to_numpy().tolist()]
    if repeated.any():
        note(f"{where}: the header comes again among the rows, where it is left out.")
    kept = (filled > 0) & ~remarks & ~repeated
    return cells if kept.all() else cells[kept]
