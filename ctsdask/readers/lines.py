"""A large text file, line by line or in slabs."""

import csv
import io
import re
from typing import IO

from ctsdask.model.errors import InputError
from ctsdask.readers.files import decoded

LONGEST_LINE = 2**27

_NOT_ASCII = bytes(range(128, 256))


class Lines:
    """A stream of text as whole lines of UTF-8, each ending with a line feed."""

    def __init__(self, stream: IO[bytes], where: str) -> None:
        start = stream.read(2**16).rstrip(_NOT_ASCII)  # so as not to split a character
        stream.seek(0)
        encoding = decoded(start).original_encoding or "utf-8"
        # Nearly every large file is that already, and decoding it would take as long as parsing it.
        ready = encoding == "utf-8" and start.count(b"\r") <= 2 * start.count(b"\n")
        self.stream: IO[bytes] | IO[str] = stream if ready else io.TextIOWrapper(stream, encoding)
        self.where = where

    def read(self, size: int = 0) -> bytes:
        """At least ``size`` bytes, and on to the end of the line; nothing at the end of the file."""
        start, rest = self.stream.read(size), self.stream.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise InputError(f"{self.where} has a line of over {LONGEST_LINE >> 20} MB. Check that it is a matrix.")
        content = start + rest  # type: ignore[operator]
        content = content.encode() if isinstance(content, str) else content
        return content if content.endswith(b"\n") or not content else content + b"\n"


def split_line(line: str, separator: str) -> list[str]:
    line = line.strip(" \r\n" if len(separator) > 1 else "\r\n").replace("\r", " ")
    if '"' not in line:
        return [cell.strip() for cell in (re.split(" +", line) if len(separator) > 1 else line.split(separator))]
    try:
        cells = next(csv.reader([line], delimiter=separator[0], skipinitialspace=separator != " "))
    except csv.Error:  # A quotation mark that is never closed; the caller reports the row's length.
        cells = [line]
    return [cell.strip() for cell in cells]
