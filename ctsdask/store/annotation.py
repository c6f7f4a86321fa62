"""Replacing the annotation of a store's CpGs."""

from collections.abc import Sequence

import pandas as pd

from ctsdask.core.errors import StoreError
from ctsdask.core.provenance import ids_fingerprint
from ctsdask.files.location import Location, StorePath
from ctsdask.store.root import check_id, read_root
from ctsdask.store.tables import write_table


def replace_annotation(store: StorePath, annotation: pd.DataFrame, readings: Sequence[str]) -> None:
    """Writes a new table of the same CpGs, and then the root record. The old table stays, for any reader under way."""
    location = Location.of(store)
    root = read_root(location)
    if ids_fingerprint(annotation.index) != root["cpg_hash"]:
        raise StoreError(f"The store at {location} has been replaced since it was opened. Run this again.")
    with location.writing():
        key = write_table(location, "tables/cpgs", annotation.rename_axis("cpg").reset_index())
        location.share("tables")
        check_id(location, root["id"])
        location.write_group("", root | {"cpgs": key, "readings": [*root["readings"], *readings]})
