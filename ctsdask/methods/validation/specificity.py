"""Whether a clock tracks age better in its own cell type or tissue (Tong et al. 2024)."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.errors import InputError, within
from ctsdask.core.names import Names, as_list, find_name, listing, suggestion
from ctsdask.core.notes import note
from ctsdask.core.options import Where
from ctsdask.core.provenance import fingerprint
from ctsdask.core.result_names import default_name
from ctsdask.inputs.cohorts import opened
from ctsdask.inputs.columns import recorded_age
from ctsdask.inputs.samples import matching, select
from ctsdask.inputs.seen import seen_in
from ctsdask.kernels.tails import benjamini_hochberg, t_test_p
from ctsdask.kinds.cohort import cohort_name, find_column, sample_sheet
from ctsdask.kinds.description import plain_attributes
from ctsdask.methods.clocks.ages import age_values, ages_inputs, ages_of
from ctsdask.methods.clocks.options import Clocks
from ctsdask.methods.validation.results import correlation, group_names, make_validation
from ctsdask.models.sampling import shared_values

_LEAST_SAMPLES = 4


def specificity(
    data: Any,
    *,
    target: Names,
    clocks: Clocks | None = None,
    sorted: Names = None,
    controls: str | Iterable[str] | None = None,
    where: Where = None,
    by: str | None = None,
    classic: bool = False,
) -> xr.Dataset:
    groups, labels, rows, inputs = [], [], [], []
    for cohort in opened(data):
        name = cohort_name(cohort)
        with within(name):
            sheet = sample_sheet(cohort)
            conditions = [*matching(sheet, where)[1], *_applicable(controls, sheet, name)]
            scoring = {"sorted": True} if sorted and _chosen(sorted, [name], [_labels(cohort, sheet)])[0] else {}
            ages = ages_of(cohort, clocks, {"where": conditions, "by": by}, **scoring)
            selection = select(ages, None if "beta" in cohort else conditions, by)
            age = recorded_age(selection.sheet, "Specificity")
        values = age_values(ages, selection.sheet.index)
        seen = seen_in(ages, ages.indexes["clock"], selection.sheet.index)
        values[seen] = np.nan
        for clock, own in zip(ages.indexes["clock"], seen, strict=True):
            if own.any():
                note(f"{clock} was trained on {'part of ' * (not own.all())}{name}, so that is left out for it.")
        inputs.append(ages_inputs(ages) | {"where": conditions})
        for label, samples in selection.groups.items():
            groups.append((name, label))
            labels.append(_labels(cohort, selection.sheet.iloc[samples]))
            rows.append(pd.DataFrame(_correlations(values[:, samples], age[samples]), ages.indexes["clock"]))
    if twice := [name for at, name in enumerate(inputs) if name["ages"] and name in inputs[:at]]:
        raise InputError(
            f"The ages by {listing(twice[0]['clocks'])} of one cohort are given twice. Give each cohort once."
        )
    if not controls and not where:
        note("All samples count as controls; --controls chooses them.")

    names = group_names(groups)
    is_target = _chosen(target, names, labels, strict=True)
    if is_target.all() or not is_target.any() or len(names) < 3:
        raise InputError(
            f"{is_target.sum()} of the {len(names)} cohorts are of the target. Specificity needs three or more "
            "cohorts, some of the target and some not."
        )
    r, n = (pd.DataFrame([row[name] for row in rows]) for name in ("r", "n"))
    tests = _lead(r.to_numpy(), np.where(r.isna(), 0, n), is_target, classic)
    variables: dict[str, Any] = {"r": (("cohort", "clock"), r.to_numpy())}
    variables["n"] = ("cohort", "clock"), n.fillna(0).to_numpy(np.int32)
    variables |= {name: ("clock", values) for name, values in tests.items()}
    coords = {"cohort": names, "clock": list(r.columns), "is_target": ("cohort", is_target)}
    parameters: dict[str, Any] = {
        "clocks": list(r.columns),
        "cohorts": names,
        "target": is_target.tolist(),
        "by": by,
        "classic": classic,
    }
    parameters["where"] = [each["where"] for each in inputs]
    inference = "classic" if classic else "calibrated"
    conditions, *others = parameters["where"]
    named: dict[str, Any] = {
        "target": np.array(names)[is_target].tolist(),
        "cohorts": names,
        "by": by,
        "classic": classic,
    }
    named |= (
        {"where": conditions}
        if all(each == conditions for each in others)
        else {"each": fingerprint(parameters["where"])}
    )
    name = default_name(["specificity", *r.columns], named | {"sorted": as_list(sorted)})
    return make_validation(
        "specificity", variables, coords, parameters, {"ages": inputs}, name=name, inference=inference
    )


def _applicable(controls: str | Iterable[str] | None, sheet: pd.DataFrame, name: str) -> list[str]:
    conditions = [controls] if isinstance(controls, str) else list(controls or [])
    kept = [each for each in conditions if find_column(sheet, re.split("[=!<>]", each)[0].strip())]
    if len(kept) < len(conditions):
        note(
            f"{name} has no column for {listing(each for each in conditions if each not in kept)}, so its samples "
            "all count as controls."
        )
    return kept


def _labels(cohort: xr.Dataset, sheet: pd.DataFrame) -> dict[str, str]:
    known = plain_attributes(cohort) | shared_values(sheet)
    return {key.casefold(): value.casefold() for key, value in known.items()}


def _chosen(wanted: Names, names: list[str], labels: list[dict[str, str]], strict: bool = False) -> Mask:
    """The cohorts that are named, or that have one of the values in ``COLUMN=A,B``."""
    items = as_list(wanted)
    if items and "=" in items[0]:
        column, _, first = items[0].casefold().partition("=")
        values = {first.strip(), *(item.casefold() for item in items[1:])}
        return np.array([(own.get(f"sample_{column.strip()}") or own.get(column.strip())) in values for own in labels])
    if strict and (unknown := [item for item in items if not find_name(item, names)]):
        raise InputError(f"There is no cohort {unknown[0]!r}. {suggestion(unknown[0], names)}")
    return np.array([find_name(name, items) is not None for name in names])


def _correlations(values: Floats, age: Floats) -> dict[str, Any]:
    n = (np.isfinite(values) & np.isfinite(age)).sum(axis=1)
    return {"r": np.where(n >= _LEAST_SAMPLES, correlation(values, age), np.nan), "n": n}


def _lead(r: Floats, weights: Floats, is_target: Mask, classic: bool) -> dict[str, Floats]:
    """Weighted least squares of each clock's r on being of the target, which is a difference of weighted means."""
    r = np.nan_to_num(r)
    with np.errstate(divide="ignore", invalid="ignore"):
        totals = np.array([weights[side].sum(axis=0) for side in (~is_target, is_target)])
        means = np.array([(weights * r)[side].sum(axis=0) for side in (~is_target, is_target)]) / totals
        df = np.count_nonzero(weights, axis=0) - 2.0
        df[df < 1] = np.nan
        se = np.sqrt((weights * (r - means[is_target.astype(int)]) ** 2).sum(axis=0) / df * (1 / totals).sum(axis=0))
        for clock in () if classic else np.flatnonzero(np.isfinite(se)):
            has = weights[:, clock] > 0
            se[clock], df[clock] = _calibrated_error(r[has, clock], weights[has, clock], is_target[has])
        t = (means[1] - means[0]) / se
    p = t_test_p(t, df)
    return {"estimate": means[1] - means[0], "se": se, "t": t, "df": df, "p": p, "fdr": benjamini_hochberg(p)}


def _calibrated_error(r: Floats, weights: Floats, is_target: Mask) -> tuple[float, float]:
    """The standard error of the lead, and its degrees of freedom. Cohorts differ in r by more than their sizes explain.

    Each side's cohorts give that side's variance, as in Welch's test. A cohort that is alone takes the other side's.
    """
    sides = [is_target, ~is_target]
    variances = np.array([r[side].var(ddof=1) if side.sum() > 1 else r[~side].var(ddof=1) for side in sides])
    parts = variances * [(weights[side] ** 2).sum() / weights[side].sum() ** 2 for side in sides]
    df = np.array([side.sum() - 1 for side in sides])
    return np.sqrt(parts.sum()), parts.sum() ** 2 / (parts**2 / df).sum() if df.all() else df.sum()
