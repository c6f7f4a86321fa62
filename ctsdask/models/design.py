"""From a model and a group of samples to a factored design, or to the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.samples import Selection
from ctsdask.kernels.least_squares import Factored, factor
from ctsdask.models.adjustments import (
    Adjustments,
    Term,
    add_batch,
    add_batches,
    add_sex,
    add_subtypes,
    add_within_levels,
    add_within_types,
)
from ctsdask.models.coding import (
    NothingToFit,
    coded,
    complete_samples,
    covariate_terms,
    donor_clusters,
    fraction_terms,
    survival_of,
)
from ctsdask.models.design_checks import INTERCEPT, check_estimable, check_events, check_testable
from ctsdask.models.follow_up import Survival
from ctsdask.models.meanings import names_batches
from ctsdask.models.terms import Model
from ctsdask.models.tested import Coding, tested_columns

T = TypeVar("T")


class Contrast(NamedTuple):
    """What one tested column stands for."""

    term: str
    cell_type: str | None = None

    def __str__(self) -> str:
        return self.term if self.cell_type is None else f"{self.cell_type} × {self.term}"


class Joint(NamedTuple):
    """Which of a design's effects are reported, and which of them make up the joint test."""

    tested: int
    parts: slice
    means: slice


@dataclass(frozen=True)
class Design:
    """A design matrix of full rank. Its last columns are those of the ``contrasts``."""

    matrix: Floats
    names: list[str]
    """The term of each column."""
    contrasts: tuple[Contrast, ...]
    samples: Positions
    """The sample of each row, among those of the sheet."""
    clusters: Positions | None = None
    """Of each row, where some samples are not independent."""
    mean_fractions: Floats | None = None
    """Of the tested cell types, in CellDMC."""
    added: dict[str, list[str]] = field(default_factory=dict)
    """Columns by their part: ``batches``, ``clusters``, ``sex``, ``within_types``, ``within_levels``, ``unmerged``."""
    coding: Coding | None = None
    """Of the phenotype, or of its interaction."""
    survival: Survival | None = None
    """In a Cox model. The one tested column then only stands for the outcome, and is not in the fit."""

    @classmethod
    def of(cls, terms: list[Term], tested: dict[Contrast, Floats], samples: Positions, **more: Any) -> "Design":
        terms = [*terms, *((str(contrast), column) for contrast, column in tested.items())]
        names = [name for name, columns in terms for _ in columns.T]
        return cls(np.hstack([columns for _, columns in terms]), names, tuple(tested), samples, **more)

    @property
    def tested(self) -> int:
        return len(self.contrasts)

    @property
    def effects(self) -> Floats:
        """effect × tested column: each of those alone, and then those that only the joint test needs.

        With several terms these are their comparisons, in each cell type. In CellDMC the last are the comparisons'
        means in a typical sample.
        """
        comparisons = np.ones((1, 1)) if self.coding is None else self.coding.comparisons
        effects: list[np.ndarray] = [np.eye(self.tested)]
        if len(comparisons) > 1:
            effects.append(np.kron(np.eye(self.tested // comparisons.shape[1]), comparisons))
        if self.mean_fractions is not None:
            effects.append(np.kron(self.mean_fractions, comparisons))
        return np.vstack(effects)

    @property
    def joint(self) -> "Joint":
        comparisons, count = 1 if self.coding is None else len(self.coding.comparisons), len(self.effects)
        last = count - (0 if self.mean_fractions is None else comparisons)
        return Joint(self.tested, slice(self.tested if comparisons > 1 else 0, last), slice(last, count))

    def places(self, width: int) -> Positions | None:
        """``samples``, or None if they are all the ``width`` that there are."""
        return None if len(self.samples) == width else self.samples

    def factored(self, width: int) -> Factored:
        return factor(self.matrix, self.tested, self.places(width))

    def adjusted_for(self, name: str, values: Floats) -> "Design":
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


def build_design(
    model: Model,
    sheet: pd.DataFrame,
    samples: Positions,
    fractions: pd.DataFrame | None = None,
    *,
    by_type: bool = False,
    unmerged: pd.DataFrame | None = None,
    prefix: str = "",
) -> Design:
    """The design of ``model`` on those of ``samples`` that have all its values.

    ``fractions`` has the rows of ``sheet`` and sums to 1. With ``by_type``, the phenotype is tested within
    each cell type, as CellDMC does. ``unmerged`` has the fractions that some of those are sums of.
    """
    values = pd.DataFrame({name: coded(model, sheet[name]) for name in model.required}, index=sheet.index)
    samples = complete_samples(values, fractions, samples, model, prefix)
    values = values.iloc[samples]
    terms = [(INTERCEPT, np.ones((len(samples), 1)))]
    if fractions is not None:
        fractions = fractions.iloc[samples]
        terms += fraction_terms(fractions, by_type, prefix)
    covariates = covariate_terms(model, values, prefix)
    terms += covariates
    if model.tested is None:
        check_estimable(Design.of(terms, {}, samples), model, by_type)
        return Design.of(terms, {}, samples)
    survival = None if model.follow_up is None else survival_of(model.follow_up, values)
    if survival is not None:
        values = values.assign(**{model.tested.name: survival.log_rank_scores})
    types = fractions if by_type else None
    whole, modifier, main_effects = tested_columns(model, values, types, prefix)
    terms += main_effects
    weights = {None: 1.0} if types is None else {str(name): f.to_numpy() for name, f in types.items()}
    tested = {
        Contrast(term, name): (x * weight)[:, None]
        for name, weight in weights.items()
        for term, x in zip(whole.terms, whole.columns.T, strict=True)
    }
    finished = partial(Design.of, tested=tested, samples=samples, coding=whole, survival=survival)
    columns = finished(terms)
    check_estimable(columns, model, by_type)
    if model.classic and not model.batches:
        return check_events(columns)

    design, sheet = Adjustments(terms, columns.matrix[:, -len(tested) :]), sheet.iloc[samples]
    if model.classic:
        for name in model.batches:
            add_batch(design, as_levels(sheet[name]), model.tested.name)
        return check_events(finished(design.terms, added=design.added))
    donors = None if model.donor is None else donor_clusters(sheet[model.donor], prefix)
    cohorts = None if model.cohort is None else sheet[model.cohort]
    of_interest = pd.DataFrame(whole.columns, sheet.index)
    clusters = add_batches(design, sheet[list(model.batches)], model.tested.name, of_interest, cohorts, donors, prefix)
    panels = [] if fractions is None else [fractions.to_numpy()]
    if unmerged is not None and add_subtypes(design, unmerged.iloc[samples], prefix):
        panels.append(unmerged.to_numpy()[samples])
    of_people = [(name, x) for name, x in covariates if not _is_technical(name, model)]
    if model.sex is not None:
        of_people += add_sex(design, sheet[model.sex], model.tested.name, prefix)
    if by_type:
        add_within_types(design, of_people, model.age, panels, prefix)
    if model.interaction is not None and modifier is not None:
        others = [(name, x[:, :1] if name == model.age else x) for name, x in of_people]
        shares = panels[0] if panels and not by_type else None
        add_within_levels(design, (model.interaction.name, modifier.columns), others, shares, donors, prefix)
    means = panels[0].mean(axis=0) if by_type else None
    final = finished(design.terms, clusters=clusters, mean_fractions=means, added=design.added)
    check_testable(final, replace(columns, clusters=donors), model, prefix)
    return check_events(final)


def _is_technical(name: str, model: Model) -> bool:
    return name in (*model.batches, model.donor, model.cohort) or names_batches(name)
