"""DNAm ages and scores as the input of an analysis: predicted from a cohort, or given."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.errors import InputError
from ctsdask.core.names import as_list, choose, listing
from ctsdask.core.notes import note
from ctsdask.core.result_names import spelt
from ctsdask.inputs.samples import Selection
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import with_chosen_dimensions
from ctsdask.kinds.variables import OF_CLOCKS
from ctsdask.methods.clocks.analyses import predict
from ctsdask.methods.clocks.options import Clocks

_YEARS_OFF = 15.0
_AGEING = ("telomere length", "stem cell divisions")
"""The targets of scores that move steadily with age, so that one can be ahead of its age."""


def has_predictions(data: xr.Dataset) -> bool:
    return "dnam_age" in data.data_vars or "score" in data.data_vars


def is_age(ages: xr.Dataset) -> Mask:
    """Of each clock: whether it gives an age, and not a score."""
    return np.atleast_1d(ages["is_age"].values if "is_age" in ages.coords else np.ones(ages["clock"].size)).astype(bool)


def predicted(ages: xr.Dataset) -> xr.DataArray:
    """Each clock's ages or scores, whichever it gives."""
    first, *others = (ages[name] for name in ("dnam_age", "score") if name in ages.data_vars)
    return first.fillna(others[0]) if others else first


def prediction_variables(values: Floats, of_age: Mask) -> dict[str, Any]:
    """``values`` (sample × clock) as ``dnam_age`` and ``score``, each only where some clock gives it."""
    kinds = {"dnam_age": of_age, "score": ~of_age}
    return {name: (("sample", "clock"), np.where(own, values, np.nan)) for name, own in kinds.items() if own.any()}


def clock_coords(ages: xr.Dataset) -> dict[Any, Any]:
    """The clocks' names, and all that a result says of each."""
    return {"clock": list(ages.indexes["clock"])} | {
        n: ("clock", ages[n].values) for n in OF_CLOCKS if n in ages.coords
    }


def what_is_predicted(ages: xr.Dataset) -> str:
    """In words, for captions."""
    of_age = is_age(ages)
    return "DNAm ages" if of_age.all() else "DNAm ages and scores" if of_age.any() else "Scores"


def only_ageing(ages: xr.Dataset, clocks: Clocks | None, lacked: str) -> xr.Dataset:
    """Without the scores that are no measure of ageing, and so have no ``lacked``. To name one is an error."""
    ageing = is_age(ages) | np.isin(ages["target"].values, _AGEING)
    if ageing.all():
        return ages
    problem = f"There is no {lacked} for {listing(ages.indexes['clock'][~ageing], 12)}: a score is not an age."
    if not (ageing.any() and (clocks is None or clocks == "all")):
        raise InputError(f"{problem} Use predict for its values, or associate to test it with age in the model.")
    note(problem)
    return ages.isel(clock=ageing)


def ages_of(data: xr.Dataset, clocks: Clocks | None, context: dict[str, Any], **scoring: Any) -> xr.Dataset:
    """The ages of a cohort by ``clocks``, or those of ``predict``'s result that ``clocks`` choose.

    ``context`` has the caller's own ``fractions``, ``where`` and so on, which ``predict`` shares.
    """
    if not isinstance(data, xr.Dataset) or not ("beta" in data or has_predictions(data)):
        raise InputError("Expected a cohort, or the result of predict.")
    if "beta" in data:
        if clocks is None:
            raise InputError("Name the clocks to use: --clocks horvath2013,hannum. 'ctsdask catalog' lists them.")
        return predict(data, clocks=clocks, **context, **scoring)
    if scoring:
        raise InputError(
            f"These ages are already predicted, so {next(iter(scoring))} has no effect. Give it to predict."
        )
    ages = with_chosen_dimensions(data)
    if clocks is None or clocks == "all":
        return ages
    names = as_list(clocks)  # type: ignore[arg-type]
    return ages.sel(clock=[choose(name, ages.indexes["clock"], "predicted clock") for name in names])


def ages_inputs(ages: xr.Dataset) -> dict[str, Any]:
    """For the provenance of what is made from them."""
    return {"ages": describe(ages).fingerprint, "clocks": list(ages.indexes["clock"])}


def ages_label(ages: xr.Dataset, used_in: Selection | None = None) -> str:
    """For default names: the clocks, and how they were scored, unless that repeats the choice of ``used_in``."""
    about, clocks = describe(ages), list(ages.indexes["clock"])
    if not (about.name and about.function == "predict" and about.parameters["clocks"] == clocks):
        return "-".join([*clocks, *([about.fingerprint[:6]] if about.fingerprint else [])])
    label = about.name.partition("-")[2]
    scored = "".join(spelt(key, about.parameters.get(key)) for key in ("where", "by"))
    if used_in is None:
        return label
    if scored == spelt("where", used_in.where) + spelt("by", used_in.by):
        return label.replace(scored, "")
    return label if scored else f"{label}-scored_together"


def age_values(ages: xr.Dataset, samples: pd.Index) -> Floats:
    """clock × sample; NaN for a sample that was not scored."""
    return predicted(ages).reindex(sample=samples).transpose("clock", "sample").values.astype(float, order="C")


def in_years(ages: xr.Dataset) -> Mask:
    """Of each clock: whether its difference from a person's age has a meaning."""
    return np.atleast_1d((ages["unit"].values == "years") & ~ages["relative"].values.astype(bool)) & is_age(ages)


def far_from_age(predicted: pd.Series, age: pd.Series) -> tuple[pd.Series, float]:
    """Which DNAm ages are so far from the recorded ones as to suggest a swap, and the limit in years.

    A clock has an offset in each cohort, and a slope below 1. Both are judged by medians, which swaps do not move.
    """
    both = pd.DataFrame({"age": age, "dnam": predicted}).dropna()
    gap, limit = both["dnam"] - both["age"], _YEARS_OFF
    if len(both) >= 10:
        low, high = both["age"].quantile([1 / 3, 2 / 3])
        run, rise = both[both["age"] >= high].median() - both[both["age"] <= low].median()
        gap = both["dnam"] - (np.clip(rise / run, 0, 1.5) if run > 5 else 1) * both["age"]
        gap -= gap.median()
        limit = max(limit, 4 * 1.4826 * gap.abs().median())
    return (gap.abs() > limit).reindex(predicted.index, fill_value=False), limit


def against_age(values: Floats, age: Floats) -> tuple[Floats, Floats]:
    """For each row of ``values``, on the samples that have both: its line's slope on age, and its residuals."""
    known = np.isfinite(values) & np.isfinite(age)
    count = np.maximum(known.sum(axis=1, keepdims=True), 1)
    x, y = (np.where(known, a - np.where(known, a, 0).sum(axis=1, keepdims=True) / count, 0) for a in (age, values))
    spread = np.vecdot(x, x)
    slope = np.vecdot(x, y) / np.where((spread > 1e-12) & (count[:, 0] > 2), spread, np.nan)
    return slope, np.where(known, y - slope[:, None] * x, np.nan)
