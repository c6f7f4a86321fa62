"""Finding the stores in a folder or under a URL, and every version of a store's results."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from ctsdask.core.errors import DamageError, StoreError
from ctsdask.core.notes import note
from ctsdask.files.location import Location, StorePath
from ctsdask.store.arrays import StoredArray
from ctsdask.store.records import current_records, read_records, staleness
from ctsdask.store.root import has_cpg_table, read_root
from ctsdask.store.sheet import read_sheet

DEPTH = 3


def walk(place: StorePath) -> Iterator[tuple[Location, dict[str, Any] | None]]:
    """``place`` and what is under it, each with its record if it is a store: an empty one, if that is damaged.

    Stores are not entered.
    """
    top = Location.of(place)
    if top.is_file() or not (top.names() or top.is_folder()):
        raise StoreError(f"There is no folder or store at {top}. Check the path.")

    def visit(location: Location, depth: int) -> tuple[dict[str, Any] | None, list[str]]:
        try:
            record = location.read_record("")
            return record, location.names() if record is None and depth < DEPTH else []
        except StoreError as error:
            if isinstance(error, DamageError) and has_cpg_table(location):
                return {}, []
            if location is top:
                raise
            skipped.append(f"Skipped {location}. {error}")
            return None, []

    level, seen, skipped = [top], {top}, list[str]()
    with ThreadPoolExecutor(16) as pool:
        for depth in range(DEPTH + 1):
            below = []
            for location, (record, names) in zip(level, pool.map(visit, level, [depth] * len(level)), strict=True):
                yield location, record
                below += [(location / name).resolved() for name in names if not name.startswith(".")]
            level = [location for location in dict.fromkeys(below) if location not in seen]
            seen.update(level)
    for line in skipped:
        note(line)


def list_stores(place: StorePath = ".") -> pd.DataFrame:
    """The stores in a folder or under a URL, down to three levels.

    Parameters
    ----------
    place
        The folder or URL to look in.

    Returns
    -------
    A row a store: ``store``, ``state`` (``complete``, ``incomplete``, ``damaged`` or ``unreadable``), ``cpgs``,
    ``samples``, ``results`` and ``bytes``. Only ``verify`` reads the values.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> cts.list_stores(".")["samples"].tolist()
    [40]
    """
    found = [(location, record) for location, record in walk(place) if record is not None]
    with ThreadPoolExecutor(8) as pool:
        rows = sorted(pool.map(lambda each: _described(*each), found), key=lambda row: row["store"])
    table = pd.DataFrame(rows, columns=["store", "state", "cpgs", "samples", "results", "bytes"])
    return table.astype(dict.fromkeys(table.columns[2:], "Int64"))


def _described(location: Location, record: dict[str, Any]) -> dict[str, Any]:
    row = {"store": str(location), "bytes": sum(entry.size for entry in location.entries().values())}
    if record.get("complete") is False:
        return {**row, "state": "incomplete"}
    try:
        cpgs, samples = StoredArray.open(location, "beta", read_root(location)["id"]).shape
        return {**row, "state": "complete", "cpgs": cpgs, "samples": samples, "results": len(current_records(location))}
    except StoreError as error:
        return {**row, "state": "damaged" if isinstance(error, DamageError) else "unreadable"}


def list_results(store: StorePath) -> pd.DataFrame:
    """Every saved version of every result.

    Parameters
    ----------
    store
        The folder or URL of a store.

    Returns
    -------
    A row a version: ``result``, ``state`` (``current``, ``stale``, ``superseded``, or ``damaged`` where its record
    is), ``created``, ``bytes`` and ``id``.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "cohort.zarr")
    >>> list(cts.list_results("cohort.zarr")["state"])
    ['current']
    """
    location = Location.of(store)
    sheet = read_sheet(location, read_root(location))
    records = read_records(location)
    current = {record["name"]: record for record in records}
    sizes = Counter[str]()
    for key, entry in location.entries("results").items():
        sizes[key.split("/")[1]] += entry.size
    rows = []
    for record in sorted(records, key=lambda record: record["name"]):
        if "damage" in record:
            state = "damaged"
        elif current[record["name"]] is not record:
            state = "superseded"
        else:
            state = "stale" if staleness(record, current, sheet) else "current"
        rows.append((record["name"], state, record.get("created", ""), sizes[record["id"]], record["id"]))
    return pd.DataFrame(rows, columns=["result", "state", "created", "bytes", "id"])
