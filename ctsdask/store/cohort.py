"""Opening a store as a cohort."""

from typing import Any

import pandas as pd
import xarray as xr

from ctsdask.engine.source import lazy_array
from ctsdask.files.location import Location, StorePath
from ctsdask.kinds.cohort import make_cohort
from ctsdask.store.arrays import StoredArray
from ctsdask.store.root import read_root
from ctsdask.store.sheet import read_sheet
from ctsdask.store.tables import read_table


def open_cohort(store: StorePath) -> xr.Dataset:
    """Open a store without reading β.

    Parameters
    ----------
    store
        The folder or URL of a store.

    Returns
    -------
    A Dataset with the lazy ``beta`` (cpg × sample, float32), and the columns of the sample sheet and of any
    CpG annotation as coordinates. Its attributes are ``cohort`` (a name), ``cohort_id``, ``cpg_hash``,
    ``store`` and, where it is known, ``tissue``.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> cts.open_cohort("cohort.zarr")["beta"].shape
    (500, 40)
    """
    location = Location.of(store)
    root = read_root(location)
    beta = StoredArray.open(location, "beta", root["id"])
    annotation, sheet = read_annotation(location, root), read_sheet(location, root)
    if beta.shape != (len(annotation), len(sheet)):
        raise location.damage(f"β has the shape {beta.shape}, which its ids do not fit")
    attrs = {
        "cohort": root["name"],
        "cohort_id": root["id"],
        "cpg_hash": root["cpg_hash"],
        "store": str(location),
        **({"tissue": root["tissue"]} if root["tissue"] else {}),
    }
    return make_cohort(lazy_array(beta), annotation, sheet, attrs)


def read_annotation(location: Location, root: dict[str, Any]) -> pd.DataFrame:
    return read_table(location, root["cpgs"], common=True).set_index("cpg")
