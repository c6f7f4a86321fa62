"""One cohort or several, as Datasets or stores."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.files.location import StorePath
from ctsdask.kinds.cohort import not_a_cohort
from ctsdask.store.cohort import open_cohort

Member: TypeAlias = xr.Dataset | StorePath
Cohorts: TypeAlias = Member | Iterable[Member] | Mapping[str, Member]
"""A cohort or a store, several of them, or a dict that names them."""


def opened(cohorts: Any) -> list[xr.Dataset]:
    """A dict's keys become the cohorts' names."""
    if isinstance(cohorts, xr.Dataset):
        return [cohorts]
    if isinstance(cohorts, str | os.PathLike):
        return [open_cohort(cohorts)]
    if isinstance(cohorts, xr.DataArray | pd.DataFrame | np.ndarray) or not isinstance(cohorts, Iterable):
        raise not_a_cohort(cohorts)
    if isinstance(cohorts, Mapping):
        found = [each.assign_attrs(cohort=str(name)) for name, cohort in cohorts.items() for each in opened(cohort)]
    else:
        found = [each for cohort in cohorts for each in opened(cohort)]
    if not found:
        raise InputError("The list has no cohorts. Give stores, or cohorts from open_cohort.")
    return found
