"""Which character separates the cells of a text table or matrix."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ctsdask.core.errors import InputError
from ctsdask.readers.cells import is_number
from ctsdask.readers.lines import SPACES

# In order of preference: a file with semicolons has commas in its numbers.
_SEPARATORS = "\t;,|"
_QUOTED = re.compile(r'"(?<![^\t,;| \n]")[^"]*+(?:""[^"]*+)*+"(?![^\t,;| \r\n])')
_IN_CELL = re.compile(r"\t|[,;|](?! [^\W\d])")


@dataclass(frozen=True)
class _Trial:
    """What a table looks like when split at one separator."""

    separator: str
    evenness: float
    """From 0 to 1, as more of the lines have the usual number of cells."""
    header: int
    """The first line that could be the header."""
    cleanness: float
    """The share of cells that do not look like several."""


def find_separator(lines: Sequence[str], where: str, most_columns: int) -> str:
    """From whole lines at the top, with the header. A character that only the rows have is inside a cell."""
    if stated := re.fullmatch(r'"?sep=(.)"?\s*', lines[0] if lines else ""):  # Excel's own way to name it.
        return stated[1]
    text = _QUOTED.sub("q", "".join(lines))
    bare = [line.rstrip("\r") for line in text.split("\n") if line.strip()]
    bare = [line for line in bare if not line.startswith(("# ", "##"))] or bare
    if any(line.count(mark) > most_columns for line in bare for mark in _SEPARATORS + " "):
        raise InputError(f"{where} has a line of over {most_columns:,} cells. Check that it is the right file.")
    trials = [trial for mark in _SEPARATORS if (trial := _trial(bare, mark))]
    spaces = _trial(bare, _spaces(bare))
    # Spaces are also in titles and labels, so they count only where no other separator gives cleaner cells.
    if spaces and spaces.evenness > 0.5:
        rivals = [trial for trial in trials if trial.evenness >= 0.7 * spaces.evenness]
        trials += [spaces] * all(spaces.cleanness > trial.cleanness for trial in rivals)
    evenest = max((trial.evenness for trial in trials), default=0)
    even = [trial for trial in trials if trial.evenness >= 0.7 * evenest]
    return min(even, key=lambda trial: (trial.header, -trial.cleanness, -trial.evenness)).separator if even else "\t"


def _spaces(lines: list[str]) -> str:
    """A run of spaces lines up columns, unless it stands for empty cells."""
    aligned = all("  " in line or line.startswith(" ") for line in lines[1:])
    by_one, by_runs = (len({_width(line, mark) for line in lines[1:]}) for mark in (" ", SPACES))
    return SPACES if (aligned and by_runs <= by_one) or by_runs < by_one else " "


def _width(line: str, separator: str) -> int:
    return len(line.split()) if separator == SPACES else line.count(separator) + 1


def _trial(lines: list[str], separator: str) -> _Trial | None:
    widths = [_width(line, separator) for line in lines]
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return None
    usual = max(counts, key=lambda width: (counts[width], width))
    evenness = sum(1 if width == usual else 0.75 * (width > 1) for width in widths) / len(widths)
    # R's header is one cell short, and rows can lack their last cells.
    wide = (at for at, width in enumerate(widths) if width >= max(2, usual - 1) and 1 not in widths[at + 1 : at + 2])
    header = next(wide, len(lines))
    sampled = [line[:1000] for line, width in zip(lines, widths, strict=True) if width > 1][-20:]
    cells = [cell.strip() for line in sampled for cell in line.split(separator[0]) if cell.strip()]
    return _Trial(separator, evenness, header, 1 - sum(map(_is_several, cells)) / max(len(cells), 1))


def _is_several(cell: str) -> bool:
    words = cell.split()
    spaced = len(words) > 1 and any(word == "q" or is_number(word) for word in words)
    return not is_number(cell) and (spaced or _IN_CELL.search(cell) is not None)
