"""Counts of hits, for summaries and the report."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.kernels.tails import benjamini_hochberg, median_inflation
from ctsdask.kinds.effects import SIGNIFICANT


@dataclass
class Family:
    """Tests that one sentence counts, and that so share one FDR. Only p-values that could be hits are held."""

    tests: int = 0
    small: list[Floats] = field(default_factory=list)

    def add(self, p: Floats) -> None:
        self.tests += int(np.count_nonzero(~np.isnan(p)))
        self.small.append(p[p < SIGNIFICANT])

    def hits(self) -> int:
        small = np.concatenate(self.small).astype(float)
        return int(np.count_nonzero(benjamini_hochberg(small) * self.tests < SIGNIFICANT * len(small)))


def with_one_fdr(result: xr.Dataset, p: str = "p", fdr: str = "fdr") -> xr.Dataset:
    """With the FDR over all of its tests together, where it had one for each group or query."""
    values = result[p].values.astype(float)
    return result.assign({fdr: (result[p].dims, benjamini_hochberg(values.ravel()).reshape(values.shape))})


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
