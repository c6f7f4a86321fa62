"""The summary file that a site sends instead of its samples. docs/meta-analysis.md specifies it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr
from pydantic import BaseModel, ValidationError

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.provenance import fingerprint
from ctsdask.core.version import __version__
from ctsdask.engine.source import lazy_array
from ctsdask.files.paths import FilePath, absolute, local, replacing
from ctsdask.kinds.description import Description, make_result
from ctsdask.readers.files import kind_of, reading

VERSION = 1
NUMBERS = ("estimate", "se", "df", "n", "events", "slope", "sd", "trained_on", "bulk_widening")
_KEY = b"ctsdask-summary"
_GROUP_CPGS = 4096


class _Group(BaseModel):
    samples: int
    fingerprints: dict[Literal["sample", "donor"], str]
    donors_elsewhere: bool
    shared: dict[str, str]


class _Sampling(BaseModel):
    cohorts: list[str]
    groups: dict[str, _Group]


class _About(BaseModel):
    """The fields of a ``Description`` that may leave a site. Any other is dropped, in writing and in reading.

    They are listed here on purpose: a field that is added to ``Description`` must not be sent by default.
    """

    cohort: str | None = None
    cohort_id: str | None = None
    members: list[str] | None = None
    tissue: str | None = None
    outcome: str | None = None
    values: Literal["beta", "m"] | None = None
    phenotype: str | None = None
    time: str | None = None
    interaction: str | None = None
    terms: dict[str, str] | None = None
    level: str | None = None
    baseline: str | None = None
    contrast: str | None = None
    phenotype_unit: str | None = None
    inference: Literal["calibrated", "classic"] | None = None
    covariates: list[str] | None = None
    latent: dict[str, int] | None = None
    panel: list[str] | None = None
    samples: int | None = None
    by: str | None = None
    groups_share_donors: bool | None = None
    sampling: _Sampling | None = None


class _Header(BaseModel):
    version: int = VERSION
    software: str = __version__
    about: _About
    by_cpg: bool
    keys: dict[Literal["cohort", "cell_type", "clock", "measure", "term"], list[str]]
    unit: list[str] | None = None
    relative: list[bool] | None = None
    correlation: list[float | None] | None = None
    """Of the cell types' estimates. It runs over the keys, and fastest over the cell types again."""


def write_summary(effects: xr.Dataset, about: Description, path: FilePath) -> dict[str, Any]:
    """Write the allowed fields of ``effects``, a block at a time. Returns the header, which is all its text."""
    dims = sorted(map(str, effects["estimate"].dims), key=lambda dim: (dim != "cpg", dim != "cohort", dim))
    described = {
        name: effects[name].values.tolist() for name in ("unit", "relative") if name in effects and "clock" in dims
    }
    keys = {dim: [str(label) for label in effects.indexes[dim]] for dim in dims if dim != "cpg"}
    if "correlation" in effects and "cell_type" in keys and "other_type" in effects.indexes:
        square = effects["correlation"].reindex(other_type=effects.indexes["cell_type"].values).variable
        sizes = {dim: len(labels) for dim, labels in keys.items()} | {"other_type": len(keys["cell_type"])}
        described["correlation"] = [None if np.isnan(r) else r for r in square.set_dims(sizes).values.ravel().tolist()]
    try:
        header = _Header.model_validate({"about": about.to_attrs(), "by_cpg": "cpg" in dims, "keys": keys, **described})
    except ValidationError as error:
        raise InputError(
            f"These effects cannot be shared: {_problem(error)}. Share them as the test gave them."
        ) from None
    numbers = effects[[name for name in NUMBERS if name in effects]]
    columns = [(dim, pa.large_string()) for dim in dims] + [(name, pa.float64()) for name in numbers]
    schema = pa.schema(columns, {_KEY: header.model_dump_json(exclude_none=True)})
    options = {"use_dictionary": dims, "compression": "zstd", "write_page_checksum": True, "write_statistics": False}
    with replacing(path) as partial, pq.ParquetWriter(partial, schema, **options) as writer:
        for start in range(0, effects.sizes.get("cpg", 1), 8 * _GROUP_CPGS):
            block = numbers.isel(cpg=slice(start, start + 8 * _GROUP_CPGS), missing_dims="ignore").compute()
            sizes = {dim: block.sizes[dim] for dim in dims}
            places = np.indices(tuple(sizes.values()))
            labels = [arrow_ids(block.indexes[dim]).take(at.ravel()) for dim, at in zip(dims, places, strict=True)]
            values = [array.variable.set_dims(sizes).values.ravel().astype(float) for array in block.values()]
            width = int(np.prod([len(names) for names in keys.values()]))
            writer.write_table(pa.table(labels + values, schema=schema), row_group_size=_GROUP_CPGS * width)
    return header.model_dump(exclude_none=True)


