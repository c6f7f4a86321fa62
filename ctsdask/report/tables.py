"""Results as flat tables."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.inputs.annotation import Manifest, annotate
from ctsdask.inputs.seen import seen_in
from ctsdask.kinds.cohort import coords_table
from ctsdask.kinds.description import Description, describe
from ctsdask.kinds.variables import DIMENSIONS

_ROWS_AT_A_TIME = 2**17


def to_table(result: xr.Dataset, *, details: bool = False, annotation: Manifest | None = None) -> pd.DataFrame:
    """A result as the table that ``--out`` writes.

    Fractions and principal components have a row for each sample and a column each; anything else has a row for
    each combination of its dimensions.

    Parameters
    ----------
    result
        The Dataset that an analysis returned.
    details
        Add the sample sheet, the CpG annotation and measures of quality.
    annotation
        A manifest, whose positions and genes are then those of the details.

    Examples
    --------
    >>> table = cts.to_table(cts.ewas(cts.simulate(300, 80), phenotype="age"))
    >>> list(table)[:3]
    ['cpg', 'estimate', 'se']
    """
    return pl.concat(result_frames(result, details, annotation)).to_pandas()


def result_frames(
    result: xr.Dataset, details: bool = False, annotation: Manifest | None = None
) -> Iterator[pl.DataFrame]:
    """The rows of ``to_table``, some at a time."""
    if annotation is not None and not (details and "cpg" in result.dims):
        raise InputError("--annotation is for the --details of a result by CpG.")
    if spread := next((name for name in ("fraction", "pc_score") if name in result.data_vars), None):
        wide = result[spread].transpose("sample", ...).to_pandas()
        if details:
            by_sample = [name for name, array in result.items() if array.dims == ("sample",)]
            more = coords_table(result.set_coords(by_sample), "sample")
            wide = wide.join(more.rename(columns={name: f"{name}_sheet" for name in wide}))
        yield as_frame(wide.rename_axis(index="sample", columns=None).reset_index())
        return
    main, about = next(iter(result.values())).dims, describe(result)
    if about.trained_here and "clock" in main:
        result = result.assign(trained_on=_trained_on(result, by_sample="sample" in main))
    dims = sorted(map(str, main), key=lambda dim: DIMENSIONS.index(dim) if dim in DIMENSIONS else len(DIMENSIONS))
    names = [name for name in result.data_vars if details or name not in ("detectable", "too_few", "bulk_widening")]
    names += [
        name
        for name, coord in result.coords.items()
        if name not in dims and (details or name == "cohort" or coord.dims not in (("sample",), ("cpg",)))
    ]
    names = [name for name in names if set(result[name].dims) <= set(dims)]
    if "cpg" not in dims:
        yield _long(result, dims, names, about)
        return
    known = as_frame(annotate(result, annotation=annotation)) if details else pl.DataFrame()
    names = [name for name in names if name not in known.columns]
    outer, step = (
        dims[: dims.index("cpg")],
        max(1, _ROWS_AT_A_TIME // math.prod(result.sizes[dim] for dim in dims[dims.index("cpg") + 1 :])),
    )
    for index in np.ndindex(*(result.sizes[dim] for dim in outer)):
        for start in range(0, max(result.sizes["cpg"], 1), step):
            part = {dim: slice(place, place + 1) for dim, place in zip(outer, index, strict=True)}
            rows = result.isel({**part, "cpg": slice(start, start + step)})
            yield _long(rows, dims, names, about, known.slice(start, step))


def _trained_on(scores: xr.Dataset, by_sample: bool) -> tuple[tuple[str, ...], np.ndarray]:
    clocks = scores.indexes["clock"]
    if by_sample:
        return ("clock", "sample"), seen_in(scores, clocks, scores.indexes["sample"]).astype(np.int8)
    return ("clock",), clocks.isin(describe(scores).trained_here).astype(np.int8)


def _long(
    result: xr.Dataset, dims: list[str], names: list[Any], about: Description, by_cpg: Iterable[pl.Series] = ()
) -> pl.DataFrame:
    sizes = {dim: result.sizes[dim] for dim in dims}
    places = dict(zip(dims, np.indices(tuple(sizes.values()), dtype=np.uint32), strict=True))
    columns = [_series(dim, result.get_index(dim)).gather(places[dim].ravel()) for dim in dims]
    for name in names:
        variable = result[name].variable.compute()
        if variable.ndim == 1 and variable.dtype == object:  # convert text once, not once a row
            columns.append(_series(name, variable.values).gather(places[str(variable.dims[0])].ravel()))
        else:
            columns.append(_series(name, variable.set_dims(sizes).values.ravel()))
    frame = pl.DataFrame([*columns, *(column.gather(places["cpg"].ravel()) for column in by_cpg)])
    if len(about.terms) == 1 and "term" not in frame:
        frame = frame.with_columns(term=pl.lit(next(iter(about.terms))))
    if about.terms and "term" in frame:
        frame = frame.with_columns(contrast=pl.col("term").replace(dict(about.terms)))
    elif about.contrast:
        frame = frame.with_columns(contrast=pl.lit(about.contrast))
    return frame.with_columns(values=pl.lit("m")) if about.scale == "m" else frame


def _series(name: Any, values: Any) -> pl.Series:
    if values.dtype.kind in "fiub" and isinstance(values, np.ndarray):
        return pl.Series(str(name), values, nan_to_null=True)
    text = values.dtype.kind in "OUT"
    series = pl.Series(str(name), pd.Series(values, dtype=str if text else None))
    return series.replace("", None) if text else series


def as_frame(table: pd.DataFrame) -> pl.DataFrame:
    """The columns of ``table``, with missing values as nulls."""
    return pl.DataFrame([_series(name, column) for name, column in table.items()])
