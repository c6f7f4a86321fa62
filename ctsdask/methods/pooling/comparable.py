"""Whether cohorts' effects are of the same thing, and of different people."""

from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.choices import DIFFERENCES
from ctsdask.core.errors import InputError
from ctsdask.core.names import Names, as_list, choose, find_name, listing
from ctsdask.core.notes import note
from ctsdask.methods.pooling.stack import Cohort, Stack
from ctsdask.models.sampling import are_opposite, check_independent


def allowed(allow: Names) -> list[str]:
    return sorted({choose(name, DIFFERENCES, "difference to allow") for name in as_list(allow)})


def compare(cohorts: list[Cohort], allow: Collection[str], baseline: object = None) -> tuple[Floats, dict[str, Any]]:
    """Refuse effects that are not comparable. Returns +1 or −1 for each cohort, and their common contrast."""
    _check_alike(cohorts, allow)
    aligned = _align_contrasts(cohorts, baseline, allow)
    if "overlap" not in allow:
        check_independent({cohort.name: cohort.sampled for cohort in cohorts})
    return aligned


def _check_alike(cohorts: list[Cohort], allow: Collection[str]) -> None:
    if found := _difference(cohorts, lambda cohort: cohort.about.outcome):
        raise InputError(f"The outcome is {found}. Give results of one analysis.")
    if "phenotype" not in allow and (found := _difference(cohorts, lambda cohort: cohort.about.phenotype)):
        raise InputError(f"The phenotype is {found}. If these are two names for one thing, add --allow phenotype.")
    if "panel" not in allow and (found := _difference(cohorts, _panel)):
        raise InputError(
            f"The cell types are {found}, and an effect depends on which others are in the model. Use one "
            "reference in all cohorts, or --merge types until they agree. To go on regardless, add --allow panel."
        )
    if found := _difference(cohorts, lambda cohort: cohort.about.tissue):
        note(f"The tissue is {found}; --subgroups tissue tells them apart.")
    if found := _difference(cohorts, lambda cohort: _listed(cohort.about.covariates)):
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


def _panel(cohort: Cohort) -> str | None:
    if cohort.about.outcome:
        return _listed(cohort.about.panel)
    ours = bool(cohort.sampled.contrast)  # Only our own tables state one.
    return _listed(cohort.small.indexes.get("cell_type")) if ours else None


def _align_contrasts(cohorts: list[Cohort], baseline: object, allow: Collection[str]) -> tuple[Floats, dict[str, Any]]:
    contrasts = [cohort.sampled.contrast for cohort in cohorts]
    stated = [(cohort.name, each) for cohort, each in zip(cohorts, contrasts, strict=True) if each]
    name, target = stated[0] if stated else ("", ())
    if baseline is not None:
        if len(target) < 2 or find_name(str(baseline), target) is None:
            raise InputError(
                f"--baseline {baseline} is not a level of the contrast, which is {' vs '.join(target) or 'not stated'}."
            )
        target = target if find_name(str(baseline), target) == target[1] else target[::-1]
    wanted, signs = [word.casefold() for word in target], np.ones(len(cohorts))
    for place, (cohort, contrast) in enumerate(zip(cohorts, contrasts, strict=True)):
        words = [word.casefold() for word in contrast]
        if words and sorted(words) != sorted(wanted) and ("phenotype" not in allow or len(words) != len(wanted)):
            remedy = "If they mean the same, add --allow phenotype." if len(words) == len(wanted) else "Code it alike."
            raise InputError(
                f"The contrast is {' vs '.join(target)!r} in {name!r} but {' vs '.join(contrast)!r} in "
                f"{cohort.name!r}. {remedy}"
            )
        if are_opposite(contrast, target):
            signs[place] = -1
    if turned := [cohort.name for cohort, sign in zip(cohorts, signs, strict=True) if sign < 0]:
        note(f"Reversed the effects of {listing(turned)}, so that all are {' vs '.join(target)}.")
    levels = dict(zip(("level", "baseline"), target, strict=True)) if len(target) == 2 else {}
    return signs, {"contrast": " vs ".join(target) or None, **levels}


def clock_coords(stack: Stack, per_sd: bool) -> dict[Hashable, Any]:
    """The ``unit`` of each clock and whether it is ``relative``, on which the cohorts must agree."""
    coords: dict[Hashable, Any] = {}
    for name in ("unit", "relative") if list(stack.labels) == ["clock"] else ():
        table = pd.DataFrame(
            stack.by_cohort(name, object), [cohort.name for cohort in stack.cohorts], stack.labels["clock"]
        )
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
    if per_sd:
        return coords | {"unit": ("clock", ["sd"] * len(stack.labels["clock"]))}
    if any(relative := coords.get("relative", ("", []))[1]):
        names = listing(np.array(stack.labels["clock"])[relative])
        note(
            f"A year of {names} differs between cohorts, as their slopes on age show; "
            "--per-sd pools in standard deviations."
        )
    return coords


def standard_deviations(stack: Stack) -> Floats:
    """Each clock's standard deviation in each cohort (cohort × clock)."""
    lacking = [cohort.name for cohort in stack.cohorts if "sd" not in cohort.small or "clock" not in cohort.small.dims]
    if lacking:
        raise InputError(f"--per-sd needs each clock's sd, which associate gives and {listing(lacking)} lack.")
    sd = stack.by_cohort("sd")
    return np.where(sd > 0, sd, np.nan)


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
