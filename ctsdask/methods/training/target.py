"""What a clock learns to predict: age, or for a score any other number or two levels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.inputs.columns import as_levels, as_numbers, find_level
from ctsdask.kinds.clock_steps import LogLinear
from ctsdask.kinds.cohort import choose_column
from ctsdask.models.coding import without_codes

_INVERSE = LogLinear()
_ADULT = _INVERSE.adult_age


@dataclass(frozen=True)
class Target:
    column: str
    level: str | None = None
    baseline: str | None = None
    """None where the target is a number."""
    log_linear: bool = False
    """The fit is to Horvath's transform of age."""

    @property
    def is_age(self) -> bool:
        return self.column.casefold() == "age"

    @property
    def has_levels(self) -> bool:
        return self.level is not None

    @property
    def unit(self) -> str:
        if self.is_age:
            return "years"
        return f"points ({self.baseline} 0, {self.level} 1)" if self.has_levels else f"units of {self.column}"

    def __str__(self) -> str:
        if self.has_levels:
            return f"{self.column} ({self.level} vs {self.baseline})"
        return "age" if self.is_age else self.column

    def read(self, sheet: pd.DataFrame) -> Floats:
        """Its values in any cohort: 1 for the level and 0 for the baseline; NaN where it is not known."""
        column = sheet[choose_column(sheet, self.column)]
        if self.has_levels:
            given = as_levels(column)
            present = list(given.dropna().unique())
            codes = {find_level(name, present): code for code, name in enumerate([self.baseline, self.level])}
            return given.map({name: code for name, code in codes.items() if name}).to_numpy(float)
        values = without_codes(as_numbers(column)).to_numpy(float)
        if self.log_linear and (values <= -1).any():
            raise InputError(
                f"--transform log-linear needs ages above -1 year, which {listing(sheet.index[values <= -1])} lack. "
                "Correct them, or leave them out."
            )
        return values

    def transformed(self, values: Floats) -> Floats:
        """On the scale of the fit."""
        if not self.log_linear:
            return values
        return np.where(values < _ADULT, np.log((values + 1) / (_ADULT + 1)), (values - _ADULT) / (_ADULT + 1))

    def restored(self, fitted: Floats) -> Floats:
        """From the scale of the fit to that of the sample sheet."""
        return _INVERSE.apply(fitted) if self.log_linear else fitted
