"""The top of a text matrix: its encoding, separator and header, and which way round it is."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ctsdask.model.errors import InputError
from ctsdask.readers.cells import NO_NUMBER, is_number
from ctsdask.readers.files import decode
from ctsdask.readers.lines import Lines, split_line
from ctsdask.readers.matrices.layouts import ID_HEADER, two_line_header
from ctsdask.readers.matrices.matrix import no_probes
from ctsdask.readers.probes import PROBE, is_probe
from ctsdask.readers.samples.series import TABLE_BEGIN, TABLE_END, is_series

_MOST_TITLE_LINES = 5000
_MOST_TITLE_BYTES = 2**28
_SAMPLED_BYTES = 2**18
_SAMPLED_ROWS = 100

_PROBE_CELL = re.compile(rf'(?i)(?:^|(?P<before>[\t,;| ])) *"? *(?:{PROBE})(?: *")?(?P<after> *[\t,;|]| +|\r?$)')


@dataclass(frozen=True)
class Head:
    separator: str
    """Two spaces stand for any run of spaces."""
    header: list[str]
    rows: list[list[str]]
    """The first rows of values, each as long as the header."""
    id_column: int | None
    """Of the probe ids; None where they are the header."""
    body: bytes
    """What has been read below the header."""
    first_line: int
    """The number of the first line of ``body``."""
    series: str | None
    """In a GEO series matrix, the text above the table."""
    readings: list[str]


class EmptySeriesError(InputError):
    """A series matrix that is only a sample sheet."""


def read_head(lines: Lines) -> Head:
    where = lines.where
    raw, found = _up_to_probes(lines)
    first = len(raw) - 1
    while len(raw) - first < _SAMPLED_ROWS and (len(raw) - first < 4 or sum(map(len, raw[first:])) < _SAMPLED_BYTES):
        if not (line := lines.read()):
            break
        raw.append(line)
    texts = [decode(line) for line in raw]
    separator = _separator(found, texts[first:])
    begin = next((at + 1 for at in range(first) if TABLE_BEGIN in texts[at][:40].lower()), 0)
    series = "".join(texts[:begin]) if begin and is_series("".join(texts[:begin])) else None
    rows = {at: split_line(texts[at], separator) for at in range(max(begin, first - 1000), len(texts))}
    below = [rows[at] for at in range(first, len(texts)) if any(rows[at])]

    def head(header: list[str], sampled: list[list[str]], ids: int | None, body: int, said: list[str]) -> Head:
        padded = [(row + [""] * len(header))[: len(header)] for row in sampled]
        return Head(separator, header, padded, ids, b"".join(raw[body:]), body + 1, series, said)

    id_column = next((at for at, cell in enumerate(below[0]) if is_probe(cell)), None)
    if id_column is None:
        raise no_probes(where)
    probe_rows = [row for row in below if len(row) > id_column and is_probe(row[id_column])]
    if len(probe_rows) == 1 and not any(map(is_number, below[0])) and len(below) > 1:
        header, said = _fitted(below[0], below[1:], 0, f"{where}, line {first + 1}")
        return head(header, below[1:], None, first + 1, ["Each row is a sample, and each column a probe.", *said])

    above = {at: rows[at] for at in rows if at < first}
    at = _header_line(above, probe_rows, id_column)
    if at is None:
        if max(len(_trimmed(row)) for row in probe_rows) > 2:
            raise InputError(
                f"{where}, line {first + 1}: there is no header with the sample ids above the first probe, "
                f"or it has too few for the {len(probe_rows[0])} cells of a row. Add or correct it."
            )
        return head(["", "value"] if id_column == 0 else ["value", ""], probe_rows, id_column, first, [])
    header = two_line_header(above.get(at - 1, []), rows[at]) or rows[at]
    header, said = _fitted(header, probe_rows, id_column, f"{where}, line {at + 1}")
    return head(header, probe_rows, id_column, at + 1, said)


def _up_to_probes(lines: Lines) -> tuple[list[bytes], re.Match[str]]:
    """The lines as far as the first with a probe id for a cell, and that cell."""
    raw: list[bytes] = []
    size = 0
    while len(raw) < _MOST_TITLE_LINES and size < _MOST_TITLE_BYTES and (line := lines.read()):
        raw.append(line)
        size += len(line)
        text = decode(line).rstrip("\n")
        if text.lstrip('"').lower().startswith(TABLE_END):
            raise EmptySeriesError(
                f"{lines.where} is a series matrix with an empty table: GEO has this series' values in a "
                f"supplementary file. Ingest that file, with --samples {lines.where}"
            )
        if not text.lstrip('"').startswith(("!", "#")):
            found = _PROBE_CELL.search(text[: 2**14]) or _PROBE_CELL.search(text, max(0, len(text) - 60))
            # A title can mention a probe; in a table that is separated by spaces, a number or a probe is next.
            if found and (found["after"].strip(" ") or not _in_prose(found, text)):
                return raw, found
    raise no_probes(lines.where)


def _in_prose(found: re.Match[str], text: str) -> bool:
    if not found["after"]:
        return found["before"] == " " and not re.search(r'[\d,;|"] +\S+$', text)
    cells = [cell.strip('"') for cell in text[found.end() :][:400].split()[:8]]
    return bool(cells) and not any(is_number(cell) or is_probe(cell) or cell.lower() in NO_NUMBER for cell in cells)


def _separator(found: re.Match[str], texts: list[str]) -> str:
    """The character beside a probe id, which no decimal mark or label can be mistaken for."""
    separator = found["after"].strip(" \r") or (found["after"][:1].strip("\r") or found["before"] or "\t")
    if separator != " ":
        return separator
    widths = {len(text.rstrip().split(" ")) for text in texts if text.strip()}
    aligned = all("  " in text or text.startswith(" ") for text in texts if text.strip())
    return (
        "  "
        if aligned or (len(widths) > 1 and len({len(text.split()) for text in texts if text.strip()}) == 1)
        else " "
    )


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _header_line(above: dict[int, list[str]], rows: list[list[str]], id_column: int) -> int | None:
    """Above the first probe there can be titles, then the header, then rows of phenotypes."""
    values = max(sum(map(bool, row)) for row in rows) - 1

    def names_ids(cells: list[str]) -> bool:
        return len(cells) > id_column and ID_HEADER.fullmatch(cells[id_column]) is not None

    def nearest_first() -> Iterator[int]:
        for at in reversed(above):
            cells = above[at]
            filled = sum(map(bool, cells))
            if cells and cells[0].startswith("#") and len(cells) != len(rows[0]):
                continue
            if filled >= max(values, 1) or (filled > 1 and names_ids(cells) and 2 * filled > values):
                yield at

    wide = list(nearest_first())
    named = [at for at in wide if names_ids(above[at]) and len(above[at]) > 1]
    if named:
        return next((at for at in named if above[at][id_column]), named[0])
    if values == 1:
        # One sample: a lone cell is its id only in R's quotation of it, or if it is a single word.
        return next((at for at in wide[:1] if len(_trimmed(above[at])) == 2 or " " not in above[at][0]), None)
    distinct = [at for at in wide if len(set(_trimmed(above[at]))) == len(_trimmed(above[at]))]
    # The top of the unbroken run of such lines that is nearest the probes.
    run = [at for count, at in enumerate(wide) if at == wide[0] - count]
    full = [at for at in run if sum(map(bool, above[at])) > values]
    if run and run[-1] not in full and full and re.search(r"\s", above[run[-1]][0]):
        run = full
    return next((at for at in reversed(run) if at in distinct), run[-1] if run else None)


def _fitted(header: list[str], rows: list[list[str]], id_column: int, where: str) -> tuple[list[str], list[str]]:
    """The header with a cell for each column, and what had to be assumed for that."""
    length = Counter(map(len, rows)).most_common(1)[0][0]
    named = ID_HEADER.fullmatch(header[id_column]) if id_column < len(header) else None
    if length != len(header) + 1 or named or re.fullmatch(r"(?i)sample[\W_]?(id|name)?", header[0]):
        return header[: max(len(_trimmed(header)), len(_trimmed(rows[0])))], []
    if not any(row[-1] for row in rows) and not is_probe(header[0]):
        raise InputError(
            f"{where}: the rows have one cell more than the header, and it is empty. Either {header[0]!r} names "
            "the column of ids, or it is a sample and the last one has no values. Start the header with ID_REF."
        )
    return ["", *header], ["The header is one cell short, as R writes it, so its first name is of the second column."]
