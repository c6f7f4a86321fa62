"""A text file of any size as lines of UTF-8, and a line as cells."""

import csv
import io
import re
from collections.abc import Sequence
from typing import IO

from ctsdask.core.errors import InputError
from ctsdask.readers.files import decode

Row = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""

LONGEST_LINE = 2**27
SPACES = "  "
"""As a separator, any run of spaces."""


class Lines:
    """A stream of text as whole lines of UTF-8, each ending with a line feed."""

    def __init__(self, stream: IO[bytes], where: str) -> None:
        from bs4.dammit import EncodingDetector

        start = stream.read(2**16)
        stream.seek(0)
        _, marked = EncodingDetector.strip_byte_order_mark(start)
        # The ends of lines are found in the bytes, which is quickest, unless they are not plain line feeds.
        plain = marked in (None, "utf-8") and start.count(b"\r") <= 2 * start.count(b"\n")
        self.stream: IO[bytes] | IO[str] = (
            stream if plain else io.TextIOWrapper(stream, marked or "utf-8", "surrogateescape")
        )
        self.where = where

    def read(self, size: int = 0) -> bytes:
        """At least ``size`` bytes, and on to the end of the line; nothing at the end of the file."""
        start, rest = self.stream.read(size), self.stream.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise InputError(f"{self.where} has a line of over {LONGEST_LINE >> 20} MB. Check that it is a table.")
        content = start + rest  # type: ignore[operator]
        content = content.encode(errors="surrogateescape") if isinstance(content, str) else content
        content = content if content.endswith(b"\n") or not content else content + b"\n"
        return content if content.isascii() else decode(content).encode()


def split_line(line: str, separator: str) -> list[str]:
    line = line.strip(" \r\n" if separator == SPACES else "\r\n").replace("\r", " ")
    if '"' not in line:
        return [cell.strip() for cell in (re.split(" +", line) if separator == SPACES else line.split(separator))]
    try:
        cells = next(csv.reader([line], delimiter=separator[0], skipinitialspace=separator != " "))
    except csv.Error:  # A quotation mark that is never closed; the caller reports the row's length.
        cells = [line]
    return [cell.strip() for cell in cells]


def split_rows(lines: Sequence[str], separator: str, where: str, first: int = 1) -> list[Row]:
    """Those that are not empty. A cell in quotation marks can go on over several lines."""
    rows, at = [], 0
    while at < len(lines):
        cells, used = split_line(lines[at], separator), 1
        if lines[at].count('"') % 2:
            rest = (lines[each].rstrip("\r\n") + "\n" for each in range(at, len(lines)))
            reader = csv.reader(rest, delimiter=separator[0], skipinitialspace=separator != " ", strict=True)
            try:
                cells, used = [cell.strip() for cell in next(reader)], reader.line_num
            except csv.Error as error:
                if separator != "\t":
                    raise InputError(
                        f"{where}, line {first + at}: a quotation mark is not closed. Close or remove it."
                    ) from error
                # Catalogs have lone quotation marks in their prose, which only a table of tabs can get away with.
                cells = [cell.strip('" \r\n') for cell in lines[at].split("\t")]
        if any(cells):
            rows.append((first + at, cells))
        at += used
    return rows


def excerpt(cells: list[str]) -> str:
    """The start of a row, for a message."""
    return " ".join(filter(None, cells))[:40]


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
