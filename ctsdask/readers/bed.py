"""BED files: they need have no header, and they count positions from 0."""

import re
from collections.abc import Sequence

from ctsdask.readers.cells import is_number

_COLUMNS = ("chrom", "chromStart", "chromEnd", "name", "score", "strand")
_BED_FILE = re.compile(r"(?i)\.bed(\.\w+)?$")


def bed_header(cells: list[str], where: str) -> list[str] | None:
    """The names of the columns, if these cells are a row of a BED file."""
    if len(cells) < 3 or not (is_number(cells[1]) and is_number(cells[2])):
        return None
    if not (re.fullmatch(r"(?i)chr(\d+|[XYM]|Un)\w*", cells[0]) or _BED_FILE.search(where)):
        return None
    return [*_COLUMNS, *[""] * len(cells)][: len(cells)]


def counts_from_zero(start: str, names: Sequence[str], where: str) -> bool:
    """Whether the column called ``start`` does, in a table with these ``names``. sesame and UCSC count as BED does."""
    if re.fullmatch(r"(?i)chrom_?start|cpg_beg|tx_?start|start_hg38", start):
        return True
    return start.lower() == "start" and bool(_BED_FILE.search(where) or re.match(r"(?i)# ?chr", names[0]))
