"""Acceleration against a line fitted in controls, and the test of a cohort's mean acceleration."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.files.paths import exists
from ctsdask.inputs.columns import recorded_age
from ctsdask.inputs.donors import cluster_column
from ctsdask.inputs.samples import Selection, matching, select
from ctsdask.kernels.tails import t_test_p
from ctsdask.kinds.description import describe
from ctsdask.methods.clocks.ages import age_values, ages_inputs, ages_of
from ctsdask.methods.clocks.options import Clocks
from ctsdask.methods.clocks.own_fractions import own_fractions
from ctsdask.models.coding import NothingToFit, donor_clusters
from ctsdask.models.design import Contrast, Design
from ctsdask.models.fitters import fit_outcomes
from ctsdask.store.cohort import open_cohort

_Item: TypeAlias = str | os.PathLike[str] | xr.Dataset
ControlsLike: TypeAlias = _Item | Iterable[_Item] | Mapping[str, Any]

_LEAST_CONTROLS = 5


@dataclass(frozen=True)
class MeanTest:
    """Each is by clock."""

    mean: Floats
    se: Floats
    df: Floats
    n: Floats

    @classmethod
    def of(cls, values: Floats, sheet: pd.DataFrame, donor: str | None, others: Floats | None = None) -> "MeanTest":
        """Of the intercept of each row of ``values``, beside the columns ``others``. ``sheet`` has its samples."""
        matrix = np.column_stack([*([] if others is None else [others]), np.ones(len(sheet))])
        if len(sheet) <= matrix.shape[1]:
            unknown = np.full(len(values), np.nan)
            return cls(unknown, unknown, unknown, np.zeros(len(values)))
        clusters = None if donor is None else donor_clusters(sheet[donor], "")
        fit = fit_outcomes(values, Design(matrix, [], (Contrast("mean"),), np.arange(len(sheet)), clusters))
        return cls(fit.estimate[0], fit.se[0], fit.df[0], fit.n)

    def record(self, row: np.intp) -> dict[str, Any]:
        p = t_test_p(self.mean / self.se, self.df)
        numbers = {"mean": self.mean[row], "se": self.se[row], "df": self.df[row], "p": p[row]}
        return {key: float(value) for key, value in numbers.items()} | {"n": int(self.n[row])}


@dataclass(frozen=True)
class Controls:
    label: str
    external: bool
    """They are of another cohort."""
    sheet: pd.DataFrame
    chosen: Mask
    values: Floats
    """clock × sample."""
    fractions: list[Floats]
    """Each clock's own."""
    donor: str | None
    columns: list[str]
    """Those of the analysed cohort's sheet that choose them."""
    inputs: dict[str, Any] | None

    def deviations(
        self, ages: xr.Dataset, sheet: pd.DataFrame, samples: Positions, donor: str | None
    ) -> tuple[Floats, MeanTest]:
        """Of the ``samples`` of the analysed cohort from the controls' line; and the test of the non-controls."""
        values, age, own_age = age_values(ages, sheet.index), recorded_age(sheet), recorded_age(self.sheet)
        fitted = np.flatnonzero(self.chosen & np.isfinite(own_age))
        tested = np.isfinite(age[samples])
        if not self.external:
            fitted, tested = np.intersect1d(fitted, samples), tested & ~self.chosen[samples]
        if len(fitted) < _LEAST_CONTROLS or np.ptp(own_age[fitted]) == 0:
            raise NothingToFit(
                f"A line on age needs {_LEAST_CONTROLS} or more controls of different ages, and {self.label} gives "
                f"{counted(len(fitted), 'sample')} with an age. Widen --controls or --where."
            )
        left, lines = np.full((len(values), len(samples)), np.nan), []
        for clock, (ours, theirs) in enumerate(zip(own_fractions(ages, sheet.index), self.fractions, strict=True)):
            if ours.shape[1] != theirs.shape[1]:
                raise InputError(f"The controls' {ages.indexes['clock'][clock]} was scored with other cell fractions.")
            x, fitted_x = (
                np.column_stack([age, ours[:, 1:]])[samples],
                np.column_stack([own_age, theirs[:, 1:]])[fitted],
            )
            # Centred at the tested samples' means, the line's intercept is what their mean is compared with.
            centre, y = (x[tested] if tested.any() else fitted_x).mean(axis=0), self.values[clock, fitted]
            lines.append(MeanTest.of(y[None], self.sheet.iloc[fitted], self.donor, fitted_x - centre))
            if np.isfinite(mean := lines[-1].mean[0]):
                slopes = np.linalg.lstsq((fitted_x - centre)[np.isfinite(y)], y[np.isfinite(y)] - mean)[0]
                left[clock] = values[clock, samples] - mean - (x - centre) @ slopes
        line = MeanTest(*(np.concatenate(each) for each in zip(*map(astuple, lines), strict=True)))
        own = MeanTest.of(left[:, tested], sheet.iloc[samples[tested]], donor)
        # The line is itself an estimate, so its error counts too, with Welch's degrees of freedom.
        variance = own.se**2 + line.se**2
        df = variance**2 / (own.se**4 / own.df + line.se**4 / line.df)
        return left, MeanTest(own.mean, np.sqrt(variance), df, own.n)


def find_controls(
    controls: ControlsLike,
    selection: Selection,
    ages: xr.Dataset,
    clocks: Clocks | None,
    scoring: dict[str, Any],
    donor: str | None,
) -> Controls:
    items: Any = [controls] if isinstance(controls, str | os.PathLike | xr.Dataset | Mapping) else list(controls)
    cohorts = [item for item in items if _is_cohort(item)]
    where: Any = [item for item in items if not _is_cohort(item)]
    where = where[0] if where and isinstance(where[0], Mapping) else where
    if not cohorts:
        chosen, conditions, columns = matching(selection.sheet, where)
        values, person = age_values(ages, selection.sheet.index), cluster_column(selection.sheet, donor)
        fractions = own_fractions(ages, selection.sheet.index)
        return Controls(", ".join(conditions), False, selection.sheet, chosen, values, fractions, person, columns, None)
    if len(cohorts) > 1:
        raise InputError("--controls takes one other cohort. To use several, combine them first.")

    other = cohorts[0] if isinstance(cohorts[0], xr.Dataset) else open_cohort(cohorts[0])
    if (its := describe(other)).cohort_id and its.cohort_id == describe(ages).cohort_id:
        raise InputError("The controls' store is this very cohort. Choose them by a condition: diagnosis=control.")
    names = ages.indexes["clock"]
    if "beta" in other:
        theirs = ages_of(other, list(names) if clocks is None else clocks, {"where": where}, **scoring)
    else:
        theirs = ages_of(other, None, {})
    if len(lacking := names.difference(theirs.indexes["clock"])):
        raise InputError(f"The controls have no ages by {listing(lacking)}. Predict them with the same clocks.")
    picked = select(other, where)
    recorded_age(picked.sheet, "The controls' cohort")
    return Controls(
        label=", ".join([its.cohort or "another cohort", *picked.where]),
        external=True,
        sheet=picked.sheet,
        chosen=np.isin(np.arange(len(picked.sheet)), picked.chosen),
        values=age_values(theirs.sel(clock=names), picked.sheet.index),
        fractions=own_fractions(theirs.sel(clock=names), picked.sheet.index),
        donor=cluster_column(picked.sheet, None),
        columns=[],
        inputs=ages_inputs(theirs),
    )


def _is_cohort(item: Any) -> bool:
    if isinstance(item, str):
        return exists(item) or not set(item) & set("=<>")
    return isinstance(item, xr.Dataset | os.PathLike)