def is_summary(path: FilePath) -> bool:
    if kind_of(path) != "parquet":
        return False
    with reading(path, pa.ArrowException):
        return _KEY in (pq.read_schema(local(path)).metadata or {})


def read_summary(path: FilePath) -> xr.Dataset:
    """Effects whose numbers are read when they are needed."""
    path = absolute(path)
    with reading(path, pa.ArrowException, ValueError, RecursionError), _opened(path, read_dictionary=[0]) as file:
        text = file.schema_arrow.metadata[_KEY]
        version = json.loads(text).get("version")
        if version != VERSION:
            raise InputError(
                f"{path} is a summary of version {version}, and this release reads {VERSION}. Upgrade ctsdask."
            )
        try:
            header = _Header.model_validate_json(text)
        except ValidationError as error:
            raise InputError(f"{path} is not a valid summary: {_problem(error)}. Ask for it again.") from None
        coords: dict[str, Any] = {str(key): labels for key, labels in header.keys.items()}
        width = int(np.prod([len(labels) for labels in coords.values()]))
        heights = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        names = [name for name in NUMBERS if name in file.schema_arrow.names]
        whole = heights and all(height % width == 0 for height in heights) and (header.by_cpg or heights == [width])
        whole = whole and (
            not header.correlation or len(header.correlation) == width * len(coords.get("cell_type", ()))
        )
        if not whole or names[:2] != ["estimate", "se"]:
            raise InputError(f"{path} has been changed since it was written. Ask for it again.")
        if header.by_cpg:
            groups = (file.read_row_group(at, ["cpg"], use_threads=False)["cpg"] for at in range(len(heights)))
            ids = [chunk for group in groups for chunk in group.take(np.arange(0, len(group), width)).chunks]
            coords = {
                "cpg": pd.Index(pa.concat_arrays([each.cast(pa.large_string()) for each in ids]), dtype="str"),
                **coords,
            }
    shape = tuple(len(labels) for labels in coords.values())
    edges, stamp = np.cumsum([0, *heights]) // width, _stamp(path)
    sources = {name: _Column(path, stamp, name, shape if header.by_cpg else (1, *shape), edges) for name in names}
    variables = {
        name: (list(coords), lazy_array(source) if header.by_cpg else source.take(np.array([0]))[0])
        for name, source in sources.items()
    }
    if header.correlation:
        coords["other_type"] = coords["cell_type"]
        dims = [*header.keys, "other_type"]
        variables["correlation"] = dims, np.array(header.correlation, float).reshape([len(coords[dim]) for dim in dims])
    coords |= {name: ("clock", value) for name in ("unit", "relative") if (value := getattr(header, name))}
    return make_result(Description(kind="effects", **header.about.model_dump(exclude_none=True)), variables, coords)


def _problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"


def _opened(path: str, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(local(path), page_checksum_verification=True, pre_buffer=False, **options)


def _stamp(path: str) -> tuple[int, int]:
    status = local(path).stat()
    return status.st_size, int(status.st_mtime)


@dataclass(frozen=True)
class _Column:
    """An ``engine.Source`` over one column."""

    path: str
    stamp: tuple[int, int]
    name: str
    shape: tuple[int, ...]
    edges: Positions
    """The first CpG of each row group, and the number of all."""
    block_rows = 8 * _GROUP_CPGS
    chunk_rows = _GROUP_CPGS
    dtype = np.dtype(float)

    @cached_property
    def token(self) -> str:
        return fingerprint([self.path, self.stamp, self.name])

    def take(self, rows: Positions) -> Floats:
        if not len(rows):
            return np.empty((0, *self.shape[1:]))
        groups, which = np.unique(np.searchsorted(self.edges, rows, side="right") - 1, return_inverse=True)
        with reading(self.path, pa.ArrowException), _opened(self.path) as file:
            if _stamp(self.path) != self.stamp:
                raise InputError(f"{self.path} has been replaced since it was opened. Start again.")
            values = file.read_row_groups(groups.tolist(), [self.name], use_threads=False)[0].to_numpy()
        starts = np.cumsum([0, *np.diff(self.edges)[groups]])
        return values.reshape(-1, *self.shape[1:])[rows - self.edges[groups][which] + starts[which]]
