"""From a model and a group of samples to a factored design, or to the reason why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.samples import Selection
from ctsdask.kernels.least_squares import Factored, dependent_columns, factor
from ctsdask.kernels.sandwich import prepare
from ctsdask.models.adjustments import (
    Adjustments,
    Term,
    add_batch,
    add_batches,
    add_subtypes,
    add_within_types,
    confounded,
)
from ctsdask.models.coding import (
    LEAST_DF,
    NothingToFit,
    coded,
    complete_samples,
    covariate_terms,
    donor_clusters,
    fraction_terms,
)
from ctsdask.models.meanings import names_batches
from ctsdask.models.terms import Model

T = TypeVar("T")

_INTERCEPT = "the intercept"


class Contrast(NamedTuple):
    """What one tested column stands for."""

    term: str
    cell_type: str | None = None

    def __str__(self) -> str:
        return self.term if self.cell_type is None else f"{self.cell_type} × {self.term}"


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
    """Columns that are ``batches``, make ``clusters`` or act ``within_types``, and the ``unmerged`` types."""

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
        """effect × tested column: each of those alone, and in CellDMC then their mean in a typical sample."""
        alone = np.eye(self.tested)
        return alone if self.mean_fractions is None else np.vstack([alone, self.mean_fractions])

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
    terms = [(_INTERCEPT, np.ones((len(samples), 1)))]
    if fractions is not None:
        fractions = fractions.iloc[samples]
        terms += fraction_terms(fractions, by_type, prefix)
    covariates = covariate_terms(model, values, prefix)
    terms += covariates
    tested: dict[Contrast, Floats] = {}
    if model.phenotype is not None:
        x = values[model.phenotype].to_numpy(dtype=float)[:, None]
        if np.ptp(x) == 0:
            raise NothingToFit(f"{model.phenotype!r} is the same in all {counted(len(x), 'sample')} that can be used.")
        # Centring changes no effect: the fractions, which sum to 1, or the intercept take up the shift.
        x = x - x.mean()
        tested = {Contrast(model.phenotype): x}
        if by_type and fractions is not None:
            tested = {Contrast(model.phenotype, name): x * f.to_numpy()[:, None] for name, f in fractions.items()}

    columns = Design.of(terms, tested, samples)
    _check(columns.matrix, columns.names, model, by_type)
    if model.classic and not model.batches:
        return columns

    design, sheet = Adjustments(terms, columns.matrix[:, -len(tested) :]), sheet.iloc[samples]
    if model.classic:
        for name in model.batches:
            add_batch(design, as_levels(sheet[name]), str(model.phenotype))
        return Design.of(design.terms, tested, samples, added=design.added)
    donors = None if model.donor is None else donor_clusters(sheet[model.donor], prefix)
    cohorts = None if model.cohort is None else sheet[model.cohort]
    phenotype = values[model.phenotype].astype(float)
    clusters = add_batches(design, sheet[list(model.batches)], phenotype, cohorts, donors, prefix)
    panels = [] if fractions is None else [fractions.to_numpy()]
    if unmerged is not None and add_subtypes(design, unmerged.iloc[samples], prefix):
        panels.append(unmerged.to_numpy()[samples])
    if by_type:
        of_people = [(name, x) for name, x in covariates if not _is_technical(name, model)]
        add_within_types(design, of_people, model.age, panels, prefix)
    means = panels[0].mean(axis=0) if by_type else None
    whole = Design.of(design.terms, tested, samples, clusters=clusters, mean_fractions=means, added=design.added)
    _check_testable(whole, replace(columns, clusters=donors), model, prefix)
    return whole


def _check_testable(design: Design, plain: Design, model: Model, prefix: str) -> None:
    """An effect that one sample or cluster decides has no test. ``plain`` is the design before batches came in."""

    def untestable(each: Design) -> Mask:
        return np.isnan(prepare(each.matrix, np.eye(each.tested), each.clusters).seen)

    lost, why = (
        untestable(design),
        f"rests on one {'donor' if model.donor else 'sample'}, whose own noise nothing shows",
    )
    if lost.all():
        technical = design.added.get("clusters", []) + design.added.get("batches", [])
        if technical and not untestable(plain).all():
            raise InputError(confounded(str(model.phenotype), technical[0]))
        remedy = "merge cell types with --merge" if design.tested > 1 else "drop a covariate"
        raise NothingToFit(f"The effect of {model.phenotype!r} {why}. Add samples, or {remedy}.")
    if lost.any():
        names = [contrast for contrast, gone in zip(design.contrasts, lost, strict=True) if gone]
        note(f"{prefix}There is no test of {listing(names)}, which {why}. Merge that type into another.")


def _is_technical(name: str, model: Model) -> bool:
    return name in (*model.batches, model.donor, model.cohort) or names_batches(name)


def _check(matrix: Floats, names: list[str], model: Model, by_type: bool) -> None:
    remedy = "Drop a covariate" + (", merge cell types with --merge," if by_type else "")
    samples, columns = matrix.shape
    if samples < columns + LEAST_DF:
        raise NothingToFit(
            f"{counted(samples, 'sample')} are too few for a model with {columns} columns "
            f"({listing(dict.fromkeys(names[1:]), 12)}); it needs {columns + LEAST_DF}. {remedy} or add samples."
        )
    dependent = [names[column] for column in dependent_columns(matrix)]
    culprits = [name for name in dict.fromkeys(dependent) if name != _INTERCEPT]
    if culprits:
        if model.phenotype and dependent[-1].endswith(model.phenotype):
            for batch in filter(names_batches, culprits[:-1]):
                raise InputError(f"{confounded(model.phenotype, batch)} Take it out of --covariates too.")
        if model.age in culprits:
            remedy += " or leave age out with --age-model none,"
        raise InputError(
            f"{listing(culprits, 8)} are collinear in these {counted(samples, 'sample')}, so their effects cannot "
            f"be told apart. {remedy} or choose samples in which they vary separately."
        )
