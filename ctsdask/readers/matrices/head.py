"""The top of a text matrix: where it starts, its header, and which way round it is."""

import re
from collections import Counter
from dataclasses import dataclass

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.readers.cells import NO_NUMBER, is_number
from ctsdask.readers.headers import SECTION, find_header
from ctsdask.readers.lines import Lines, Row, excerpt, split_line, trimmed
from ctsdask.readers.matrices.layouts import ID_HEADER, two_line_header
from ctsdask.readers.matrices.matrix import MOST_CPGS, no_probes
from ctsdask.readers.probes import PROBE, is_probe
from ctsdask.readers.samples.series import TABLE_BEGIN, TABLE_END, is_series
from ctsdask.readers.separators import find_separator

_MOST_COLUMNS = MOST_CPGS + 100_000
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
    section: str | None
    """In a report, the name of the section with the matrix."""
    readings: list[str]


class EmptySeriesError(InputError):
    """A series matrix that is only a sample sheet."""


def read_head(lines: Lines) -> Head:
    where = lines.where
    texts, skipped, readings = _matrix_section(lines)
    first = len(texts) - 1
    while len(texts) - first < _SAMPLED_ROWS and (
        len(texts) - first < 4 or sum(map(len, texts[first:])) < _SAMPLED_BYTES
    ):
        if not (line := lines.read()):
            break
        texts.append(line.decode())
    marks = {at: found["name"] for at, text in enumerate(texts) if (found := SECTION.match(text))}
    table_begins = [at for at in range(first) if TABLE_BEGIN in texts[at][:40].lower()]
    begin = max([first - 1000, 0, *(at + 1 for at in (*table_begins, *marks) if at < first)])
    end = min((at for at in marks if at > first), default=len(texts))
    series = "".join(texts[:begin]) if table_begins and is_series("".join(texts[:begin])) else None
    # Titles can outnumber the few rows that are sampled of a wide matrix.
    nearest = [text for text in texts[begin:first] if text.strip()][-2:]
    separator = find_separator(nearest + texts[first:end], where, _MOST_COLUMNS)
    rows = [(at, cells) for at in range(begin, end) if any(cells := split_line(texts[at], separator))]
    above, below = [row for row in rows if row[0] < first], [row for row in rows if row[0] >= first]

    def head(header: list[str], sampled: list[Row], ids: int | None, body: int, said: list[str]) -> Head:
        padded = [(row + [""] * len(header))[: len(header)] for _, row in sampled]
        content, section = "".join(texts[body:]).encode(), marks.get(begin - 1)
        return Head(separator, header, padded, ids, content, skipped + body + 1, series, section, readings + said)

    def titles(before: int) -> list[str]:
        left_out = [excerpt(cells) for at, cells in above if at < before]
        return [f"Left out {counted(len(left_out), 'line')} above the header: {listing(left_out, 2)}."] * bool(left_out)

    id_column = next((at for at, cell in enumerate(below[0][1]) if is_probe(cell)), None)
    if id_column is None:
        raise no_probes(where)
    probe_rows = [(at, row) for at, row in below if len(row) > id_column and is_probe(row[id_column])]
    if len(probe_rows) == 1 and not any(map(is_number, below[0][1])) and len(below) > 1:
        header, said = _fitted(below[0][1], below[1:], 0, f"{where}, line {skipped + first + 1}")
        said = [*titles(first), "Each row is a sample, and each column a probe.", *said]
        return head(header, below[1:], None, first + 1, said)

    at = _header_row(above, probe_rows, id_column)
    if at is None:
        if max(len(trimmed(row)) for _, row in probe_rows) > 2:
            raise InputError(
                f"{where}, line {skipped + first + 1}: there is no header with the sample ids above the first probe, "
                f"or it has too few for the {len(probe_rows[0][1])} cells of a row. Add or correct it."
            )
        return head(["", "value"] if id_column == 0 else ["value", ""], probe_rows, id_column, first, titles(first))
    top = at
    header = above[at][1]
    for upper in (at - 1, at):
        if 0 <= upper < len(above) - 1 and (joined := two_line_header(above[upper][1], above[upper + 1][1])):
            header, top, at = joined, upper, upper + 1
            break
    header, said = _fitted(header, probe_rows, id_column, f"{where}, line {skipped + above[at][0] + 1}")
    return head(header, probe_rows, id_column, above[at][0] + 1, titles(above[top][0]) + said)


