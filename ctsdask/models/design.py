"""From a model and a group of samples to a factored design, or to the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.inputs.donors import donor_ids, group_codes, names_donors
from ctsdask.inputs.samples import Selection
from ctsdask.kernels.least_squares import Design, dependent_columns, factor
from ctsdask.kernels.spline import natural_spline
from ctsdask.models.adjustments import (
    Adjustments,
    Term,
    add_batch,
    add_batches,
    add_subtypes,
    add_within_types,
    confounded,
)
from ctsdask.models.meanings import names_batches
from ctsdask.models.terms import Model

T = TypeVar("T")

SPLINE_FROM = 100
"""Samples from which age is a spline, unless the user says otherwise."""

_LEAST_DF = 2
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
    clusters: Positions | None = None
    """Of each row, where some samples are not independent."""
    mean_fractions: Floats | None = None
    """Of the tested cell types, in CellDMC."""
    added: dict[str, list[str]] = field(default_factory=dict)
    """Columns that are ``batches``, make ``clusters`` or act ``within_types``, and the ``unmerged`` types."""

    @classmethod
    def of(cls, terms: list[Term], tested: list[Term], samples: Positions, **more: Any) -> "Columns":
        names = [name for name, columns in terms + tested for _ in columns.T]
        return cls(np.hstack([columns for _, columns in terms + tested]), names, len(tested), samples, **more)

    @property
    def effects(self) -> Floats:
        """effect × tested column: each of those alone, and in CellDMC then their mean in a typical sample."""
        alone = np.eye(self.tested)
        return alone if self.mean_fractions is None else np.vstack([alone, self.mean_fractions])

    def places(self, width: int) -> Positions | None:
        """``samples``, or None if they are all the ``width`` that there are."""
        return None if len(self.samples) == width else self.samples

    def factored(self, width: int) -> Design:
        return factor(self.matrix, self.tested, self.places(width))

    def adjusted_for(self, name: str, values: Floats) -> "Columns":
        """With what ``values`` (row × column) add to the columns that are not tested."""
        first = len(self.names) - self.tested
        grown = Adjustments([("", self.matrix[:, :first])], self.matrix[:, first:])
        if not grown.add(name, values):
            raise NothingToFit(
                f"The model of an intrinsic clock needs {name}, and these {counted(len(values), 'sample')} are too few "
                "for that, or the phenotype is one of them. Use a semi-intrinsic clock."
            )
        matrix = np.hstack([*(columns for _, columns in grown.terms), grown.tested])
        names = [*self.names[:first], *[name] * (matrix.shape[1] - len(self.names)), *self.names[first:]]
        return replace(self, matrix=matrix, names=names)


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
    unmerged: pd.DataFrame | None = None,
    prefix: str = "",
) -> Columns:
    """The design of ``model`` on those of ``samples`` that have all its values.

    ``fractions`` has the rows of ``sheet`` and sums to 1. With ``by_type``, the phenotype is tested within
    each cell type, as CellDMC does. ``unmerged`` has the fractions that some of those are sums of.
    """
    values = pd.DataFrame({name: _coded(model, sheet[name]) for name in model.required}, index=sheet.index)
    samples = _complete(values, fractions, samples, model, prefix)
    values = values.iloc[samples]
    terms = [(_INTERCEPT, np.ones((len(samples), 1)))]
    if fractions is not None:
        fractions = fractions.iloc[samples]
        terms += _fraction_terms(fractions, by_type, prefix)
    covariates = _covariate_terms(model, values, prefix)
    terms += covariates
    tested: list[Term] = []
    if model.phenotype is not None:
        x = values[model.phenotype].to_numpy(dtype=float)[:, None]
        if np.ptp(x) == 0:
            raise NothingToFit(f"{model.phenotype!r} is the same in all {counted(len(x), 'sample')} that can be used.")
        # Centring changes no effect: the fractions, which sum to 1, or the intercept take up the shift.
        x = x - x.mean()
        tested = [(model.phenotype, x)]
        if by_type and fractions is not None:
            tested = [(f"{name} × {model.phenotype}", x * f.to_numpy()[:, None]) for name, f in fractions.items()]

    columns = Columns.of(terms, tested, samples)
    _check(columns.matrix, columns.names, model, by_type)
    if model.classic and not model.batches:
        return columns

    design, sheet = Adjustments(terms, columns.matrix[:, -len(tested) :]), sheet.iloc[samples]
    if model.classic:
        for name in model.batches:
            add_batch(design, as_levels(sheet[name]), str(model.phenotype))
        return Columns.of(design.terms, tested, samples, added=design.added)
    donors = None if model.donor is None else donor_clusters(sheet[model.donor], prefix)
    cohorts = None if model.cohort is None else sheet[model.cohort]
    phenotype = values[model.phenotype].astype(float)
    clusters = add_batches(design, sheet[list(model.batches)], phenotype, cohorts, donors, prefix)
    panels = [] if fractions is None else [fractions.to_numpy()]
    if unmerged is not None:
        panels += [unmerged.to_numpy()[samples]] * add_subtypes(design, unmerged.iloc[samples], prefix)
    if by_type:
        of_people = [(name, x) for name, x in covariates if not _is_technical(name, model)]
        add_within_types(design, of_people, model.age, panels, prefix)
    means = panels[0].mean(axis=0) if by_type else None
    return Columns.of(design.terms, tested, samples, clusters=clusters, mean_fractions=means, added=design.added)


def _is_technical(name: str, model: Model) -> bool:
    return name in (*model.batches, model.donor, model.cohort) or names_batches(name)


def _covariate_terms(model: Model, values: pd.DataFrame, prefix: str) -> list[Term]:
    """Those that vary; and beside a term for each person, those that vary within people."""
    people = next(
        (name for name in model.categorical & set(model.covariates) if name == model.donor or names_donors(name)), None
    )
    terms = []
    for name in model.covariates + ((model.age,) if model.age else ()):
        if values[name].nunique() == 1:
            note(f"{prefix}{name!r} is the same in all {counted(len(values), 'sample')}, so it is dropped.")
        elif people not in (None, name) and values.groupby(people)[name].nunique().max() == 1:
            note(f"{prefix}{name!r} does not vary within a {people!r}, which is in the model, so it is dropped.")
        else:
            terms.append((name, _covariate_columns(model, values[name])))
    return terms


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
        if model.phenotype and names[dependent_columns(matrix)[-1]].endswith(model.phenotype):
            for batch in filter(names_batches, culprits[:-1]):
                raise InputError(f"{confounded(model.phenotype, batch)} Take it out of --covariates too.")
        if model.age in culprits:
            remedy += " or leave age out with --age-model none,"
        raise InputError(
            f"{listing(culprits, 8)} are collinear in these {counted(samples, 'sample')}, so their effects cannot "
            f"be told apart. {remedy} or choose samples in which they vary separately."
        )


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
