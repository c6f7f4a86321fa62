"""Mapping a kernel over blocks of CpGs, and reading chosen rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from ctsdask.engine.scheduler import as_task, compute
from ctsdask.engine.source import Derived, lazy_array, source_of
from ctsdask.model.arrays import Float32, Positions

T = TypeVar("T")
Item = TypeVar("Item")

BLOCK_BYTES = 16 * 2**20
_LARGEST_BLOCK_BYTES = 8 * BLOCK_BYTES


def map_blocks(
    kernel: Callable[[np.ndarray, slice], T],
    array: xr.DataArray,
    *,
    rows: Positions | None = None,
    label: str | None = None,
) -> list[T]:
    """``kernel(block, span)`` for each block of rows of ``array``, in order.

    A block has whole rows, and the kernel must not change it. With ``rows``, which must ascend, only those
    are read. ``span`` says which of the rows read, counted from 0, the block holds. ``kernel`` enters the
    graph once, so bind large arguments to it with ``functools.partial``.
    """
    return compute(_tasks(kernel, array, rows), label)


def read_rows(beta: xr.DataArray, rows: Positions, columns: slice = slice(None)) -> Float32:
    """These rows of β, in the order given; a row of −1 is all NaN."""
    present = rows >= 0
    distinct, order = np.unique(rows[present], return_inverse=True)
    values = np.full((len(rows), len(range(beta.shape[1])[columns])), np.nan, dtype=np.float32)
    if distinct.size:
        values[present] = np.concatenate(map_blocks(partial(_strip, columns), beta, rows=distinct))[order]
    return values


def iter_blocks(array: xr.DataArray, *, rows: Positions | None = None) -> Iterator[np.ndarray]:
    """The blocks of ``array`` in order, a few in memory at a time, for writing them out."""
    tasks = _tasks(_unchanged, array, rows)
    for start in range(0, len(tasks), 4):
        yield from compute(tasks[start : start + 4])


def map_lazily(kernel: Callable[[np.ndarray], np.ndarray], array: xr.DataArray, width: int, token: str) -> da.Array:
    """The lazy float32 array of ``kernel(block)``, which has the block's rows and ``width`` columns."""
    source = source_of(array)
    if source is not None:
        return lazy_array(Derived(source, kernel, width, token))
    data = _in_whole_rows(da.asarray(array.data))
    meta = np.empty((0, 0), np.float32)
    return data.map_blocks(kernel, chunks=(data.chunks[0], (width,)), meta=meta, name=f"derived-{token}")


def map_each(function: Callable[[Item], T], items: Iterable[Item], *, label: str | None = None) -> list[T]:
    """``function(item)`` for each item, on the scheduler: for work that is not a scan."""
    shared = _opaque(_Held(function))
    return compute([dask.delayed(_call)(shared, _opaque(_Held(item))) for item in items], label)


class _Held:
    """Keeps Dask from searching, hashing or calling what it holds."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _opaque(held: _Held) -> Delayed:
    return dask.delayed(held, traverse=False, pure=False)


def _tasks(kernel: Callable[[np.ndarray, slice], Any], array: xr.DataArray, rows: Positions | None) -> list[Any]:
    chosen = np.arange(array.shape[0]) if rows is None else rows
    source = source_of(array)
    if source is not None:
        # A task reads its own rows, so no block moves between workers. It spans a block's worth of
        # chunks: one block in a scan, and many where the rows are scattered.
        chunk = np.cumsum(np.diff(chosen // source.chunk_rows, prepend=-1) > 0) - 1
        shared = _opaque(_Held(partial(_read_and_apply, source.take, kernel)))
        spans = _spans(chunk // (source.block_rows // source.chunk_rows))
        return [dask.delayed(_call)(shared, _Held((_packed(chosen[span]), span))) for span in spans]

    blocks, edges = _blocks(array.data)
    block = np.searchsorted(edges, chosen, side="right") - 1
    shared = _opaque(_Held(partial(_select_and_apply, kernel)))
    tasks = []
    for span in _spans(block):
        index = block[span.start]
        where = _Held((_packed(chosen[span] - edges[index]), span))
        tasks.append(dask.delayed(_call)(shared, where, blocks[index]))
    return tasks


def _blocks(data: Any) -> tuple[list[Any], Positions]:
    """Any array as blocks of whole rows, and the row at which each starts."""
    if not isinstance(data, da.Array):
        step = max(1, BLOCK_BYTES // _row_bytes(data))
        edges = np.arange(0, len(data), step)
        return [dask.delayed(data[start : start + step], pure=False) for start in edges], edges
    data = _in_whole_rows(data)
    return list(data.to_delayed().ravel()), np.cumsum((0, *data.chunks[0][:-1]))


def _row_bytes(data: Any) -> int:
    return data.dtype.itemsize * int(np.prod(data.shape[1:]))


def _in_whole_rows(data: da.Array) -> da.Array:
    heights, row_bytes = data.chunks[0], _row_bytes(data)
    step = max(1, BLOCK_BYTES // row_bytes)
    # Shuffling rows can leave thousands of slivers, and joining cohorts very wide blocks.
    fit = max(heights) * row_bytes <= _LARGEST_BLOCK_BYTES and len(heights) <= 64 + 16 * len(data) / step
    return data.rechunk((heights if fit else step, *data.shape[1:]))


def _spans(task_of_row: Positions) -> list[slice]:
    edges = [*np.flatnonzero(np.diff(task_of_row, prepend=-1)).tolist(), len(task_of_row)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _packed(rows: Positions) -> slice | Positions:
    """A run of rows as a slice, which keeps graphs small and selects without a copy."""
    return slice(int(rows[0]), int(rows[-1]) + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows


def _call(function: _Held, argument: _Held, *blocks: np.ndarray) -> Any:
    return as_task(function.value, argument.value, *blocks)


def _read_and_apply(take: Callable[[Positions], np.ndarray], kernel: Callable[..., T], where: Any) -> T:
    rows, span = where
    return kernel(take(np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows), span)


def _select_and_apply(kernel: Callable[..., T], where: Any, block: np.ndarray) -> T:
    rows, span = where
    return kernel(np.asarray(block)[rows], span)


def _strip(columns: slice, block: np.ndarray, span: slice) -> np.ndarray:
    return np.ascontiguousarray(block[:, columns])


def _unchanged(block: np.ndarray, span: slice) -> np.ndarray:
    return block
