"""A few columns, known by their headers, from a table that may have millions of rows."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import pandas as pd
import polars as pl

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing, plain_header
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath, split_worksheet
from ctsdask.readers.cells import NO_NUMBER, as_text, typed, without_blanks
from ctsdask.readers.files import EXTENSIONS, kind_of
from ctsdask.readers.lines import trimmed
from ctsdask.readers.tables import frame_cells, table_pieces
from ctsdask.readers.text_tables import TOP_LINES, top_rows
from ctsdask.readers.workbooks import excel_rows

Roles = Mapping[str, Sequence[str]]
"""For each column wanted, the headers that it goes by, best first, as ``plain_header`` spells them."""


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

    def complete(self, *roles: str) -> pd.DataFrame:
        """The rows that have each of these."""
        rows = self.columns.dropna(subset=list(roles))
        if lacking := len(self.columns) - len(rows):
            names = " or ".join(repr(self.headers[role]) for role in roles)
            note(f"{self.where}: left out {counted(lacking, 'row')} with no {names}.")
        return rows

    def lacks(self, what: str, remedy: str) -> InputError:
        return InputError(f"{self.where} has no column of {what}; it has {listing(self.all_headers, 12)}. {remedy}")


def table_name(source: FilePath | pd.DataFrame) -> str:
    if isinstance(source, pd.DataFrame):
        return "table"
    file, worksheet = split_worksheet(source)
    stem = re.sub(EXTENSIONS, "", Path(file).name)
    return stem if worksheet is None else f"{stem}-{worksheet}"


def top_headers(source: FilePath | pd.DataFrame) -> set[str]:
    """All that could be a header near the top of a file, which need not be a table; as ``plain_header`` spells it."""
    if isinstance(source, pd.DataFrame) or kind_of(source) not in ("text", "excel"):
        return set(map(plain_header, next(_pieces(source, ())).columns))
    rows = top_rows(source) if kind_of(source) == "text" else excel_rows(source)[:TOP_LINES]
    # A title's words are no headers, so a row counts only if the next is about as wide.
    wide = [cells for (_, cells), (_, below) in pairwise(rows) if 1 < len(trimmed(cells)) <= len(below)]
    return {plain_header(cell) for cells in wide for cell in cells[:200]}


def read_columns(source: FilePath | pd.DataFrame, roles: Roles, numeric: Collection[str] = ()) -> Table:
    """The columns of ``source`` that ``roles`` name. Those of the roles in ``numeric`` must hold numbers."""
    where = "The table" if isinstance(source, pd.DataFrame) else str(source)
    parts: list[pd.DataFrame] = []
    for cells in _pieces(source, {name for names in roles.values() for name in names}):
        if not parts:
            headers, all_headers = _headers(cells, roles, where), list(cells.columns)
        columns = {role: cells.get(name, pd.Series("", cells.index)) for role, name in headers.items()}
        texts = {role: _text(column) for role, column in columns.items() if role not in numeric}
        parts.append(pd.DataFrame(texts | _numbers({r: c for r, c in columns.items() if r in numeric}, where)))
    return Table(pd.concat(parts, ignore_index=True), headers, all_headers, where)


def _headers(cells: pd.DataFrame, roles: Roles, where: str) -> dict[str, str]:
    """The column of each role. CpG ids are known by sight, whatever their column is called."""
    plain = {name: plain_header(name) for name in cells}
    found = {role: [name for each in names for name in plain if plain[name] == each] for role, names in roles.items()}
    if "cpg" in roles:
        top = cells.head(100)
        taken = {names[0] for names in found.values() if names}
        candidates = [*found["cpg"], *(name for name in cells if name not in taken)]
        ids = (name for name in candidates if as_text(top[name]).str.match(r"(?i)cg\d|ch\.\w+\.\d").mean() > 0.5)
        found["cpg"] = list(islice(ids, 1)) or found["cpg"]
    for role in ("estimate", "se", "p", "set"):
        if len(found.get(role, [])) > 1:
            note(f"{where}: the {role} is from {found[role][0]!r}, not from {listing(found[role][1:])}.")
    return {role: names[0] for role, names in found.items() if names}


def _pieces(source: FilePath | pd.DataFrame, known: Collection[str]) -> Iterator[pd.DataFrame]:
    return iter([frame_cells(source)]) if isinstance(source, pd.DataFrame) else table_pieces(source, known)


def _text(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    return pd.Series(without_blanks(as_text(pd.Series(distinct))).array.take(codes, allow_fill=True))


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
