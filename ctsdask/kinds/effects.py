"""Effects: what every test returns."""

import xarray as xr

from ctsdask.kinds.variables import OF_CLOCKS

SIGNIFICANT = 0.05
"""The FDR under which a test counts as a hit."""


def with_chosen_dimensions(result: xr.Dataset) -> xr.Dataset:
    """Choosing one label with ``sel`` leaves a coordinate without its dimension."""
    dims = ("cohort", "cpg", "cell_type", "clock", "term")
    chosen = [key for key in dims if key in result.coords and not result[key].ndim]
    described = [name for name in OF_CLOCKS if "clock" in chosen and name in result.coords]
    result = result.expand_dims(chosen) if chosen else result
    return result.assign_coords({name: result[name].variable.set_dims("clock") for name in described})


def cohorts_pooled(pooled: xr.Dataset) -> int:
    """One whose tests were all left out gave no samples."""
    return int((pooled["samples"] != 0).sum())
