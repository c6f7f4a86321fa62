"""The count of hits in a result by CpG, for summaries and the report."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.kernels.tails import median_inflation
from ctsdask.model.effects import SIGNIFICANT


def hit_counts(effects: xr.Dataset) -> pd.DataFrame:
    """A row for each cell type, and each group or subgroup. The last column is there if the result has it."""
    dims = [str(dim) for dim in effects["p"].dims if dim != "cpg"]
    names = [name for name in ("estimate", "p", "fdr", "i2") if name in effects]
    arrays = {name: effects[name].transpose(*dims, "cpg").values for name in names}
    rows = []
    for index in np.ndindex(arrays["p"].shape[:-1]):
        p, hit = arrays["p"][index], arrays["fdr"][index] < SIGNIFICANT
        found, place = arrays["estimate"][index][hit], dict(zip(dims, index, strict=True))
        row: dict[str, Any] = {dim: str(effects.indexes[dim][at]) for dim, at in place.items()}
        row |= {"tested": np.count_nonzero(~np.isnan(p)), "hits": len(found)}
        row |= {"hyper": (found > 0).sum(), "hypo": (found < 0).sum(), "λ": round(median_inflation(p), 2)}
        if "detectable" in effects:
            row["detectable"] = effects["detectable"].isel(place).item()
        if "i2" in effects:
            row["hits' median I²"] = np.median(arrays["i2"][index][hit]) if len(found) else np.nan
        rows.append(row)
    return pd.DataFrame(rows)
