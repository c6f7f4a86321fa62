"""What the kinds of validation share: the cohorts that they take, and the Dataset that they give."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.analysis.effect_inputs import named_items
from ctsdask.model.arrays import Floats
from ctsdask.model.provenance import default_name, provenance
from ctsdask.model.variables import described
from ctsdask.store.cohort import open_cohort


def named_cohorts(given: Any) -> Iterator[tuple[str, xr.Dataset]]:
    for name, item in named_items(given):
        data = item if isinstance(item, xr.Dataset) else open_cohort(item)
        yield name or str(data.attrs.get("cohort", "cohort")), data


def correlation(values: Floats, x: Floats) -> Floats:
    """Pearson's r of each row with ``x``, on the samples that have both; NaN where either is constant."""
    return pd.DataFrame(np.vstack([x, values]).T).corr().to_numpy()[0, 1:]


def make_validation(
    check: str,
    variables: Mapping[str, tuple[Any, Any]],
    coords: Mapping[Any, Any],
    parameters: dict[str, Any],
    inputs: dict[str, Any],
    **about: Any,
) -> xr.Dataset:
    record = provenance("validate", {"check": check, **parameters}, inputs)
    attrs = {
        "kind": "validation",
        "check": check,
        **about,
        "name": default_name([check], parameters),
        "provenance": record,
    }
    return xr.Dataset(described(variables), coords, attrs)
