"""Which subgroup each cohort is in."""

from collections.abc import Mapping
from typing import Any

from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name, listing
from ctsdask.files.paths import is_file
from ctsdask.inputs.columns import as_levels, level_name
from ctsdask.methods.pooling.analyses import Subgroups
from ctsdask.methods.pooling.stack import Cohort
from ctsdask.readers.tables import read_table

ALL = "all"


def subgroup_column(subgroups: Subgroups) -> str | None:
    return subgroups if isinstance(subgroups, str) and not is_file(subgroups) else None


def subgroup_labels(cohorts: list[Cohort], subgroups: Subgroups) -> list[str]:
    """The subgroup of each cohort; an empty list without ``subgroups``."""
    if subgroups is None:
        return []
    if column := subgroup_column(subgroups):
        found = [cohort.label(column) for cohort in cohorts]
        remedy = f"{column!r} must be a column of the table or of the sample sheet, with one value in each cohort."
    else:
        given = subgroups if isinstance(subgroups, Mapping) else _from_file(subgroups)
        known = {level_name(name): level_name(label) for name, label in given.items() if label is not None}
        found = [known.get(find_name(cohort.name, known) or "") for cohort in cohorts]
        remedy = "Name every cohort."
    if lacking := [cohort.name for cohort, label in zip(cohorts, found, strict=True) if label is None]:
        raise InputError(
            f"The subgroup of {listing(lacking)} is not known. {remedy} "
            "--subgroups also takes a file with two columns: the cohort and its subgroup."
        )
    spelt: dict[str, str] = {}
    labels = [spelt.setdefault(label.casefold(), label) for label in map(str, found)]
    if len(spelt) < 2:
        raise InputError(f"All the cohorts are in the subgroup {labels[0]!r}, so there is nothing to compare.")
    if ALL in labels:
        raise InputError(f"A subgroup cannot be called {ALL!r}, which stands for all the cohorts. Rename it.")
    return labels


def _from_file(path: Any) -> dict[str, str | None]:
    table = read_table(path)
    if table.shape[1] != 2:
        raise InputError(f"{path} has the columns {listing(table.columns)}. Give it two: the cohort and its subgroup.")
    names, labels = (as_levels(table[name]) for name in sorted(table, key=lambda name: name.casefold() != "cohort"))
    if len(twice := names[labels.groupby(names).transform("nunique") > 1]):
        raise InputError(f"{path} puts {twice.iloc[0]!r} in several subgroups. Keep one.")
    return dict(zip(names, labels, strict=True))
