"""Lazy arrays over a source of rows, and the way back from such an array to its source."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import dask.array as da
import numpy as np
import xarray as xr
from dask.tokenize import tokenize

from ctsdask.core.arrays import Positions
from ctsdask.engine.dask_internals import wrapped_by

_PREFIX = "ctsdask-"


class Source(Protocol):
    """Rows that any worker can get for itself. It is pickled into the graph, so it must be small."""

    @property
    def token(self) -> str:
        """Equal only where the values are."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def block_rows(self) -> int:
        """Rows to take at a time in a scan."""

    @property
    def chunk_rows(self) -> int:
        """Rows that come for the price of one."""

    def take(self, rows: Positions) -> np.ndarray:
        """These rows, which ascend, in a new array."""


class Stored(ABC):
    """A source that reads a store. Before it is sent to a cluster, every worker is asked to ``check`` it."""

    @property
    @abstractmethod
    def store(self) -> str:
        """Equal for sources that pass or fail together."""

    @abstractmethod
    def check(self) -> None:
        """Raises on a machine that cannot see the store."""


@dataclass(frozen=True)
class Derived:
    """A source whose rows are ``kernel`` of another's, so that reading a few of them stays cheap."""

    base: Source
    kernel: Callable[[np.ndarray], np.ndarray]
    width: int
    token: str
    dtype: np.dtype = np.dtype("float32")  # noqa: RUF009 (it is immutable)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape[0], self.width

    @property
    def block_rows(self) -> int:
        return self.base.block_rows

    @property
    def chunk_rows(self) -> int:
        return self.base.chunk_rows

    def take(self, rows: Positions) -> np.ndarray:
        return self.kernel(self.base.take(rows))


class _Sliced:
    """The NumPy-like face that Dask wants of a source."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.shape, self.dtype, self.ndim = source.shape, source.dtype, len(source.shape)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        wanted = range(self.shape[0])[key[0]]
        if isinstance(wanted, int):
            return self.source.take(np.array([wanted]))[0][key[1:]]
        order = 1 if wanted.step > 0 else -1
        rows = np.arange(wanted.start, wanted.stop, wanted.step)[::order]
        return self.source.take(rows)[(slice(None, None, order), *key[1:])]


def lazy_array(source: Source) -> da.Array:
    return da.from_array(
        _Sliced(source),
        chunks=(source.block_rows, *source.shape[1:]),
        name=_PREFIX + source.token,
        fancy=False,
        meta=np.empty((0,) * len(source.shape), source.dtype),
    )


def source_of(array: xr.DataArray) -> Source | None:
    """The source, only while ``array`` is the very one that ``lazy_array`` issued.

    Attributes survive subsetting and masking, but any operation gives a Dask array a new name.
    """
    data = array.data
    if isinstance(data, da.Array) and data.name.startswith(_PREFIX):
        original = wrapped_by(data)
        if isinstance(original, _Sliced):
            return original.source
    return None


def is_in_memory(data: object) -> bool:
    """Whether it is values that are all here, rather than a path to them or something lazy that a worker can read."""
    if isinstance(data, xr.Dataset):
        return all(variable.chunks is None for variable in data.variables.values())
    return data.chunks is None if isinstance(data, xr.DataArray) else hasattr(data, "shape")


def values_token(array: xr.DataArray) -> str:
    """Equal only where the values are, without reading a lazy array."""
    data = array.data
    return data.name.removeprefix(_PREFIX) if isinstance(data, da.Array) else tokenize(data)


def rows_within(limit: int, row_bytes: int, most: int) -> int:
    """A power of two, so that the blocks of cohorts of any width line up."""
    return min(most, 1 << max(0, (limit // max(row_bytes, 1)).bit_length() - 1))
