"""Which of the rows at the top of a table or matrix is its header, and which section of a file holds the table."""

import re
from collections.abc import Callable, Sequence

from ctsdask.readers.cells import NO_NUMBER, is_number
from ctsdask.readers.lines import Row, trimmed

SECTION = re.compile(r'(?m)^"?\[(?P<name>[A-Za-z][^\]\n]{1,60})\]"?[\t,; \r]*$')
"""A line that starts a section of one of Illumina's files."""


def find_header(rows: Sequence[Row], known: Callable[[list[str]], int]) -> int:
    """The place of the row with the most ``known`` names, or else of the first that is no title."""
    texts = [cells for _, cells in rows]
    if known(best := max(reversed(texts), key=known)):
        return texts.index(best)  # Tables that were joined end to end repeat it.
    usual = usual_width(rows)
    return next((at for at in range(len(rows) - 1) if not _is_title(rows[at : at + 30], usual)), 0)


def usual_width(rows: Sequence[Row]) -> int:
    """How many cells of a row are filled."""
    filled = [len(cells) - cells.count("") for _, cells in rows]
    return sorted(filled)[len(filled) // 2] if len(rows) > 4 else max(filled)


def _is_title(rows: Sequence[Row], usual: int) -> bool:
    """Whether the first of these rows stands above the header. ``usual`` cells of a row are filled."""
    (line, cells), (next_line, below) = rows[:2]
    names, next_names = (list(filter(None, row)) for row in (cells, below))
    width = len(names) + (not cells[0] or len(cells) < len(below))  # Row names have no name of their own.
    if width < min(usual, max(2, usual * 0.6)) or (cells[0].startswith("#") and len(names) < usual):
        return True
    # A comment or a 'key: value' is the header only if no likelier one follows.
    remark = cells[0].endswith(":") or cells[0].startswith(("# ", "##")) or cells[0] == "#"
    if remark and any(_heads_numbers(rows[at:]) for at in range(1, len(rows) - 1)):
        return True
    # A title that is nearly as wide as the table shows by what is under it: words, and numbers under those.
    numbers = [any(is_number(cell) or cell == "NA" for cell in row[:1000]) for _, row in rows[1:]]
    prose = " " in names[0] or names[0].endswith(":")
    apart = len(rows) > 2 and next_line - line > rows[2][0] - next_line
    widest = max((len(row) for _, row in rows[2:]), default=0)
    fits = widest - bool(below[0]) <= len(trimmed(cells)) <= widest
    if cells[0] and (apart or not fits) and _heads_numbers(rows[1:]):
        return True
    if len(names) < len(next_names) and cells[0]:
        alone = len(names) == 1
        return (alone and prose) or (not numbers[0] and (apart or ((alone or prose) and any(numbers))))
    return any(numbers) and not numbers[0] and (names[0].endswith(":") or (prose and apart))


def _heads_numbers(rows: Sequence[Row]) -> bool:
    """Whether the first row is a name for each column, and each of the others has a number."""
    (_, names), *others = rows
    width = max((len(trimmed(cells)) for _, cells in others), default=0)
    if (
        not others
        or len(names) < width - 1
        or any(is_number(name) or name.lower() in NO_NUMBER for name in names[1:width])
    ):
        return False
    return not names[0].startswith("#") and all(any(map(is_number, cells[:1000])) for _, cells in others)
