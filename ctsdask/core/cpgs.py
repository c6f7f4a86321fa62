"""Lists of CpG ids, kept in Arrow: a pandas lookup would first turn a million of them into Python strings."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from ctsdask.core.arrays import Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing


def arrow_ids(ids: Iterable[str]) -> pa.Array:
    """Ids in one Arrow array; those from a store are not copied."""
    array = ids if isinstance(ids, pa.Array) else pa.array(pd.Index(ids).astype(str).array, pa.large_string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def ascends(ids: pa.Array) -> bool:
    """Whether they are sorted, and none repeats."""
    return pc.all(pc.less(ids[:-1], ids[1:]), min_count=0).as_py()


def places_in(listed: Iterable[str], ids: Iterable[str]) -> Positions:
    """Where each of ``ids`` is in ``listed``, which is hashed; −1 where it is not."""
    return pc.index_in(arrow_ids(ids), value_set=arrow_ids(listed)).fill_null(-1).to_numpy().astype(np.intp)


def locate(cohort: xr.Dataset, cpgs: Iterable[str], kept: Positions | None = None) -> Positions:
    """The row of each of the distinct ``cpgs`` in the cohort; −1 if it has none, or the row is not ``kept``."""
    wanted = arrow_ids(cpgs)
    found = places_in(wanted, cohort.indexes["cpg"])
    rows = np.flatnonzero(found >= 0)
    which = found[rows]
    repeated = np.flatnonzero(np.bincount(which) > 1)
    if repeated.size:
        raise InputError(
            f"CpGs occur more than once in the cohort: {listing(wanted.take(repeated).to_pylist())}. "
            "Keep one of each: cohort.drop_duplicates('cpg')."
        )
    positions = np.full(len(wanted), -1, dtype=np.intp)
    positions[which] = rows
    return positions if kept is None else np.where(np.isin(positions, kept), positions, -1)


def plain_chromosomes(names: pd.Series) -> pd.Series:
    """``1`` to ``22``, ``X`` and ``Y``."""
    return names.str.upper().str.replace(r"^CHR|[.,]0+$", "", regex=True).replace({"23": "X", "24": "Y"})
