"""From a model and a group of samples to a factored design, or to the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from ctsdask.analysis.inputs.columns import as_levels, as_numbers
from ctsdask.analysis.inputs.samples import Selection
from ctsdask.analysis.regression.terms import Model
from ctsdask.kernels.least_squares import Design, dependent_columns, factor
from ctsdask.kernels.spline import natural_spline
from ctsdask.model.arrays import Floats, Positions
from ctsdask.model.errors import InputError
from ctsdask.model.names import counted, listing
from ctsdask.model.notes import note

T = TypeVar("T")

SPLINE_FROM = 100
"""Samples from which age is a spline, unless the user says otherwise."""

_LEAST_DF = 2
_FEW_DONORS = 20
_CODES = (-9, -99, -999, -9999, 999, 9999)
_INTERCEPT = "the intercept"


class NothingToFit(InputError):
    """Too few samples, or no variation in the phenotype. Among several groups, such a one is passed over."""


@dataclass(frozen=True)
class Columns:
    """A design matrix of full rank, with the tested columns last."""

    matrix: Floats
    names: list[str]
    """The term of each column."""
    tested: int
    samples: Positions
    """The sample of each row, among those of the sheet."""
    clusters: Positions | None

    def factored(self, sheet: pd.DataFrame) -> Design:
        every = len(self.samples) == len(sheet)
        return factor(self.matrix, self.tested, None if every else self.samples, self.clusters)


def for_each_group(selection: Selection, build: Callable[[Positions, str], T]) -> dict[str | None, T]:
    """``build(samples, prefix for its notes)`` for each group that has something to fit."""
    if selection.by is None:
        return {None: build(selection.chosen, "")}
    built: dict[str | None, T] = {}
    for label, samples in selection.groups.items():
        prefix = f"In {selection.by} = {label}: "
        try:
            built[label] = build(samples, prefix)
        except NothingToFit as error:
            failure = f"{prefix}{error}"
            note(f"{failure} This group is left out.")
        except InputError as error:
            raise InputError(f"{prefix}{error}") from None
    if not built:
        raise InputError(f"No group can be analysed. {failure}")
    return built


def design_columns(
    model: Model,
    sheet: pd.DataFrame,
    samples: Positions,
    fractions: pd.DataFrame | None = None,
    *,
    by_type: bool = False,
    prefix: str = "",
) -> Columns:
    """The design of ``model`` on those of ``samples`` that have all its values.

    ``fractions`` has the rows of ``sheet`` and sums to 1. With ``by_type``, the phenotype is tested within
    each cell type, as CellDMC does.
    """
    values = pd.DataFrame({name: _coded(model, sheet[name]) for name in model.required}, index=sheet.index)
    samples = _complete(values, fractions, samples, model, prefix)
    values = values.iloc[samples]
    terms = [(_INTERCEPT, np.ones((len(samples), 1)))]
    if fractions is not None:
        fractions = fractions.iloc[samples]
        terms += _fraction_terms(fractions, by_type, prefix)
    for name in model.covariates + ((model.age,) if model.age else ()):
        if values[name].nunique() == 1:
            note(f"{prefix}{name!r} is the same in all {counted(len(samples), 'sample')}, so it is dropped.")
        else:
            terms.append((name, _covariate_columns(model, values[name])))
    tested = []
    if model.phenotype is not None:
        x = values[model.phenotype].to_numpy(dtype=float)[:, None]
        if np.ptp(x) == 0:
            raise NothingToFit(f"{model.phenotype!r} is the same in all {counted(len(x), 'sample')} that can be used.")
        # Centring changes no effect: the fractions, which sum to 1, or the intercept take up the shift.
        x = x - x.mean()
        tested = [(model.phenotype, x)]
        if by_type and fractions is not None:
            tested = [(f"{name} × {model.phenotype}", x * f.to_numpy()[:, None]) for name, f in fractions.items()]

    matrix = np.hstack([columns for _, columns in terms + tested])
    names = [name for name, columns in terms + tested for _ in columns.T]
    _check(matrix, names, model, by_type)
    clusters = None if model.donor is None else donor_clusters(sheet[model.donor].iloc[samples], prefix)
    return Columns(matrix, names, len(tested), samples, clusters)


def _coded(model: Model, column: pd.Series) -> pd.Series:
    if column.name == model.phenotype and model.level is not None:
        return as_levels(column).map({model.baseline: 0.0, model.level: 1.0})
    return as_levels(column) if column.name in model.categorical else _without_codes(as_numbers(column))


def _without_codes(numbers: pd.Series) -> pd.Series:
    """A code for "not known", such as −999, would outweigh all the real values. One that is out of line is missing."""
    suspect = numbers.isin(_CODES)
    low, high = numbers[~suspect].min(), numbers[~suspect].max()
    apart = (numbers < 2 * low - high) | (numbers > 2 * high - low) | ((numbers < 0) & (low >= 0))
    coded = suspect & apart & (high > low)
    if coded.any():
        codes = " and ".join(f"{code:g}" for code in numbers[coded].unique())
        note(f"{numbers.name!r} is otherwise from {low:g} to {high:g}, so {codes} is taken to mean a missing value.")
    return numbers.mask(coded)


def _complete(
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


def _fraction_terms(fractions: pd.DataFrame, by_type: bool, prefix: str) -> list[tuple[str, Floats]]:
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
        if len(levels) > len(column) - _LEAST_DF - 1:  # said before a sample × sample matrix is built
            raise NothingToFit(
                f"{column.name!r} has {len(levels):,} levels in {counted(len(column), 'sample')}, which leaves "
                "nothing to fit. Drop it from --covariates."
            )
        return (codes[:, None] == np.arange(1, len(levels))).astype(float)
    x = column.to_numpy(dtype=float)
    if column.name == model.age and (model.age_model or ("spline" if len(x) >= SPLINE_FROM else "")) == "spline":
        return natural_spline(x)
    return (x - x.mean())[:, None]


def _check(matrix: Floats, names: list[str], model: Model, by_type: bool) -> None:
    remedy = "Drop a covariate" + (", merge cell types with --merge," if by_type else "")
    samples, columns = matrix.shape
    if samples < columns + _LEAST_DF:
        raise NothingToFit(
            f"{counted(samples, 'sample')} are too few for a model with {columns} columns "
            f"({listing(dict.fromkeys(names[1:]), 12)}); it needs {columns + _LEAST_DF}. {remedy} or add samples."
        )
    culprits = [name for name in dict.fromkeys(names[i] for i in dependent_columns(matrix)) if name != _INTERCEPT]
    if culprits:
        if model.age in culprits:
            remedy += " or leave age out with --age-model none,"
        raise InputError(
            f"{listing(culprits, 8)} are collinear in these {counted(samples, 'sample')}, so their effects cannot "
            f"be told apart. {remedy} or choose samples in which they vary separately."
        )


def donor_clusters(donors: pd.Series, prefix: str) -> Positions | None:
    """A sample whose donor is not known is taken to be a donor of its own."""
    codes, known = pd.factorize(as_levels(donors))
    codes[codes < 0] = len(known) + np.arange((codes < 0).sum())
    count = int(codes.max()) + 1
    if count == len(codes):
        return None
    if count < 3:
        raise NothingToFit(f"The samples come from {counted(count, 'donor')}, too few to estimate errors.")
    caution = " With so few donors, p-values tend to be too small." if count < _FEW_DONORS else ""
    note(
        f"{prefix}{counted(len(codes), 'sample')} come from {count:,} donors ({donors.name!r}), "
        f"so errors are cluster-robust.{caution}"
    )
    return codes
