"""A few columns, known by their headers, from a table that may have millions of rows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath, local
from ctsdask.model.names import distinct_names, listing, plain_header
from ctsdask.readers.cells import BLANKS, NO_NUMBER, as_text, typed
from ctsdask.readers.files import EXTENSIONS, decode, kind_of, open_bytes, reading
from ctsdask.readers.lines import Lines, split_line
from ctsdask.readers.tables import ROW_NAMES, filled_rows, frame_cells, read_cells

Roles = Mapping[str, Sequence[str]]
"""For each column wanted, the headers that it goes by, best first, as ``plain_header`` spells them."""

_SMALL_BYTES = 2**18
_SLAB_BYTES = 2**24
_TITLE_LINES = 200
_SPACES = "  "  # as a separator, any run of them


@dataclass(frozen=True)
class Table:
    columns: pd.DataFrame
    """Those that were found, named by their role: floats, or trimmed text with NaN for blanks."""
    headers: dict[str, str]
    """By role."""
    all_headers: list[str]
    where: str

    def __contains__(self, role: str) -> bool:
        return role in self.headers

    def __getitem__(self, role: str) -> pd.Series:
        return self.columns[role]

    def lacks(self, what: str, remedy: str) -> InputError:
        return InputError(f"{self.where} has no column of {what}; it has {listing(self.all_headers, 12)}. {remedy}")


def table_name(source: FilePath | pd.DataFrame) -> str:
    return "table" if isinstance(source, pd.DataFrame) else re.sub(EXTENSIONS, "", Path(source).name)


def top_headers(source: FilePath | pd.DataFrame) -> set[str]:
    """All that could be a header near the top of a file, which need not be a table; as ``plain_header`` spells it."""
    if isinstance(source, pd.DataFrame) or kind_of(source) in ("parquet", "r"):
        cells = list(next(_pieces(source, {})).columns)
    elif kind_of(source) == "excel":
        cells = [cell for _, row in filled_rows(source)[:_TITLE_LINES] for cell in row]
    else:
        with open_bytes(source) as stream, reading(source):
            readings = _readings([line for line in _top(Lines(stream, str(source))) if line.strip()])
        # A title's words are no headers, so a row counts only if the next is about as wide.
        widths = {(at, mark): len(row) for at, mark, row in readings}
        cells = [cell for at, mark, row in readings if 1 < len(row) <= widths.get((at + 1, mark), 0) for cell in row]
    return set(map(plain_header, cells))


def _top(lines: Lines) -> list[str]:
    return [decode(lines.read()) for _ in range(_TITLE_LINES)]


def _readings(top: list[str]) -> list[tuple[int, str, list[str]]]:
    """Each line's cells, by each separator."""
    return [(at, mark, split_line(line, mark)) for at, line in enumerate(top) for mark in (*"\t;,|", _SPACES)]


def read_columns(source: FilePath | pd.DataFrame, roles: Roles, numeric: Collection[str] = ()) -> Table:
    """The columns of ``source`` that ``roles`` name. Those of the roles in ``numeric`` must hold numbers."""
    where = "The table" if isinstance(source, pd.DataFrame) else str(source)
    parts = []
    for cells in _pieces(source, roles):
        known = {plain_header(name): name for name in reversed(cells.columns)}
        found = {role: [known[name] for name in names if name in known] for role, names in roles.items()}
        headers = {role: names[0] for role, names in found.items() if names}
        columns = {role: cells[name] for role, name in headers.items()}
        texts = {role: _text(column) for role, column in columns.items() if role not in numeric}
        parts.append(pd.DataFrame(texts | _numbers({r: c for r, c in columns.items() if r in numeric}, where)))
    return Table(pd.concat(parts, ignore_index=True), headers, list(cells.columns), where)


