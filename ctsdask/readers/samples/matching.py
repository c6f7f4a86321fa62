"""Finding which row of a table is which sample: by id, however it was respelt, and never by position."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, listing
from ctsdask.readers.cells import as_text
from ctsdask.readers.files import EXTENSIONS
from ctsdask.readers.tables import ROW_NAMES

ID_NAME = re.compile(r"(?i)(sample[\W_]*(id|name)?|id|geo[\W_]*accession|basename|barcode)s?")
_CHIP = re.compile(r"(?i)(sentrix|slide|chip|beadchip)[\W_]*(id|barcode)?")
_CHIP_PLACE = re.compile(r"(?i)\d{9,}_R\d\dC\d\d")


@dataclass(frozen=True)
class Match:
    column: str
    """The table's column, or ``A + B`` for a chip and a position on it."""
    ids: list[str]
    """That column's cells."""
    rows: Positions
    """The row of each sample, or −1."""

    @property
    def count(self) -> int:
        return int((self.rows >= 0).sum())


def r_name(text: str) -> str:
    """What R's ``make.names`` turns an id into."""
    return re.sub(r"[^\w.]", ".", text if re.match(r"[^\W\d_]|\.(?!\d)", text) else f"X{text}")


def is_unique_anywhere(sample: str) -> bool:
    """Whether an id can mean only one sample in the world: a GEO accession, or a place on a chip."""
    return bool(_accession(sample) or _chip_place(sample))


def _mangled(text: str) -> str:
    return r_name(text).casefold()


def _file_stem(text: str) -> str:
    return re.sub(EXTENSIONS, "", re.sub(r"^.*[/\\](?=[^/\\]+\.\w+$)", "", text)).casefold()


def _chip_place(text: str) -> str:
    found = _CHIP_PLACE.search(text)
    return found[0].upper() if found else ""


def _accession(text: str) -> str:
    found = re.match(r"(?i)GSM\d+(?![^\W_])", text)
    return found[0].upper() if found else ""


# From the strictest. Each is applied to both sides, and counts only where it leaves an id unique on both.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str.casefold,
    _mangled,
    _chip_place,
    _accession,
    _file_stem,
    lambda text: text.lstrip("0") if text.isdigit() else "",
)


def match_samples(
    table: pd.DataFrame, samples: pd.Index, where: str, *, column: str | None = None, search: bool = False
) -> Match:
    """The column that identifies the most samples. With ``search``, an id may be part of a longer cell."""
    wanted = [str(sample).strip() for sample in samples]
    columns = dict(_id_columns(table))
    if column is not None:
        name = choose(column, columns, f"column in {where}")
        columns = {name: columns[name]}
    matches = [Match(name, ids, _exact(ids, wanted)) for name, ids in columns.items()]
    if max((match.count for match in matches), default=0) < len(wanted):
        keys = [_unique_keys(wanted, spelling) for spelling in _SPELLINGS]
        matches = [_respelt(match, wanted, keys) for match in matches]
    if search and max((match.count for match in matches), default=0) < len(wanted):
        matches += [Match(name, ids, _searched(ids, wanted)) for name, ids in columns.items()]
    most = max((match.count for match in matches), default=0)
    if not most:
        raise InputError(_no_match(columns, wanted, where))
    best = _preferred([match for match in matches if match.count == most], where)
    if best.column in wanted and best.column not in best.ids:
        raise InputError(f"{where} starts with the sample {best.column!r}. Add a header that names the columns.")
    counts = Counter(best.ids)
    if repeated := [best.ids[row] for row in best.rows if row >= 0 and counts[best.ids[row]] > 1]:
        raise InputError(
            f"In {where}, column {best.column!r}, more than one row has the sample id {listing(repeated)}. "
            "Keep one row for each sample."
        )
    return best


def _id_columns(table: pd.DataFrame) -> Iterator[tuple[str, list[str]]]:
    texts = {str(name): as_text(column).fillna("") for name, column in table.items()}
    yield from ((name, text.tolist()) for name, text in texts.items())
    places = [name for name, text in texts.items() if text.str.match(r"(?i)R\d\dC").any()]
    chips = [name for name, text in texts.items() if _CHIP.fullmatch(name) or text.str.fullmatch(r"\d{9,}").any()]
    for chip in chips:
        for place in places:
            yield f"{chip} + {place}", (texts[chip] + "_" + texts[place]).tolist()


