"""The records that publish results: which one holds a name, and whether it is stale."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from ctsdask.model.cohort import opened_sheet
from ctsdask.model.errors import InputError
from ctsdask.model.names import choose, find_name, listing
from ctsdask.model.provenance import column_fingerprint
from ctsdask.store.location import Location

Record = dict[str, Any]


def read_records(location: Location) -> list[Record]:
    """Every published result; of those with one name, the one that holds it comes last."""
    groups = [f"results/{name}" for name in location.names("results") if name != "zarr.json"]
    with ThreadPoolExecutor(16) as pool:  # In an object store each is a round trip.
        found = list(pool.map(location.read_record, groups))
    return sorted(filter(None, found), key=lambda record: (record["sequence"], record["id"]))


def current_records(location: Location) -> dict[str, Record]:
    return {record["name"]: record for record in read_records(location)}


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
    others = {name: other for name, other in records.items() if other is not record}
    for name, then in record["depends"]["results"].items():
        # A result that has been removed has not changed.
        if name in others and (others[name]["fingerprint"] != then or staleness(others[name], others, sheet)):
            reasons.append(f"the result {name!r} has changed")
    return reasons
