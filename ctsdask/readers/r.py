"""R's ``.rds``, ``.rda`` and ``.RData`` files, which have to be loaded whole."""

import io
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath, local
from ctsdask.readers.files import EXTENSIONS, kind_of, open_bytes, reading

# The serialised bytes, the parser's copy of them, and the arrays in this machine's byte order.
_COPIES = 4


def read_r(path: FilePath, *, with_col_data: bool = False) -> dict[str, object]:
    """The objects of an R file by name; the one object of an ``.rds`` file takes the file's name.

    Matrices and data frames are DataFrames, named vectors Series, and lists dicts. A SummarizedExperiment
    is its assay, or a dict of its assays where it has several; ``with_col_data`` always gives that dict,
    with ``colData`` in it.
    """
    import rdata

    from ctsdask.readers.r_labels import parse

    if kind_of(path) != "r":
        raise InputError(f"{path} is not an R file. Save it with saveRDS or save.")
    content = _load(path)
    named = content.startswith(b"RD")
    constructors = _Constructors([*rdata.conversion.DEFAULT_CLASS_MAP.items(), *_CLASSES.items()])
    # The parser has no error class of its own: a damaged file can trip it anywhere.
    with reading(path, Exception):
        parsed = parse(content)
        del content
        _drop_functions(parsed.object)
        objects = rdata.conversion.convert(parsed, constructors, default_encoding="utf-8")
        if not named:
            objects = {re.sub(EXTENSIONS, "", Path(path).name): objects}
        return {str(name): _plain(value, with_col_data) for name, value in objects.items()}


def tables_in(objects: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    """Every matrix and data frame, however deep in lists, under the name that R would use: ``list$part``."""
    tables = {}
    for name, value in objects.items():
        if isinstance(value, pd.DataFrame):
            tables[name] = value
        elif isinstance(value, dict):
            tables |= {f"{name}${part}": table for part, table in tables_in(value).items()}
    return tables


def _load(path: FilePath) -> bytes:
    import psutil

    free = psutil.virtual_memory().available
    size = local(path).stat().st_size
    content = io.BytesIO()
    with open_bytes(path) as stream, reading(path):
        while (needed := max(size, content.tell()) * _COPIES) <= free:
            if not (piece := stream.read(2**24)):
                return content.getvalue()
            content.write(piece)
    raise InputError(
        f"{path} is an R file, which has to be loaded whole. That takes at least {needed / 1e9:.1f} GB of "
        f"memory, and {free / 1e9:.1f} GB are free. Text and Parquet of any size are streamed; in R: "
        "data.table::fwrite(as.data.frame(beta), 'beta.csv.gz', row.names = TRUE)"
    )


def _drop_functions(workspace: Any) -> None:
    """A saved workspace often has some, and rdata cannot convert them."""
    from rdata.parser import RObjectType

    while workspace.info.type == RObjectType.LIST:
        value, workspace = workspace.value
        if value.info.type == RObjectType.CLO:
            value.info.type, value.value, value.tag, value.attributes = RObjectType.NILVALUE, None, None, None


class _Constructors(dict[Any, Any]):
    """Leaves an object of an unknown class as it is, where rdata would warn."""

    def get(self, name: Any, default: Any = None) -> Any:
        return super().get(name, self._unknown)

    def _unknown(self, value: Any, attrs: Mapping[str, Any]) -> Any:
        known = [name for name in attrs["class"] if name in self]
        return self[known[0]](value, attrs) if known else value


def _factor(codes: Any, attrs: Mapping[str, Any]) -> np.ndarray:
    levels = np.array([None, *np.asarray(attrs["levels"]).tolist()], dtype=object)
    codes = np.ma.filled(getattr(codes, "values", codes), 0)
    return levels[np.nan_to_num(codes).astype(int)]


def _times(counts: Any, attrs: Mapping[str, Any], unit: str) -> np.ndarray:
    return pd.to_datetime(np.ma.filled(np.ma.asarray(counts, dtype=float), np.nan), unit=unit).to_numpy()


_CLASSES = {
    "factor": _factor,
    "ordered": _factor,
    "Date": partial(_times, unit="D"),
    "POSIXct": partial(_times, unit="s"),
}


def _plain(value: Any, with_col_data: bool) -> object:
    if isinstance(value, pd.DataFrame):
        return value.rename(columns=str)
    if isinstance(value, xr.DataArray) and value.ndim == 2:
        return pd.DataFrame(value.values, *(value.get_index(dim).rename(None) for dim in value.dims), copy=False)
    if isinstance(value, xr.DataArray) and value.ndim == 1:
        return value.to_pandas().rename_axis(None)
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return pd.DataFrame(value, copy=False)
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        return {str(name): _plain(part, with_col_data) for name, part in value.items()}
    if isinstance(value, SimpleNamespace) and hasattr(value, "assays") and hasattr(value, "colData"):
        return _experiment(value, with_col_data)
    return value


def _experiment(experiment: SimpleNamespace, with_col_data: bool) -> object:
    """A SummarizedExperiment, which keeps the labels of its assays in other slots."""
    holder = experiment.assays
    data = holder.data if hasattr(holder, "data") else vars(holder)[".xData"]["data"]
    assays = tables_in({"": _plain(data.listData, False)})
    ranges = getattr(getattr(experiment, "rowRanges", None), "ranges", None)
    rows, columns = getattr(ranges or experiment, "NAMES", None), experiment.colData.rownames
    parts = {}
    for name, assay in assays.items():
        for axis, labels in enumerate((rows, columns)):
            if isinstance(labels, np.ndarray):
                assay = assay.set_axis(labels, axis=axis)
        parts[name.removeprefix("$")] = assay
    if not with_col_data:
        return next(iter(parts.values())) if len(parts) == 1 else parts
    fields = dict(experiment.colData.listData or {})
    sheet = {str(name): field for name, field in fields.items() if isinstance(field, np.ndarray | xr.DataArray)}
    index = columns if isinstance(columns, np.ndarray) else None
    return {
        **parts,
        "colData": pd.DataFrame({name: getattr(field, "values", field) for name, field in sheet.items()}, index=index),
    }
