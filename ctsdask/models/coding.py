"""From the columns of a sample sheet to those of a design."""

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.inputs.donors import donor_ids, group_codes, names_donors
from ctsdask.kernels.spline import natural_spline
from ctsdask.models.adjustments import Term
from ctsdask.models.follow_up import FollowUp, Survival
from ctsdask.models.terms import Model

SPLINE_FROM = 100
"""Samples from which age is a spline, unless the user says otherwise."""

LEAST_DF = 2
LEAST_EVENTS = 5
_CODES = (-9, -99, -999, -9999, 999, 9999)


class NothingToFit(InputError):
    """Too few samples, or no variation in the phenotype. Among several groups, such a one is passed over."""


def covariate_terms(model: Model, values: pd.DataFrame, prefix: str) -> list[Term]:
    """Those that vary; and beside a term for each person, those that vary within people."""
    terms = []
    for name in model.covariates + ((model.age,) if model.age else ()):
        if values[name].nunique() == 1:
            note(f"{prefix}{name!r} is the same in all {counted(len(values), 'sample')}, so it is dropped.")
        elif people := absorbed_by_people(model, values, name):
            note(f"{prefix}{name!r} does not vary within a {people!r}, which is in the model, so it is dropped.")
        else:
            terms.append((name, _covariate_columns(model, values[name])))
    return terms


def absorbed_by_people(model: Model, values: pd.DataFrame, name: str) -> str | None:
    """The covariate that gives each person a term, if there is one and ``name`` does not vary within people."""
    levelled = model.categorical & set(model.covariates)
    people = next((each for each in sorted(levelled) if each == model.donor or names_donors(each)), None)
    return people if people not in (None, name) and values.groupby(people)[name].nunique().max() == 1 else None


def coded(model: Model, column: pd.Series) -> pd.Series:
    """As levels, or as numbers. An event is 1 or 0."""
    if model.follow_up and column.name == model.phenotype:
        levels = as_levels(column)
        return (levels != model.follow_up.censored).astype(float).where(levels.notna())
    if column.name in model.categorical or (column.name == model.phenotype and model.baseline is not None):
        return as_levels(column)
    return without_codes(as_numbers(column))


def survival_of(follow_up: FollowUp, values: pd.DataFrame) -> Survival:
    times, events = values[follow_up.time], values[follow_up.event].to_numpy() > 0
    if len(early := times.index[times < 0]):
        raise InputError(
            f"{follow_up.time!r} is negative in {counted(len(early), 'sample')} ({listing(early, 3)}). Leave out those "
            f'whose event came before the sample was taken: --where "{follow_up.time}>=0"'
        )
    if events.sum() < LEAST_EVENTS:
        raise NothingToFit(
            f"{follow_up.event!r} has {counted(int(events.sum()), 'event')} in the {counted(len(events), 'sample')} "
            f"that can be used, and a Cox model needs {LEAST_EVENTS} or more."
        )
    return Survival.of(times.to_numpy(), events)


def without_codes(numbers: pd.Series) -> pd.Series:
    """A code for "not known", such as −999, would outweigh all the real values. One that is out of line is missing."""
    suspect = numbers.isin(_CODES)
    low, high = numbers[~suspect].min(), numbers[~suspect].max()
    apart = (numbers < 2 * low - high) | (numbers > 2 * high - low) | ((numbers < 0) & (low >= 0))
    is_code = suspect & apart & (high > low)
    if is_code.any():
        codes = " and ".join(f"{code:g}" for code in numbers[is_code].unique())
        note(f"{numbers.name!r} is otherwise from {low:g} to {high:g}, so {codes} is taken to mean a missing value.")
    return numbers.mask(is_code)


def complete_samples(
    values: pd.DataFrame, fractions: pd.DataFrame | None, samples: Positions, model: Model, prefix: str
) -> Positions:
    lacking = {repr(name): column.isna().to_numpy()[samples] for name, column in values.items()}
    if fractions is not None:
        lacking["fractions"] = fractions.isna().any(axis=1).to_numpy()[samples]
    lacking = {name: mask for name, mask in lacking.items() if mask.any()}
    if not lacking:
        return samples
    kept = samples[~np.any(list(lacking.values()), axis=0)]
    why = ", ".join(f"{mask.sum():,} without {name}" for name, mask in lacking.items())
    if repr(model.age) in lacking and model.phenotype is not None and len(kept) < len(samples) / 2:
        why += " (--age-model none leaves age out of the model)"
    if not kept.size:
        raise NothingToFit(f"None of the {counted(len(samples), 'sample')} can be used: {why}.")
    note(f"{prefix}Left out {len(samples) - len(kept):,} of {counted(len(samples), 'sample')}: {why}.")
    return kept


def fraction_terms(fractions: pd.DataFrame, by_type: bool, prefix: str) -> list[tuple[str, Floats]]:
    """All types but the commonest: with the intercept they span the same space as all of them without it."""
    values = fractions.to_numpy()
    means = dict(zip(fractions.columns, values.mean(axis=0), strict=True))
    constant = list(fractions.columns[np.ptp(values, axis=0) < 1e-9])
    if by_type and constant and len(fractions) > 1:
        name = min(constant, key=means.__getitem__)
        other = min((each for each in means if each != name), key=means.__getitem__)
        raise InputError(
            f"{name!r} is {means[name]:.3g} in all {counted(len(fractions), 'sample')}, so its effect "
            f"cannot be estimated.\nMerge it into another type: --merge {other}={other}+{name}"
        )
    if constant:
        note(f"{prefix}The fraction of {listing(constant)} is the same in all samples, so it is dropped.")
    commonest = max((name for name in means if name not in constant), key=means.__getitem__, default=None)
    terms = zip(means, (values - values.mean(axis=0)).T[..., None], strict=True)
    return [(name, column) for name, column in terms if name not in (commonest, *constant)]


def _covariate_columns(model: Model, column: pd.Series) -> Floats:
    if column.name in model.categorical:
        codes, levels = pd.factorize(column, sort=True)
        if len(levels) > len(column) - LEAST_DF - 1:  # said before a sample × sample matrix is built
            raise NothingToFit(
                f"{column.name!r} has {len(levels):,} levels in {counted(len(column), 'sample')}, which leaves "
                "nothing to fit. Drop it from --covariates."
            )
        return (codes[:, None] == np.arange(1, len(levels))).astype(float)
    x = column.to_numpy(dtype=float)
    if column.name == model.age and (model.age_model or ("spline" if len(x) >= SPLINE_FROM else "")) == "spline":
        return natural_spline(x)
    return (x - x.mean())[:, None]


def donor_clusters(donors: pd.Series, prefix: str) -> Positions | None:
    """A sample whose donor is not known is taken to be a donor of its own."""
    codes = group_codes(donor_ids(donors))
    count = int(codes.max()) + 1
    if count == len(codes):
        return None
    if count < 3:
        raise NothingToFit(
            f"By {donors.name!r}, the samples come from {counted(count, 'donor')}, too few for standard errors. "
            "If that column does not say whose they are, add --donor none."
        )
    note(f"{prefix}The tests allow for {counted(len(codes), 'sample')} being of {count:,} donors ({donors.name!r}).")
    return codes
