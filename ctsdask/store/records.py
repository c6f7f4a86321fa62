"""The records that publish results: which one holds a name, and whether it is stale."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from ctsdask.core.errors import DamageError, InputError
from ctsdask.core.names import choose, find_name, listing
from ctsdask.core.provenance import column_fingerprint
from ctsdask.files.location import Location
from ctsdask.files.store_keys import RESULT_ID
from ctsdask.kinds.cohort import opened_sheet
from ctsdask.store.receipts import read_receipt, receipts
from ctsdask.store.root import has_fields

Record = dict[str, Any]

_FIELDS = {"name": str, "sequence": int, "created": str, "fingerprint": object, "coords": list, "tables": list}
_FIELDS |= dict.fromkeys(("depends", "sizes", "attrs", "variables"), dict)
_FIELDS |= dict.fromkeys(("cohort_cpgs", "cohort_samples"), bool)


def read_records(location: Location) -> list[Record]:
    """Every published result; of those with one name, the one that holds it comes last.

    Where a record is lost or damaged, there is a stand-in with the field ``damage``. Its ``name`` and ``sequence``
    are its receipt's; without a receipt, its name is its id.
    """
    receipted = receipts(location, RESULT_ID)
    ids = sorted(receipted.union(filter(RESULT_ID.fullmatch, location.names("results"))))
    with ThreadPoolExecutor(16) as pool:  # In an object store each is a round trip.
        found = list(pool.map(lambda each: _read_record(location, each, each in receipted), ids))
    return sorted(filter(None, found), key=lambda record: (record["sequence"], record["id"]))


def _read_record(location: Location, result_id: str, receipted: bool) -> Record | None:
    key = f"results/{result_id}/zarr.json"
    try:
        record = location.read_record(f"results/{result_id}")
        if record is None and location.read(key) is not None:  # It may have been published just now.
            record = location.read_record(f"results/{result_id}") or {}
        if record is not None:
            if not (_is_well_formed(record) and record.get("id") == result_id):
                raise location.damage(f"{key} is not the record of this result")
            return record
        if not receipted or read_receipt(location, result_id) is None:  # It may have been removed just now.
            return None
        damage = f"{key} is missing"
    except DamageError as error:
        damage = error.what
    receipt = read_receipt(location, result_id)
    known = receipt if receipt and has_fields(receipt, {"name": str, "sequence": int}) else {}
    return {"name": result_id, "sequence": 1, **known, "id": result_id, "damage": damage}


def _is_well_formed(record: Record) -> bool:
    return (
        has_fields(record, _FIELDS)
        and has_fields(record["depends"], {"columns": dict, "results": dict})
        and all(
            has_fields(entry, {"dims": list, "stored_dims": list, "attrs": dict})
            and (has_fields(entry, {"array": str}) or entry.get("table") in record["tables"])
            for entry in record["variables"].values()
        )
    )


def newest_records(location: Location) -> dict[str, Record]:
    """The record that holds each name, be it a stand-in."""
    return {record["name"]: record for record in read_records(location)}


def current_records(location: Location) -> dict[str, Record]:
    """As ``newest_records``, for those who must know them all, so that a damaged one is an error."""
    records = newest_records(location)
    check_sound(location, records.values())
    return records


def nameless(records: dict[str, Record]) -> list[Record]:
    """The damaged ones whose names are unknown. Each may be the newest of any name."""
    return [record for record in records.values() if "damage" in record and record["name"] == record["id"]]


def check_sound(location: Location, records: Iterable[Record]) -> None:
    for record in records:
        if "damage" in record:
            raise location.damage(record["damage"])


def find_record(records: dict[str, Record], name: str) -> Record | None:
    """The result of that name, or else the only one whose name starts with those words."""
    if found := find_name(name, records):
        return records[found]
    longer = sorted(full for full in records if full.casefold().startswith(f"{name.casefold()}-"))
    if len(longer) > 1:
        raise InputError(f"Several results start with {name!r}: {listing(longer, 12)}. Give one in full.")
    return records[longer[0]] if longer else None


def choose_record(records: dict[str, Record], name: str) -> Record:
    return find_record(records, name) or records[choose(name, sorted(records), "result")]


def staleness(record: Record, records: dict[str, Record], sheet: pd.DataFrame) -> list[str]:
    """What has changed under a result since it was made; nothing, if it is up to date."""
    sheet = opened_sheet(sheet)
    reasons = [
        f"the column {name!r} has changed"
        for name, then in record["depends"]["columns"].items()
        if then != (column_fingerprint(sheet[name]) if name in sheet else None)
    ]
    awaited, known = record["depends"].get("awaited", []), record["depends"].get("sheet", [])
    reasons += [
        f"the column {name!r} has arrived, and may belong in the model"
        for name in sheet.columns.difference([*known, *record["depends"]["columns"]])
        if any(fragment in name.casefold() for fragment in awaited)
    ]
    others = {name: other for name, other in records.items() if other is not record and "damage" not in other}
    for name, then in record["depends"]["results"].items():
        # A result that has been removed has not changed.
        if name in others and (others[name]["fingerprint"] != then or staleness(others[name], others, sheet)):
            reasons.append(f"the result {name!r} has changed")
    return reasons
