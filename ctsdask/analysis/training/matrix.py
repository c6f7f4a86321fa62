"""The rows and samples of β that a clock may learn from."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np
import xarray as xr

from ctsdask.engine.blocks import iter_blocks, map_blocks
from ctsdask.engine.scheduler import on_threads
from ctsdask.model.arrays import Positions

T = TypeVar("T")
Kernel = Callable[[np.ndarray, slice], T]

HELD_BYTES = 256 * 2**20
"""A matrix up to this size is read once and kept; a larger one is read again for each scan."""

_HELD_BLOCK_VALUES = 2**21


class Matrix:
    """Its rows and columns are counted among those chosen."""

    def __init__(self, beta: xr.DataArray, rows: Positions | None = None, samples: Positions | None = None) -> None:
        self.beta = beta
        self.rows = np.arange(beta.shape[0]) if rows is None else rows
        self.samples = None if samples is None or len(samples) == beta.shape[1] else samples
        self.shape = len(self.rows), beta.shape[1] if samples is None else len(samples)
        self._held: np.ndarray | None = None

    def hold(self) -> None:
        """Before many scans."""
        if self.shape[0] * self.shape[1] * self.beta.dtype.itemsize <= HELD_BYTES:
            self._held = self._read(self.rows)

    def scan(self, kernel: Kernel[T], label: str | None = None) -> list[T]:
        if self._held is None:
            return map_blocks(partial(_on_samples, self.samples, kernel), self.beta, rows=self.rows, label=label)
        step = max(1, _HELD_BLOCK_VALUES // self.shape[1])
        spans = [slice(start, min(start + step, self.shape[0])) for start in range(0, self.shape[0], step)]
        return on_threads([partial(kernel, self._held[span], span) for span in spans])

    def blocks(self) -> Iterator[np.ndarray]:
        """In order, on this machine."""
        return (_on_samples(self.samples, _values, block, slice(0)) for block in iter_blocks(self.beta, rows=self.rows))

    def take(self, wanted: list[Positions]) -> tuple[np.ndarray, list[Positions]]:
        """Values that hold all the ``wanted`` rows, and where each of those is in them."""
        if self._held is not None:
            return self._held, wanted
        distinct = np.unique(np.concatenate(wanted))
        return self._read(self.rows[distinct]), [np.searchsorted(distinct, rows) for rows in wanted]

    def _read(self, rows: Positions) -> np.ndarray:
        blocks = map_blocks(partial(_on_samples, self.samples, _values), self.beta, rows=rows)
        return np.concatenate([np.empty((0, self.shape[1]), self.beta.dtype), *blocks])


def _on_samples(samples: Positions | None, kernel: Kernel[T], block: np.ndarray, span: slice) -> T:
    return kernel(np.ascontiguousarray(block) if samples is None else block.take(samples, axis=1), span)


def _values(block: np.ndarray, span: slice) -> np.ndarray:
    return block
