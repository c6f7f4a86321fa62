"""Writing a new store."""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import zarr

from ctsdask.model.arrays import Float32
from ctsdask.model.cpgs import arrow_ids, ascends
from ctsdask.model.errors import StoreError
from ctsdask.model.provenance import ids_fingerprint, versions
from ctsdask.store import sheet as sheets
from ctsdask.store.arrays import StoredArray
from ctsdask.store.location import Location, StorePath
from ctsdask.store.removal import erase
from ctsdask.store.root import FORMAT, PARTS, check_id, check_written
from ctsdask.store.tables import write_table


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
    shard_rows: int | None = None,
) -> None:
    """Write a store, or, if anything goes wrong, leave none.

    ``annotation`` is indexed by CpG id, unique and sorted, and ``sheet`` by sample id; neither needs columns.
    ``blocks`` are the rows of β in that order, finite or NaN. ``readings`` say how the input was read.
    """
    if not (sheet.index.is_unique and ascends(arrow_ids(annotation.index))):
        raise ValueError("A store needs unique sample ids, and CpG ids that are unique and sorted.")
    check_vacant(store)
    location = Location.of(store)
    store_id = uuid.uuid4().hex
    record: dict[str, Any] = {"format": FORMAT, "id": store_id, "complete": False}
    try:
        with location.writing():
            location.write_group("", record)
            for part in set(PARTS).intersection(location.names()):
                location.delete(part)
            sizes = {"cpg": len(annotation), "sample": len(sheet)}
            beta = StoredArray.create(
                location,
                "beta",
                store_id,
                sizes=sizes,
                dtype=np.dtype("float32"),
                fill=np.inf,
                shard_rows=shard_rows,
            )
            beta.write(blocks)
            keys = beta.keys()
            for dim, labels in (("cpg", annotation.index), ("sample", sheet.index)):
                keys += _write_labels(location, dim, labels)
            for group in ("tables", "results"):
                location.write_group(group)
            record |= {
                "complete": True,
                "name": name or location.name.removesuffix(".zarr"),
                "tissue": tissue,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "cpg_hash": ids_fingerprint(annotation.index),
                "cpgs": write_table(location, "tables/cpgs", annotation.rename_axis("cpg").reset_index()),
                "samples": sheets.write_revision(location, 0, sheet.set_axis(sheet.index.astype(str))),
                "readings": list(readings),
                "versions": versions(),
            }
            for part in PARTS:
                location.share(part)
            check_written(location, "", [*keys, record["cpgs"], record["samples"]])
            check_id(location, store_id)
            location.write_group("", record)
    except BaseException:
        with suppress(StoreError, OSError):
            check_id(location, store_id)  # Another ingest may have taken the path over.
            erase(location)
        raise


def create_results_store(store: StorePath, sheet: pd.DataFrame | None = None, name: str | None = None) -> None:
    """A store without CpGs, for results that cannot or should not go into their cohort's own."""
    nothing = pd.DataFrame(index=pd.Index([], dtype=str))
    create_store(store, [], annotation=nothing, sheet=nothing if sheet is None else sheet, name=name)


def _write_labels(location: Location, dim: str, labels: pd.Index) -> list[str]:
    """For other Zarr readers. We read the ids from Parquet, which gives them without a Python string each."""
    files: dict[str, Any] = {}
    array = zarr.create_array(files, shape=len(labels), chunks=(2**17,), dtype=str, dimension_names=[dim])
    array[:] = labels.astype(str).to_numpy(dtype=object)
    for key, content in files.items():
        location.write(f"{dim}/{key}", content.to_bytes())
    return [f"{dim}/{key}" for key in files]
