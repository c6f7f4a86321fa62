"""How a result was made, and fingerprints that tell whether its inputs have changed."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.notes import current_notes
from ctsdask.core.registry import recorded_options
from ctsdask.core.version import __version__


def fingerprint(value: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def array_fingerprint(array: np.ndarray) -> str:
    """SHA-256 of an array's bytes, row by row."""
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def ids_fingerprint(ids: Iterable[str]) -> str:
    """SHA-256 of the ids in their order, joined by line feeds."""
    array = arrow_ids(ids)
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(array)], array), pa.scalar("\n", array.type))
    return hashlib.sha256(joined[0].as_buffer()).hexdigest()


def column_fingerprint(column: pd.Series) -> str:
    """A hash of a column's values by sample id, whatever type holds them."""
    known = column.dropna()
    values = known.astype(float) if pd.api.types.is_numeric_dtype(known) else known.astype(str)
    return fingerprint(dict(zip(known.index.astype(str).tolist(), values.tolist(), strict=True)))


def table_fingerprint(table: pd.DataFrame) -> str:
    """A hash of a table of numbers with its labels."""
    values = array_fingerprint(np.asarray(table, dtype=float))
    return fingerprint([ids_fingerprint(table.index), [str(name) for name in table.columns], values])


def versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "pandas", "xarray", "dask", "zarr")
    loaded = {name: sys.modules[name].__version__ for name in libraries if name in sys.modules}
    return {"ctsdask": __version__, "python": sys.version.split()[0], **loaded}


def provenance(function: str, parameters: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The record of one call. Its fingerprint is the same whenever the same work is done again."""
    work = {"function": function, "parameters": recorded_options(function) | dict(parameters), "inputs": dict(inputs)}
    return {**work, "fingerprint": fingerprint(work), "notes": current_notes(), "versions": versions()}
