"""What a clock file says of its training data. It gets shared, so it names no sample, path or single value."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.provenance import fingerprint
from ctsdask.inputs.columns import as_levels
from ctsdask.inputs.samples import Selection
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.cohort import find_column
from ctsdask.kinds.description import describe


def origins(members: list[xr.Dataset]) -> list[dict[str, str]]:
    """The stores that the training cohorts came from. Of members combined beforehand, only the ids are known."""
    found = []
    for about in map(describe, members):
        own = {"cohort": about.cohort, "cohort_id": about.cohort_id, "cpg_hash": about.cpg_hash}
        found += [{"cohort_id": each} for each in about.members] or [{key: text for key, text in own.items() if text}]
    return found


def unnamed(selection: Selection) -> dict[str, Any] | None:
    """Conditions without their values, which can be the ids of donors."""
    if not selection.where:
        return None
    return {"columns": sorted(set(selection.columns)), "fingerprint": fingerprint(selection.where)}


def tissues(cohort: xr.Dataset, sheet: pd.DataFrame) -> list[str]:
    about = describe(cohort)
    if about.tissue:
        return [about.tissue]
    column = find_column(sheet, "tissue") if about.members else None
    return [] if column is None else sorted(as_levels(sheet[column]).dropna().unique())


def age_range(ages: Floats) -> tuple[float, float] | None:
    """Widened to multiples of 5, since the very least and greatest are each one person's."""
    ages = ages[~np.isnan(ages)]
    return (float(np.floor(ages.min() / 5) * 5), float(np.ceil(ages.max() / 5) * 5)) if ages.size else None


def fold_table(clock: Clock) -> pd.DataFrame:
    """A trained clock's held-out error, by fold."""
    rows = (clock.accuracy or {}).get("folds") or []
    return pd.DataFrame(rows, columns=None if rows else ["fold", "samples", "rmse"]).set_index("fold")


def fold_column(clock: Clock) -> str | None:
    """The column that named a trained clock's folds, if there is an error for any of them."""
    folds = (clock.provenance or {}).get("parameters", {}).get("folds")
    return folds if isinstance(folds, str) and len(fold_table(clock)) else None


def array_of(cpgs: int) -> str | None:
    """The array, where the count of CpGs is that of a whole one, with or without its SNP probes and later losses."""
    sizes = {"27K": (27_578, 27_578), "450K": (485_512, 486_428), "EPIC": (865_859, 868_564)}
    return next((name for name, (low, high) in sizes.items() if low <= cpgs <= high), None)
