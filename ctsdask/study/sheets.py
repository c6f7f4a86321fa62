"""A cohort's sample sheet in the plan's own words, and whether the analyses will find their columns in it."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, suggestion
from ctsdask.inputs.columns import as_levels, find_level
from ctsdask.inputs.samples import matching
from ctsdask.kinds.cohort import choose_column, find_column
from ctsdask.study.kinds import COLUMNS
from ctsdask.study.plan import CohortEntry

INCLUDED = "in_study"
"""A column that says whether a sample meets its cohort's ``where``."""


def restated(sheet: pd.DataFrame, entry: CohortEntry, problems: list[str]) -> pd.DataFrame:
    """With the entry's ``columns`` and ``levels``. What cannot be done is added to ``problems``."""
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
        problems += _unmet(result, entry.where)
    return result


def lacking(sheet: pd.DataFrame, options: dict[str, Any], combined: bool = False) -> Iterator[str]:
    """What an analysis with these options would not find. Cohorts that are ``combined`` gain the column ``cohort``."""
    for option in COLUMNS:
        named = options.get(option)
        if not isinstance(named, str | list):
            continue
        for name in [named] if option in ("phenotype", "by") and isinstance(named, str) else as_list(named):
            word = name.strip().casefold()
            is_no_column = (
                (word == "none" and option in ("donor", "batches"))
                or (word == "cohort" and (combined or option == "covariates"))
                or (word.isdecimal() and option == "folds")
            )
            try:
                if not is_no_column:
                    choose_column(sheet, name)
            except InputError as error:
                yield str(error)
    column = find_column(sheet, options.get("phenotype") or "")
    if column and "baseline" in options:
        present = sorted(as_levels(sheet[column]).dropna().unique())
        if present and not find_level(options["baseline"], present):
            yield f"{column!r} has no level {options['baseline']!r}. {suggestion(str(options['baseline']), present)}"
    conditions = options.get("where") or []
    yield from _unmet(sheet, [each for each in conditions if not (combined and re.match(r"(?i)\s*cohort\s*!?=", each))])


def _unmet(sheet: pd.DataFrame, conditions: list[str]) -> Iterator[str]:
    for condition in conditions:
        try:
            if not re.match(r"\s*sample\s*!?=", condition, re.IGNORECASE):  # the ids wait for the matrix
                matching(sheet, condition)
        except InputError as error:
            yield str(error)