def _pieces(source: FilePath | pd.DataFrame, roles: Roles) -> Iterator[pd.DataFrame]:
    if isinstance(source, pd.DataFrame):
        yield frame_cells(source)
    elif kind_of(source) != "text" or local(source).stat().st_size < _SMALL_BYTES:
        yield read_cells(source)
    else:
        with open_bytes(source) as stream, reading(source):
            yield from _slabs(Lines(stream, str(source)), {name for names in roles.values() for name in names})


def _slabs(lines: Lines, known: set[str]) -> Iterator[pd.DataFrame]:
    """The header is the line, and the separator the one, that give the most names that we know."""
    top = _top(lines)
    at, mark, header = max(_readings(top), key=lambda reading: len(known.intersection(map(plain_header, reading[2]))))
    below = [split_line(line, mark) for line in top[at + 1 :] if line.strip()]
    short = all(len(cells) == len(header) + 1 for cells in below) and any(cells[-1] for cells in below)
    names = distinct_names(name or ROW_NAMES for name in [""] * short + header)
    # Catalogs have lone quotation marks in their prose, which only a table of tabs can get away with.
    quoted = mark != "\t" or any(line.startswith('"') or '\t"' in line for line in top[at : at + 2])
    text = "".join(top[at + 1 :])
    while True:
        text = re.sub(r"(?m)^ +| +(?=[ \r]|$)", "", text) if mark == _SPACES else text
        try:
            # Our own first line gives the width, and a spare column takes any separator at a line's end.
            content = (mark[0] * len(names) + "\n" + text).encode()
            options = {"has_header": False, "infer_schema": False, "comment_prefix": "#"}
            frame = pl.read_csv(content, separator=mark[0], quote_char='"' if quoted else None, **options)  # type: ignore[arg-type]
        except pl.exceptions.PolarsError:
            frame = None
        if frame is None or frame[:, -1].str.strip_chars().str.len_bytes().sum():
            raise InputError(
                f"{lines.where} has a row with more cells than the header's {len(names)}, or a quotation mark "
                "that is not closed. Put a cell that holds the separator in quotation marks."
            )
        # Empty rows, remarks, and the headers of tables that were joined end to end.
        rows = (pl.sum_horizontal(pl.all().fill_null("") != "") >= min(2, len(names))) & pl.nth(
            len(names) - 1
        ).ne_missing(header[-1])
        frame = frame.filter(rows)[:, :-1].select(pl.all().str.strip_chars('" '))
        yield frame.to_pandas().set_axis(names, axis=1)
        if not (text := decode(lines.read(_SLAB_BYTES))):
            return


def _text(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    text = as_text(pd.Series(distinct))
    return pd.Series(text.mask(text.str.lower().isin(BLANKS)).array.take(codes, allow_fill=True))


def _numbers(columns: dict[str, pd.Series], where: str) -> dict[str, pd.Series]:
    """Nearly all tables have plain numbers; ``typed`` knows the other ways to write them."""
    numbers, odd = {}, {}
    texts = {role: column.astype("str") for role, column in columns.items() if column.dtype.kind not in "fiu"}
    for role, text in texts.items():
        cells = pl.Series(text).str.strip_chars(" <")
        values = cells.cast(pl.Float64, strict=False)
        numbers[role] = pd.Series(values.to_numpy())
        unread = cells.filter(values.is_null()).drop_nulls()
        if len(unread := unread.filter(~unread.str.to_lowercase().is_in(NO_NUMBER))):
            odd[role] = unread
    if odd:
        numbers = dict(typed(pd.DataFrame({role: text.str.lstrip("< ") for role, text in texts.items()})).items())
    for role, column in numbers.items():
        if column.dtype.kind not in "fi":
            cells = odd.get(role, pl.Series(texts[role].dropna()))
            example = next((cell for cell in cells if not re.fullmatch(r"[\d.,eE+−-]+", cell)), cells[0])
            raise InputError(
                f"{where}: {example[:40]!r} in the column {columns[role].name!r} is not a number, or is not "
                "written like the others. Correct it, or leave the cell empty."
            )
    return {role: numbers.get(role, column).astype(float) for role, column in columns.items()}
