"""Arrays side by side, on the rows that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.tokenize import tokenize

from ctsdask.core.arrays import Positions
from ctsdask.engine.blocks import BLOCK_BYTES
from ctsdask.engine.source import Source, lazy_array, source_of


def side_by_side(arrays: Sequence[xr.DataArray], rows: Sequence[Positions]) -> da.Array:
    """``rows[i]`` of each ``arrays[i]``, lazily. Over unchanged stores, it reads rows as fast as they do."""
    sources = [source for source in map(source_of, arrays) if source is not None]
    if len(sources) < len(arrays) or any((np.diff(each) < 0).any() for each in rows):
        parts = [da.asarray(array.data)[each] for array, each in zip(arrays, rows, strict=True)]
        return da.concatenate(parts, axis=1).astype(np.float32)
    masks = [np.packbits(np.bincount(each)) for each in rows]
    shape = len(rows[0]), sum(source.shape[1] for source in sources)
    token = "joined-" + tokenize([source.token for source in sources], masks)
    return lazy_array(_Joined(sources, masks, shape, token))


@dataclass(frozen=True)
class _Joined:
    sources: list[Source]
    masks: list[np.ndarray]
    """A bit for each row of each source, which keeps the graph small."""
    shape: tuple[int, ...]
    token: str

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32)

    @property
    def block_rows(self) -> int:
        return self.chunk_rows * max(1, BLOCK_BYTES // (4 * self.shape[1] * self.chunk_rows))

    @property
    def chunk_rows(self) -> int:
        return min(source.chunk_rows for source in self.sources)

    @cached_property
    def _rows(self) -> list[np.ndarray]:
        return [np.flatnonzero(np.unpackbits(mask)).astype(np.int32) for mask in self.masks]

    def take(self, rows: Positions) -> np.ndarray:
        parts = [source.take(own[rows].astype(np.intp)) for source, own in zip(self.sources, self._rows, strict=True)]
        return np.hstack(parts, dtype=self.dtype)
