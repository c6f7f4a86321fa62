"""Reading all of a store, to find any damage."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import zarr
from zarr.buffer import default_buffer_prototype

from ctsdask.core.errors import DamageError
from ctsdask.core.names import counted, listing
from ctsdask.core.notes import note
from ctsdask.core.provenance import ids_fingerprint
from ctsdask.engine.blocks import map_each
from ctsdask.engine.scheduler import running
from ctsdask.files.location import Location, StorePath
from ctsdask.files.store_keys import RESULT_ID, STORE_FILE
from ctsdask.store.arrays import StoredArray
from ctsdask.store.cohort import open_cohort, read_annotation
from ctsdask.store.records import Record, check_sound, read_records
from ctsdask.store.results import as_dataset
from ctsdask.store.root import read_root
from ctsdask.store.sheet import read_sheet
from ctsdask.store.tables import read_table

_MOST_SHOWN = 20


def verify(
    store: StorePath,
    *,
    scheduler: Any = None,
    workers: int | None = None,
    quiet: bool = False,
) -> dict[str, int]:
    """Check every checksum of β, the tables and each version of each result.

    Returns the numbers of ``shards``, ``tables`` and ``results`` read. Raises ``DamageError``, which names all
    that is damaged, and what to do about it.

    Parameters
    ----------
    store
        The folder or URL of a store.
    scheduler, workers, quiet
        Where the work runs, and whether it shows progress and notes; see ``running``.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "cohort.zarr")
    >>> cts.verify("cohort.zarr")["results"]
    1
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
        cpgs = read_annotation(location, root).index
        if ids_fingerprint(cpgs) != root["cpg_hash"]:
            raise location.damage("the CpG ids do not match their hash")
        _check_labels(location, "cpg", cpgs)
    with noting():
        _check_labels(location, "sample", read_sheet(location, root).index)
    with noting():
        if not damage:
            open_cohort(store)
    sheet = None if damage else read_sheet(location, root)

    records = read_records(location)
    for record in records:
        known = len(damage)
        if "damage" in record:
            damage.append((record["name"], record["damage"]))
            continue
        for key in record["tables"]:
            with noting(record["name"]):
                read_table(location, key)
        for key in _array_keys(record):
            with noting(record["name"]):
                arrays.append((record["name"], StoredArray.open(location, key, root["id"])))
        if sheet is not None and len(damage) == known:
            with noting(record["name"]):
                as_dataset(location, root, record, sheet)
    if others := set(filter(RESULT_ID.fullmatch, location.names("results"))) - {record["id"] for record in records}:
        note(
            f"Under {location}/results there is no record in {listing(sorted(others))}: a save that is still running "
            "or was killed, or a result of ctsdask 0.2 or earlier that has lost its record."
        )

    shards = [
        (at, start) for at, (_, array) in enumerate(arrays) for start in range(0, array.shape[0], array.block_rows)
    ]
    with running(scheduler, workers, quiet):
        found = map_each(partial(_shard_damage, [array for _, array in arrays]), shards, label="verify")
    damage += [(arrays[at][0], what) for (at, _), what in zip(shards, found, strict=True) if what]
    if damage:
        raise DamageError(_report(location, damage))
    tables = 2 + sum(len(record["tables"]) for record in records)
    return {"shards": len(shards), "tables": tables, "results": len(records)}


def read_whole(location: Location, record: Record) -> None:
    """Raises ``DamageError`` unless all of one result can be read."""
    root = read_root(location)
    check_sound(location, [record])
    as_dataset(location, root, record, read_sheet(location, root))
    for array in (StoredArray.open(location, key, root["id"]) for key in _array_keys(record)):
        for start in range(0, array.shape[0], array.block_rows):
            if what := _shard_damage([array], (0, start)):
                raise location.damage(what)


def _array_keys(record: Record) -> list[str]:
    return [entry["array"] for entry in record["variables"].values() if "array" in entry]


def _check_labels(location: Location, dim: str, ids: pd.Index) -> None:
    """The copy of the ids that is there for other Zarr readers."""
    buffer = default_buffer_prototype().buffer.from_bytes
    keys = filter(STORE_FILE.fullmatch, location.entries(dim))
    files = {key.removeprefix(f"{dim}/"): buffer(location.read(key) or b"") for key in keys}
    try:
        same = np.array_equal(np.asarray(zarr.open_array(files, mode="r")[:], dtype=object), ids.to_numpy(dtype=object))
    except Exception:  # Each codec, and each part of the metadata, has errors of its own.
        same = False
    if not same:
        raise location.damage(f"{dim}/, which has the ids for other Zarr readers, is missing or changed")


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
