"""What the kinds of validation share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats
from ctsdask.core.names import distinct_names
from ctsdask.core.provenance import provenance
from ctsdask.kinds.description import Description, make_result


def correlation(values: Floats, x: Floats) -> Floats:
    """Pearson's r of each row with ``x``, on the samples that have both; NaN where either is constant."""
    return pd.DataFrame(np.vstack([x, values]).T).corr().to_numpy()[0, 1:]


def group_names(groups: list[tuple[str, str | None]]) -> list[str]:
    """Name each group by its label of ``--by``, or else its cohort. A label that recurs is said with its cohort."""
    labels = [label for _, label in groups]
    return distinct_names(
        f"{name}: {label}" if label and labels.count(label) > 1 else label or name for name, label in groups
    )


def make_validation(
    check: str,
    variables: Mapping[str, tuple[Any, Any]],
    coords: Mapping[Any, Any],
    parameters: dict[str, Any],
    inputs: dict[str, Any],
    **about: Any,
) -> xr.Dataset:
    record = provenance("validate", {"check": check, **parameters}, inputs)
    return make_result(Description(kind="validation", check=check, provenance=record, **about), variables, coords)