def _matrix_section(lines: Lines) -> tuple[list[str], int, list[str]]:
    """As ``_up_to_probes``, past a report's means of groups if the samples follow; the lines skipped; a reading."""
    texts = _up_to_probes(lines)
    marks = [found["name"] for text in texts if (found := SECTION.match(text))]
    if not marks or not marks[-1].lower().startswith("group"):
        return texts, 0, []
    for count, line in enumerate(iter(lines.read, b""), len(texts)):
        if re.match(rb'(?i)"?\[sample meth', line):
            return [line.decode(), *_up_to_probes(lines)], count, [f"Left out the section [{marks[-1]}]."]
    lines.stream.seek(0)
    return _up_to_probes(lines), 0, [f"The columns are GenomeStudio's groups, from the section [{marks[-1]}]."]


def _up_to_probes(lines: Lines) -> list[str]:
    """The lines as far as the first with a probe id for a cell."""
    texts: list[str] = []
    size = 0
    while len(texts) < _MOST_TITLE_LINES and size < _MOST_TITLE_BYTES and (line := lines.read()):
        texts.append(line.decode())
        size += len(line)
        text = texts[-1].rstrip("\n")
        if text.lstrip('"').lower().startswith(TABLE_END):
            raise EmptySeriesError(
                f"{lines.where} is a series matrix with an empty table: GEO has this series' values in a "
                f"supplementary file. Ingest that file, with --samples {lines.where}"
            )
        if not text.lstrip('"').startswith(("!", "#")):
            found = _PROBE_CELL.search(text[: 2**14]) or _PROBE_CELL.search(text, max(0, len(text) - 60))
            # A title can mention a probe; in a table that is separated by spaces, a number or a probe is next.
            if found and (found["after"].strip(" ") or not _in_prose(found, text)):
                return texts
    raise no_probes(lines.where)


def _in_prose(found: re.Match[str], text: str) -> bool:
    if not found["after"]:
        return found["before"] == " " and not re.search(r'[\d,;|"] +\S+$', text)
    cells = [cell.strip('"') for cell in text[found.end() :][:400].split()[:8]]
    return bool(cells) and not any(is_number(cell) or is_probe(cell) or cell.lower() in NO_NUMBER for cell in cells)


def _header_row(above: list[Row], rows: list[Row], id_column: int) -> int | None:
    """Above the first probe there can be titles, then the header, then rows of phenotypes."""
    values = max(len(cells) - cells.count("") for _, cells in rows) - 1

    def names_ids(cells: list[str]) -> int:
        """Best if it has a name for the ids; next if it leaves their cell empty, and its names are distinct."""
        wide = len(cells) > id_column and 2 * (len(cells) - cells.count("")) > values and len(cells) > 1
        if not wide or not ID_HEADER.fullmatch(cells[id_column]):
            return 0
        return 3 if cells[id_column] else 1 + (len(set(cells)) == len(cells))

    at = find_header(above + rows, names_ids)
    if at >= len(above) or not above:
        return None
    if values == 1 and not names_ids(above[at][1]):
        # Any title is as wide as a matrix of one sample; a row of phenotypes tends to have a number.
        at = max((place for place, (_, cells) in enumerate(above) if not is_number(cells[-1])), default=at)
    cells = above[at][1]
    return at if names_ids(cells) or len(cells) - cells.count("") >= values else None


def _fitted(header: list[str], numbered: list[Row], id_column: int, where: str) -> tuple[list[str], list[str]]:
    """The header with a cell for each column, and what had to be assumed for that."""
    rows = [cells for _, cells in numbered]
    length = Counter(map(len, rows)).most_common(1)[0][0]
    named = ID_HEADER.fullmatch(header[id_column]) if id_column < len(header) else None
    if length != len(header) + 1 or named or re.fullmatch(r"(?i)sample[\W_]?(id|name)?", header[0]):
        return header[: max(len(trimmed(header)), len(trimmed(rows[0])))], []
    if not any(row[-1] for row in rows) and not is_probe(header[0]):
        raise InputError(
            f"{where}: the rows have one cell more than the header, and it is empty. Either {header[0]!r} names "
            "the column of ids, or it is a sample and the last one has no values. Start the header with ID_REF."
        )
    return ["", *header], ["The header is one cell short, as R writes it, so its first name is of the second column."]
