"""Cell fractions as regressors: from wherever the user has them to a checked table that sums to 1."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.references import REFERENCES
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted, find_name, listing, suggestion
from ctsdask.core.notes import note
from ctsdask.core.provenance import table_fingerprint
from ctsdask.files.paths import exists
from ctsdask.kinds.cohort import find_column, sample_sheet
from ctsdask.kinds.description import Description, describe
from ctsdask.methods.cell_types.analyses import Merge, deconvolve
from ctsdask.methods.cell_types.merging import merged, merges_of
from ctsdask.store.results import open_result, saved_names

FractionsLike: TypeAlias = str | os.PathLike[str] | list[str] | xr.Dataset | xr.DataArray | pd.DataFrame
"""A reference to estimate them with, a saved result, a file, columns of the sheet, or the fractions themselves."""

_ROUNDING = 1e-6
_TYPICAL_SUM = (0.85, 1.15)
_ANY_SUM = (0.5, 1.5)


@dataclass(frozen=True)
class Fractions:
    table: pd.DataFrame
    """sample × type, with the rows of the cohort. A row sums to 1, or is all NaN."""
    label: str
    """One word for their origin, as in ``celldmc-age-hibed3``."""
    recipe: dict[str, Any] | None = None
    """The arguments of ``deconvolve`` that give such fractions for another cohort, where they are known."""
    merge: dict[str, list[str]] = field(default_factory=dict)
    results: dict[str, str | None] = field(default_factory=dict)
    """The saved result that they came from, with its fingerprint."""
    columns: list[str] = field(default_factory=list)
    """The sheet's columns that they came from."""
    unmerged: pd.DataFrame | None = None
    """The table before types were summed; None where nothing was merged."""

    @property
    def fingerprint(self) -> str:
        return table_fingerprint(self.table)

    def inputs(self) -> dict[str, Any]:
        finer = {} if self.unmerged is None else {"unmerged": table_fingerprint(self.unmerged)}
        return {"fractions": self.fingerprint, "results": self.results, **finer}

    def name_options(self) -> dict[str, Any]:
        """For default names: what ``label`` leaves unsaid."""
        options = {key: value for key, value in (self.recipe or {}).items() if key != "reference"}
        if not (self.recipe or self.results) or (self.merge and "merge" in options):
            return {"values": self.fingerprint}
        return options | ({"merge": self.merge} if self.merge else {})


def optional_fractions(
    cohort: xr.Dataset, fractions: FractionsLike | Fractions | None, merge: Merge
) -> Fractions | None:
    if merge and fractions is None:
        raise InputError("--merge sums cell fractions, so it needs --fractions.")
    return None if fractions is None else resolve_fractions(cohort, fractions, merge)


def resolve_fractions(cohort: xr.Dataset, fractions: FractionsLike | Fractions, merge: Merge = None) -> Fractions:
    """The fractions of the samples of ``cohort``, matched by id."""
    sheet = sample_sheet(cohort)
    if isinstance(fractions, Fractions):  # one analysis hands its own to another
        return fractions
    label, recipe, results, columns = "fractions", None, {}, []
    given: Any = fractions
    if isinstance(given, str | os.PathLike | list):
        given = _look_up(cohort, sheet, given)
    if isinstance(given, list):
        label, columns, given = "sheet", given, sheet[given]
    elif isinstance(given, str):
        label = Path(given).name.partition(".")[0]
    elif isinstance(given, xr.Dataset):
        about = describe(given)
        recipe = dict(about.recipe) or None
        label = recipe["reference"] if recipe else (about.known_as or label).removeprefix("fractions-")
        if about.saved:
            results = {about.saved["name"]: about.fingerprint}
    table = _checked(_by_sample(given, sheet.index), label)
    merges = merges_of(merge, list(table))
    unmerged = table if merges else None
    if isinstance(given, xr.Dataset) and "unmerged_fraction" in given:
        unmerged = _checked(_by_sample(given["unmerged_fraction"], sheet.index), label)
    return Fractions(merged(table, merges), label, recipe, merges, results, columns, unmerged)


def likely_sources(cohort: xr.Dataset, about: Description) -> list[FractionsLike]:
    """Where ``cohort`` may have the fractions that a result was made with: in its store, its sheet or itself."""
    sources = [*about.inputs.get("results", ()), list(about.unmerged or about.panel)]
    return [*sources, cohort] if "fraction" in cohort else sources


