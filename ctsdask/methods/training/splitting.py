"""Folds that each span the target's values, and that never part one person's samples."""

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.donors import donor_ids
from ctsdask.kinds.cohort import choose_column

MOST_FOLDS = 30  # each has its own scaling of every CpG in memory
LEAST_TRAINING = 5


def people_of(sheet: pd.DataFrame, donor: str | None) -> pd.Series:
    """A label for each sample's person. One whose donor is not known is a person of its own."""
    people = "sample " + sheet.index.to_series().astype(str)
    if donor is None:
        return people
    ids = donor_ids(sheet[donor])
    return ("donor " + ids.astype(str)).where(ids.notna(), people)


def assign_folds(sheet: pd.DataFrame, target: Floats, folds: int | str, donor: str | None, seed: int) -> Positions:
    """The fold of each row of ``sheet``, from 0. ``folds`` is their number, or a column that names them."""
    people = people_of(sheet, donor)
    if isinstance(folds, str):
        fold = _given(sheet[choose_column(sheet, folds)], people)
    else:
        if not 2 <= folds <= MOST_FOLDS:
            raise InputError(f"--folds must be from 2 to {MOST_FOLDS}, not {folds}.")
        if people.nunique() < folds:
            unit = "sample" if donor is None else "donor"
            raise InputError(f"{counted(people.nunique(), unit)} cannot fill {folds} folds. Give fewer --folds.")
        if donor is not None:
            note(f"The samples of each {donor!r} are kept in one fold.")
        fold = stratified(people.to_numpy(dtype=object), target, folds, seed)
    if len(fold) - np.bincount(fold).max() < LEAST_TRAINING:
        raise InputError(f"One fold leaves fewer than {LEAST_TRAINING} samples to train on. Use more even --folds.")
    return fold


def stratified(people: np.ndarray, target: Floats, folds: int, seed: int) -> Positions:
    """Each run of ``folds`` people, by ``target``, is dealt at random, one to a fold. The samples' order is ignored."""
    ranked = pd.Series(target).groupby(people).mean().round(9).sort_values(kind="stable").index
    runs = np.tile(np.arange(folds), (-(-len(ranked) // folds), 1))
    return np.random.default_rng(seed).permuted(runs, axis=1).ravel()[ranked.get_indexer(people)]


def _given(column: pd.Series, people: pd.Series) -> Positions:
    fold, names = pd.factorize(as_levels(column), sort=True)
    if (fold < 0).any():
        raise InputError(f"{listing(column.index[fold < 0])} have no {column.name!r}, and so no fold. Give each one.")
    if not 2 <= len(names) <= MOST_FOLDS:
        raise InputError(f"{column.name!r} has {counted(len(names), 'value')}; folds need from 2 to {MOST_FOLDS}.")
    spread = pd.Series(fold).groupby(people.to_numpy()).nunique()
    if spread.max() > 1:
        raise InputError(
            f"{column.name!r} puts {spread.idxmax()} in several folds, which would flatter the error. "
            "Keep each donor in one, or give --folds a number."
        )
    return fold
