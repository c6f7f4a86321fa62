"""Publishing a result in a store, and reading it back."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError, StoreError
from ctsdask.core.names import as_list, find_name
from ctsdask.core.notes import note
from ctsdask.core.provenance import column_fingerprint, ids_fingerprint
from ctsdask.engine.blocks import map_blocks
from ctsdask.engine.source import lazy_array
from ctsdask.files.documents import DEEPEST, is_too_deep
from ctsdask.files.location import Location, StorePath
from ctsdask.kinds.cohort import opened_sheet, plain_values, plain_variable, table_coords
from ctsdask.kinds.description import describe
from ctsdask.store.arrays import StoredArray
from ctsdask.store.cohort import read_annotation
from ctsdask.store.receipts import write_receipt
from ctsdask.store.records import (
    Record,
    check_sound,
    choose_record,
    current_records,
    nameless,
    newest_records,
    staleness,
)
from ctsdask.store.removal import discard
from ctsdask.store.root import check_id, check_written, read_root
from ctsdask.store.sheet import read_sheet
from ctsdask.store.tables import read_table, write_table


@dataclass(frozen=True)
class Staged:
    """A result that is written but not yet visible. It is small, so a worker can leave it to the client to publish."""

    location: Location
    store_id: str
    name: str
    record: Record
    keys: list[str]
    """Of all its files."""

    def publish(self) -> str:
        """With one small write. Returns the name, in the letter case of any earlier result that it supersedes."""
        location, result_id = self.location, self.record["id"]
        with or_discarded(location, result_id):
            check_id(location, self.store_id)
            records = newest_records(location)
            name = find_name(self.name, records) or self.name
            sequence = records[name]["sequence"] + 1 if name in records else 1
            check_written(location, group := f"results/{result_id}", self.keys)
            location.write_group(group, {"name": name, "sequence": sequence, **self.record})
            write_receipt(location, result_id, name=name, sequence=sequence)
        return name


@contextmanager
def or_discarded(location: Location, result_id: str) -> Iterator[None]:
    try:
        with location.writing():
            yield
    except BaseException:
        with suppress(OSError, StoreError):
            discard(location, result_id)
        raise


def stage(result: xr.Dataset, store: StorePath, name: str) -> Staged:
    """Write ``result`` to a group of its own, which no other writer has, even one that does the very same work."""
    location = Location.of(store)
    root = read_root(location)
    sheet = opened_sheet(read_sheet(location, root))
    started = datetime.now(UTC)
    result_id = f"{started:%Y%m%dT%H%M%S%f}-{secrets.token_hex(4)}"
    group = f"results/{result_id}"
    result = result.copy()
    result.attrs.pop("saved", None)
    record: Record = {
        "id": result_id,
        "created": started.isoformat(timespec="seconds"),
        "fingerprint": describe(result).fingerprint,
        "depends": _depends(result, location, root, sheet),
        "sizes": dict(result.sizes),
        "attrs": _as_json(result.attrs),
    }
    with or_discarded(location, result_id):
        location.make_folder(group)
        written, keys = _write_variables(result, location, group, root, sheet)
        location.share(group)
    return Staged(location, root["id"], name, record | written, keys)


def saved_names(store: StorePath) -> list[str]:
    return sorted(current_records(Location.of(store)))


def open_result(store: StorePath, name: str) -> xr.Dataset:
    """Open the newest saved result of that name, with the cohort's current sample sheet.

    Variables along ``cpg`` are lazy. ``attrs["saved"]`` has the result's ``name``, ``id`` and ``stale``:
    what has changed under it since it was made.

    Parameters
    ----------
    store
        The folder or URL of a store.
    name
        The result's name, or its first words if no other result starts with them.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "cohort.zarr")
    >>> cts.open_result("cohort.zarr", "ewas-age")["fdr"].shape
    (500,)
    """
    location = Location.of(store)
    root = read_root(location)
    records = newest_records(location)
    check_sound(location, nameless(records))
    record = choose_record(records, name)
    check_sound(location, [record])
    sheet = read_sheet(location, root)
    stale = staleness(record, records, sheet)
    if stale:
        note(f"The result {record['name']!r} is stale: {' and '.join(stale)}. Run it again.")
    result = as_dataset(location, root, record, sheet)
    result.attrs["saved"] = {"name": record["name"], "id": record["id"], "stale": stale}
    return result


def as_dataset(location: Location, root: dict[str, Any], record: Record, sheet: pd.DataFrame) -> xr.Dataset:
    try:
        return _assembled(location, root, record, sheet)
    except (KeyError, TypeError, ValueError) as error:  # Only a record without a checksum can get here.
        raise location.damage(f"results/{record['id']}/zarr.json does not fit its files ({error!r})") from error


def _assembled(location: Location, root: dict[str, Any], record: Record, sheet: pd.DataFrame) -> xr.Dataset:
    tables = {key: read_table(location, key) for key in record["tables"]}
    variables: dict[str, xr.Variable] = {}
    for label, entry in record["variables"].items():
        dims = entry["stored_dims"]
        if "array" in entry:
            variable = xr.Variable(dims, lazy_array(StoredArray.open(location, entry["array"], root["id"])))
        elif entry["dims"] == [label]:
            variable = xr.Variable(dims, pd.Index(tables[entry["table"]][label]))
        else:
            shape = [record["sizes"][dim] for dim in entry["dims"]]
            variable = plain_variable(dims, tables[entry["table"]][label], shape)
        variable.attrs = entry["attrs"]
        variables[label] = variable.transpose(*entry["dims"])

    coords: dict[Any, Any] = {}
    if record["cohort_cpgs"]:
        coords |= table_coords(read_annotation(location, root), "cpg")
    if record["cohort_samples"]:
        coords |= table_coords(opened_sheet(sheet).loc[variables["sample"].values], "sample")
    coords = {label: coord for label, coord in coords.items() if label not in variables}
    coords |= {label: variables.pop(label) for label in record["coords"]}
    return xr.Dataset(variables, coords=coords, attrs=record["attrs"])


def _depends(result: xr.Dataset, location: Location, root: dict[str, Any], sheet: pd.DataFrame) -> dict[str, Any]:
    """The fingerprints of what the result took from this store."""
    about = describe(result)
    inputs = about.inputs
    effects = _results_with(inputs["effects"], location) if "effects" in inputs else {}
    if about.cohort_id != root["id"]:
        return {"columns": {}, "results": effects}
    # A column of the user's own is not the store's concern; one that was looked for in vain is.
    columns = {name: then for name, then in inputs.get("columns", {}).items() if name in sheet or then is None}
    if inputs.get("samples") != ids_fingerprint(sheet.index):
        # The fingerprints are of a subset, so only later changes can be told.
        columns = {name: column_fingerprint(sheet[name]) if name in sheet else None for name in columns}
    awaited = {"awaited": list(inputs["awaited"]), "sheet": list(sheet)} if inputs.get("awaited") else {}
    return {"columns": columns, "results": {**inputs.get("results", {}), **effects}, **awaited}


def _results_with(fingerprints: str | list[str], location: Location) -> dict[str, str]:
    """The store's results that have one of these fingerprints."""
    wanted, records = as_list(fingerprints), newest_records(location)
    return {name: record["fingerprint"] for name, record in records.items() if record.get("fingerprint") in wanted}


