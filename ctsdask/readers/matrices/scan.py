"""Lines of delimited text to rows of float32, in one pass.

A general CSV reader builds each column apart, which for thousands of columns is several times slower and
has to be transposed afterwards; nor does it take a million fields a line, or say where a row is short.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ctsdask.core.arrays import Float32, Positions
from ctsdask.kernels.compiling import compiled
from ctsdask.readers.cells import NO_NUMBER

SKIP, TEXT = -1, -2
"""In ``slots``, beside the places of the numbers."""
MOST_ODD_LINES = 1000

_INFINITE = {"inf": np.inf, "+inf": np.inf, "-inf": -np.inf}
_MEANINGS = dict.fromkeys(NO_NUMBER, np.nan) | _INFINITE
_WORDS = np.array([int.from_bytes(word.encode()) for word in _MEANINGS], np.uint64)
_WORD_VALUES = np.array(list(_MEANINGS.values()))
_POWERS = 10.0 ** np.arange(-300, 301)
_LF, _SPACE, _QUOTE, _PERCENT, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _LESS, _E = b'\n "%+,-.0<e'
# Unsigned positions spare Numba a test for negative indices at every byte.
_ONE = np.uint64(1)


@dataclass(frozen=True)
class Scanned:
    values: Float32
    texts: pa.Array
    """The bytes of the ``TEXT`` cells, row by row."""
    lines: Positions
    """The line of each row, from 0."""
    odd: Positions
    """For each line that gave no row: its number, start, end, and first column that is no number, or −1."""
    line_count: int


def scan(content: bytes, separator: str, slots: np.ndarray) -> Scanned:
    """``content`` ends with a line feed. ``slots`` gives each column's place in a row, ``SKIP`` or ``TEXT``.

    Two spaces as ``separator`` stand for any run of spaces.
    """
    data = np.frombuffer(content, np.uint8)
    line_count = _count_lines(data)
    most = min(line_count, len(data) // len(slots) + 1)
    values = np.empty((most, slots.max() + 1), np.float32)
    text_count = int((slots == TEXT).sum())
    text, ends = np.empty(len(data), np.uint8), np.zeros(most * text_count + 1, np.int64)
    lines, odd = np.empty(most, np.intp), np.empty((MOST_ODD_LINES + 1, 4), np.intp)
    rows, odd_count = _scan(
        data,
        ord(separator[0]),
        len(separator) > 1,
        slots,
        _WORDS,
        _WORD_VALUES,
        values,
        text,
        ends,
        text_count,
        lines,
        odd,
    )
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(text[: ends[rows * text_count]].copy())]
    texts = pa.Array.from_buffers(pa.large_binary(), rows * text_count, buffers)
    return Scanned(values[:rows], texts, lines[:rows], odd[:odd_count], line_count)


@compiled()
def _count_lines(data: np.ndarray) -> int:
    count = 0
    for at in range(len(data)):
        count += data[at] == _LF
    return count


@compiled()
def _digits(data: np.ndarray, at: np.uint64, number: np.uint64) -> tuple[np.uint64, np.uint64]:
    while np.uint8(data[at] - _ZERO) < 10:
        number = number * np.uint64(10) + np.uint64(data[at] - _ZERO)
        at += _ONE
    return at, number


@compiled()
def _cell(data: np.ndarray, at: Any, separator: int) -> tuple[int, int, int]:
    """Where the cell's content starts and ends, inside any spaces and quotes, and where the cell ends."""
    while data[at] == _SPACE and separator != _SPACE:
        at += 1
    start = at
    quoted = inside = data[at] == _QUOTE
    at += quoted
    while data[at] != _LF and (inside or data[at] != separator):
        inside ^= quoted and data[at] == _QUOTE
        at += 1
    end = at
    while end > start and data[end - 1] <= _SPACE and data[end - 1] > 0:
        end -= 1
    if quoted and end - start > 1 and data[end - 1] == _QUOTE:
        start, end = start + 1, end - 1
        while end > start and data[end - 1] == _SPACE:
            end -= 1
        while end > start and data[start] == _SPACE:
            start += 1
    return start, end, at


