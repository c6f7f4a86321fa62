"""Preparing an intrinsic clock: the fractions that it needs, and the samples that are standardised together."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, counted, listing
from ctsdask.core.notes import note
from ctsdask.kernels.least_squares import factor
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import Standardise
from ctsdask.kinds.cohort import find_column
from ctsdask.methods.cell_types.analyses import deconvolve
from ctsdask.methods.cell_types.fractions import Fractions, resolve_fractions
from ctsdask.methods.clocks.scoring import Scoring
from ctsdask.models.design import build_design
from ctsdask.models.terms import specify

LEAST_SAMPLES = 10
_PURE = 0.9


@dataclass
class Standardiser:
    """Makes the jobs of intrinsic clocks for one cohort, estimating each set of fractions once."""

    cohort: xr.Dataset
    sheet: pd.DataFrame
    given: Fractions | None
    sorted_cells: bool
    estimated: dict[str, Fractions] = field(default_factory=dict)
    prepared: dict[tuple[str, str], Scoring] = field(default_factory=dict)

    def within_cohort(self, clock: Clock, step: Standardise, samples: Positions, prefix: str) -> Scoring:
        if len(samples) < LEAST_SAMPLES:
            raise InputError(
                f"{prefix}{clock.name} is intrinsic: it standardises each CpG over the cohort, which takes at least "
                f"{LEAST_SAMPLES} samples, not {len(samples)}. "
                + (
                    "Use --scale training."
                    if step.training
                    else "Use a clock on plain β, such as a semi-intrinsic one."
                )
            )
        key = step.model_dump_json(exclude={"training"}), prefix
        if key in self.prepared:
            return replace(self.prepared[key], clock=clock)
        fractions = None if self.sorted_cells else self._fractions(clock, step)
        covariates = [name for name in step.covariates if find_column(self.sheet, name)]
        if len(covariates) < len(step.covariates):
            lacking = [name for name in step.covariates if name not in covariates]
            note(f"{clock.name} was trained adjusted for {listing(lacking)}, which the sample sheet lacks.")
        model = specify(self.sheet.iloc[samples], None, covariates=covariates, age_model="none", donor="none")
        columns = build_design(model, self.sheet, samples, fractions, prefix=prefix)
        if len(columns.samples) < max(LEAST_SAMPLES, 2 * len(columns.names)):
            raise InputError(
                f"{prefix}{clock.name} is intrinsic, and {counted(len(columns.samples), 'usable sample')} are too few "
                f"to standardise after adjusting for {listing(dict.fromkeys(columns.names[1:]), 12)}."
            )
        self.prepared[key] = Scoring(
            clock, columns.samples, fill=False, design=factor(columns.matrix), fractions=fractions
        )
        return self.prepared[key]

    def as_trained(self, clock: Clock, step: Standardise, samples: Positions) -> Scoring:
        if step.training is None:
            why = f"was adjusted for {listing(step.covariates)}" if step.covariates else "lacks its training's scale"
            raise InputError(
                f"{clock.name} {why}, so it can only be standardised within a cohort. Leave out --scale training."
            )
        if self.sorted_cells:
            raise InputError("--scale training needs each sample's cell fractions, so it cannot go with --sorted.")
        table = self._fractions(clock, step)
        if table is None:
            fractions = np.ones((len(samples), 1))
        elif table.shape[1] != len(step.training.means):
            raise InputError(f"{clock.name} needs the fractions of {listing(step.cell_types, 12)}, and no others.")
        else:
            samples = samples[table.notna().all(axis=1).to_numpy()[samples]]
            types = [choose(name, table.columns, "fraction of") for name in step.training.means]
            fractions = table[types].to_numpy()[samples]
        means = np.column_stack(list(step.training.means.values()))
        return Scoring(
            clock, samples, fill=False, training=(means, fractions, np.array(step.training.sd)), fractions=table
        )

    def _fractions(self, clock: Clock, step: Standardise) -> pd.DataFrame | None:
        if not step.cell_types:
            return None
        if self.given is not None:
            return self.given.table
        if step.fractions is None:
            raise InputError(
                f"{clock.name} needs the fractions of {listing(step.cell_types, 12)}, and does not say how to "
                "estimate them. Give --fractions, or --sorted if these are sorted cells."
            )
        key = step.fractions.model_dump_json()
        if key not in self.estimated:
            try:
                estimate = deconvolve(self.cohort, **step.fractions.model_dump())
            except InputError as error:
                raise InputError(
                    f"{clock.name} needs cell fractions, which cannot be estimated. {error}\n"
                    "Give --fractions, or --sorted if these are sorted cells."
                ) from None
            self.estimated[key] = resolve_fractions(self.cohort, estimate)
            table = self.estimated[key].table
            if table.max(axis=1).median() > _PURE:
                note("Most samples are nearly all one cell type. If they are sorted cells, use --sorted.")
        return self.estimated[key].table


def fractions_used(jobs: list[tuple[int, Scoring]], shape: tuple[int, int]) -> tuple[list[str], Floats]:
    """The cell types of all the jobs, and the fractions (sample × clock × type) that each was standardised on.

    A job comes with its clock's place. A type that a clock did not use is NaN; if none used any, there is one, "none".
    """
    used = [(column, job.samples, job.fractions) for column, job in jobs if job.fractions is not None]
    types = list(dict.fromkeys(str(name) for *_, table in used for name in table)) or ["none"]
    values = np.full((*shape, len(types)), np.nan)
    for column, samples, table in used:
        values[samples, column] = table.reindex(columns=types).to_numpy(float)[samples]
    return types, values
