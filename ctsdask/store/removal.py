"""Deleting stores and results."""

from contextlib import suppress

from ctsdask.model.errors import StoreError
from ctsdask.model.names import choose
from ctsdask.store.location import Location, StorePath
from ctsdask.store.records import read_records
from ctsdask.store.root import FORMAT, PARTS, read_root


def remove(store: StorePath, result: str | None = None) -> None:
    """Delete a store, or every version of the one ``result`` in it.

    A folder that is not a store is never touched, and nor are other files kept in a store's folder.
    """
    location = Location.of(store)
    if result is None:
        if location.read_record("") is None:
            raise StoreError(f"There is no ctsdask store at {location}, so nothing was deleted.")
        with location.writing():
            erase(location)
        return
    read_root(location)
    records = read_records(location)
    name = choose(result, sorted({record["name"] for record in records}), "result")
    with location.writing():
        # Oldest first: stopping midway uncovers nothing outdated.
        for record in records:
            if record["name"] == name:
                discard(location, record["id"])


def discard(location: Location, result_id: str) -> None:
    """It is unpublished before it is emptied, so that no part of a result is ever seen."""
    location.delete(f"results/{result_id}/zarr.json")
    location.delete(f"results/{result_id}")


def erase(location: Location) -> None:
    with suppress(OSError):  # On a full disk there is no room to mark it incomplete first.
        location.write_group("", {"format": FORMAT, "id": None, "complete": False})
    for key in (*PARTS, *(key for key in location.entries() if key.startswith(".ctsdask-")), "zarr.json"):
        location.delete(key)
    location.delete_if_empty()
