"""The fingerprints of what an analysis was given."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.provenance import column_fingerprint, fingerprint, ids_fingerprint
from ctsdask.engine.source import values_token
from ctsdask.kinds.description import describe


def cohort_inputs(cohort: xr.Dataset, sheet: pd.DataFrame, columns: Iterable[str] = ()) -> dict[str, Any]:
    """The fingerprints of a cohort or of scores, and of the sheet's ``columns``: None for one that it lacks."""
    if "beta" in cohort:
        values = {"beta": values_token(cohort["beta"])}
        if not is_as_stored(cohort):
            values["cpgs"] = ids_fingerprint(cohort.indexes["cpg"])
    else:
        values = {"scores": fingerprint([values_token(array) for array in cohort.values() if array.dtype.kind == "f"])}
    used = {name: column_fingerprint(sheet[name]) if name in sheet else None for name in sorted(set(columns))}
    return {**values, "samples": ids_fingerprint(sheet.index), "columns": used}


def is_as_stored(cohort: xr.Dataset) -> bool:
    """Whether β is the whole of its store's, unchanged."""
    return values_token(cohort["beta"]) == f"{describe(cohort).cohort_id}/beta"


def variant(cohort: xr.Dataset) -> str | None:
    """For default names: what sets a subset or masked cohort apart from the stored one."""
    return None if is_as_stored(cohort) else values_token(cohort["beta"])


def kept_fingerprint(cohort: xr.Dataset, kept: Positions | None) -> str | None:
    """The fingerprint of the CpGs that ``exclude`` has left."""
    return None if kept is None else ids_fingerprint(cohort.indexes["cpg"][kept])
