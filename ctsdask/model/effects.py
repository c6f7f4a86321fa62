"""Effects: what every test returns."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from ctsdask.model.variables import described

SIGNIFICANT = 0.05
"""The FDR under which a test counts as a hit."""


def make_effects(
    variables: Mapping[str, tuple[Any, Any]],
    coords: Mapping[Hashable, Any],
    *,
    about: Mapping[str, Any],
    name: str,
    provenance: Mapping[str, Any],
) -> xr.Dataset:
    """``about`` says what these are effects of; nothing in it, or in ``variables``, is of single samples."""
    attrs = {key: value for key, value in about.items() if value is not None}
    attrs |= {"kind": "effects", "name": name, "provenance": provenance}
    return xr.Dataset(described(variables), coords=coords, attrs=attrs)
