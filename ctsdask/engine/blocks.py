"""Mapping a kernel over blocks of CpGs, and reading chosen rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar
from uuid import uuid4

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode

from ctsdask.core.arrays import Float32, Positions
from ctsdask.engine.dask_internals import optimised_graph
from ctsdask.engine.scheduler import thread_memory
from ctsdask.engine.source import Derived, lazy_array, source_of
from ctsdask.engine.work import Work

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
    return _work(kernel, array, rows).results(label)


def stream_blocks(
    kernel: Callable[[np.ndarray, slice], T],
    array: xr.DataArray,
    receive: Callable[[slice, T], None],
    *,
    rows: Positions | None = None,
    label: str | None = None,
) -> None:
    """As ``map_blocks``, for results too large to hold twice: ``receive(span, result)`` takes each as it is done."""
    work = _work(kernel, array, rows)
    work.deliver(lambda number, result: receive(work.arguments[number][1], result), label)


def read_rows(beta: xr.DataArray, rows: Positions, columns: slice | Positions = slice(None)) -> Float32:
    """These rows of β on this machine, in the order given; a row of −1 is all NaN."""
    work, assemble = _reading(beta, rows, columns)
    return assemble(work.results())


def map_over_rows(
    function: Callable[[Item, Any], T],
    items: Iterable[Item],
    beta: xr.DataArray,
    rows: Positions,
    *,
    columns: slice | Positions = slice(None),
    prepare: Callable[[Float32], Any] = np.asarray,
    label: str | None = None,
) -> list[T]:
    """``function(item, prepare(values))`` for each item, for work that needs all of a few rows at once.

    The values are those that ``read_rows`` gives, in these ``columns``. They are read and prepared once, and on a
    cluster never reach the client.
    """
    work, assemble = _reading(beta, rows, columns)
    return work.then(partial(_prepared, prepare, assemble), function, list(items)).results(label)


def batches(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def iter_blocks(array: xr.DataArray, *, rows: Positions | None = None) -> Iterator[np.ndarray]:
    """The blocks of ``array`` in order, a few in memory at a time, for writing them out."""
    work = _work(_unchanged, array, rows)
    for start in range(0, len(work.arguments), 4):
        yield from work.results(part=slice(start, start + 4))


def regrouped(blocks: Iterable[np.ndarray], height: int) -> Iterator[np.ndarray]:
    """The same rows in blocks of ``height``, and then what is left."""
    held: list[np.ndarray] = []
    room = height
    for block in blocks:
        while len(block) >= room:
            yield np.concatenate([*held, block[:room]]) if held else block[:room]
            block, held, room = block[room:], [], height
        if len(block):
            held.append(block)
            room -= len(block)
    if held:
        yield np.concatenate(held)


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
    return Work(function, list(items)).results(label)


def _reading(
    beta: xr.DataArray, rows: Positions, columns: slice | Positions
) -> tuple[Work, Callable[[list[np.ndarray]], Float32]]:
    distinct = np.unique(rows[rows >= 0])
    places = np.where(rows >= 0, np.searchsorted(distinct, rows), -1)
    shape = len(rows), len(np.arange(beta.shape[1])[columns])
    return _work(partial(_strip, columns), beta, distinct), partial(_assembled, places, shape)


def _assembled(places: Positions, shape: tuple[int, int], blocks: list[np.ndarray]) -> Float32:
    values, start = np.empty(shape, np.float32), 0
    values[places < 0] = np.nan
    for block in blocks:
        own = np.flatnonzero((places >= start) & (places < start + len(block)))
        values[own], start = block[places[own] - start], start + len(block)
    return values


def _prepared(prepare: Callable[[Float32], T], assemble: Callable[..., Float32], blocks: list[np.ndarray]) -> T:
    return prepare(assemble(blocks))


def _work(kernel: Callable[[np.ndarray, slice], Any], array: xr.DataArray, rows: Positions | None) -> Work:
    chosen = np.arange(array.shape[0]) if rows is None else rows
    source = source_of(array)
    if source is not None:
        # A task reads its own rows, so no block moves between workers. It spans a block's worth of
        # chunks: one block in a scan, and many where the rows are scattered.
        chunk = np.cumsum(np.diff(chosen // source.chunk_rows, prepend=-1) > 0) - 1
        height = min(source.block_rows, _largest_block() // _row_bytes(source))
        spans = _spans(chunk // max(1, height // source.chunk_rows))
        places = [(_packed(chosen[span]), span) for span in spans]
        return Work(partial(_read_and_apply, source.take, kernel), places, is_scan=True)

    graph, keys, edges = _blocks(array.data)
    block = np.searchsorted(edges, chosen, side="right") - 1
    spans = _spans(block)
    places = [(_packed(chosen[span] - edges[block[span.start]]), span) for span in spans]
    return Work(partial(_select_and_apply, kernel), places, graph, [keys[block[span.start]] for span in spans])


def _blocks(data: Any) -> tuple[dict[Any, Any], list[Any], Positions]:
    """Any array as blocks of whole rows: their graph, their keys, and the row at which each starts."""
    if not isinstance(data, da.Array):
        step, name = max(1, BLOCK_BYTES // _row_bytes(data)), f"block-{uuid4().hex}"
        starts = range(0, len(data), step)
        graph = {(name, start): DataNode((name, start), data[start : start + step]) for start in starts}
        return graph, list(graph), np.array(starts)
    data = _in_whole_rows(data)
    keys = [(data.name, *block) for block in np.ndindex(data.numblocks)]
    return optimised_graph(data, keys), keys, np.cumsum((0, *data.chunks[0][:-1]))


def _largest_block() -> int:
    """A kernel makes a few copies of its block in float64, and a worker holds the next one ready."""
    return min(_LARGEST_BLOCK_BYTES, (thread_memory() or 2**62) // 16)


def _row_bytes(data: Any) -> int:
    return max(1, data.dtype.itemsize * int(np.prod(data.shape[1:])))


def _in_whole_rows(data: da.Array) -> da.Array:
    heights, row_bytes = data.chunks[0], _row_bytes(data)
    largest = _largest_block()
    step = max(1, min(BLOCK_BYTES, largest) // row_bytes)
    # Shuffling rows can leave thousands of slivers, and joining cohorts very wide blocks.
    fit = max(heights) * row_bytes <= largest and len(heights) <= 64 + 16 * len(data) / step
    return data.rechunk((heights if fit else step, *data.shape[1:]))


def _spans(task_of_row: Positions) -> list[slice]:
    edges = [*np.flatnonzero(np.diff(task_of_row, prepend=-1)).tolist(), len(task_of_row)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _packed(rows: Positions) -> slice | Positions:
    """A run of rows as a slice, which keeps graphs small and selects without a copy."""
    return slice(int(rows[0]), int(rows[-1]) + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows


def _read_and_apply(take: Callable[[Positions], np.ndarray], kernel: Callable[..., T], where: Any) -> T:
    rows, span = where
    return kernel(take(np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows), span)


def _select_and_apply(kernel: Callable[..., T], where: Any, block: np.ndarray) -> T:
    rows, span = where
    return kernel(np.asarray(block)[rows], span)


def _strip(columns: slice | Positions, block: np.ndarray, span: slice) -> np.ndarray:
    return np.ascontiguousarray(block[:, columns]) if isinstance(columns, slice) else block.take(columns, axis=1)


def _unchanged(block: np.ndarray, span: slice) -> np.ndarray:
    return block
