"""The record at the root of a store, which says what it is and whether it is complete."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ctsdask.core.errors import StoreError
from ctsdask.files.location import Location
from ctsdask.files.paths import is_file
from ctsdask.files.store_keys import CPG_TABLE, FORMAT

PARTS = ("beta", "cpg", "sample", "tables", "results")
"""All that a store holds beside its root ``zarr.json``."""

_FIELDS = dict.fromkeys(("id", "name", "created", "cpg_hash", "cpgs", "samples"), str) | {
    "complete": bool,
    "tissue": object,
    "readings": list,
    "versions": dict,
}


def is_store(item: object) -> bool:
    """Whether it is meant as one. ``read_root`` says if it is not."""
    path = os.fspath(item).rstrip("/") if isinstance(item, str | os.PathLike) else ""
    return bool(path) and (path.endswith(".zarr") or is_file(f"{path}/zarr.json"))


def read_root(location: Location) -> dict[str, Any]:
    """The record of a complete store in a format that this release reads."""
    record = location.read_record("")
    if record is None:
        if location.is_vacant():
            raise StoreError(f"There is no store at {location}. Check the path, or make one with ctsdask ingest.")
        if has_cpg_table(location):
            raise location.damage("zarr.json is missing, or has lost its record")
        raise StoreError(
            f"{location} is not a ctsdask store. To make one from a matrix: ctsdask ingest FILE --to STORE"
        )
    if not has_fields(record, {"format": int}):
        raise location.damage("zarr.json lacks some of its fields")
    if record["format"] != FORMAT:
        raise StoreError(
            f"The store {location} has format {record['format']}, and this release reads {FORMAT}. Upgrade ctsdask."
        )
    if record.get("complete") is False:
        raise StoreError(
            f"The store {location} is incomplete: its ingest is still running, or was stopped. "
            "Wait for it, or ingest again to the same path."
        )
    if not has_fields(record, _FIELDS):
        raise location.damage("zarr.json lacks some of its fields")
    return record


def has_fields(record: object, types: Mapping[str, type]) -> bool:
    return isinstance(record, dict) and all(name in record and isinstance(record[name], types[name]) for name in types)


def has_cpg_table(location: Location) -> bool:
    """By this a store is known that has lost its record."""
    return any(map(CPG_TABLE.fullmatch, location.names("tables")))


def check_id(location: Location, store_id: str) -> None:
    """Fails where another store has taken the place of the one that was opened."""
    record = location.read_record("")
    if record is None or record.get("id") != store_id:
        raise StoreError(
            f"The store at {location} has been removed or replaced since it was opened, or this machine "
            "cannot see it. Open it again; a cluster's workers need it at the same path."
        )


def check_written(location: Location, prefix: str, keys: Iterable[str]) -> None:
    """A writer's look at its own files, just before it publishes them."""
    if lost := sorted(set(keys) - location.entries(prefix).keys()):
        raise StoreError(
            f"{lost[0]} was deleted from {location} while it was being written, perhaps by ctsdask clean, "
            "so nothing was saved. Run this again."
        )
