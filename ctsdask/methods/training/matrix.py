"""The rows and samples of β that a clock may learn from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.engine.blocks import batches, iter_blocks, map_blocks, map_over_rows, read_rows
from ctsdask.engine.scheduler import on_cluster, on_threads

T = TypeVar("T")
Work = TypeVar("Work")
Kernel = Callable[[np.ndarray, slice], T]

HELD_BYTES = 256 * 2**20
"""A matrix up to this size is read once and kept; a larger one is read again for each scan."""

_HELD_BLOCK_VALUES = 2**21


class Matrix:
    """The chosen rows and samples of β. Its positions are counted among those chosen."""

    def __init__(self, beta: xr.DataArray, rows: Positions | None = None, samples: Positions | None = None) -> None:
        self.beta = xr.DataArray(beta.variable)  # without the ids, which would go to the workers
        self.rows = np.arange(beta.shape[0]) if rows is None else rows
        self.samples = None if samples is None or len(samples) == beta.shape[1] else samples
        self.shape = len(self.rows), beta.shape[1] if samples is None else len(samples)
        self._held: np.ndarray | None = None

    def hold(self) -> None:
        """Before many scans. A cluster's workers read for themselves."""
        if 4 * self.shape[0] * self.shape[1] <= HELD_BYTES and not on_cluster():
            self._held = read_rows(self.beta, self.rows, self._columns)

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def scan(self, kernel: Kernel[T], label: str | None = None) -> list[T]:
        if self._held is None:
            return map_blocks(partial(_on_samples, self.samples, kernel), self.beta, rows=self.rows, label=label)
        spans = batches(self.shape[0], max(1, _HELD_BLOCK_VALUES // self.shape[1]))
        return on_threads([partial(kernel, self._held[span], span) for span in spans])

    def blocks(self) -> Iterator[np.ndarray]:
        """The blocks of rows, in order, read on the machine that asks."""
        return (_on_samples(self.samples, _values, block, slice(0)) for block in iter_blocks(self.beta, rows=self.rows))

    def map_jobs(
        self, function: Callable[[Work, Positions, np.ndarray], T], jobs: list[tuple[Work, Positions]]
    ) -> list[T]:
        """``function(job, places, values)`` for each job and the rows that it wants, which are ``values[places]``."""
        if self._held is not None:
            return on_threads([partial(function, job, rows, self._held) for job, rows in jobs])
        distinct = np.unique(np.concatenate([rows for _, rows in jobs]))
        placed = [(job, np.searchsorted(distinct, rows)) for job, rows in jobs]
        return map_over_rows(
            partial(_unpacked, function), placed, self.beta, self.rows[distinct], columns=self._columns
        )

    @property
    def _columns(self) -> slice | Positions:
        return slice(None) if self.samples is None else self.samples


def _unpacked(function: Callable[..., T], job: tuple[Any, Positions], values: np.ndarray) -> T:
    return function(*job, values)


def _on_samples(samples: Positions | None, kernel: Kernel[T], block: np.ndarray, span: slice) -> T:
    return kernel(np.ascontiguousarray(block) if samples is None else block.take(samples, axis=1), span)


def _values(block: np.ndarray, span: slice) -> np.ndarray:
    return block
