"""Effects: what every test returns."""

from typing import TypeVar

import xarray as xr

from ctsdask.core.names import Names, as_list, choose
from ctsdask.kinds.variables import OF_CLOCKS

Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)

SIGNIFICANT = 0.05
"""The FDR under which a test counts as a hit."""


def with_chosen_dimensions(result: xr.Dataset) -> xr.Dataset:
    """Choosing one label with ``sel`` leaves a coordinate without its dimension."""
    dims = ("cohort", "cpg", "cell_type", "clock", "term")
    chosen = [key for key in dims if key in result.coords and not result[key].ndim]
    described = [name for name in OF_CLOCKS if "clock" in chosen and name in result.coords]
    result = result.expand_dims(chosen) if chosen else result
    return result.assign_coords({name: result[name].variable.set_dims("clock") for name in described})


def with_labels(result: Labelled, dim: str, names: Names) -> Labelled:
    """Just those along ``dim``, named as a user would type them."""
    known = result.indexes[dim]
    return result.sel({dim: [name if name in known else choose(name, known, dim) for name in as_list(names)]})


def cohorts_pooled(pooled: xr.Dataset) -> int:
    """One whose tests were all left out gave no samples."""
    return int((pooled["samples"] != 0).sum())
