"""From a user's table of weights to a clock. A table does not say what is done before and after its sum."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.catalog.typical import blood_values
from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, find_name
from ctsdask.core.notes import note
from ctsdask.files.paths import FilePath, split_worksheet
from ctsdask.kinds.clock import Clock, names_an_age
from ctsdask.kinds.clock_steps import Logistic, LogLinear, OutputStep
from ctsdask.readers.weights import Weights, read_weights

_ANSWERS = ("weights", "transform", "input", "unit", "target")
_HORVATH = LogLinear(), "then Horvath's transform"
_TRANSFORMS: dict[str, tuple[OutputStep | None, str]] = {
    "none": (None, "with no transform"),
    "horvath": _HORVATH,
    "log-linear": _HORVATH,
    "logistic": (Logistic(), "taken as log odds"),
}
_INPUTS = ("beta", "z")
_PLAUSIBLE_AGES = (10, 150)
_ROUNDING = 0.01  # of the largest weight


def split_answers(clock: FilePath) -> tuple[str, dict[str, str]]:
    """``table.csv#transform=horvath`` is the file ``table.csv``, and an answer to what it leaves open."""
    path, answers = os.fspath(clock), {}
    while found := re.fullmatch(r"(?si)(.+)#(\w+)=((?<=#unit=)[^#]*|(?<=#target=)[^#]*|[^#/\\]*)", path):
        path, answers[choose(found[2], _ANSWERS, "option of a table of weights")] = found[1], found[3]
    return path, answers


def clock_of_table(given: FilePath, published: Sequence[Clock], taken: Sequence[str]) -> Clock:
    """A table with the weights of one of the ``published`` clocks is that clock, unless the user says otherwise.

    It never gets one of the ``taken`` names.
    """
    path, answers = split_answers(given)
    table = read_weights(path, answers.get("weights"), lambda weights: _same_weights(weights, published))
    file, worksheet = split_worksheet(path)
    stem = "-".join(filter(None, [Path(file).name.partition(".")[0], worksheet, answers.get("weights")]))
    name = f"own-{stem}" if not stem or find_name(stem, taken) else stem

    stated: dict[str, Any] = {key: answers[key].strip() for key in ("unit", "target") if key in answers}
    if re.fullmatch(r"(?i)(y|yr|year)s?", stated.get("unit", "")):
        stated["unit"] = "years"
    if not all(stated.values()):
        raise InputError(f"In {given}, a unit or target is empty. Write it out, as in '#target=bmi#unit=kg/m2'.")
    if (same := _same_weights(table.weights, published)) and not {"transform", "input"} & set(answers):
        if any(value.casefold() != getattr(same, key).casefold() for key, value in stated.items()):
            raise InputError(
                f"{path} has the weights of {same.name}, which gives {same.target} in {same.unit}. Leave out the unit "
                "and target, or state the transform too, such as '#transform=none'."
            )
        return _as_published(table, same, name, path)

    weights, intercept = _on_beta(table, answers.get("input"), given)
    step, how = _TRANSFORMS[choose(answers.get("transform", "none"), _TRANSFORMS, "transform")]
    if isinstance(step, Logistic):
        stated = {"unit": "probability", "is_age": False} | stated
    elif "target" in stated and not names_an_age(stated["target"]):
        stated["is_age"] = False
    clock = Clock(
        name=name,
        intercept=intercept,
        cpgs=weights.index.tolist(),
        weights=weights.tolist(),
        fill=None if table.fill is None else _listed(table.fill),
        output=[step] if step else [],
        **stated,
    )
    if "transform" not in answers and clock.is_age and clock.unit == "years":
        _check_gives_years(weights, intercept, table.fill, given)
    start = "(it has no intercept) " if table.intercept is None and not intercept else f"{intercept:g} + "
    what = f"{clock.target} in {clock.unit}" if clock.is_age else f"a score ({clock.unit})"
    note(f"{path} is taken to give {what}, as {start}Σ weight · β, {how}.")
    return clock


def _listed(values: pd.Series) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values]


def _as_published(table: Weights, same: Clock, name: str, path: FilePath) -> Clock:
    """What the table gives is kept, and the published clock gives the rest."""
    own: dict[str, Any] = {"name": name, "weights": table.weights[same.cpgs].tolist()}
    if table.fill is not None:
        own |= {"fill": _listed(table.fill[same.cpgs]), "fill_tissue": None}
    taken = "intercept, transform and unit"
    if table.intercept is not None:
        own["intercept"], taken = table.intercept, "transform and unit"
        if not np.isclose(table.intercept, same.intercept, rtol=_ROUNDING):
            taken += f", but keeps its intercept of {table.intercept:g}, where that clock has {same.intercept:g}"
    note(f"{path} has the weights of {same.name}, so it takes that clock's {taken}.")
    return Clock(**(same.model_dump() | own))


def _same_weights(weights: pd.Series, published: Sequence[Clock]) -> Clock | None:
    for clock in published:
        if len(weights) == len(clock.cpgs) and set(weights.index) == set(clock.cpgs):
            differences = np.abs(weights[clock.cpgs].to_numpy() - clock.weights)
            if differences.max() <= _ROUNDING * np.abs(clock.weights).max():
                return clock
    return None


def _on_beta(table: Weights, stated: str | None, given: FilePath) -> tuple[pd.Series, float]:
    """The weights and intercept that apply to β itself."""
    intercept = table.intercept or 0
    if stated is None and table.sd is not None:
        raise InputError(
            f"{given} has each CpG's mean and sd, so its weights may be for (β − mean) / sd. "
            f"Say so with '{given}#input=z', or that they are for β itself with '{given}#input=beta'."
        )
    if choose(stated or "beta", _INPUTS, "input") == "beta":
        return table.weights, intercept
    if table.fill is None or table.sd is None or table.fill.hasnans or not (table.sd > 0).all():
        raise InputError(f"For input=z, {given} needs the columns 'mean' and 'sd', with a number for every CpG.")
    weights = table.weights / table.sd
    return weights, intercept - float(weights @ table.fill)


def _check_gives_years(weights: pd.Series, intercept: float, fill: pd.Series | None, given: FilePath) -> None:
    """Many clocks are fitted to a transform of age, and their tables then give about 1 for an adult."""
    values = blood_values(weights.index.tolist())
    values = values if fill is None else fill.fillna(values)
    typical = intercept + float(weights @ values.fillna(0.5))
    doubt = 0.7 * np.linalg.norm(weights[values.isna()])  # two sds of what the CpGs of unknown β add
    margin = doubt if doubt > 20 else 0  # Weights so small are themselves a sign of another scale.
    if not _PLAUSIBLE_AGES[0] - margin <= typical <= _PLAUSIBLE_AGES[1] + margin:
        raise InputError(
            f"For a typical sample {given} gives {typical:.3g}, which hardly is an age in years. If it was fitted to "
            f"Horvath's transform of age, give it as '{given}#transform=horvath'; to take the sum as it is, as "
            f"'{given}#transform=none'. If it is a score of something else, say what: '{given}#target=bmi'."
        )
