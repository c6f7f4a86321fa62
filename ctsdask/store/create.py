"""Writing a new store."""

import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import zarr

from ctsdask.core.arrays import Float32
from ctsdask.core.cpgs import arrow_ids, ascends
from ctsdask.core.errors import StoreError
from ctsdask.core.provenance import ids_fingerprint, versions
from ctsdask.engine.steps import on_client
from ctsdask.files.location import Location, StorePath
from ctsdask.files.store_keys import CPG_TABLE, REVISION
from ctsdask.store import sheet as sheets
from ctsdask.store.arrays import StoredArray
from ctsdask.store.removal import delete_parts, erase
from ctsdask.store.root import FORMAT, PARTS, check_id, check_written
from ctsdask.store.tables import write_table

_EMPTY_STORE_ID = "0" * 32
_OF_EMPTY_STORE = re.compile(
    rf"\w+/zarr\.json|tables/{CPG_TABLE.pattern}|tables/samples/{REVISION.pattern}|(.*/)?\.ctsdask-\w+\.partial"
)
_made_from: ContextVar[str] = ContextVar("made_from", default="")


def check_vacant(store: StorePath) -> None:
    """A new store may go where there is nothing, an empty folder, or an incomplete store."""
    location = Location.of(store)
    record = location.read_record("")
    if record is not None and record.get("complete") is not False:
        raise StoreError(
            f"There is already a store at {location}, and ingest never overwrites one. "
            f"Choose another path, or delete it first: ctsdask remove {store}"
        )
    if record is None and not location.is_vacant():
        raise StoreError(f"{location} exists and is not a ctsdask store. Choose another path for --to.")


def create_store(
    store: StorePath,
    blocks: Iterable[Float32],
    *,
    annotation: pd.DataFrame,
    sheet: pd.DataFrame,
    name: str | None = None,
    tissue: str | None = None,
    readings: Sequence[str] = (),
    sources: Iterable[object] = (),
    shard_rows: int | None = None,
) -> None:
    """Write a store, or, if anything goes wrong, leave none. Within a step, it is complete once that is over.

    ``annotation`` is indexed by CpG id, unique and sorted, and ``sheet`` by sample id; neither needs columns.
    ``blocks`` are the rows of β in that order, finite or NaN. ``readings`` say how the input was read, and
    ``sources`` what it was.
    """
    if not (sheet.index.is_unique and ascends(arrow_ids(annotation.index))):
        raise ValueError("A store needs unique sample ids, and CpG ids that are unique and sorted.")
    check_vacant(store)
    location = Location.of(store)
    store_id = uuid.uuid4().hex
    with _or_erased(location, store_id):
        location.write_group("", {"format": FORMAT, "id": store_id, "complete": False})
        delete_parts(location)
        record = _write_parts(location, store_id, blocks, annotation, sheet, shard_rows, sources)
    record |= {"name": name or record["name"], "tissue": tissue, "readings": list(readings)}
    if made_from := _made_from.get():
        record["made_from"] = made_from
    on_client(_complete, location, record)


def _complete(location: Location, record: dict[str, Any]) -> None:
    with _or_erased(location, record["id"]):
        check_id(location, record["id"])
        location.write_group("", record)


@contextmanager
def _or_erased(location: Location, store_id: str) -> Iterator[None]:
    try:
        with location.writing():
            yield
    except BaseException:
        with suppress(StoreError, OSError):
            check_id(location, store_id)  # Another ingest may have taken the path over.
            erase(location)
        raise


@contextmanager
def marking(made_from: str) -> Iterator[None]:
    """A store that is made in this block has ``made_from`` in its record, by which a study knows its own."""
    token = _made_from.set(made_from)
    try:
        yield
    finally:
        _made_from.reset(token)


def create_results_store(store: StorePath, sheet: pd.DataFrame | None = None) -> None:
    """A store without CpGs, for results that cannot or should not go into their cohort's own."""
    create_store(store, [], annotation=_nothing(), sheet=_nothing() if sheet is None else sheet)


def ensure_store(location: Location) -> None:
    """Make a store without CpGs or samples, unless something else is there. Many may do so at once.

    They all write the same files and the same id, and none marks the store incomplete or deletes anything.
    """
    if location.is_file() or not set(location.names()) <= set(PARTS):
        return
    if all(map(_OF_EMPTY_STORE.fullmatch, location.entries())):
        with location.writing():
            record = _write_parts(location, _EMPTY_STORE_ID, [], _nothing(), _nothing())
            if location.read("zarr.json") is None:
                location.write_group("", record)


def _nothing() -> pd.DataFrame:
    return pd.DataFrame(index=pd.Index([], dtype=str))


def _write_parts(
    location: Location,
    store_id: str,
    blocks: Iterable[Float32],
    annotation: pd.DataFrame,
    sheet: pd.DataFrame,
    shard_rows: int | None = None,
    sources: Iterable[object] = (),
) -> dict[str, Any]:
    """All of a store but its root record, which is returned."""
    sizes = {"cpg": len(annotation), "sample": len(sheet)}
    beta = StoredArray.create(
        location, "beta", store_id, sizes=sizes, dtype=np.dtype("float32"), fill=np.inf, shard_rows=shard_rows
    )
    beta.write(blocks)
    keys = beta.keys()
    for dim, labels in (("cpg", annotation.index), ("sample", sheet.index)):
        keys += _write_labels(location, dim, labels)
    for group in ("tables", "results"):
        location.write_group(group)
    cpgs = write_table(location, "tables/cpgs", annotation.rename_axis("cpg").reset_index())
    samples = sheets.write_revision(location, 0, sheet.set_axis(sheet.index.astype(str)), sources=sources)
    for part in PARTS:
        location.share(part)
    check_written(location, "", [*keys, cpgs, samples])
    return {
        "format": FORMAT,
        "id": store_id,
        "complete": True,
        "name": location.name.removesuffix(".zarr"),
        "tissue": None,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "cpg_hash": ids_fingerprint(annotation.index),
        "cpgs": cpgs,
        "samples": samples,
        "readings": [],
        "versions": versions(),
    }


def _write_labels(location: Location, dim: str, labels: pd.Index) -> list[str]:
    """For other Zarr readers. We read the ids from Parquet, which gives them without a Python string each."""
    files: dict[str, Any] = {}
    array = zarr.create_array(files, shape=len(labels), chunks=(2**17,), dtype=str, dimension_names=[dim])
    array[:] = labels.astype(str).to_numpy(dtype=object)
    for key, content in files.items():
        location.write(f"{dim}/{key}", content.to_bytes())
    return [f"{dim}/{key}" for key in files]
