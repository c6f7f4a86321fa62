"""Reading all of a store, to find any damage."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Unpack

import numpy as np

from ctsdask.engine.blocks import map_each
from ctsdask.engine.scheduler import RunOptions, running
from ctsdask.model.errors import DamageError
from ctsdask.model.names import counted
from ctsdask.model.provenance import ids_fingerprint
from ctsdask.store.arrays import StoredArray
from ctsdask.store.cohort import read_annotation
from ctsdask.store.location import Location, StorePath
from ctsdask.store.root import read_root
from ctsdask.store.sheet import read_sheet
from ctsdask.store.tables import read_table

_MOST_SHOWN = 20


def verify(store: StorePath, **run: Unpack[RunOptions]) -> dict[str, int]:
    """Check every checksum of β, the tables and each version of each result.

    Returns the numbers of ``shards``, ``tables`` and ``results`` read. Raises ``DamageError``, which names all
    that is damaged, and what to do about it.
    """
    location = Location.of(store)
    root = read_root(location)
    damage: list[tuple[str | None, str]] = []
    arrays: list[tuple[str | None, StoredArray]] = []

    @contextmanager
    def noting(result: str | None = None) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            damage.append((result, error.what))

    with noting():
        arrays.append((None, StoredArray.open(location, "beta", root["id"])))
    with noting():
        if ids_fingerprint(read_annotation(location, root).index) != root["cpg_hash"]:
            raise location.damage("the CpG ids do not match their hash")
    with noting():
        read_sheet(location, root)
    tables, results = 2, 0
    for group in (f"results/{name}" for name in location.names("results") if name != "zarr.json"):
        record = None
        with noting(group):
            record = location.read_record(group)
        if record is None:
            continue
        results, tables = results + 1, tables + len(record["tables"])
        for key in record["tables"]:
            with noting(record["name"]):
                read_table(location, key)
        for key in filter(None, (entry.get("array") for entry in record["variables"].values())):
            with noting(record["name"]):
                arrays.append((record["name"], StoredArray.open(location, key, root["id"])))

    shards = [
        (at, start) for at, (_, array) in enumerate(arrays) for start in range(0, array.shape[0], array.block_rows)
    ]
    with running(**run):
        found = map_each(partial(_shard_damage, [array for _, array in arrays]), shards, label="verify")
    damage += [(arrays[at][0], what) for (at, _), what in zip(shards, found, strict=True) if what]
    if damage:
        raise DamageError(_report(location, damage))
    return {"shards": len(shards), "tables": tables, "results": results}


def _shard_damage(arrays: list[StoredArray], shard: tuple[int, int]) -> str | None:
    array, start = arrays[shard[0]], shard[1]
    try:
        array.take(np.arange(start, min(start + array.block_rows, array.shape[0])))
    except DamageError as error:
        return error.what
    return None


def _report(location: Location, damage: list[tuple[str | None, str]]) -> str:
    lines = [f"  {result or 'the cohort'}: {what}" for result, what in damage[:_MOST_SHOWN]]
    lines += [f"  and {len(damage) - _MOST_SHOWN:,} more"] * (len(damage) > _MOST_SHOWN)
    if any(result is None for result, _ in damage):
        remedy = "Restore it from a copy, or remove it and ingest again."
    else:
        remedy = f"The cohort is sound. Remove those results (ctsdask remove {location} RESULT) and run them again."
    return "\n".join([f"The store {location} is damaged in {counted(len(damage), 'place')}:", *lines, remedy])
