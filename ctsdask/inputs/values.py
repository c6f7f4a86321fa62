"""A cohort's methylation on the scale that was asked for."""

import xarray as xr

from ctsdask.core.provenance import fingerprint
from ctsdask.engine.blocks import map_lazily
from ctsdask.engine.source import values_token
from ctsdask.kernels.m_values import m_values
from ctsdask.kinds.cohort import beta_of


def values_of(cohort: xr.Dataset, scale: str | None) -> xr.DataArray:
    """β, or with the scale "m" its M-values, which are worked out block by block as they are read."""
    beta = beta_of(cohort)
    if scale != "m":
        return beta
    return beta.copy(deep=False, data=map_lazily(m_values, beta, beta.shape[1], fingerprint([values_token(beta), "m"])))
