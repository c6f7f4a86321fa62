"""Whether cohorts' effects are of the same thing, and of different people."""

from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.choices import DIFFERENCES
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose, listing
from ctsdask.core.notes import note
from ctsdask.methods.pooling.contrasts import align_contrasts
from ctsdask.methods.pooling.stack import Cohort, Stack
from ctsdask.models.sampling import check_independent


def allowed(allow: Names) -> list[str]:
    return sorted({choose(name, DIFFERENCES, "difference to allow") for name in as_list(allow)})


def compare(
    stack: Stack, allow: Collection[str], baseline: object, values: str | None
) -> tuple[Floats, dict[str, Any]]:
    """Refuse effects that are not comparable. Returns +1 or −1 for each cohort, and their common contrast and scale."""
    _check_alike(stack.cohorts, allow)
    if values and "cpg" not in stack.cpgs.dims:
        raise InputError("--values gives the scale of CpGs, and these effects are not of CpGs.")
    scale = _common_scale(stack.cohorts, values) if "cpg" in stack.cpgs.dims else None
    signs, contrast = align_contrasts(stack, baseline, allow)
    if "overlap" not in allow:
        check_independent({cohort.name: cohort.sampled for cohort in stack.cohorts})
    return signs, contrast | {"values": scale if scale == "m" or values else None}


def _common_scale(cohorts: list[Cohort], values: str | None) -> str | None:
    """``values`` is that of the tables which do not state one."""
    # Our own tables state their contrast, and their scale if it is not β.
    scales = {each.name: each.about.scale or values or ("beta" if each.sampled.contrast else None) for each in cohorts}
    on_m = [name for name, scale in scales.items() if scale == "m"]
    if on_m and (on_beta := [name for name, scale in scales.items() if scale == "beta"]):
        raise InputError(
            f"The effects are on M-values in {listing(on_m)} but on β in {listing(on_beta)}, and one cannot be "
            "converted into the other. Test every cohort with the same --values."
        )
    if on_m and (unknown := [name for name, scale in scales.items() if scale is None]):
        raise InputError(
            f"The effects are on M-values in {listing(on_m)}, and the scale of {listing(unknown)} is not stated. "
            "If that is M-values too, add --values m."
        )
    found = next(filter(None, scales.values()), None)
    if values and found != values:
        raise InputError(f"--values {values} is for tables that do not state their scale, and all these state another.")
    return found


def is_cox(cohort: Cohort) -> bool:
    return bool(cohort.about.time) or cohort.sampled.contrast == ("log hazard ratio",)


def _model(cohort: Cohort) -> str | None:
    return "a Cox model" if is_cox(cohort) else "a linear model" if cohort.sampled.contrast else None


def _outcome(cohort: Cohort) -> str | None:
    """Ages and other scores are matched by their names and units."""
    return "dnam_age" if cohort.about.outcome == "score" else cohort.about.outcome


def _check_alike(cohorts: list[Cohort], allow: Collection[str]) -> None:
    if found := _difference(cohorts, _outcome):
        raise InputError(f"The outcome is {found}. Give results of one analysis.")
    if found := _difference(cohorts, _model):
        raise InputError(f"The effects are of {found}. Give results of one analysis.")
    if "phenotype" not in allow and (found := _difference(cohorts, lambda cohort: cohort.about.interaction)):
        raise InputError(f"The interaction is with {found}. If these name one thing, add --allow phenotype.")
    if "phenotype" not in allow and (found := _difference(cohorts, lambda cohort: cohort.about.phenotype)):
        raise InputError(f"The phenotype is {found}. If these are two names for one thing, add --allow phenotype.")
    if "panel" not in allow and (found := _difference(cohorts, _panel)):
        raise InputError(
            f"The cell types are {found}, and an effect depends on which others are in the model. Use one "
            "reference in all cohorts, or --merge types until they agree. To go on regardless, add --allow panel."
        )
    if found := _difference(cohorts, lambda cohort: cohort.about.tissue):
        note(f"The tissue is {found}; --subgroups tissue tells them apart.")
    if found := _difference(cohorts, _covariates):
        note(f"The covariates are {found}.")
    methods = {cohort.name: cohort.about.method for cohort in cohorts}
    if {"classic", "calibrated"} <= set(methods.values()):
        classic = [name for name, method in methods.items() if method == "classic"]
        note(
            f"The standard errors of {listing(classic)} are classic ones, and others are calibrated. Classic errors "
            "can be too small, which gives a cohort too much weight: test those cohorts again without --classic."
        )


