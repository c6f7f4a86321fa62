"""The sample sheet of a store, kept as revisions that each set some columns."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.files.location import Location, StorePath
from ctsdask.files.overwriting import mark_sources, traces
from ctsdask.files.paths import place_of
from ctsdask.files.store_keys import REVISION
from ctsdask.store.receipts import receipt_key, receipts, write_receipt
from ctsdask.store.root import read_root
from ctsdask.store.tables import read_table, write_table

FOLDER = "tables/samples"


def write_revision(
    location: Location, number: int, sheet: pd.DataFrame, readings: Sequence[str] = (), sources: Iterable[object] = ()
) -> str:
    """``sheet`` is indexed by sample id. The ids go first, under a name that no column can have.

    The files among ``sources``, which may hold lists of them, count as inputs whenever the store is open.
    """
    table = sheet.rename(columns=str).rename_axis("").reset_index()
    table.attrs = {"readings": list(readings)}
    given = (each for source in sources for each in (source if isinstance(source, list | tuple) else [source]))
    if known := {trace for each in given if isinstance(each, str | os.PathLike) for trace in traces(place_of(each))}:
        table.attrs["sources"] = " ".join(sorted(known))  # One string, since pandas copies attributes at every step.
    return write_table(location, f"{FOLDER}/{number:06d}", table)


def _revisions(location: Location, root: dict[str, Any]) -> list[str]:
    receipted = receipts(location, REVISION)
    names = list(filter(REVISION.fullmatch, location.names(FOLDER)))
    keys = [f"{FOLDER}/{name}" for name in names]
    numbers = {_number(key) for key in keys}
    if root["samples"] not in keys or len(numbers) != max(numbers) + 1:
        raise location.damage(f"a revision of the sample sheet is missing from {FOLDER}")
    if lost := sorted(receipted.difference(names)):
        raise location.damage(
            f"{FOLDER}/{lost[0]}, a revision of the sample sheet, is missing",
            f"Restore that file from a copy. Or delete {receipt_key(lost[0])} too, and correct the sheet again.",
        )
    return keys


def _number(key: str) -> int:
    return int(key.removeprefix(f"{FOLDER}/")[:6])


def read_sheet(location: Location, root: dict[str, Any]) -> pd.DataFrame:
    """The current sheet, indexed by sample id in the order of β's columns.

    Its ``attrs["readings"]`` say how the revisions' files were read.
    """
    revisions = [read_table(location, key).set_index("") for key in _revisions(location, root)]
    mark_sources(trace for revision in revisions for trace in revision.attrs.get("sources", "").split())
    columns = {name: column for revision in revisions for name, column in revision.items()}
    sheet = pd.DataFrame(columns, index=revisions[0].index).rename_axis("sample")
    sheet.attrs = {"readings": [line for revision in revisions for line in revision.attrs.get("readings", [])]}
    return sheet


def revise_sheet(
    store: StorePath, columns: pd.DataFrame, readings: Sequence[str] = (), sources: Iterable[object] = ()
) -> None:
    """Add or replace whole columns, given indexed by sample id. Other columns, and β, stay as they are."""
    location = Location.of(store)
    root = read_root(location)
    samples = read_sheet(location, root).index
    unknown = columns.index.difference(samples)
    if len(unknown):
        raise InputError(f"The store {location} has no sample {listing(unknown)}. Check the ids.")
    with location.writing():
        number = _number(_revisions(location, root)[-1]) + 1
        key = write_revision(location, number, columns.reindex(samples), readings, sources)
        write_receipt(location, key.removeprefix(f"{FOLDER}/"))
