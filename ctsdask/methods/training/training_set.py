"""The samples that a clock learns from, and the two designs: one to choose CpGs, one to adjust its inputs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, counted
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.inputs.samples import Selection
from ctsdask.kinds.cohort import STORED_COHORT, cohort_column, find_column
from ctsdask.methods.clocks.intrinsic import LEAST_SAMPLES
from ctsdask.models.design import Design, build_design
from ctsdask.models.terms import Model, specify


@dataclass(frozen=True)
class TrainingSet:
    model: Model
    samples: Positions
    ages: Floats
    tests: Design | None
    """Of CellDMC or the EWAS; None where all CpGs are used."""
    inputs: Design
    """What is regressed out of β; an intercept alone for a semi-intrinsic clock."""
    adjusted: list[str]
    """The covariates among ``inputs``."""

    @property
    def columns(self) -> list[str]:
        """The sheet's columns whose change, or arrival, would change the clock."""
        return [*self.model.columns, "cohort", STORED_COHORT, "tissue"]


def prepare(
    selection: Selection,
    fractions: pd.DataFrame | None,
    features: str,
    intrinsic: bool,
    covariates: Names,
    categorical: Names,
    donor: str | None,
) -> TrainingSet:
    sheet, samples = selection.sheet, selection.chosen
    if find_column(sheet, "age") is None:
        raise InputError("Training needs each sample's age, and the sample sheet has no column 'age'. Add one.")
    if features == "all" and not intrinsic and (as_list(covariates) or fractions is not None):
        note("A semi-intrinsic clock on all CpGs takes β as it is, so covariates and fractions play no part.")
        covariates, categorical, fractions = None, None, None
    named = sheet if features != "all" else sheet.drop(columns=["cohort", STORED_COHORT], errors="ignore")
    covariates, categorical = ([n for n in as_list(ns) if n.casefold() != "cohort"] for ns in (covariates, categorical))
    model = specify(named.iloc[samples], "age", covariates=covariates, categorical=categorical, donor=donor)
    if model.level is not None:
        raise InputError(f"{model.phenotype!r} must hold numbers, not labels such as {model.level!r}. Correct it.")

    columns = build_design(model, sheet, samples, fractions, by_type=features == "dmct")
    samples = columns.samples
    if len(samples) < LEAST_SAMPLES:
        raise InputError(f"{counted(len(samples), 'sample')} are too few to train on; it takes {LEAST_SAMPLES}.")
    # An effect of disease that is regressed out of the inputs could never be found with the clock. So covariates
    # go there only where they have no test to adjust.
    adjusted = list(model.covariates) if intrinsic and features == "all" else []
    inputs = Design(np.ones((len(samples), 1)), ["the intercept"], (), samples)
    if intrinsic:
        grouped = sheet.assign(cohort=_groups(sheet))
        levels = sorted(model.categorical.intersection(adjusted))
        own = specify(
            grouped.iloc[samples], None, covariates=adjusted, categorical=levels, age_model="none", donor="none"
        )
        inputs = build_design(own, grouped, samples, fractions)
    ages = as_numbers(sheet[model.phenotype]).to_numpy()[samples]
    return TrainingSet(model, samples, ages, None if features == "all" else columns, inputs, adjusted)


def _groups(sheet: pd.DataFrame) -> pd.Series:
    """Cohorts and tissues are never standardised together."""
    labels = pd.Series("in", index=sheet.index)
    for name in filter(None, [cohort_column(sheet), find_column(sheet, "tissue")]):
        labels += " " + as_levels(sheet[name]).fillna("unknown")
    return labels
