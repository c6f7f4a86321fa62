"""Arrays whose rows are CpGs: written in whole shards, read by any rows, never silently damaged."""

import json
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, ZstdCodec

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import StoreError
from ctsdask.core.provenance import fingerprint
from ctsdask.engine.blocks import iter_blocks, map_blocks, regrouped
from ctsdask.engine.scheduler import current_host, on_cluster
from ctsdask.engine.source import Stored, rows_within
from ctsdask.files.location import Location
from ctsdask.store.root import check_id
from ctsdask.store.shards import ArrayV3Metadata, Shards

# A scan reads a shard at a time and a clock a chunk for each CpG, so both are sized in bytes.
SHARD_BYTES = 16 * 2**20
CHUNK_BYTES = 64 * 2**10
_MOST_SHARD_ROWS = 32_768
_MOST_CHUNK_ROWS = 8192


def _checksum(metadata: dict[str, Any]) -> str:
    return fingerprint({field: value for field, value in metadata.items() if field != "attributes"})


@dataclass(frozen=True)
class StoredArray(Stored):
    """An ``engine.Source`` over one Zarr array."""

    location: Location
    key: str
    store_id: str
    metadata: ArrayV3Metadata

    @classmethod
    def open(cls, location: Location, key: str, store_id: str) -> "StoredArray":
        try:
            document = location.read_json(f"{key}/zarr.json")
            checksum = document.get("attributes", {}).get("checksum")
            if checksum is not None and checksum != _checksum(document):
                raise location.damage(f"{key}/zarr.json fails its checksum")
            metadata = ArrayV3Metadata.from_dict(document)
        except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
            raise location.damage(f"{key}/zarr.json is missing or malformed") from error
        return cls(location, key, store_id, metadata)

    @classmethod
    def create(
        cls,
        location: Location,
        key: str,
        store_id: str,
        *,
        sizes: dict[str, int],
        dtype: np.dtype,
        fill: float,
        shard_rows: int | None = None,
    ) -> "StoredArray":
        """An array whose values never equal ``fill``, so that reading ``fill`` means a lost shard."""
        rows, *rest = sizes.values()
        row_bytes = dtype.itemsize * int(np.prod(rest))
        shard_rows = shard_rows or rows_within(SHARD_BYTES, row_bytes, _MOST_SHARD_ROWS)
        chunk_rows = int(np.gcd(shard_rows, rows_within(CHUNK_BYTES, row_bytes, _MOST_CHUNK_ROWS)))
        shard_rows = min(shard_rows, -(-max(rows, 1) // chunk_rows) * chunk_rows)
        width = [max(size, 1) for size in rest]
        # Made in memory, because Zarr would also write every missing parent group, and that publishes it.
        files: dict[str, Any] = {}
        metadata = zarr.create_array(
            files,
            shape=(rows, *rest),
            dtype=dtype,
            shards=(shard_rows, *width),
            chunks=(chunk_rows, *width),
            # zarrs skips crc32c on partial reads, so Zstd, at its fastest, is here for its checksum.
            compressors=[
                BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=dtype.itemsize),
                ZstdCodec(level=-5, checksum=True),
            ],
            fill_value=fill,
            dimension_names=list(sizes),
        ).metadata
        document = json.loads(files["zarr.json"].to_bytes())
        document["attributes"] = {"checksum": _checksum(document)}
        location.write(f"{key}/zarr.json", json.dumps(document, indent=1).encode())
        assert isinstance(metadata, ArrayV3Metadata)
        return cls(location, key, store_id, metadata)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def token(self) -> str:
        return f"{self.store_id}/{self.key}"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.metadata.shape

    @property
    def dtype(self) -> np.dtype:
        return self.metadata.data_type.to_native_dtype()

    @property
    def block_rows(self) -> int:
        return self._shards.height

    @cached_property
    def chunk_rows(self) -> int:
        return self.metadata.chunks[0]

    def keys(self) -> list[str]:
        """The keys of the array's record and of its shards."""
        return [f"{self.key}/zarr.json", *map(self._shards.key_of, range(-(-self.shape[0] // self.block_rows)))]

    @property
    def store(self) -> str:
        return f"{self.location} {self.store_id}"

    def check(self) -> None:
        check_id(self.location, self.store_id)

    def take(self, rows: Positions) -> np.ndarray:
        """These rows, which ascend, in one batch of reads."""
        if not len(rows):
            return np.empty((0, *self.shape[1:]), self.dtype)
        # Rows in one chunk or the next are read as one run, with those between them: no chunk is decoded twice or in
        # vain, and a run costs more than a chunk's copy.
        apart = np.diff(rows // self.chunk_rows) > 1
        first = np.flatnonzero(np.r_[True, apart | (np.diff(rows // self.block_rows) > 0)])
        starts, stops = rows[first], rows[np.r_[first[1:] - 1, -1]] + 1
        offsets = np.r_[0, np.cumsum(stops - starts)]
        values = np.empty((offsets[-1], *self.shape[1:]), self.dtype)
        runs = zip(starts.tolist(), stops.tolist(), offsets.tolist(), strict=False)
        self.check()
        self._shards.read(list(runs), values)
        if len(values) > len(rows):
            values = values[rows + np.repeat(offsets[:-1] - starts, np.diff(np.r_[first, len(rows)]))]
        lost = np.flatnonzero(values.reshape(len(rows), -1)[:, 0] == self.metadata.fill_value)
        if lost.size:
            raise self.location.damage(f"{self._shards.key_of(rows[lost[0]] // self.block_rows)} is missing")
        return values

    def write(self, blocks: Iterable[np.ndarray]) -> None:
        """All the rows, in order, in blocks of any height. A block must not change once it is given."""
        written = 0
        # Shards are compressed and written while the caller makes the next.
        with ThreadPoolExecutor(at_once := self._shards.writers) as pool:
            pending: deque[Future[None]] = deque()
            for shard in regrouped(blocks, self.block_rows):
                if len(pending) == at_once:
                    pending.popleft().result()
                if shard.shape[1:] != self.shape[1:] or written + len(shard) > self.shape[0]:
                    raise ValueError(f"A block of shape {shard.shape} does not fit {self.key} {self.shape}.")
                pending.append(pool.submit(self._write_shard, written, shard))
                written += len(shard)
            for each in pending:
                each.result()
        if written != self.shape[0]:
            raise ValueError(f"{self.key} got {written} of its {self.shape[0]} rows.")

    def write_array(self, array: xr.DataArray) -> None:
        """Where a step has idle workers, they each compute and write some of a lazy array's shards."""
        if array.chunks is not None and current_host() and on_cluster():
            with suppress(StoreError, OSError):  # Another worker may not write where this one can.
                if all(map_blocks(self._replace_shard, array.chunk({array.dims[0]: self.block_rows}))):
                    return
        self.write([array.values] if array.chunks is None else iter_blocks(array))

    def _replace_shard(self, block: np.ndarray, span: slice) -> bool:
        """False where the block is not a shard, as it is not for workers with little memory."""
        if fits := span.start % self.block_rows == 0 and span.stop == min(span.start + self.block_rows, self.shape[0]):
            self._shards.replace(span.start, self._fit_to_write(block))
        return fits

    def _write_shard(self, start: int, shard: np.ndarray) -> None:
        self._shards.write(start, self._fit_to_write(shard))

    def _fit_to_write(self, shard: np.ndarray) -> np.ndarray:
        shard = np.ascontiguousarray(shard, dtype=self.dtype)
        if (shard.reshape(len(shard), -1)[:, 0] == self.metadata.fill_value).any():
            raise ValueError(f"{self.key} cannot hold {self.metadata.fill_value}, which marks a lost shard.")
        self.check()
        return shard

    @cached_property
    def _shards(self) -> Shards:
        return Shards(self.location, self.key, self.metadata)
