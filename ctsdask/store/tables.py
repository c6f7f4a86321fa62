"""Tables in a store: Parquet files whose names end in the checksum of their bytes."""

import hashlib
from functools import lru_cache

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ctsdask.core.errors import InputError
from ctsdask.files.location import Location


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def write_table(location: Location, stem: str, table: pd.DataFrame) -> str:
    """Write the columns of ``table``, without its index, and return the key."""
    sink = pa.BufferOutputStream()
    try:
        arrow = pa.Table.from_pandas(table, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"A column cannot be stored ({'; '.join(map(str, error.args))}). Give it values of one type."
        ) from error
    pq.write_table(arrow, sink, compression="zstd", use_dictionary=False, row_group_size=2**26)
    content = sink.getvalue().to_pybytes()
    key = f"{stem}-{_checksum(content)}.parquet"
    location.write(key, content)
    return key


def read_table(location: Location, key: str, common: bool = False) -> pd.DataFrame:
    """A ``common`` one is likely to be the next store's too, and is then not parsed again."""
    content = location.read(key)
    if content is None:
        raise location.damage(f"{key} is missing")
    if not key.endswith(f"-{_checksum(content)}.parquet"):
        raise location.damage(f"{key} fails its checksum")
    return _last_parsed(content).copy(deep=False) if common else _parsed(content)


def _parsed(content: bytes) -> pd.DataFrame:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False).to_pandas(use_threads=False)


_last_parsed = lru_cache(maxsize=1)(_parsed)
