"""What the table of cohorts says of each phenotype that was tested."""

from collections.abc import Callable

import pandas as pd

from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.kinds.cohort import find_column
from ctsdask.models.coding import without_codes

_MOST_LEVELS = 6


def by_phenotype(phenotypes: list[str], open_sheet: Callable[[], pd.DataFrame]) -> dict[str, str]:
    """The count of each level, or the median and range of an amount. Age has columns of its own."""
    sheet = open_sheet()
    columns = {name: find_column(sheet, name) for name in phenotypes}
    return {name: _summary(sheet[column]) for name, column in columns.items() if column not in (None, "age")}


def _summary(column: pd.Series) -> str:
    levels, amounts = as_levels(column), without_codes(as_numbers(column))
    counts, unknown = levels.value_counts().sort_index(), int(levels.isna().sum())
    if len(counts) > _MOST_LEVELS and amounts.count() > levels.count() / 2:
        parts = [f"median {amounts.median():.3g} ({amounts.min():.3g} to {amounts.max():.3g})"]
        unknown = int(amounts.isna().sum())
    else:
        parts = [f"{level}: {count:,}" for level, count in counts.items()]
    return ", ".join([*parts, *[f"unknown: {unknown:,}"] * bool(unknown)])