def _exact(ids: list[str], wanted: list[str]) -> Positions:
    row_of = {text: row for row, text in enumerate(ids)}
    return np.array([row_of.get(sample, -1) for sample in wanted], dtype=np.intp)


def _unique_keys(texts: list[str], spelling: Callable[[str], str]) -> dict[str, int]:
    keys = [spelling(text) if text else "" for text in texts]
    counts = Counter(keys)
    return {key: at for at, key in enumerate(keys) if key and counts[key] == 1}


def _respelt(match: Match, wanted: list[str], sample_keys: list[dict[str, int]]) -> Match:
    rows, taken = match.rows.copy(), set(match.rows.tolist())
    # A repeated id stays in, to be reported as such and not as a sample without a row.
    row_of = {text: row for row, text in enumerate(match.ids)}
    distinct = list(row_of)
    for spelling, samples in zip(_SPELLINGS, sample_keys, strict=True):
        for key, at in _unique_keys(distinct, spelling).items() if samples else ():
            row = row_of[distinct[at]]
            if key not in samples or rows[samples[key]] >= 0 or row in taken:
                continue
            # One side must be the key itself: 'CD34+' and 'CD34-' are both 'CD34.' to R, yet not each other.
            bare = key.casefold() in (distinct[at].casefold(), wanted[samples[key]].casefold())
            if bare or spelling in (_chip_place, _file_stem):
                rows[samples[key]] = row
                taken.add(row)
    return Match(match.column, match.ids, rows)


def _searched(ids: list[str], wanted: list[str]) -> Positions:
    """One to one, each sample's words found side by side in a cell: 'Sample 1' in 'blood [SAMPLE_1]'."""

    def words(text: str) -> str:
        return " ".join(re.findall(r"[^\W\d_]+|\d+", text.casefold()))

    samples = _unique_keys(wanted, words)
    lengths = {key.count(" ") + 1 for key in samples}
    pairs = set()
    for row, text in enumerate(ids):
        parts = words(text[:300]).split()
        runs = (" ".join(parts[at : at + length]) for length in lengths for at in range(len(parts)))
        # A bare number is in too many cells that are not ids, such as ages.
        pairs |= {(samples[run], row) for run in runs if run in samples and not run.isdigit()}
    by_sample, by_row = Counter(sample for sample, _ in pairs), Counter(row for _, row in pairs)
    rows = np.full(len(wanted), -1, dtype=np.intp)
    for sample, row in pairs:
        if by_sample[sample] == by_row[row] == 1:
            rows[sample] = row
    return rows


def _preferred(matches: list[Match], where: str) -> Match:
    """Of columns that match as many samples: they agree, or only one is called an id."""
    named = [match for match in matches if ID_NAME.fullmatch(match.column)]
    matches = named or [match for match in matches if match.column != ROW_NAMES] or matches
    if any(not np.array_equal(match.rows, matches[0].rows) for match in matches):
        raise InputError(
            f"In {where}, the columns {listing(match.column for match in matches)} all hold the sample ids, "
            "in different rows. Say which is right with --id-column, or remove the others."
        )
    return matches[0]


def _no_match(columns: dict[str, list[str]], wanted: list[str], where: str) -> str:
    message = f"No column of {where} has the sample ids, which are {listing(wanted, 3)}."
    for name, ids in columns.items():
        if rounded := [text for text in ids if re.fullmatch(r"\d[.,]\d+[eE]\+\d+", text)]:
            return (
                f"{message} A spreadsheet has rounded the ids in {name!r} to such as {rounded[0]}, which "
                "cannot be undone. Go back to the original file, and import that column as text."
            )
    shown = next(filter(ID_NAME.fullmatch, columns), next(iter(columns), None))
    found = f" Its column {shown!r} has {listing(columns[shown], 3)}." if shown else ""
    return f"{message}{found} Samples are matched by id, never by position: add a column with those ids."
