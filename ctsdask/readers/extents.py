"""How far the worksheets of a workbook reach, found without loading them.

The library makes room for every cell between the first and the last, and aborts the process if it cannot. An
``.xls`` needs no look, since that format ends at 17 million cells.
"""

import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO
from xml.parsers import expat

from ctsdask.core.errors import InputError
from ctsdask.files.paths import FilePath, local
from ctsdask.readers.files import reading

_MOST_EMPTY_CELLS = 2 * 10**7
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
# The records of [MS-XLSB] that start a row, and that hold a cell's value.
_ROW_RECORD, _VALUE_RECORDS = 0, range(2, 12)


@dataclass
class _Extent:
    width: int = 0
    height: int = 0
    filled: int = 0

    def add(self, column: int, row: int) -> None:
        self.width, self.height, self.filled = max(self.width, column), max(self.height, row), self.filled + 1


def check_extent(file: FilePath) -> None:
    if not zipfile.is_zipfile(local(file)):
        return
    with (
        zipfile.ZipFile(local(file)) as archive,
        reading(file, expat.ExpatError, IndexError, ValueError, RecursionError),
    ):
        for extent in _extents(archive):
            if extent.width * extent.height > _MOST_EMPTY_CELLS + 10 * extent.filled:
                raise InputError(
                    f"{file} has a worksheet that reaches to {_letters(extent.width)}{extent.height}, far beyond its "
                    "table. Delete the stray cells (Ctrl+End leads to them), or copy the table to a new workbook."
                )


def _extents(archive: zipfile.ZipFile) -> Iterator[_Extent]:
    readers: dict[str, Callable[[IO[bytes]], list[_Extent]]] = {
        r".*worksheets/[^/]+\.xml": _of_xlsx,
        r".*worksheets/[^/]+\.bin": _of_xlsb,
        r"content\.xml": _of_ods,
    }
    for pattern, read in readers.items():
        for part in filter(re.compile(pattern, re.IGNORECASE).fullmatch, archive.namelist()):
            with archive.open(part) as stream:
                yield from read(stream)


def _of_xlsx(stream: IO[bytes]) -> list[_Extent]:
    count, columns, lines, rest = 0, set[bytes](), set[bytes](), b""
    while piece := stream.read(2**22):
        whole, _, rest = (rest[-1000:] + piece).rpartition(b">")
        cells = _FILLED_CELL.findall(whole + b">")
        count += len(cells)
        columns.update(column for column, _ in cells)
        lines.update(line for _, line in cells)
    column = max(columns, key=lambda letters: (len(letters), letters), default=b"A")
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(column[::-1]))
    return [_Extent(width, max(map(int, lines), default=0), count)]


def _of_xlsb(stream: IO[bytes]) -> list[_Extent]:
    """Each record has its kind and its size, and starts with the number of its row or column, from 0."""

    def number() -> int:
        """Seven bits a byte, the lowest first."""
        byte = stream.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    extent, row = _Extent(), 0
    while stream.peek(1):  # type: ignore[attr-defined]
        kind, record = number(), stream.read(number())
        if kind == _ROW_RECORD:
            row = int.from_bytes(record[:4], "little") + 1
        elif kind in _VALUE_RECORDS:
            extent.add(int.from_bytes(record[:4], "little") + 1, row)
    return [extent]


def _of_ods(stream: IO[bytes]) -> list[_Extent]:
    """Cells have no addresses, but rows and cells repeat. One that does counts once, as it costs the file nothing."""
    extents, row, column = [_Extent()], 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column
        if tag in ("table:table-cell", "table:covered-table-cell"):
            column += int(attributes.get("table:number-columns-repeated", 1))
            if "office:value-type" in attributes or "table:formula" in attributes:
                extents[-1].add(column, row)
        elif tag == "table:table-row":
            row, column = row + int(attributes.get("table:number-rows-repeated", 1)), 0
        elif tag == "table:table":
            extents.append(_Extent())
            row = 0

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    parser.ParseFile(stream)
    return extents


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""
