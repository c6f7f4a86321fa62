"""A cohort's sample sheet in the plan's own words, and whether the analyses will find their columns in it."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, find_name, suggestion
from ctsdask.core.options import Refers
from ctsdask.core.registry import Declared
from ctsdask.inputs.columns import as_levels, find_level
from ctsdask.inputs.samples import matching
from ctsdask.kinds.cohort import choose_column, find_column
from ctsdask.study.options import referring
from ctsdask.study.plan import CohortEntry

INCLUDED = "in_study"
"""A column that says whether a sample meets its cohort's ``where``."""


def restated(sheet: pd.DataFrame, entry: CohortEntry, problems: list[str]) -> pd.DataFrame:
    """The sample sheet with the entry's ``columns`` and ``levels``. What cannot be done is added to ``problems``."""
    result = sheet.copy()
    for name, source in entry.columns.items():
        try:
            values = sheet[choose_column(sheet, source)]
        except InputError as error:
            problems.append(str(error))
            values = pd.Series(index=sheet.index)
        result[find_column(result, name) or name] = values
    for name, levels in entry.levels.items():
        try:
            column = choose_column(result, name)
        except InputError as error:
            problems.append(str(error))
            continue
        values, renamed = as_levels(result[column]), {}
        present = sorted(values.dropna().unique())
        for new, old in ((new, old) for new, olds in levels.items() for old in olds):
            if level := find_level(old, present):
                renamed[level] = new
            elif present:
                problems.append(f"No sample has {name} = {old!r}. {suggestion(str(old), present)}")
        result[column] = values.replace(renamed)
    if not problems:
        problems += unmet(result, entry.where)
    return result


def lacking(
    sheet: pd.DataFrame, analysis: Declared, options: dict[str, Any], where: list[str], combined: bool
) -> Iterator[str]:
    """The columns and levels that an analysis would not find. Cohorts that are ``combined`` gain the column cohort."""
    for each in referring(analysis, Refers.COLUMN):
        if isinstance(value := options.get(each.name), str | list):
            words = [*each.option.words, *["cohort"] * combined]
            names = as_list(value) if each.option.many or isinstance(value, list) else [value]
            is_number = int in each.scalars and str(value).strip().isdecimal()
            yield from absent_columns(sheet, [name for name in names if not (is_number or find_name(name, words))])
    for each in referring(analysis, Refers.LEVEL):
        column = find_column(sheet, options.get(each.option.of or "") or "")
        if column and (level := options.get(each.name)) is not None:
            present = sorted(as_levels(sheet[column]).dropna().unique())
            if present and not find_level(level, present):
                yield f"{column!r} has no level {level!r}. {suggestion(str(level), present)}"
    yield from unmet(sheet, [each for each in where if not (combined and re.match(r"(?i)\s*cohort\s*!?=", each))])


def absent_columns(sheet: pd.DataFrame, names: list[str]) -> Iterator[str]:
    """A message for each name that is no column of the sample sheet."""
    for name in names:
        try:
            choose_column(sheet, name)
        except InputError as error:
            yield str(error)


def unmet(sheet: pd.DataFrame, conditions: list[str]) -> Iterator[str]:
    """A message for each condition whose column or level the sample sheet lacks."""
    for condition in conditions:
        try:
            if not re.match(r"\s*sample\s*!?=", condition, re.IGNORECASE):  # the ids wait for the matrix
                matching(sheet, condition)
        except InputError as error:
            yield str(error)
