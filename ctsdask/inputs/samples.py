"""Choosing samples (``where``) and splitting them into groups (``by``). Conditions are parsed, never run."""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, counted, listing, suggestion
from ctsdask.core.notes import note
from ctsdask.core.options import Where
from ctsdask.inputs.columns import as_levels, as_numbers, find_level
from ctsdask.kinds.cohort import choose_column, sample_sheet

_CONDITION = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|=|<|>)\s*(.*?)\s*", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MANY_GROUPS = 20


@dataclass(frozen=True)
class Selection:
    sheet: pd.DataFrame
    """Of all the samples, chosen or not."""
    chosen: Positions
    groups: dict[str | None, Positions]
    """The chosen samples by their value of ``by``; without ``by``, all of them under None."""
    where: list[str]
    """In one spelling and order, for provenance."""
    by: str | None
    columns: list[str]
    """Those that the choice depends on."""

    def coded(self, columns: Iterable[str]) -> list[str]:
        """The categorical ``columns`` that hold numbers, and so might have been taken as amounts."""
        return sorted(name for name in columns if as_numbers(self.sheet[name]).notna().any())

    def group_coords(self) -> dict[Any, Any]:
        """For scores of the chosen samples: the group of each, if there are groups."""
        return {} if self.by is None else {"cohort": ("sample", as_levels(self.sheet[self.by]).values[self.chosen])}


def select(data: xr.Dataset, where: Where = None, by: str | None = None) -> Selection:
    sheet = sample_sheet(data)
    keep, conditions, columns = matching(sheet, where)
    if not keep.any():
        raise InputError(f"No sample meets {listing(conditions)}. Loosen --where.")
    if by is None:
        return Selection(sheet, np.flatnonzero(keep), {None: np.flatnonzero(keep)}, conditions, None, columns)
    by = choose_column(sheet, by)
    levels = as_levels(sheet[by])
    unknown = keep & levels.isna().to_numpy()
    if unknown.sum() == keep.sum():
        raise InputError(f"No chosen sample has a value of {by!r}. Name another column for --by.")
    sizes = levels[keep].value_counts()
    if pd.api.types.is_numeric_dtype(sheet[by]) and len(sizes) > _MANY_GROUPS and sizes.median() < 3:
        raise InputError(
            f"{by!r} holds {len(sizes):,} different numbers, which make no groups for --by. "
            "Adjust for it with --covariates, or choose a range with --where."
        )
    if unknown.any():
        note(f"Left out {counted(int(unknown.sum()), 'sample')} without {by!r}.")
    chosen = np.flatnonzero(keep & ~unknown)
    return Selection(sheet, chosen, dict(split(chosen, levels).items()), conditions, by, [*columns, by])


def split(samples: Positions, levels: pd.Series) -> dict[str, Positions]:
    """``samples`` by their level, in the levels' order; ``levels`` is of all samples."""
    labels = levels.to_numpy()[samples]
    return {label: samples[rows] for label, rows in sorted(pd.Series(labels).groupby(labels).indices.items())}


def matching(sheet: pd.DataFrame, where: Where) -> tuple[Mask, list[str], list[str]]:
    """Which samples meet all the conditions; the conditions as understood; and their columns.

    A sample without a value meets no condition on it, not even ``!=``.
    """
    keep = np.ones(len(sheet), dtype=bool)
    conditions, columns = set(), []
    for name, comparison, value in _parsed(where):
        by_id = name.casefold() == "sample"
        values = sheet.index.to_series(name="sample") if by_id else sheet[choose_column(sheet, name)]
        if comparison in _ORDERINGS:
            meets = _ordered(values, comparison, str(value))
        else:
            levels = as_levels(values)
            wanted = _wanted_levels(value, levels)
            meets = levels.isin(wanted) if comparison == "=" else levels.notna() & ~levels.isin(wanted)
            value = ",".join(sorted(wanted))
        keep &= meets.to_numpy(dtype=bool)
        conditions.add(f"{values.name}{comparison}{value}")
        columns += [] if by_id else [str(values.name)]
    return keep, sorted(conditions), columns


def _parsed(where: Where) -> list[tuple[str, str, Any]]:
    if isinstance(where, Mapping):
        return [(name, "=", value) for name, value in where.items()]
    parsed = []
    for condition in [where] if isinstance(where, str) else where or []:
        match = _CONDITION.fullmatch(condition)
        if not (match and match[3]):
            raise InputError(
                f"Cannot read the condition {condition!r}. Write COLUMN=VALUE, COLUMN=A,B, COLUMN!=VALUE or, "
                'in quotes so that the shell leaves it alone, "age>=18".'
            )
        parsed.append((match[1], match[2].replace("==", "="), match[3].strip("'\"")))
    return parsed


def _wanted_levels(value: Any, levels: pd.Series) -> list[str]:
    present = sorted(levels.dropna().unique())
    if isinstance(value, str):
        value = [value] if find_level(value, present) else as_list(value)
    wanted = []
    for item in value if isinstance(value, Iterable) else [value]:
        level = find_level(item, present)
        if level is None:
            raise InputError(f"No sample has {levels.name} = {item!r}. {suggestion(str(item), present)}")
        wanted.append(level)
    return wanted


def _ordered(column: pd.Series, comparison: str, value: str) -> pd.Series:
    dated = pd.api.types.is_datetime64_any_dtype(column)
    if not (dated or pd.api.types.is_numeric_dtype(column)):
        raise InputError(
            f"{column.name!r} holds text, such as {listing(column.dropna().unique(), 3)}, so {comparison} has "
            f"no meaning for it. List the values instead: --where {column.name}=A,B"
        )
    try:
        limit = pd.to_datetime(value, format="ISO8601") if dated else float(value)
    except ValueError:
        raise InputError(
            f"In the condition on {column.name!r}, {value!r} is not {'a date as YYYY-MM-DD' if dated else 'a number'}"
            ". Give each condition a --where of its own."
        ) from None
    return _ORDERINGS[comparison](column, limit)
