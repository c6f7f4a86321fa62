"""Characteristics under their own names, wherever GEO, R or a person put the name: ``age:ch1``, ``age: 54``."""

import re
from collections.abc import Collection, Iterator

import pandas as pd

from ctsdask.core.names import distinct_names, joined, listing, plain_header
from ctsdask.readers.cells import as_text, without_blanks

_CHARACTERISTICS = re.compile(r"(?i)(x?\W*sample[\W_]*)?characteristics?([\W_]*ch\d)?([\W_]*\d+)?")
_MEANINGLESS = re.compile(r"(?i)(v|x|col(umn)?|unnamed|char|field)?[\W_]*\d*")
_DECORATED = (
    re.compile(r"(?i)characteristics?(?:_ch1)?(?:\.\d+\.|\s*:\s*)(?P<key>[^\W\d].*)"),  # GEO's template; GEOparse
    re.compile(r"(?i)(?:characteristics?|factor[ .]?value)[ .]?[\[.](?P<key>[^\W\d].*)[\].]"),  # ArrayExpress
    re.compile(r"(?i)(?P<key>.+)[:._ ]ch1"),  # GEOquery, and what R makes of its colon
)
# A colon in brackets is part of the key: 'sex (1: male, 2: female): 2'.
_KEY = r"(?P<key>(?:[^:(\[]|\([^)]*\)|\[[^\]]*\]){1,200}?)"
_PAIRS = [re.compile(rf"{_KEY}\s*{mark}\s*(?P<value>.*)") for mark in (r":(?:\s|$)", ":", "=")]


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def plain_name(name: str) -> str:
    """``age`` for ``age:ch1``, ``age.ch1`` or ``Characteristics[age]``."""
    found = next(filter(None, (pattern.fullmatch(name) for pattern in _DECORATED)), None)
    return found["key"].strip() if found and not _CHARACTERISTICS.fullmatch(name) else name


def key_values(cell: str) -> list[tuple[str, str]]:
    """Of ``age: 54``, or of ``age: 54; sex: F``. Empty if the cell has no key."""

    def pair(text: str) -> tuple[str, str] | None:
        found = next(filter(None, (pattern.fullmatch(text) for pattern in _PAIRS)), None)
        keyed = found and re.search(r"[^\W\d_]", found["key"]) and not found["value"].startswith("//")
        return (found["key"], found["value"]) if found and keyed else None

    cell = " ".join(cell.split())
    parts = [pair(part.strip()) for part in re.split(r";(?![^(]*\))", cell.rstrip(";")[:2000])]
    return list(filter(None, parts if len(parts) > 1 and all(parts) else [pair(cell)]))


def with_plain_names(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """A column for each characteristic, and how they were found. One that is given twice alike is kept once."""
    found = list(characteristics(table))
    untouched = {name for sources, name, column in found if sources == [name] and column.equals(table[name])}
    columns: dict[str, pd.Series] = {}
    from_cells: dict[str, None] = {}
    renamed = []
    spellings: dict[str, list[str]] = {}
    for name in untouched:
        spellings.setdefault(plain_header(name), []).append(name)
    for sources, name, column in found:
        if sources == [name] and name in untouched:
            columns.setdefault(name, column)
            continue
        decorated = name == plain_name(sources[0]) != sources[0]
        alike = spellings.setdefault(plain_header(name), [])
        twins = {other: table[other] if other in untouched else columns[other] for other in alike}
        if not any(_filled(twin).equals(_filled(column)) for twin in twins.values()):
            if name in twins and _filled(twins[name]).ne("").any():
                name = free_key(sources[0] if decorated else name, {*untouched, *columns})
            columns[name] = column
            alike.append(name)
        if not decorated:
            from_cells |= dict.fromkeys(sources)
        elif name != sources[0]:
            renamed.append(f"{sources[0]!r} is {name!r}")
    readings = [f"Columns have their plain names: {joined(renamed, 3)}."] * bool(renamed)
    if from_cells:
        readings.append(f"Each key in the 'key: value' cells of {listing(from_cells, 3)} is a column.")
    return pd.DataFrame(columns, table.index), readings


def characteristics(table: pd.DataFrame) -> Iterator[tuple[list[str], str, pd.Series]]:
    """The columns that each is from, its name, and its values. Other columns come through as they are."""
    pairs = {name: found for name in table if (found := _pairs_in(table[name])) is not None}
    for name, column in table.items():
        if name not in pairs:
            two_channels = name.lower().endswith("ch1") and name[:-1] + "2" in table
            yield [name], name if two_channels else plain_name(name), column
        elif name == next(iter(pairs)):
            yield from _by_key(pairs, table.index)


def _filled(column: pd.Series) -> pd.Series:
    return without_blanks(as_text(column)).fillna("")


def _pairs_in(column: pd.Series) -> list[list[tuple[str, str]]] | None:
    """Each cell's keys and values, if the column is one of such cells."""
    name = str(column.name)
    if column.dtype.kind in "biufmM" or not as_text(column).str.contains("[:=]").any():
        return None
    cells = _filled(column)
    if not _CHARACTERISTICS.fullmatch(name) and not cells[cells != ""].str.contains("[:=]").all():
        return None
    parsed = {cell: key_values(cell) for cell in cells.unique() if cell}
    keys = {key for pairs in parsed.values() for key, _ in pairs}
    if keys and _CHARACTERISTICS.fullmatch(name):
        return [(parsed[cell] or [(name, cell)]) if cell else [] for cell in cells]
    if not keys or not all(parsed.values()):
        return None
    # Elsewhere a colon can be part of a level, as in 'AD: early'.
    words = {word for key in keys for word in name_words(key)}
    numbered = len(keys) > 1 and any(map(str.isdigit, words))  # as the titles 'donor 1, age: 40' are
    recurring = 2 * len(keys) <= max(len(cells), 2)
    if (words & {"age", "sex", "gender"} and not numbered) or (_MEANINGLESS.fullmatch(name) and recurring):
        return [parsed.get(cell, []) for cell in cells]
    if len({key.casefold() for key in keys}) == 1 and words & set(name_words(name)):
        return [[(plain_name(name), value) for _, value in parsed.get(cell, [])] for cell in cells]
    return None


def _by_key(
    pairs: dict[str, list[list[tuple[str, str]]]], index: pd.Index
) -> Iterator[tuple[list[str], str, pd.Series]]:
    """One column can hold different keys for different samples, and a sample can have a key twice."""
    spelling: dict[str, str] = {}
    samples: list[dict[str, str]] = [{} for _ in index]
    sources: dict[str, dict[str, None]] = {}
    for source, rows in pairs.items():
        for sample, found in zip(samples, rows, strict=True):
            for key, value in found:
                name = free_key(spelling.setdefault(key.casefold(), key), sample)
                sample[name] = value
                sources.setdefault(name, {})[source] = None
    for name, columns in sources.items():
        yield list(columns), name, pd.Series([sample.get(name) for sample in samples], index, "str")


def free_key(key: str, taken: Collection[str]) -> str:
    return distinct_names([*taken, key])[-1] if key in taken else key
