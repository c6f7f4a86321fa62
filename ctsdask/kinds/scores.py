"""Scores: values for each sample, such as fractions and DNAm ages."""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from ctsdask.kinds.cohort import identity
from ctsdask.kinds.description import Description, make_result
from ctsdask.kinds.variables import RESERVED, described


def scores_of(
    cohort: xr.Dataset, about: Description, variables: Mapping[str, Any], coords: Mapping[Hashable, Any]
) -> xr.Dataset:
    """Scores of all the samples of ``cohort``, with its sample sheet."""
    sheet = {
        key: variable
        for key, variable in cohort.variables.items()
        if variable.dims == ("sample",) and (key in cohort.coords or key not in RESERVED)
    }
    return make_result(about.of(cohort), variables, {**sheet, "sample": cohort.indexes["sample"], **coords})


def make_scores(
    cohort: xr.Dataset,
    variables: Mapping[str, tuple[Any, Any]],
    coords: Mapping[Hashable, Any],
    *,
    about: Mapping[str, Any],
    name: str,
    provenance: Mapping[str, Any],
) -> xr.Dataset:
    """Scores of all the samples of ``cohort``, with its sample sheet."""
    sheet = {
        key: variable
        for key, variable in cohort.variables.items()
        if variable.dims == ("sample",) and (key in cohort.coords or key not in RESERVED)
    }
    sheet["sample"] = cohort.indexes["sample"]
    attrs = {key: value for key, value in {**identity(cohort), **about}.items() if value is not None}
    attrs |= {"kind": "scores", "name": name, "provenance": provenance}
    return xr.Dataset(described(variables), coords={**sheet, **coords}, attrs=attrs)
