"""A column that is tested, as a number or as levels against a baseline; and the terms that one or two of them give."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing, suggestion
from ctsdask.inputs.columns import as_levels, as_numbers, find_level
from ctsdask.models.meanings import control_score

MOST_LEVELS = 20


@dataclass(frozen=True)
class Factor:
    name: str
    baseline: str | None = None
    """None for a number."""
    levels: tuple[str, ...] = ()
    """Those that are compared with the baseline."""

    @property
    def unit(self) -> str:
        return "year" if self.name == "age" else f"unit of {self.name}"

    @property
    def contrast(self) -> str:
        if self.baseline is None:
            return f"per {self.unit}"
        return f"{self.levels[0] if len(self.levels) == 1 else 'each level'} vs {self.baseline}"

    @property
    def terms(self) -> dict[str, str]:
        """Each contrast in words, by its label: the column's name, or where there are several the level's."""
        if len(self.levels) < 2:
            return {self.name: self.contrast}
        return {level: f"{level} vs {self.baseline}" for level in self.levels}

    def label(self, level: str) -> str:
        return level if len(self.levels) > 1 else self.name


def crossed_terms(factors: list[Factor]) -> dict[str, str]:
    """The terms of one factor, or of the interaction of two."""
    return {
        ":".join(label for label, _ in parts): " × ".join(words for _, words in parts)
        for parts in product(*(factor.terms.items() for factor in factors))
    }


def read_factor(column: pd.Series, baseline: object, levelled: bool, role: str = "phenotype") -> Factor:
    """Numbers are levels too where a ``baseline`` is given, or where they are two codes such as 0 and 1."""
    name, levels = str(column.name), sorted(as_levels(column).dropna().unique())
    if len(levels) < 2:
        has = f"only the value {levels[0]!r}" if levels else "no values"
        raise InputError(f"The {role} {name!r} has {has} in the chosen samples, so there is nothing to test.")
    coded = len(levels) == 2 and not levelled and np.ptp(as_numbers(column).dropna()) == 1 and name != "age"
    if not (levelled or coded) and baseline is None:
        return Factor(name)
    numbers = as_numbers(pd.Series(levels)).notna().all()
    if len(levels) > MOST_LEVELS:
        remedy = "Test it as a number: drop --baseline and --categorical" if numbers else "Choose some with --where"
        raise InputError(
            f"The {role} {name!r} has {len(levels):,} levels ({listing(levels, 3)}), and at most {MOST_LEVELS} can be "
            f"compared. {remedy}."
        )
    folded = pd.Series(levels).str.casefold()
    if len(levels) > 2 and (alike := [levels[at] for at in np.flatnonzero(folded.duplicated(keep=False))]):
        raise InputError(
            f"The {role} {name!r} has {listing(alike)}, which differ only in letter case. Correct the sample sheet."
        )
    levels.sort(key=float if numbers else str.casefold)
    base = max(levels, key=control_score) if baseline is None else find_level(baseline, levels)
    if base is None:
        raise InputError(f"{name!r} has no level {baseline!r}. {suggestion(str(baseline), levels)}")
    return Factor(name, base, tuple(level for level in levels if level != base))
