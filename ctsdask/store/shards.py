"""Reading and writing runs of rows through the codecs.

This drives the ``zarrs`` pipeline itself. Zarr would select it only through process-wide configuration, and
would read scattered rows with its own, several times slower. This is the only module that uses what Zarr and zarrs
do not document, and tests/test_library_internals.py checks each such part.
"""

import json
import re
import secrets
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from zarr.buffer import default_buffer_prototype
from zarr.core.array_spec import ArrayConfig, ArraySpec
from zarr.core.common import concurrent_map
from zarr.core.metadata import ArrayV3Metadata as ArrayV3Metadata
from zarr.core.sync import sync
from zarr.storage import LocalStore, MemoryStore, ObjectStore, StorePath
from zarrs import ZarrsCodecPipeline

from ctsdask.files.cloud import Connection, Url
from ctsdask.files.location import Disk, Location
from ctsdask.files.store_keys import PARTIAL

Run = tuple[int, int, int]
"""Rows ``start:stop``, within one shard, and the row of a buffer at which they go."""

_REQUESTS_AT_ONCE = 32
# A request to an object store costs about as much as a megabyte, which is a sixteenth of a shard.
_MOST_RANGES = 16
# zarrs has an older storage client built in, which would refuse these, or ignore them and ask elsewhere.
_UNKNOWN_TO_ZARRS = {
    "GOOGLE_BASE_URL", "GOOGLE_BEARER_TOKEN", "AZURE_CREDENTIAL_TYPE", "AZURE_ENCRYPTION_KEY", "root_certificate",
}  # fmt: skip