def _look_up(cohort: xr.Dataset, sheet: pd.DataFrame, given: Any) -> xr.Dataset | str | list[str]:
    store = describe(cohort).store
    saved = saved_names(store) if store else []
    if isinstance(given, str):
        if store and find_name(given, saved):  # It may have been saved before a reference took its name.
            return open_result(store, given)
        if find_name(given, REFERENCES):
            if "beta" not in cohort:
                raise InputError(
                    f"Estimating the fractions of {given} takes β, which this result lacks. Give the cohort in its "
                    "place, or the result of deconvolve as fractions."
                )
            return deconvolve(cohort, reference=given)
    if not isinstance(given, list) and exists(given):
        return os.fspath(given)
    columns = [find_column(sheet, name) for name in as_list(given if isinstance(given, list) else str(given))]
    if len(columns) > 1 and all(columns):
        return list(filter(None, columns))
    raise InputError(
        f"The fractions {str(given)!r} are not a reference, a saved result, a file or columns of the sample "
        f"sheet. {suggestion(str(given), [*saved, *REFERENCES])}"
    )


def _by_sample(given: Any, samples: pd.Index) -> pd.DataFrame:
    if isinstance(given, xr.Dataset):
        if "fraction" not in given:
            raise InputError(
                f"The result {describe(given).known_as or ''!r} holds no fractions. Give one from deconvolve."
            )
        given = given["fraction"]
    if isinstance(given, xr.DataArray) and given.ndim == 2 and "sample" in given.indexes:
        given = given.transpose("sample", ...).to_pandas()
    if not isinstance(given, str | pd.DataFrame):
        raise InputError(
            f"Fractions need their sample ids, which this {type(given).__name__} lacks. "
            "Give a DataFrame with a row for each sample, indexed by id, and a column for each cell type."
        )
    if isinstance(given, pd.DataFrame) and given.index.equals(samples):
        return given
    from ctsdask.readers.samples.sheets import read_sample_table

    return read_sample_table(given, samples)


def _checked(table: pd.DataFrame, label: str) -> pd.DataFrame:
    table = table.rename(columns=str)
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    for name, column in numbers.items():
        text = table[name][column.isna() & table[name].notna()]
        if len(text) and column.notna().any():
            raise InputError(
                f"In the fractions {label!r}, {name!r} of sample {text.index[0]!r} is {text.iloc[0]!r}, "
                "which is not a number. Correct it, or leave the cell empty."
            )
    numbers = numbers.dropna(axis=1, how="all")
    if numbers.shape[1] < table.shape[1]:
        note(f"In the fractions, {listing(table.columns.difference(numbers.columns))} hold no numbers and are ignored.")
    sums = numbers.sum(axis=1, skipna=False)
    if numbers.shape[1] < 2 or sums.isna().all():
        raise InputError(f"The fractions {label!r} need two or more cell types, and a sample with a value for each.")

    typical = sums.median()
    scale = 100 if typical > 10 else 1
    if not _TYPICAL_SUM[0] <= typical / scale <= _TYPICAL_SUM[1]:
        cause = "A cell type is missing" if typical < scale else "A column is not a cell type, or is part of another"
        raise InputError(
            f"The fractions {label!r} typically sum to {typical:.3g}, not 1 (or 100), over {listing(numbers, 14)}. "
            f"{cause}; give each type of the tissue once."
        )
    if scale == 100:
        note("The fractions are in percent.")
    rows, types = np.nonzero((numbers / scale < -_ROUNDING).to_numpy())
    if rows.size:
        raise InputError(
            f"The fractions {label!r} have {counted(rows.size, 'negative value')}, such as "
            f"{numbers.iat[rows[0], types[0]]:.3g} for {numbers.columns[types[0]]!r} in sample "
            f"{numbers.index[rows[0]]!r}. Estimate them with a constrained method, such as ctsdask deconvolve."
        )
    plausible = sums.between(*_ANY_SUM) | (sums / 100).between(*_ANY_SUM)
    if (odd := sums.notna() & ~plausible).any():
        note(f"The fractions of {listing(sums.index[odd])} sum to far from 1, so they are taken as unknown.")
    numbers = numbers.clip(lower=0)
    return numbers.div(numbers.sum(axis=1).where(plausible), axis=0)
