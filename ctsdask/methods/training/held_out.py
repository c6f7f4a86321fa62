"""Trying clocks in a cohort that they were not trained on."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.errors import InputError, within
from ctsdask.core.names import listing
from ctsdask.core.notes import note
from ctsdask.core.options import Where
from ctsdask.inputs.donors import donor_column
from ctsdask.inputs.fingerprints import cohort_inputs
from ctsdask.inputs.people import people_by_member
from ctsdask.inputs.samples import select
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import cohort_column
from ctsdask.methods.cell_types.analyses import Merge, deconvolve
from ctsdask.methods.cell_types.fractions import Fractions, FractionsLike
from ctsdask.methods.clocks.ages import predicted
from ctsdask.methods.clocks.analyses import predict
from ctsdask.methods.training.accuracy import Truth
from ctsdask.methods.training.cohorts import as_one, joint_fractions
from ctsdask.methods.training.splitting import people_of
from ctsdask.methods.training.target import Target
from ctsdask.methods.training.training_set import group_labels
from ctsdask.models.design import build_design
from ctsdask.models.terms import specify

_LEAST_SAMPLES = 10


class HeldOutCohort:
    """A cohort that chooses λ or validates clocks. Its faults are found before any clock is trained."""

    def __init__(self, label: str, members: list[xr.Dataset], where: Where, target: Target, trained_on: xr.Dataset):
        self.label, self.members, self.where, self.target = label, members, where, target
        with within(self.label):
            self.cohort = as_one(members)
            self.selection = select(self.cohort, where)
            self.values = target.read(self.selection.sheet.iloc[self.selection.chosen])
            _check_apart(self.cohort.isel(sample=self.selection.chosen), trained_on)
        self.complete(self.values[None])

    def fractions(
        self, trained: Fractions, source: FractionsLike, merge: Merge, instead: FractionsLike | None = None
    ) -> Fractions:
        """This cohort's fractions, estimated as ``trained`` were, or else found by the same ``source``."""
        with within(self.label):
            if instead is None and trained.recipe is not None:
                source = deconvolve(self.cohort, **trained.recipe)
            try:
                found = joint_fractions(self.cohort, self.members, source if instead is None else instead, merge)
            except InputError as error:
                raise InputError(f"Its cell fractions are needed too. {error}") from None
            if set(found.table) != set(trained.table):
                raise InputError(
                    f"The fractions are of {listing(found.table, 12)}, but those in training of "
                    f"{listing(trained.table, 12)}. Estimate both with one reference."
                )
            sheet, chosen = self.selection.sheet, self.selection.chosen
            # For its errors: fractions that cannot be adjusted for should not be found out after the training.
            build_design(specify(sheet[[]], None), sheet, chosen, found.table)
            return found

    def predictions(self, clocks: list[Clock], fractions: Fractions | None, **options: Any) -> Floats:
        """Its DNAm ages or scores, clock × sample."""
        with within(self.label):
            table = None if fractions is None else fractions.table
            scored = predict(self.cohort, clocks=clocks, fractions=table, where=self.where, **options)
            return predicted(scored).values.T

    def complete(self, predictions: Floats) -> Mask:
        """The samples that have the target and all the predictions."""
        known = np.isfinite(self.values) & np.isfinite(predictions).all(axis=0)
        if known.sum() < _LEAST_SAMPLES or not np.ptp(self.values[known]):
            raise InputError(
                f"In {self.label}, {known.sum():,} of {len(known):,} samples have a value of {self.target} and can be "
                f"scored. Testing a clock takes {_LEAST_SAMPLES}, whose values differ; use another cohort."
            )
        return known

    def truth(self, guess: float) -> Truth:
        """A score is judged within each of the cohorts that this one was combined from."""
        sheet = self.selection.sheet.iloc[self.selection.chosen]
        groups = pd.factorize(group_labels(sheet, [] if self.target.is_age else [cohort_column(sheet)]))[0]
        people = pd.factorize(people_of(sheet, None if self.target.is_age else donor_column(sheet, None)))[0]
        return Truth(self.target, self.values, np.full(len(sheet), guess), groups, people)

    def inputs(self, fractions: list[Fractions | None], covariates: list[str]) -> dict[str, Any]:
        """The fingerprints of what was used of this cohort, for provenance."""
        columns = [self.target.column, "cohort", "tissue", *self.selection.columns, *covariates]
        chosen = cohort_inputs(self.cohort, self.selection.sheet.iloc[self.selection.chosen], columns)
        return chosen | {"fractions": [each.fingerprint for each in fractions if each]}


def _check_apart(cohort: xr.Dataset, training: xr.Dataset) -> None:
    pairs = [(one, other) for one, _ in people_by_member(cohort) for other, _ in people_by_member(training)]
    if same := [name for one, other in pairs for name in one.also_in(other)]:
        raise InputError(f"It has training samples ({listing(same)}), which would flatter the clock. Use others.")
    if alike := sorted({name for one, other in pairs for name in one.ages.keys() & other.ages.keys()}):
        note(f"{listing(alike)} are ids of training samples too. If they are the same people, errors are too low.")