def _difference(cohorts: list[Cohort], read: Callable[[Cohort], str | None]) -> str | None:
    """ "'a' in 'X' but 'b' in 'Y'", of two cohorts that differ. One that says nothing is taken as given."""
    said = [(value, cohort.name) for cohort in cohorts if (value := read(cohort)) is not None]
    others = [pair for pair in said if pair[0].casefold() != said[0][0].casefold()]
    return "{!r} in {!r} but {!r} in {!r}".format(*said[0], *others[0]) if others else None


def _listed(names: Any) -> str | None:
    return None if names is None else ", ".join(sorted(map(str, names), key=str.casefold)) or "none"


def _covariates(cohort: Cohort) -> str | None:
    latent = ["latent factors"] if cohort.about.latent else []
    return None if cohort.about.covariates is None else _listed([*cohort.about.covariates, *latent])


def _panel(cohort: Cohort) -> str | None:
    if cohort.about.outcome:
        return _listed(cohort.about.panel)
    ours = bool(cohort.sampled.contrast)  # Only our own tables state one.
    return _listed(cohort.small.indexes.get("cell_type")) if ours else None


def clock_coords(stack: Stack, per_sd: bool) -> dict[Hashable, Any]:
    """The ``unit`` of each clock and whether it is ``relative``, on which the cohorts must agree."""
    coords: dict[Hashable, Any] = {}
    for name in ("unit", "relative") if stack.labels.keys() - {"term"} == {"clock"} else ():
        by_term = stack.by_cohort(name, object).reshape(len(stack.cohorts), stack.shape[0], -1)
        own = np.take_along_axis(by_term, pd.notna(by_term).argmax(axis=2, keepdims=True), axis=2)[..., 0]
        table = pd.DataFrame(own, [cohort.name for cohort in stack.cohorts], stack.labels["clock"])
        for clock, column in table.items():
            distinct = column.dropna().drop_duplicates()
            if len(distinct) > 1 and not per_sd:
                (one, first), (other, second) = distinct.head(2).items()
                raise InputError(
                    f"For {clock}, {name} is {first!r} in {one!r} but {second!r} in {other!r}. Score it alike in "
                    "all cohorts, or pool effects per standard deviation with --per-sd."
                )
        if table.notna().any(axis=None):
            unknown = "" if name == "unit" else False
            coords[name] = "clock", [next(iter(column.dropna()), unknown) for _, column in table.items()]
    if per_sd and "clock" in stack.labels:
        return coords | {"unit": ("clock", ["sd"] * len(stack.labels["clock"]))}
    if any(relative := coords.get("relative", ("", []))[1]):
        names = listing(np.array(stack.labels["clock"])[relative])
        note(
            f"A year of {names} differs between cohorts, as their slopes on age show; "
            "--per-sd pools in standard deviations."
        )
    return coords


def units_per_sd(stack: Stack) -> Floats:
    """What to divide each effect by (cohort × label). A clock is the outcome, but in a Cox model the predictor."""
    cox = any(map(is_cox, stack.cohorts))
    lacking = [each.name for each in stack.cohorts if "sd" not in each.small or not (cox or "clock" in each.small.dims)]
    if lacking:
        raise InputError(f"--per-sd needs each clock's sd, which associate gives and {listing(lacking)} lack.")
    sd = stack.by_cohort("sd")
    return np.where(sd > 0, sd, np.nan) ** (-1 if cox else 1)


def trained_on(stack: Stack) -> Mask:
    """cohort × label: whether the clock was trained on the cohort."""
    return stack.by_cohort("trained_on") > 0


def outside_training(stack: Stack, allow: Collection[str]) -> Floats:
    """cohort × label: 1, or NaN for a clock's test in a cohort that it was trained on, which would pull it to 0."""
    trained = trained_on(stack) & ("training" not in allow)
    if trained.any():
        names = [cohort.name for cohort, own in zip(stack.cohorts, trained, strict=True) if own.any()]
        text = f"A clock is not pooled in {listing(names)}, which it was trained on."
        remedy = "If other samples were tested there, add --allow training."
        if ((~trained).sum(axis=0) < 2).all():
            raise InputError(f"{text} That leaves fewer than two cohorts. {remedy}")
        note(f"{text} {remedy}")
    return np.where(trained, np.nan, 1.0)