@compiled()
def _number(data: np.ndarray, at: int, end: int, words: np.ndarray, meanings: np.ndarray) -> tuple[float, bool]:
    """Any cell's value, and whether it has one. '<1E-16' is that limit, and either decimal mark will do."""
    if end - at <= 8:
        word = np.uint64(0)
        for byte in data[at:end]:
            word = word * np.uint64(256) + np.uint64(byte + 32 if 65 <= byte <= 90 else max(byte, 1))
        for index in range(len(words)):
            if words[index] == word:
                return meanings[index], True
    while at < end and (data[at] == _LESS or data[at] == _SPACE):
        at += 1
    sign = -1.0 if data[at] == _MINUS else 1.0
    at += data[at] == _MINUS or data[at] == _PLUS
    number, digits, power, marked = 0.0, 0, 0, False
    while at < end:
        if _ZERO <= data[at] <= _ZERO + 9:
            if number < 1e18:
                number, power = number * 10 + (data[at] - _ZERO), power - marked
            else:
                power += not marked
            digits += 1
        elif (data[at] == _POINT or data[at] == _COMMA) and not marked:
            marked = True
        else:
            break
        at += 1
    if at + 1 < end and data[at] | 32 == _E:
        negative = data[at + 1] == _MINUS
        first = at + 1 + (negative or data[at + 1] == _PLUS)
        stop, exponent = _digits(data, np.uint64(first), np.uint64(0))
        if not 0 < np.int64(stop) - first < 6:
            return np.nan, False
        at, power = np.int64(stop), power + (-1 if negative else 1) * np.int64(exponent)  # type: ignore[assignment]
    if at < end and data[end - 1] == _PERCENT and (at == end - 1 or (at == end - 2 and data[at] == _SPACE)):
        at, power = end, power - 2
    return sign * number * _POWERS[300 + max(-300, min(power, 280))], at == end and digits > 0


@compiled()
def _scan(
    data: np.ndarray,
    separator: int,
    runs: bool,
    slots: np.ndarray,
    words: np.ndarray,
    meanings: np.ndarray,
    values: np.ndarray,
    text: np.ndarray,
    ends: np.ndarray,
    text_count: int,
    lines: np.ndarray,
    odd: np.ndarray,
) -> tuple[int, int]:
    mark = _POINT if separator == _COMMA else _COMMA
    at, line, row, odd_count = np.uint64(0), 0, 0, 0
    while at < len(data) and odd_count < len(odd):
        line_start, column, bad, filled, extra = at, 0, -1, False, False
        cell = row * text_count
        # There is room for every line that is long enough to be a row, so any past the last is too short.
        width = len(slots) if row < len(values) else 0
        while True:
            while runs and data[at] == _SPACE:
                at += _ONE
            slot = slots[column] if column < width else SKIP
            done = False
            if slot >= 0:  # The usual cell: digits, a mark, digits.
                negative = data[at] == _MINUS
                first = at + np.uint64(negative)
                point, number = _digits(data, first, np.uint64(0))
                stop, decimals = point, np.uint64(0)
                if data[point] == _POINT or data[point] == mark:
                    stop, number = _digits(data, point + _ONE, number)
                    decimals = stop - point - _ONE
                if (data[stop] == separator or data[stop] == _LF) and point > first and stop - first < 20:
                    value = np.int64(number) * _POWERS[np.uint64(300) - decimals]
                    values[np.uint64(row), np.uint64(slot)] = -value if negative else value
                    at, done, filled = stop, bool(np.int64(number) >= 0), True
                    if not done:
                        at = first - np.uint64(negative)
            if not done:
                start, end, cell_end = _cell(data, np.int64(at), separator)
                at = np.uint64(cell_end)
                filled |= end > start
                extra |= end > start and column >= width
                if slot >= 0:
                    values[row, slot], valid = _number(data, start, end, words, meanings)
                    if not valid and bad < 0:
                        bad = column
                elif slot == TEXT:
                    for offset in range(end - start):
                        text[ends[cell] + offset] = data[start + offset]
                    ends[cell + 1] = ends[cell] + end - start
                    cell += 1
            column += 1
            at += _ONE
            if data[at - _ONE] == _LF:
                break
        if filled and (bad >= 0 or extra or column < len(slots)):
            odd[odd_count, 0], odd[odd_count, 1] = line, line_start
            odd[odd_count, 2], odd[odd_count, 3] = at, bad
            odd_count += 1
        elif filled:
            lines[row] = line
            row += 1
        line += 1
    return row, odd_count
