"""A matrix in delimited text of any size, read in slabs of whole lines on several threads."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from ctsdask.core.arrays import Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.engine.scheduler import thread_count
from ctsdask.readers.files import reading
from ctsdask.readers.headers import SECTION
from ctsdask.readers.lines import Lines, excerpt, split_line
from ctsdask.readers.matrices.head import Head, read_head
from ctsdask.readers.matrices.layouts import Layout, find_layout
from ctsdask.readers.matrices.matrix import Block, Matrix, check_size
from ctsdask.readers.matrices.other_rows import OtherRows
from ctsdask.readers.matrices.scan import MOST_ODD_LINES, SKIP, TEXT, Scanned, scan
from ctsdask.readers.probes import are_probes, is_probe
from ctsdask.readers.samples.series import TABLE_END, hidden_fields, series_sheet

SLAB_BYTES = 2**21
_MOST_THREADS = 8
_MOST_AHEAD = 32  # slabs, so that inflating goes on while the caller writes
_MINUS_SIGN = re.compile('−(?<![^\\s,;|"eE]−)'.encode())
Slab = tuple[bytes, Scanned, int]
"""Whole lines, what they hold, and the number of the first."""


@contextmanager
def text_matrix(stream: IO[bytes], where: str, detection_p: float, advance: Callable[[], None]) -> Iterator[Matrix]:
    """``advance`` is called after each slab."""
    with reading(where):
        lines = Lines(stream, where)
        head = read_head(lines)
    slots = np.full(len(head.header), SKIP, np.int32)
    # Its threads must stop here: the file is about to close, and joining them in a garbage collection can deadlock.
    with closing(_slabs(lines, head, slots, advance)) as slabs:
        yield _matrix(slabs, lines, head, slots, detection_p)


def _matrix(slabs: Iterator[Slab], lines: Lines, head: Head, slots: np.ndarray, detection_p: float) -> Matrix:
    """Fills in ``slots``, before the first slab is parsed."""
    where = lines.where
    if head.id_column is None:
        names = arrow_ids(head.header)
        probes = are_probes(names)
        check_size(where, cpgs=int(probes.sum()))
        slots[:] = np.where(probes, np.cumsum(probes) - 1, TEXT)
        matrix = Matrix(where, cpgs=names.filter(probes), readings=head.readings)
        matrix.blocks = _sample_rows(slabs, lines, head, slots, matrix)
        return matrix
    layout = find_layout(head.header, head.rows, head.id_column, where, detection_p)
    numbers = np.concatenate(list(layout.parts.values()))
    slots[numbers], slots[layout.id_column] = np.arange(len(numbers)), TEXT
    head.readings.extend(layout.readings)
    matrix = Matrix(where, samples=layout.samples, readings=head.readings)
    matrix.is_beta = layout.has_signals
    if head.series:
        matrix.sheets.append(series_sheet(head.series, where).set_index("geo_accession"))
        matrix.readings += hidden_fields(matrix.sheets[-1])
    matrix.blocks = _probe_rows(slabs, lines, head, layout, detection_p, matrix)
    return matrix


def _slabs(lines: Lines, head: Head, slots: np.ndarray, advance: Callable[[], None]) -> Generator[Slab]:
    unread, ended = [head.body] * bool(head.body), False

    def parse(content: bytes) -> tuple[bytes, Scanned]:
        if not content.isascii():
            content = _MINUS_SIGN.sub(b"-", content).replace("\u00a0".encode(), b" ")
        return content, scan(content, head.separator, slots)

    def parse_read(content: "Future[bytes]") -> tuple[bytes, Scanned]:
        return parse(content.result())

    def read() -> bytes:
        """In a report, only as far as the next section."""
        nonlocal ended
        content = b"" if ended else unread.pop() if unread else lines.read(SLAB_BYTES)
        if head.section and b"[" in content and (end := SECTION.search(text := content.decode())):
            ended = True
            head.readings.append(f"The matrix is the section [{head.section}]; left out all from [{end['name']}] on.")
            return text[: end.start()].encode()
        return content

    line, threads = head.first_line, min(max(1, thread_count() - 1), _MOST_THREADS)
    # One thread reads and inflates, in order, while the others parse.
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(threads) as parsers:
        pending = deque[Future[tuple[bytes, Scanned]]]()
        for taken in itertools.count():
            while len(pending) < min(threads + 2 + taken, _MOST_AHEAD):
                pending.append(parsers.submit(parse_read, reader.submit(read)))
            with reading(f"{lines.where}, after line {line - 1:,},"):
                content, scanned = pending.popleft().result()
            if not content:
                return
            yield content, scanned, line
            line += scanned.line_count
            advance()


def _odd_lines(slab: Slab, lines: Lines, head: Head) -> Iterator[tuple[str, list[str], InputError]]:
    """The place and the cells of each line that is not a row of numbers, and the error if it should be."""
    content, scanned, first = slab
    for count, (line, start, end, bad) in enumerate(scanned.odd.tolist()):
        cells = split_line(content[start:end].decode(), head.separator)
        place, width = f"{lines.where}, line {first + line}", len(head.header)
        if content.count(b'"', start, end) % 2 and not cells[0].startswith("#"):
            raise InputError(f"{place}: a quotation mark is not closed in this line. Take line breaks out of cells.")
        if len(cells) < width or any(cells[width:]) or bad < 0:
            error = InputError(
                f"{place}, column {min(len(cells), width) + 1}: the row has {len(cells)} cells, and the header "
                f"{width}. The file is cut short or the row is damaged; get the file again, or correct the row."
            )
        else:
            error = InputError(
                f"{place}, column {bad + 1} ({head.header[bad]}): {cells[bad][:40]!r} is not a number. "
                "Correct it, or leave the cell empty if the value is missing."
            )
        if count == MOST_ODD_LINES:
            raise error
        yield place, cells, error


def _strings(cells: pa.Array) -> list[str]:
    return b"\n".join(cells.to_pylist()).decode().replace('""', '"').split("\n")[: len(cells)]


def _place(where: str, lines: Positions, columns: Positions, row: int, column: int) -> str:
    return f"{where}, line {lines[row]}, column {columns[column] + 1}"


def _probe_rows(
    slabs: Iterator[Slab], lines: Lines, head: Head, layout: Layout, detection_p: float, matrix: Matrix
) -> Iterator[Block]:
    where, columns = lines.where, next(iter(layout.parts.values()))
    others = OtherRows(matrix)
    ended = False
    for slab in slabs:
        content, scanned, first = slab
        for place, cells, error in _odd_lines(slab, lines, head):
            label = cells[layout.id_column] if layout.id_column < len(cells) else cells[0]
            if label.lower() == TABLE_END:
                ended = True
            elif re.match(r"(?i)cg?$|cg\d", label) or any(map(is_probe, [label, *cells[:2]])):
                raise error
            elif cells[-len(head.header) + 1 :] == head.header[1:] or _is_remark(cells, head):
                others.remarks.append(excerpt(cells))
            elif len(cells) < len(head.header) or any(cells[len(head.header) :]):
                raise error
            else:
                others.add(label, [cells[at] for at in columns], place)
        ids, numbers = scanned.texts, scanned.lines + first
        parts = dict(zip(layout.parts, np.hsplit(scanned.values, len(layout.parts)), strict=True))
        probes = are_probes(ids)
        if not probes.all():
            texts = content.split(b"\n")
            for row in np.flatnonzero(~probes):
                cells = split_line(texts[scanned.lines[row]].decode(), head.separator)
                label = ids[row].as_py().decode().strip()
                ended |= label.lower() == TABLE_END
                if cells[-len(head.header) + 1 :] != head.header[1:]:
                    kept = [cells[at] if at < len(cells) else "" for at in columns]
                    others.add(label, kept, f"{where}, line {numbers[row]}")
                else:
                    others.remarks.append(excerpt(cells))
            ids, numbers = ids.filter(probes), numbers[probes]
            parts = {role: values[probes] for role, values in parts.items()}
        if len(ids):
            yield Block(
                layout.beta(parts, detection_p), partial(_place, where, numbers, columns), ids.cast(pa.large_string())
            )
    if head.series and not ended:
        raise InputError(f"{where} is cut short: it lacks its last line, {TABLE_END}. Download it again.")
    others.finish()


def _is_remark(cells: list[str], head: Head) -> bool:
    words = not any(re.fullmatch(r"[\d.,]+", cell) for cell in cells)
    short = len(cells) < len(head.header) or not any(cells[1:])
    # A download that broke off can end in zero bytes.
    return (cells[0].startswith("#") or (words and short)) and not re.search(r"[\0-\x08]", "".join(cells))


def _sample_rows(slabs: Iterator[Slab], lines: Lines, head: Head, slots: np.ndarray, matrix: Matrix) -> Iterator[Block]:
    names, columns = [head.header[at] for at in np.flatnonzero(slots == TEXT)], np.flatnonzero(slots >= 0)
    rows: list[list[str]] = []
    others = OtherRows(matrix)
    for slab in slabs:
        _, scanned, first = slab
        for _, cells, error in _odd_lines(slab, lines, head):
            if cells != head.header and not (_is_remark(cells, head) and re.search("^#| ", cells[0])):
                raise error
            others.remarks.append(excerpt(cells))
        texts = _strings(scanned.texts)
        rows += [texts[row * len(names) : (row + 1) * len(names)] for row in range(len(scanned.lines))]
        check_size(lines.where, samples=len(rows))
        if len(scanned.lines):
            yield Block(scanned.values, partial(_place, lines.where, scanned.lines + first, columns))
    others.finish()
    matrix.name_samples(pd.DataFrame(rows, columns=names, dtype="str"))
