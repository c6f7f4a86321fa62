"""Deleting stores and results, file by file, so that whatever else a user keeps among them stays."""

from contextlib import suppress

from ctsdask.core.errors import DamageError, StoreError
from ctsdask.core.names import choose, counted, listing
from ctsdask.core.notes import note
from ctsdask.files.location import Location, StorePath
from ctsdask.files.store_keys import STORE_FILE
from ctsdask.store.receipts import receipt_key
from ctsdask.store.records import read_records
from ctsdask.store.root import FORMAT, has_cpg_table, read_root


def remove(store: StorePath, result: str | None = None) -> None:
    """Delete a store, or every version of the one ``result`` in it, even if it is damaged.

    A folder that is not a store is never touched, and nor are other files kept anywhere in a store's folder.

    Parameters
    ----------
    store
        The folder or URL of a store.
    result
        The name of the result to delete. Without it, the whole store is deleted.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "cohort.zarr")
    >>> _ = cts.remove("cohort.zarr", "ewas-age")
    >>> len(cts.list_results("cohort.zarr"))
    0
    """
    location = Location.of(store)
    if result is None:
        _check_removable(location)
        with location.writing():
            erase(location)
        if kept := sorted(location.entries()):
            note(f"Kept {counted(len(kept), 'other file')} in {location}: {listing(kept)}.")
        return
    read_root(location)
    discard_named(location, choose(result, sorted({record["name"] for record in read_records(location)}), "result"))


def _check_removable(location: Location) -> None:
    record = None
    with suppress(DamageError):
        record = location.read_record("")
    if record is None and not has_cpg_table(location):
        raise StoreError(f"There is no ctsdask store at {location}, so nothing was deleted.")


def discard_named(location: Location, name: str) -> None:
    """Every version of that result, if there is any. The oldest goes first, so stopping midway uncovers none."""
    with location.writing():
        for record in read_records(location):
            if record["name"].casefold() == name.casefold():
                discard(location, record["id"])


def discard(location: Location, result_id: str) -> None:
    """It is unpublished before it is emptied, so that no part of a result is ever seen."""
    group = f"results/{result_id}"
    location.delete_files([receipt_key(result_id)])
    location.delete_files([f"{group}/zarr.json"])
    location.delete_files(filter(STORE_FILE.fullmatch, location.entries(group)))
    location.prune(group)


def vacate(location: Location) -> None:
    """Leave an empty, incomplete store, which a new one may take over even where a user's files remain."""
    with suppress(OSError):  # On a full disk there is no room to mark it incomplete first.
        location.write_group("", {"format": FORMAT, "id": None, "complete": False})
    delete_parts(location)


def delete_parts(location: Location) -> None:
    """All of a store but its root record."""
    location.delete_files(key for key in location.entries() if STORE_FILE.fullmatch(key) and key != "zarr.json")


def erase(location: Location) -> None:
    vacate(location)
    location.delete_files(["zarr.json"])
    location.prune("")
