"""A store as a whole: its description, and the cohort with its results."""

from typing import Any

import pandas as pd
import xarray as xr

from ctsdask.files.location import Location, StorePath
from ctsdask.kinds.cohort import opened_sheet
from ctsdask.store.arrays import StoredArray
from ctsdask.store.cohort import open_cohort
from ctsdask.store.records import current_records, staleness
from ctsdask.store.results import open_result
from ctsdask.store.root import read_root
from ctsdask.store.sheet import read_sheet


def info(store: StorePath) -> dict[str, Any]:
    """What a store holds, how its files were read, and its results, in plain types. β is not read.

    Parameters
    ----------
    store
        The folder or URL of a store.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "cohort.zarr")
    >>> [result["name"] for result in cts.info("cohort.zarr")["results"]]
    ['ewas-age']
    """
    location = Location.of(store)
    root = read_root(location)
    sheet = read_sheet(location, root)
    records = current_records(location)
    cpgs, samples = StoredArray.open(location, "beta", root["id"]).shape
    return {
        "store": str(location),
        **{field: root[field] for field in ("name", "id", "format", "created", "tissue", "cpg_hash")},
        "cpgs": cpgs,
        "samples": samples,
        "columns": {name: _describe(column) for name, column in opened_sheet(sheet).items()},
        "readings": root["readings"] + sheet.attrs["readings"],
        "results": [
            {
                **{field: record[field] for field in ("name", "id", "sequence", "created", "sizes")},
                "stale": staleness(record, records, sheet),
                "provenance": record["attrs"].get("provenance"),
            }
            for _, record in sorted(records.items())
        ],
    }


def _describe(column: pd.Series) -> dict[str, Any]:
    known = column.dropna()
    missing = {"missing": len(column) - len(known)}
    if pd.api.types.is_numeric_dtype(known) and known.nunique() > 2:
        return {"min": _rounded(known.min()), "max": _rounded(known.max()), **missing}
    levels = known.convert_dtypes().astype(str).value_counts()
    return {"distinct": len(levels), "commonest": levels.head(6).to_dict(), **missing}


def _rounded(value: float) -> float:
    """A solver's -1e-17 is 0."""
    return 0.0 if abs(value) < 1e-15 else float(value)


def open_tree(store: StorePath) -> xr.DataTree:
    """The cohort at ``/cohort`` and each result at ``/results/NAME``.

    They are siblings because a DataTree's children must align with their parent, and a result can be of some
    of the samples or CpGs.

    Parameters
    ----------
    store
        The folder or URL of a store.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> name = cts.save(cts.ewas(cohort, phenotype="age"), "cohort.zarr")
    >>> list(cts.open_tree("cohort.zarr")["results"].children)
    ['ewas-age']
    """
    results = {f"results/{name}": open_result(store, name) for name in current_records(Location.of(store))}
    return xr.DataTree.from_dict({"cohort": open_cohort(store), **results})
