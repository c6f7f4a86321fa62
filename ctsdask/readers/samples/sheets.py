"""Tables with one row a sample: sample sheets, and others such as fractions."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted, distinct_names, find_name, listing
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath
from ctsdask.readers.cells import NO_NUMBER, as_text, is_number, typed
from ctsdask.readers.files import kind_of
from ctsdask.readers.samples.keys import characteristics
from ctsdask.readers.samples.matching import Match, match_samples, r_name
from ctsdask.readers.samples.phenotypes import harmonise, one_spelling
from ctsdask.readers.samples.series import HIDDEN, hidden_fields, read_series_text, series_sheet
from ctsdask.readers.tables import ROW_NAMES, flattened, frame_cells, read_cells

SheetSource: TypeAlias = FilePath | pd.DataFrame

_SOURCE, _SPARE = "The sample sheet is", "The sheet has"


@dataclass(frozen=True)
class SheetOptions:
    """What the user says of a sheet, where it cannot be told from the sheet itself."""

    id_column: str | None = None
    age_column: str | None = None
    sex_column: str | None = None
    sex_codes: str | Mapping[str, str] | None = None

    def harmonise(self, cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
        codes = self.sex_codes or {}
        if isinstance(codes, str):
            codes = {code.strip(): sex.strip() for code, _, sex in (pair.partition("=") for pair in as_list(codes))}
        return harmonise(cells, age_column=self.age_column, sex_column=self.sex_column, sex_codes=codes)


@dataclass(frozen=True)
class SheetCells:
    """A sheet as it was written, before its rows are matched to samples."""

    table: pd.DataFrame
    where: str
    is_series: bool

    @classmethod
    def read(cls, sources: SheetSource | Sequence[SheetSource]) -> "SheetCells":
        """Of several sheets, the rows one under another."""
        sheets = [cls._read_one(source) for source in (sources if isinstance(sources, list | tuple) else [sources])]
        if not sheets:
            raise InputError("The list of sample sheets is empty. Give a sheet, or None.")
        table = stacked([sheet.table for sheet in sheets]).reset_index(drop=True) if sheets[1:] else sheets[0].table
        return cls(table, " and ".join(sheet.where for sheet in sheets), any(sheet.is_series for sheet in sheets))

    @classmethod
    def _read_one(cls, source: object) -> "SheetCells":
        if isinstance(source, pd.DataFrame):
            return cls(frame_cells(source), "the table", False)
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Expected a path or a DataFrame of samples, not this {type(source).__name__}.")
        if (kind := kind_of(source)) == "r":
            from ctsdask.readers.r import read_r_table

            return cls(flattened(read_r_table(source, of_samples=True)), str(source), False)
        if kind == "text" and (text := read_series_text(source)):
            return cls(series_sheet(text, str(source)), str(source), True)
        table = read_cells(source)
        # The lines of a series matrix, which someone has turned into columns.
        names = distinct_names(re.sub(r"(?i)^!(sample_)?(?=.)", "", name) for name in table)
        return cls(table.set_axis(names, axis=1), str(source), False)

    def match(self, samples: pd.Index, column: str | None = None) -> Match:
        """The ids can also be the values of a characteristic, as in 'sample id: S1'."""
        keyed = {key: values for _, key, values in characteristics(self.table) if key not in self.table}
        table = pd.DataFrame(dict(self.table.items()) | keyed)
        from_geo = self.is_series or "geo_accession" in self.table
        return match_samples(table, samples, self.where, column=column, search=from_geo)


@dataclass(frozen=True)
class Sheet:
    table: pd.DataFrame
    """Indexed by the samples that have a row."""
    spellings: dict[str, str]
    """The ids that R has changed, with the sheet's spelling of each."""
    readings: list[str]


def read_sample_table(source: SheetSource, samples: pd.Index) -> pd.DataFrame:
    """A table indexed by exactly ``samples``, without its id column; a sample that it lacks is all NaN."""
    cells, match = _samples_in_rows(SheetCells.read(source), samples)
    rows = _matched_rows(cells.table.drop(columns=match.column, errors="ignore"), match, samples)
    return typed(rows).reindex(samples)


def _samples_in_rows(cells: SheetCells, samples: pd.Index) -> tuple[SheetCells, Match]:
    """Turned round, if the samples are its columns, as meffil gives cell counts."""
    table, down, across = cells.table, None, 0
    with suppress(InputError):
        down = cells.match(samples)
    if down is None or down.count < table.shape[1]:
        with suppress(InputError):
            across = match_samples(pd.DataFrame({"sample": table.columns}), samples, cells.where).count
    if across <= (down.count if down else 0):
        return cells, down or cells.match(samples)
    labels = next((name for name in table if name not in samples and _is_words(table[name])), None)
    if labels is None:
        raise InputError(f"{cells.where} has the samples in columns, but no column that names its rows. Add one.")
    names = distinct_names(as_text(table[labels]).fillna(""))
    turned = table.drop(columns=labels).set_axis(names).T.infer_objects().rename_axis("sample")
    note(f"In {cells.where}, each column is a sample.")
    cells = SheetCells(flattened(turned), cells.where, cells.is_series)
    return cells, cells.match(samples)