@dataclass(frozen=True)
class Shards:
    location: Location
    key: str
    metadata: ArrayV3Metadata

    @property
    def writers(self) -> int:
        """Shards to write at once. One fills a disk's bandwidth, but not a network's."""
        return 4 if isinstance(self.location, Url) else 1

    def key_of(self, shard: int) -> str:
        return f"{self.key}/c/{shard}" + "/0" * (self.metadata.ndim - 1)

    def read(self, runs: list[Run], values: np.ndarray) -> None:
        if not isinstance(self.location, Url):
            self._decode(*self._opened(), runs, values)
        elif not self._fetched(runs, values):
            # The service or the data is at fault. Plain reads say so if it is the service, and may yet succeed.
            for shard in sorted({start // self.height for start, _, _ in runs}):
                key = self.key_of(shard)
                content = self.location.read(key)
                if content is None:
                    raise self.location.damage(f"{key} is missing")
                held = StorePath(MemoryStore({key: default_buffer_prototype().buffer.from_bytes(content)}))
                own = [run for run in runs if run[0] // self.height == shard]
                self._decode(self._opened()[0].python_impl, held, own, values)

    def write(self, start: int, shard: np.ndarray) -> None:
        pipeline, root = self._opened()
        run = start, start + len(shard), 0
        try:
            sync(pipeline.write([self._request(root, run)], _buffer(shard)))
            return
        except RuntimeError as error:
            if not isinstance(self.location, Url):
                raise OSError(str(error)) from error
        # As in reading: a plain write says what is wrong with the service, and may yet succeed.
        files: dict[str, Any] = {}
        sync(pipeline.python_impl.write([self._request(StorePath(MemoryStore(files)), run)], _buffer(shard)))
        for key, content in files.items():
            self.location.write(key, content.to_bytes())

    def replace(self, start: int, shard: np.ndarray) -> None:
        """As ``write``, for a task that may run twice: a reader sees the whole shard, also on a disk."""
        if not isinstance(self.location, Disk):
            self.write(start, shard)
            return
        pipeline, root = self._opened()
        key, partial = self.key_of(start // self.height), f"{self.key}/.ctsdask-{secrets.token_hex(8)}{PARTIAL}"
        request = root / partial, *self._request(root, (start, start + len(shard), 0))[1:]
        try:
            sync(pipeline.write([request], _buffer(shard)))
        except RuntimeError as error:
            raise OSError(str(error)) from error
        (self.location.path / key).parent.mkdir(parents=True, exist_ok=True)
        (self.location.path / partial).replace(self.location.path / key)

    def _decode(self, pipeline: Any, root: StorePath, runs: list[Run], values: np.ndarray) -> None:
        try:
            sync(pipeline.read([self._request(root, run) for run in runs], _buffer(values)))
        except (RuntimeError, ValueError, OSError) as error:
            where = f"rows {runs[0][0]:,} to {runs[-1][1] - 1:,} of {self.key}"
            raise self.location.damage(f"{where} cannot be read ({error})") from error

    def _fetched(self, runs: list[Run], values: np.ndarray) -> bool:
        """From an object store, where it is round trips that cost. Its errors are not fit to show."""
        from obstore.exceptions import BaseError

        pipeline, root = self._opened()
        chunk, chunks = self.metadata.chunks[0], Counter[int]()
        for start, stop, _ in runs:
            chunks[start // self.height] += (stop - 1) // chunk - start // chunk + 1
        whole = {shard for shard, count in chunks.items() if count > min(_MOST_RANGES, self.height // chunk // 2)}
        try:
            for shard in whole:
                self._fetch_whole(pipeline, root, [run for run in runs if run[0] // self.height == shard], values)
            # zarrs would wait for one range on each core, so Zarr's own pipeline asks for many at once.
            rest = [([self._request(root, run)], _buffer(values)) for run in runs if run[0] // self.height not in whole]
            sync(concurrent_map(rest, pipeline.python_impl.read, _REQUESTS_AT_ONCE))
        except (BaseError, RuntimeError, ValueError, OSError):
            return False
        return True

    def _fetch_whole(self, pipeline: Any, root: StorePath, runs: list[Run], values: np.ndarray) -> None:
        """One shard in one request, of which ``runs`` are kept."""
        first = runs[0][0] // self.height * self.height
        if runs[0][1] - runs[0][0] == self.height:
            sync(pipeline.read([self._request(root, runs[0])], _buffer(values)))
            return
        shard = np.empty(self._spec.shape, values.dtype)
        sync(pipeline.read([self._request(root, (first, first + self.height, 0))], _buffer(shard)))
        for start, stop, offset in runs:
            values[offset : offset + stop - start] = shard[start - first : stop - first]

    def _request(self, root: StorePath, run: Run) -> Any:
        start, stop, offset = run
        shard, first = divmod(start, self.height)
        rest = [slice(0, size) for size in self.metadata.shape[1:]]
        return (
            root / self.key_of(shard),
            self._spec,
            (slice(first, first + stop - start), *rest),
            (slice(offset, offset + stop - start), *rest),
            stop - start == self.height,
        )

    def _opened(self) -> tuple[Any, StorePath]:
        """The pipeline, and the root of its keys. An object store's follow its credentials, which are renewed."""
        if not isinstance(self.location, Url):
            return self._on_disk
        url = self.location
        # Stores in one bucket share connections, but zarrs would percent-encode other characters in their keys.
        plain = bool(re.fullmatch(r"[A-Za-z0-9_./=+-]*", url.key))
        pipeline = _connected(url.connection(rooted=not plain), self._described)
        return pipeline, StorePath(pipeline.store, url.key if plain else "")

    @cached_property
    def _on_disk(self) -> tuple[Any, StorePath]:
        store = LocalStore(str(self.location))
        return ZarrsCodecPipeline.from_array_metadata_and_store(self.metadata, store), StorePath(store)

    @cached_property
    def _described(self) -> bytes:
        return self.metadata.to_buffer_dict(default_buffer_prototype())["zarr.json"].to_bytes()

    @cached_property
    def height(self) -> int:
        return (self.metadata.shards or self.metadata.chunks)[0]

    @cached_property
    def _spec(self) -> ArraySpec:
        return ArraySpec(
            shape=(self.height, *self.metadata.shape[1:]),
            dtype=self.metadata.data_type,
            fill_value=self.metadata.fill_value,
            config=ArrayConfig.from_dict({"order": "C", "write_empty_chunks": True}),
            prototype=default_buffer_prototype(),
        )


@lru_cache(maxsize=64)
def _connected(connection: Connection, metadata: bytes) -> ZarrsCodecPipeline:
    """Kept from task to task, because zarrs opens connections of its own for each pipeline, and warns of that."""
    warnings.filterwarnings("ignore", "Successfully reconstructed a store", RuntimeWarning)
    described = ArrayV3Metadata.from_dict(json.loads(metadata))
    store = ObjectStore(connection.client)
    if not connection.settings & _UNKNOWN_TO_ZARRS:
        return ZarrsCodecPipeline.from_array_metadata_and_store(described, store)
    # Without its own part it hands the work to Zarr's pipeline, and so to our client. The folder is never used.
    return replace(ZarrsCodecPipeline.from_array_metadata_and_store(described, LocalStore("")), store=store, impl=None)


def _buffer(values: np.ndarray) -> Any:
    return default_buffer_prototype().nd_buffer.from_numpy_array(values)
