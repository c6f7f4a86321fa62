"""Why a design cannot be fitted or tested, said with its remedy."""

from typing import TYPE_CHECKING

import numpy as np

from ctsdask.core.arrays import Mask
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.kernels.least_squares import dependent_columns
from ctsdask.kernels.sandwich import prepare
from ctsdask.models.adjustments import confounded
from ctsdask.models.coding import LEAST_DF, NothingToFit
from ctsdask.models.meanings import names_batches
from ctsdask.models.terms import Model

if TYPE_CHECKING:
    from ctsdask.models.design import Design

INTERCEPT = "the intercept"


def check_estimable(design: "Design", model: Model, by_type: bool) -> None:
    matrix, names = design.matrix, design.names
    remedy = "Drop a covariate" + (", merge cell types with --merge," if by_type else "")
    samples, columns = matrix.shape
    if samples < columns + LEAST_DF:
        raise NothingToFit(
            f"{counted(samples, 'sample')} are too few for a model with {columns} columns "
            f"({listing(dict.fromkeys(names[1:]), 12)}); it needs {columns + LEAST_DF}. {remedy} or add samples."
        )
    dependent = [names[column] for column in dependent_columns(matrix)]
    culprits = [name for name in dict.fromkeys(dependent) if name != INTERCEPT]
    if culprits:
        if model.phenotype and dependent[-1] in map(str, design.contrasts):
            for batch in filter(names_batches, culprits[:-1]):
                raise InputError(f"{confounded(model.phenotype, batch)} Take it out of --covariates too.")
        if model.age in culprits:
            remedy += " or leave age out with --age-model none,"
        raise InputError(
            f"{listing(culprits, 8)} are collinear in these {counted(samples, 'sample')}, so their effects cannot "
            f"be told apart. {remedy} or choose samples in which they vary separately."
        )


def check_testable(design: "Design", plain: "Design", model: Model, prefix: str) -> None:
    """An effect that one sample or cluster decides has no test. ``plain`` is the design before batches came in."""

    def untestable(each: "Design") -> Mask:
        return np.isnan(prepare(each.matrix, np.eye(each.tested), each.clusters).seen)

    lost, why = (
        untestable(design),
        f"rests on one {'donor' if model.donor else 'sample'}, whose own noise nothing shows",
    )
    if lost.all():
        technical = design.added.get("clusters", []) + design.added.get("batches", [])
        if technical and not untestable(plain).all():
            raise InputError(confounded(str(model.phenotype), technical[0]))
        if "sex" in design.added and not untestable(plain).all():
            raise NothingToFit(
                f"The effect of {model.phenotype!r} cannot be told from that of sex: too few samples differ in it "
                "within one sex. Add samples, or give --classic, which leaves sex out."
            )
        remedy = "merge cell types with --merge" if design.contrasts[0].cell_type else "drop a covariate"
        raise NothingToFit(f"The effect of {model.phenotype!r} {why}. Add samples, or {remedy}.")
    if lost.any():
        names = [contrast for contrast, gone in zip(design.contrasts, lost, strict=True) if gone]
        remedies = ["merge that type into another"] * bool(names[0].cell_type)
        remedies += ["leave that level out with --where"] * (len(model.terms) > 1)
        remedy = ", or ".join(remedies).capitalize()
        note(f"{prefix}There is no test of {listing(names)}, which {why}, and so no joint test. {remedy}.")


def check_events(design: "Design") -> "Design":
    """``design``, unless it is of a Cox model with no more events than columns."""
    if design.survival is not None and (events := int(design.survival.events.sum())) <= len(design.names):
        names = listing(dict.fromkeys(design.names[1:-1]), 12)
        raise NothingToFit(
            f"{counted(events, 'event')} are too few for a Cox model with {len(design.names) - 2} covariate columns "
            f"({names}); it needs {len(design.names) + 1}. Drop a covariate or a batch, or give --age-model linear."
        )
    return design
