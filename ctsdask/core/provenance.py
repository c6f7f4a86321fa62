"""How a result was made, and fingerprints that tell whether its inputs have changed."""

import hashlib
import json
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ctsdask.core.cpgs import arrow_ids
from ctsdask.core.notes import current_notes
from ctsdask.core.version import __version__


def fingerprint(value: object) -> str:
    """Of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def ids_fingerprint(ids: Iterable[str]) -> str:
    """SHA-256 of the ids in their order, joined by line feeds."""
    array = arrow_ids(ids)
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(array)], array), pa.scalar("\n", array.type))
    return hashlib.sha256(joined[0].as_buffer()).hexdigest()


def column_fingerprint(column: pd.Series) -> str:
    """Of a column's values by sample id, whatever type holds them."""
    known = column.dropna()
    values = known.astype(float) if pd.api.types.is_numeric_dtype(known) else known.astype(str)
    return fingerprint(dict(zip(known.index.astype(str).tolist(), values.tolist(), strict=True)))


def table_fingerprint(table: pd.DataFrame) -> str:
    """Of a table of numbers with its labels."""
    values = hashlib.sha256(np.ascontiguousarray(table, dtype=float).data).hexdigest()
    return fingerprint([ids_fingerprint(table.index), [str(name) for name in table.columns], values])


def versions() -> dict[str, str]:
    libraries = ("numpy", "scipy", "pandas", "xarray", "dask", "zarr")
    loaded = {name: sys.modules[name].__version__ for name in libraries if name in sys.modules}
    return {"ctsdask": __version__, "python": sys.version.split()[0], **loaded}


def provenance(function: str, parameters: Mapping[str, Any], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The record of one call. Its fingerprint is the same whenever the same work is done again."""
    work = {"function": function, "parameters": dict(parameters), "inputs": dict(inputs)}
    return {**work, "fingerprint": fingerprint(work), "notes": current_notes(), "versions": versions()}


def default_name(words: Iterable[str | None], rest: Mapping[str, Any]) -> str:
    """Such as ``celldmc-age-hibed3``, with a short hash of whatever else sets the analysis apart."""
    plain = "-".join(word for word in words if word).lower()
    name = re.sub(r"[^\w.-]+", "_", plain)[:80]
    distinct = {key: value for key, value in rest.items() if value not in (None, [], {})}
    if distinct or name != plain:
        return f"{name}-{fingerprint([plain, distinct])[:6]}"
    return name
