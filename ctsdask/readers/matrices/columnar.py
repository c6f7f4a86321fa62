"""A matrix in Parquet, Feather or a DataFrame, read some columns at a time, however its rows are grouped."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from ctsdask.core.arrays import Float32, Mask
from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted, listing
from ctsdask.files.paths import FilePath
from ctsdask.readers.arrow import arrow_schema, is_stream, read_arrow
from ctsdask.readers.cells import NO_NUMBER, as_text
from ctsdask.readers.files import reading
from ctsdask.readers.matrices.layouts import ANNOTATION, Layout, find_layout, how_beta_is_made
from ctsdask.readers.matrices.matrix import Block, Matrix, check_sample_ids, check_size, no_probes
from ctsdask.readers.matrices.other_rows import OtherRows
from ctsdask.readers.matrices.statistics import chosen_samples
from ctsdask.readers.probes import are_probes

_BLOCK_VALUES = 2**23
_MOST_BLOCK_COLUMNS = 4096

Column: TypeAlias = np.ndarray | pd.Series
"""Floats as an array, and anything else as a Series."""


@dataclass(frozen=True)
class _Table:
    where: str
    names: list[str]
    height: int
    floats: Mask
    """The columns that hold floats, and so no ids."""
    read: Callable[[Sequence[int]], list[Column]]
    most_columns: int = _MOST_BLOCK_COLUMNS
    """To be read at once."""


def frame_matrix(frame: pd.DataFrame, where: str, detection_p: float) -> Matrix:
    return _matrix(_frame_table(frame, where), detection_p)


def assay_matrix(parts: Mapping[str, pd.DataFrame], where: str, detection_p: float) -> Matrix:
    """From tables of probes by samples with the same labels, one for each of a ``Layout``'s parts."""
    table = _frame_table(pd.concat(parts.values(), axis=1), where)
    first = next(iter(parts.values()))
    samples = table.names[1 : 1 + first.shape[1]]
    check_sample_ids(samples, where)
    check_size(where, cpgs=table.height)
    kept = sorted(chosen_samples(dict(enumerate(samples)), where) or range(len(samples)))
    columns = {role: 1 + at * len(samples) + np.array(kept) for at, role in enumerate(parts)}
    readings = how_beta_is_made(parts, detection_p)
    if others := np.delete(samples, kept).tolist():
        readings.append(f"Left out {counted(len(others), 'column')} that --sample-columns lacks: {listing(others)}.")
    layout = Layout(0, [samples[at] for at in kept], columns, readings)
    return _by_sample(table, layout, arrow_ids(first.index.fillna("")), detection_p)


def _frame_table(frame: pd.DataFrame, where: str) -> _Table:
    """The index counts as a first column, unless it only numbers the rows."""
    levels = 0 if isinstance(frame.index, pd.RangeIndex) else frame.index.nlevels
    names = [str(name or "") for name in frame.index.names[:levels]] + as_text(
        pd.Series(frame.columns.to_flat_index())
    ).fillna("").tolist()
    floats = np.array(
        [False] * levels + [isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in frame.dtypes], bool
    )

    def read(columns: Sequence[int]) -> list[Column]:
        if floats[columns].all():
            return list(frame.iloc[:, np.asarray(columns) - levels].to_numpy().T)
        return [
            pd.Series(frame.index.get_level_values(at))
            if at < levels
            else frame.iloc[:, at - levels].reset_index(drop=True)
            for at in columns
        ]

    return _Table(where, names, len(frame), floats, read)


def parquet_matrix(path: Path, where: str, detection_p: float) -> Matrix:
    import pyarrow.parquet as pq

    # A million columns need more room for their descriptions than Arrow allows by default.
    limits = {"thrift_string_size_limit": 2**31 - 1, "thrift_container_size_limit": 2**31 - 1}
    with reading(where, pa.ArrowException, ValueError):
        file = pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True, **limits)
        schema = file.schema_arrow

    def read(columns: Sequence[int]) -> list[pa.ChunkedArray]:
        return file.reader.read_all(column_indices=list(columns)).columns

    return _matrix(_arrow_table(where, schema, file.metadata.num_rows, read), detection_p)


def feather_matrix(path: FilePath, detection_p: float) -> Matrix:
    whole = read_arrow(path) if is_stream(path) else None

    def read(columns: Sequence[int]) -> list[pa.ChunkedArray]:
        if whole is not None:
            return whole.select(columns).columns
        found = dict(zip(sorted(columns), read_arrow(path, columns).columns, strict=True))
        return [found[at] for at in columns]

    schema = arrow_schema(path) if whole is None else whole.schema
    table = _arrow_table(str(path), schema, len(read([0])[0]) if len(schema) else 0, read)
    # Each read parses the description of every column anew, so there should be few.
    return _matrix(replace(table, most_columns=len(schema)), detection_p)


def _arrow_table(
    where: str, schema: pa.Schema, height: int, read_arrays: Callable[[Sequence[int]], list[pa.ChunkedArray]]
) -> _Table:
    kinds = schema.types
    floats = np.array([pa.types.is_floating(kind) for kind in kinds], bool)
    if any(pa.types.is_nested(kinds[at]) for at in np.flatnonzero(~floats)):
        raise InputError(f"{where} has nested columns. Save it with one column for each sample or probe.")
    names = ["" if name.startswith("__index_level_") else name for name in schema.names]

    def read(columns: Sequence[int]) -> list[Column]:
        with reading(where, pa.ArrowException, ValueError):
            return [
                column.to_numpy() if floats[at] else column.to_pandas()
                for at, column in zip(columns, read_arrays(columns), strict=True)
            ]

    return _Table(where, names, height, floats, read)