def _is_words(column: pd.Series) -> bool:
    return any(not is_number(cell) and cell.lower() not in NO_NUMBER for cell in as_text(column).dropna())


def read_sheet(cells: SheetCells, samples: pd.Index, options: SheetOptions, partial: bool = False) -> Sheet:
    """``partial`` is for corrections, which need not have every sample."""
    match = cells.match(samples, options.id_column)
    found = {sample: match.ids[row] for sample, row in zip(samples, match.rows, strict=True) if row >= 0}
    spellings = {sample: text for sample, text in found.items() if sample != text and r_name(text) == sample}
    # The id column is kept only if it says more than the samples' own ids.
    same = all(text.casefold() == spellings.get(sample, sample).casefold() for sample, text in found.items())
    rows = _matched_rows(cells.table.drop(columns=[match.column] * same, errors="ignore"), match, samples)
    table, readings = options.harmonise(rows)

    said = [f"{_SOURCE} {cells.where}, matched by its column {match.column.lstrip(HIDDEN)!r}."]
    if lacking := [sample for sample in samples if sample not in found and not partial]:
        said.append(f"{counted(len(lacking), 'sample')} not in the sheet: {listing(lacking)}.")
    if spare := sorted(set(range(len(cells.table))) - set(match.rows.tolist())):
        ids = [match.ids[row] for row in spare]
        said.append(f"{_SPARE} {counted(len(spare), 'row')} without a sample: {listing(ids)}.")
    return Sheet(table, spellings, said + hidden_fields(cells.table) + readings)


def spare_rows(readings: Sequence[str]) -> str | None:
    """What a store's readings say of the latest sheet's rows that matched no sample, if there were any."""
    last = next((line for line in reversed(readings) if line.startswith((_SOURCE, _SPARE))), "")
    return last if last.startswith(_SPARE) else None


def _matched_rows(table: pd.DataFrame, match: Match, samples: pd.Index) -> pd.DataFrame:
    """Only these rows decide a column's type, so that a row of totals or of units does not."""
    found = match.rows >= 0
    rows = without_hidden(table).iloc[match.rows[found]].set_axis(samples[found])
    numbered = ROW_NAMES in rows.columns[:1] and as_text(rows[ROW_NAMES]).str.isdigit().all()
    return rows.drop(columns=[ROW_NAMES] * bool(numbered))


def without_hidden(table: pd.DataFrame) -> pd.DataFrame:
    return table[[name for name in table if not name.startswith(HIDDEN)]]


def stacked(sheets: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of typed sheets, one under another. Columns and levels that differ in letter case are one."""
    index = sheets[0].index.append([sheet.index for sheet in sheets[1:]])
    parts: dict[str, list[pd.Series]] = {}
    start = 0
    for sheet in sheets:
        earlier = [name for name in parts if name not in sheet]
        for name, column in sheet.set_axis(range(start, start + len(sheet))).items():
            known = name if name in parts else find_name(name, earlier) or name
            parts.setdefault(known, []).append(column.dropna())
            earlier = [each for each in earlier if each != known]
        start += len(sheet)
    return pd.DataFrame({name: _joined(each, start) for name, each in parts.items()}, range(start)).set_axis(index)


def _joined(parts: list[pd.Series], length: int) -> pd.Series:
    parts = [part for part in parts if len(part)] or parts[:1]
    kinds = {"number" if part.dtype.kind in "biuf" else part.dtype.kind for part in parts}
    if len(parts) > 1 and kinds not in ({"number"}, {"M"}):
        column = one_spelling(pd.concat(map(as_text, parts)), [])
    elif kinds == {"number"} and (len({part.dtype for part in parts}) > 1 or sum(map(len, parts)) < length):
        column = pd.concat([part.astype(float) for part in parts])
    else:
        column = pd.concat(parts)
    return column.reindex(range(length))


def overlaid(old: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """``old`` with the cells of ``new``; the samples and columns that ``new`` lacks keep what they had."""
    others = [name for name in old if name not in new]
    new = new.rename(columns=lambda name: name if name in old else find_name(name, others) or name)
    rest = old.drop(new.index)[old.columns.intersection(new.columns)]
    return pd.DataFrame(dict(old.items()) | dict(stacked([rest, new]).reindex(old.index).items()), old.index)
