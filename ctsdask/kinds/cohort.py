"""A cohort: ``beta`` (cpg × sample), with the sample sheet and CpG annotation as coordinates."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import choose, find_name, listing
from ctsdask.kinds.description import describe
from ctsdask.kinds.variables import RESERVED, SCORE

STORED_COHORT = "source_cohort"
"""The name under which ``ingest`` keeps a combined cohort's members."""

_PREFIX = "sample_"


def make_cohort(beta: Any, annotation: pd.DataFrame, sheet: pd.DataFrame, attrs: Mapping[str, Any]) -> xr.Dataset:
    """Label ``beta`` with tables indexed by CpG id and by sample id."""
    coords = table_coords(annotation, "cpg") | table_coords(opened_sheet(sheet), "sample")
    return xr.Dataset({"beta": (("cpg", "sample"), beta)}, coords=coords, attrs=attrs)


def cohort_name(data: xr.Dataset) -> str:
    return describe(data).cohort or "cohort"


def opened_sheet(sheet: pd.DataFrame) -> pd.DataFrame:
    """The sheet under the column names that it has in a Dataset."""
    names = {}
    for name in RESERVED.intersection(sheet.columns):
        names[name] = _PREFIX + name
        while names[name] in sheet.columns:
            names[name] = _PREFIX + names[name]
    return sheet.rename(columns=names)


def table_coords(table: pd.DataFrame, dim: str) -> dict[Hashable, Any]:
    """A table's index and columns as coordinates along ``dim``."""
    columns = {name: plain_variable([dim], column) for name, column in table.items()}
    return {dim: table.index.rename(dim), **columns}


def plain_variable(dims: list[str], column: pd.Series, shape: Any = -1) -> xr.Variable:
    return xr.Variable(dims, plain_values(column).reshape(shape))


def plain_values(column: pd.Series) -> np.ndarray:
    """A column in a NumPy type, which every xarray operation takes. Missing values are NaN or NaT."""
    if isinstance(column.dtype, np.dtype) and column.dtype != object:
        return column.to_numpy()
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan) if column.hasnans else column.to_numpy()
    if isinstance(column.dtype, pd.StringDtype):  # one Python string for each level, not for each row
        codes, levels = column.array.factorize()
        return np.array([*levels.to_numpy(), np.nan], dtype=object)[codes]
    return column.astype(object).where(column.notna(), np.nan).to_numpy()


def coords_table(data: xr.Dataset, dim: str) -> pd.DataFrame:
    """The coordinates along ``dim``, as a table indexed by it."""
    columns = {str(name): coord.values for name, coord in data.coords.items() if coord.dims == (dim,) and name != dim}
    return pd.DataFrame(columns, index=data.indexes[dim])


def own_names(data: xr.Dataset) -> frozenset[str]:
    """The names of variables that are never columns of its sample sheet."""
    return RESERVED.union(SCORE) if "clock" in data.coords else RESERVED


def sample_sheet(data: xr.Dataset) -> pd.DataFrame:
    """The sheet of a cohort or of scores, with any variable that the user has added by sample."""
    added = [name for name, array in data.items() if array.dims == ("sample",) and name not in own_names(data)]
    sheet = coords_table(data.set_coords(added), "sample")
    return sheet.set_axis(sheet.index.astype(str))


def find_column(sheet: pd.DataFrame, name: str) -> str | None:
    """The sheet's column called ``name``, in any letter case, or the one that ``name`` opened as."""
    found = find_name(name, sheet.columns)
    if found is None and name.casefold() in RESERVED.union(SCORE):
        return find_name(_PREFIX + name, sheet.columns)
    return found


def cohort_column(sheet: pd.DataFrame) -> str | None:
    """The column that names each sample's cohort: that of ``combine`` or ``by``, also once it has been stored."""
    return next((name for name in ("cohort", STORED_COHORT) if name in sheet), None)


def check_beta(values: np.ndarray) -> None:
    """Clocks and references are defined on β, and a Dataset that the user has changed may hold something else."""
    if np.count_nonzero((values < -0.5) | (values > 1.5)) > 0.05 * values.size:
        raise InputError(
            f"'beta' has values from {np.nanmin(values):.3g} to {np.nanmax(values):.3g}, and clocks and references "
            "need β, in [0, 1]. Convert M-values with 2**m / (1 + 2**m), and percent by dividing by 100."
        )


def choose_column(sheet: pd.DataFrame, name: str) -> str:
    if not isinstance(name, str):
        raise InputError(
            f"Expected the name of a column of the sample sheet, not this {type(name).__name__}. "
            "To add one: cohort.assign_coords(NAME=('sample', values))."
        )
    return find_column(sheet, name) or choose(name, sheet.columns, "sample sheet column")


def not_a_cohort(given: object) -> InputError:
    return InputError(
        f"Expected a cohort (a Dataset with 'beta'), not this {type(given).__name__}. "
        "Get one from ctsdask.open_cohort or ctsdask.ingest."
    )


def beta_of(cohort: xr.Dataset) -> xr.DataArray:
    """``beta`` as cpg × sample, from a Dataset that the user may have made or changed."""
    if not isinstance(cohort, xr.Dataset) or "beta" not in cohort:
        raise not_a_cohort(cohort)
    beta = cohort["beta"]
    if set(beta.dims) != {"cpg", "sample"} or not {"cpg", "sample"} <= set(cohort.indexes):
        raise InputError(
            f"'beta' must have the dimensions 'cpg' and 'sample', each with its ids; it has {beta.dims}. "
            "To choose one sample or CpG, select it in a list: cohort.sel(sample=['A'])."
        )
    if 0 in beta.shape:
        raise InputError(f"The cohort is empty: {dict(beta.sizes)}. Check how it was subset.")
    samples = cohort.indexes["sample"]
    if samples.has_duplicates:
        raise InputError(
            f"Sample ids occur more than once: {listing(samples[samples.duplicated()].unique())}. "
            "Keep one of each, or rename them."
        )
    return beta if beta.dims == ("cpg", "sample") else beta.transpose("cpg", "sample")