def _matrix(table: _Table, detection_p: float) -> Matrix:
    names = arrow_ids(table.names)
    across = are_probes(names)
    if not table.height:
        raise InputError(f"{table.where} has no rows. Give the file with the values.")
    if across.any():
        check_size(table.where, cpgs=int(across.sum()), samples=table.height)
        matrix = Matrix(table.where, readings=["Each row is a sample, and each column a probe."])
        # pandas writes the index last in Parquet, and it is the likeliest to hold the ids.
        beside = sorted(np.flatnonzero(~across).tolist(), key=lambda at: bool(table.names[at]))
        columns = dict(enumerate(map(pd.Series, table.read(beside) if beside else [])))
        matrix.name_samples(pd.DataFrame(columns).set_axis([table.names[at] for at in beside], axis=1))
        matrix.blocks = _probe_columns(table, names, np.flatnonzero(across))
        return matrix

    check_size(table.where, cpgs=table.height)
    first_rows = np.full((min(table.height, 100), len(table.names)), "0.5", dtype=object)
    ids, id_column = None, 0
    for at in [at for at, name in enumerate(table.names) if not table.floats[at] or ANNOTATION.fullmatch(name)]:
        column = pd.Series(table.read([at])[0])
        first_rows[:, at] = as_text(column.iloc[:100]).fillna("")
        if ids is None and column.dtype.kind not in "biuf":
            texts = arrow_ids(as_text(column).fillna(""))
            if are_probes(texts).any():
                ids, id_column = texts, at
    if ids is None:
        raise no_probes(table.where)
    probes = are_probes(ids)
    rows = first_rows[probes[:100]] if probes[:100].any() else first_rows
    layout = find_layout(table.names, rows.tolist(), id_column, table.where, detection_p)
    return _by_sample(table, layout, ids, detection_p)


def _by_sample(table: _Table, layout: Layout, ids: pa.Array, detection_p: float) -> Matrix:
    matrix = Matrix(table.where, layout.samples, ids.filter(are_probes(ids)), readings=layout.readings)
    matrix.is_beta = layout.has_signals
    matrix.blocks = _sample_columns(table, layout, ids, detection_p, matrix)
    return matrix


def _steps(table: _Table, count: int) -> list[slice]:
    step = min(max(1, _BLOCK_VALUES // table.height), table.most_columns)
    return [slice(start, start + step) for start in range(0, count, step)]


def _place(table: _Table, columns: Sequence[int], rows: np.ndarray, column: int, row: int) -> str:
    return f"{table.where}, row {rows[row] + 1}, column {table.names[columns[column]]!r}"


def _numbers(table: _Table, at: Sequence[int], columns: list[Column], rows: np.ndarray) -> Float32:
    """A row for each of the columns."""
    values = np.empty((len(columns), len(rows)), np.float32)
    for index, column in enumerate(columns):
        if isinstance(column, pd.Series) and column.dtype.kind not in "iuf":
            text = as_text(column.iloc[rows]).fillna("")
            column = pd.to_numeric(text.str.replace(",", ".").str.lstrip("<"), errors="coerce")
            bad = np.flatnonzero(column.isna() & ~text.str.lower().isin(NO_NUMBER))
            if bad.size:
                raise InputError(
                    f"{_place(table, at, rows, index, bad[0])}: {text.iloc[bad[0]][:40]!r} is not a number. "
                    "Correct it, or make it missing."
                )
        if isinstance(column, pd.Series):
            column = column.to_numpy(float, na_value=np.nan)
        with np.errstate(over="ignore", invalid="ignore"):  # R's NA is a signalling NaN.
            values[index] = column if len(column) == len(rows) else column[rows]
    return values


def _probe_columns(table: _Table, names: pa.Array, probes: np.ndarray) -> Iterator[Block]:
    rows = np.arange(table.height)
    for step in _steps(table, len(probes)):
        at = probes[step].tolist()
        yield Block(_numbers(table, at, table.read(at), rows), partial(_place, table, at, rows), names.take(at))


def _sample_columns(
    table: _Table, layout: Layout, ids: pa.Array, detection_p: float, matrix: Matrix
) -> Iterator[Block]:
    probes = are_probes(ids)
    rows, other_rows = np.flatnonzero(probes), np.flatnonzero(~probes)
    other_cells: list[list[str]] = []
    for step in _steps(table, len(layout.samples)):
        parts: dict[str, Float32] = {}
        places = []
        for role, columns in layout.parts.items():
            at = columns[step].tolist()
            read = table.read(at)
            if not parts and other_rows.size:
                other_cells += [as_text(pd.Series(column).iloc[other_rows]).fillna("").tolist() for column in read]
            parts[role] = _numbers(table, at, read, rows)
            places.append(partial(_place, table, at, rows))
        yield Block(layout.beta(parts, detection_p), places[0])
    others = OtherRows(matrix)
    for row, cells in zip(other_rows.tolist(), zip(*other_cells, strict=True), strict=True):
        others.add(ids[row].as_py(), list(cells), f"{table.where}, row {row + 1}")
    others.finish()
