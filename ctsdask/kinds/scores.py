"""Scores: values for each sample, such as fractions and DNAm ages."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from ctsdask.kinds.cohort import own_names
from ctsdask.kinds.description import Description, make_result
from ctsdask.kinds.variables import SCORE


def scores_of(
    cohort: xr.Dataset, about: Description, variables: Mapping[str, Any], coords: Mapping[Hashable, Any]
) -> xr.Dataset:
    """Scores of all the samples of ``cohort``, with its sample sheet."""
    sheet = {
        f"sample_{key}" if key in SCORE and key in variables else key: variable
        for key, variable in cohort.variables.items()
        if variable.dims == ("sample",) and (key in cohort.coords or key not in own_names(cohort))
    }
    return make_result(about.of(cohort), variables, {**sheet, "sample": cohort.indexes["sample"], **coords})
