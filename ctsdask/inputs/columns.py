"""A column of the sample sheet as levels or as numbers."""

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name
from ctsdask.kinds.cohort import find_column


def as_levels(column: pd.Series) -> pd.Series:
    """A column's values as text, so that 1 and 1.0 are both ``"1"``. Missing and blank ones are None."""
    codes, distinct = pd.factorize(column)
    labels = np.array([*(level_name(value) or None for value in distinct), None], dtype=object)
    return pd.Series(labels[codes], index=column.index, name=column.name, dtype=object)


def level_name(value: object) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def find_level(wanted: object, levels: list[str]) -> str | None:
    """The level that a user means: in any letter case, and for a number in any spelling."""
    found = find_name(level_name(wanted), levels)
    return found or find_name(level_name(pd.to_numeric(str(wanted), errors="coerce")), levels)


def as_numbers(column: pd.Series) -> pd.Series:
    """A column that does not hold levels, as floats; dates count in years. Infinite values are missing."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return (column - column.min()) / pd.Timedelta(days=365.25)
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers))


def recorded_age(sheet: pd.DataFrame, needed_by: str | None = None) -> Floats:
    """NaN where it is not known. An error if no sample has one and it is ``needed_by`` something."""
    column = find_column(sheet, "age")
    age = np.full(len(sheet), np.nan) if column is None else as_numbers(sheet[column]).to_numpy()
    if needed_by and np.isnan(age).all():
        raise InputError(
            f"{needed_by} needs each sample's age, which the sheet lacks. Add it: ctsdask samples STORE SHEET"
        )
    return age
