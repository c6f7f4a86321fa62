"""Attaching a manifest to a store."""

import pandas as pd
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import collecting, note
from ctsdask.files.location import StorePath
from ctsdask.inputs.annotation import PLACE, Manifest
from ctsdask.kinds.cohort import coords_table
from ctsdask.readers.annotation import read_annotation
from ctsdask.store.annotation import replace_annotation
from ctsdask.store.cohort import open_cohort


def update_annotation(store: StorePath, manifest: Manifest, *, quiet: bool = False) -> xr.Dataset:
    """Give a store's CpGs a manifest's positions and genes, and open the cohort. β is not rewritten.

    Parameters
    ----------
    store
        The folder or URL of a store.
    manifest
        A file or a DataFrame, as for the ``annotation`` of ``ingest``. Its columns replace the stored ones.
    quiet
        Show no notes.

    Examples
    --------
    >>> import pandas as pd
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> manifest = pd.DataFrame({"cpg": cohort.indexes["cpg"], "chromosome": "1", "position": range(1, 501)})
    >>> int(cts.update_annotation("cohort.zarr", manifest)["position"][-1])
    500
    """
    with collecting(quiet):
        old, readings = coords_table(open_cohort(store), "cpg"), list[str]()
        table, said = read_annotation(manifest)
        if "position" in table:  # A position means nothing with another table's chromosome.
            old = old.drop(columns=PLACE, errors="ignore")
        replace_annotation(store, annotated(old, table, said, readings), readings)
        note(*readings)
    return open_cohort(store)


def annotated(probes: pd.DataFrame, table: pd.DataFrame, said: str, readings: list[str]) -> pd.DataFrame:
    """``probes`` with the columns of a manifest. How it was read is added to ``readings``."""
    count = int(probes.index.isin(table.index).sum())
    if not count:
        raise InputError(f"{said} It has none of the cohort's probes. Give the manifest of their array.")
    readings.append(f"{said} It has {count:,} of the {counted(len(probes), 'CpG')}.")
    return probes.assign(**table.reindex(probes.index))
