"""The hits of any result by CpG, as a table with their genes and intervals."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.notes import collecting
from ctsdask.files.paths import FilePath
from ctsdask.inputs.annotation import COLUMNS, annotate
from ctsdask.kinds.description import describe
from ctsdask.kinds.effects import SIGNIFICANT
from ctsdask.report.files import write_frames
from ctsdask.report.tables import as_frame

_LABELS = ("cohort", "cpg", "cell_type", "term")
_NUMBERS = (
    *("estimate", "se", "ci_low", "ci_high", "hazard_ratio_per_sd", "p", "lfsr", "fdr", "specific", "n"),
    *("k", "i2", "direction", "loo_p"),
)


def has_hits(result: xr.Dataset) -> bool:
    """Whether it is of a kind that can have hits."""
    return "estimate" in result and "fdr" in result and "cpg" in result["fdr"].dims


def strength(result: xr.Dataset | pd.DataFrame) -> str:
    """The variable whose least values are the strongest hits."""
    return next(name for name in ("p", "lfsr", "fdr") if name in result)


def of_all_cohorts(result: xr.Dataset) -> xr.Dataset:
    """A pooled result's first subgroup is the whole."""
    return result.isel(subgroup=0, missing_dims="ignore", drop=True)


def strongest(result: xr.Dataset, most: int | None = None) -> tuple[dict[str, Positions], Floats, int]:
    """The ``most`` strongest hits' places along each dimension, and their strength; and how many hits there are."""
    fdr, ranked = (of_all_cohorts(result[[name]])[name] for name in ("fdr", strength(result)))
    places = np.nonzero(fdr.values < SIGNIFICANT)
    values = ranked.transpose(*fdr.dims).values[places]
    keys = [values]
    if "lfsr" in result:  # The surest all have the least that it can be.
        keys.insert(0, (result["se"] / abs(result["estimate"])).transpose(*fdr.dims).values[places])
    order = np.lexsort(keys)[:most]
    return {str(dim): at[order] for dim, at in zip(fdr.dims, places, strict=True)}, values[order], len(values)


def with_intervals(result: xr.Dataset) -> xr.Dataset:
    """With ``ci_low`` and ``ci_high`` at 95%, by the t distribution where it has ``df``."""
    if "ci_low" in result or "se" not in result:
        return result
    half = result["se"] * stdtrit(result.get("df", np.inf), 0.975)
    return result.assign(ci_low=result["estimate"] - half, ci_high=result["estimate"] + half)


def hit_table(result: xr.Dataset, places: dict[str, Positions] | None = None) -> pd.DataFrame:
    """A row for each hit at ``places``: by default for all, the strongest first. Its ``attrs`` are the annotation's."""
    places = strongest(result)[0] if places is None else places
    table = pd.DataFrame({dim: result.indexes[dim][places[dim]] for dim in _LABELS if dim in places})
    with collecting(quiet=True):  # The whole array is needed to tell which it is, and so which probes are masked.
        known = annotate(result) if len(table) else pd.DataFrame(columns=list(COLUMNS)).astype(COLUMNS)
    table[list(known)] = known.iloc[places["cpg"]].reset_index(drop=True)
    table.insert(list(table).index("position") + 1, "build", pd.Series(known.attrs.get("build"), table.index, "str"))

    rows, within = np.unique(places["cpg"], return_inverse=True)
    numbers = of_all_cohorts(result[[name for name in (*_NUMBERS, "df") if name in result]].reset_coords(drop=True))
    numbers = with_intervals(numbers.drop_vars("cpg").isel(cpg=rows).compute())
    for name in filter(numbers.__contains__, _NUMBERS):
        at = tuple(within if dim == "cpg" else places[str(dim)] for dim in numbers[name].dims)
        table[name] = numbers[name].values[at]
    table.attrs = known.attrs
    return table


def write_hits(result: xr.Dataset, to: FilePath) -> None:
    table, about = hit_table(result), describe(result)
    table["effect"] = about.effect_name
    table["contrast"] = table["term"].map(dict(about.terms)) if "term" in table else about.contrast
    write_frames([as_frame(table.astype({"contrast": "str"}))], to, about.function or "table")
