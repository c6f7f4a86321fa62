"""From a user's table of weights to a clock. A table does not say what is done before and after its sum."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.catalog.typical import blood_values
from ctsdask.model.clock import Clock, LogLinear
from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath, split_worksheet
from ctsdask.model.names import choose, find_name
from ctsdask.model.notes import note
from ctsdask.readers.weights import Weights, read_weights

_ANSWERS = ("weights", "transform", "input")
_TRANSFORMS = {"none": [], "horvath": [LogLinear()]}
_INPUTS = ("beta", "z")
_PLAUSIBLE_AGES = (10, 150)
_ROUNDING = 0.01  # of the largest weight


def split_answers(clock: FilePath) -> tuple[str, dict[str, str]]:
    """``table.csv#transform=horvath`` is the file ``table.csv``, and an answer to what it leaves open."""
    path, answers = os.fspath(clock), {}
    while found := re.fullmatch(r"(?s)(.+)#(\w+)=([^#/\\]*)", path):
        path, answers[choose(found[2], _ANSWERS, "option of a table of weights")] = found[1], found[3]
    return path, answers


def clock_of_table(given: FilePath, published: Sequence[Clock]) -> Clock:
    """A table with the weights of one of the ``published`` clocks is that clock, unless the user says otherwise."""
    path, answers = split_answers(given)
    table = read_weights(path, answers.get("weights"), lambda weights: _same_weights(weights, published))
    file, worksheet = split_worksheet(path)
    stem = "-".join(filter(None, [Path(file).name.partition(".")[0], worksheet, answers.get("weights")]))
    name = f"own-{stem}" if not stem or find_name(stem, [clock.name for clock in published]) else stem

    if (same := _same_weights(table.weights, published)) and not {"transform", "input"} & set(answers):
        intercept = same.intercept if table.intercept is None else table.intercept
        taken = "intercept, transform" if table.intercept is None else "transform"
        note(f"{path} has the weights of {same.name}, so it takes that clock's {taken}, unit and fill values.")
        own = {"name": name, "intercept": intercept, "weights": table.weights[same.cpgs].tolist()}
        return Clock(**(same.model_dump() | own))

    weights, intercept = _on_beta(table, answers.get("input"), given)
    if "transform" not in answers:
        _check_gives_years(weights, intercept, table.fill, given)
    transform = choose(answers.get("transform", "none"), _TRANSFORMS, "transform")
    how = "then Horvath's transform" if _TRANSFORMS[transform] else "with no transform"
    start = "(it has no intercept) " if table.intercept is None and not intercept else f"{intercept:g} + "
    note(f"{path} is taken to give age in years, as {start}Σ weight · β, {how}.")
    fields: dict[str, Any] = {"cpgs": weights.index.tolist(), "weights": weights.tolist()}
    if table.fill is not None:
        fields["fill"] = [None if np.isnan(value) else value for value in table.fill]
    return Clock(name=name, intercept=intercept, output=list(_TRANSFORMS[transform]), **fields)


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
    can_tell = np.linalg.norm(weights[values.isna()]) < 30  # The CpGs of unknown β then move it by some 10 years.
    if can_tell and not _PLAUSIBLE_AGES[0] <= typical <= _PLAUSIBLE_AGES[1]:
        raise InputError(
            f"For a typical sample {given} gives {typical:.3g}, which hardly is an age in years. If it was fitted to "
            f"Horvath's transform of age, give it as '{given}#transform=horvath'; to take the sum as it is, as "
            f"'{given}#transform=none'. A clock file can state other transforms and units."
        )