def _write_variables(
    result: xr.Dataset, location: Location, group: str, root: dict[str, Any], sheet: pd.DataFrame
) -> tuple[dict[str, Any], list[str]]:
    """Numbers by CpG go to Zarr. All else is small or text, and goes to tables by its dimensions.

    Returns their fields of the record, and the keys of all their files.
    """
    cohort_cpgs = "cpg" in result.indexes and ids_fingerprint(result.indexes["cpg"]) == root["cpg_hash"]
    cohort_samples = (
        "sample" in result.indexes
        and describe(result).cohort_id == root["id"]
        and bool(result.indexes["sample"].isin(sheet.index).all())
    )
    # What the store already has is not copied, so that a corrected sheet shows in every result.
    shared = ["cpg"] if cohort_cpgs else []
    if cohort_samples:
        rows = sheet.loc[result.indexes["sample"]]
        shared += [name for name in sheet if name in result.coords and _same(result[name], rows[name])]

    keys: list[str] = []
    entries: dict[str, Any] = {}
    columns: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    for key, variable in result.variables.items():
        if key in shared:
            continue
        label = str(key)
        entry = entries[label] = {"dims": list(variable.dims), "attrs": _as_json(variable.attrs)}
        if "cpg" in variable.dims and variable.dtype.kind in "fi" and variable.size:
            array = xr.DataArray(variable.to_base_variable().transpose("cpg", ...))
            entry["array"] = f"{group}/{label if label.isidentifier() and label.isascii() else len(entries)}"
            entry["stored_dims"] = list(array.dims)
            limits = np.finfo(array.dtype) if array.dtype.kind == "f" else np.iinfo(array.dtype)
            sizes = {str(dim): size for dim, size in array.sizes.items()}
            stored = StoredArray.create(
                location, entry["array"], root["id"], sizes=sizes, dtype=array.dtype, fill=limits.min
            )
            stored.write_array(array)
            keys += stored.keys()
        else:
            entry["stored_dims"] = entry["dims"]
            columns[variable.dims][label] = result.indexes[key] if key in result.indexes else _flat(variable)
    tables = []
    for table in columns.values():
        tables.append(write_table(location, f"{group}/table", pd.DataFrame(table)))
        for label in table:
            entries[label]["table"] = tables[-1]
    return {
        "variables": entries,
        "coords": [str(key) for key in result.coords if key not in shared],
        "tables": tables,
        "cohort_cpgs": cohort_cpgs,
        "cohort_samples": cohort_samples,
    }, keys + tables


def _flat(variable: xr.Variable) -> Any:
    """Lazy text by CpG is made a block at a time, on the scheduler, and so is never all Python's strings at once."""
    if variable.chunks is None or variable.dims[:1] != ("cpg",) or variable.dtype != object or not variable.size:
        return variable.values.ravel()
    return pd.concat(map_blocks(_as_column, xr.DataArray(variable.to_base_variable())), ignore_index=True).array


def _as_column(block: np.ndarray, span: slice) -> pd.Series:
    return pd.Series(block.ravel())


def _same(coord: xr.DataArray, column: pd.Series) -> bool:
    return coord.variable.equals(xr.Variable("sample", plain_values(column)))


def _as_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    try:
        text = json.dumps(value, default=lambda item: item.tolist())
    except (AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"An attribute of the result is not text, numbers or lists of them: {error}") from error
    plain = json.loads(text, parse_constant=lambda constant: None)
    if is_too_deep(plain, DEEPEST // 2):  # The record around it must stay readable too.
        raise InputError("An attribute of the result is nested too deeply to be saved. Leave it out.")
    return plain
