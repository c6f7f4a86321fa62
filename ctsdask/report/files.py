"""Writing a table of any size, a frame at a time."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd
import polars as pl
import xarray as xr

from ctsdask.core.errors import InputError
from ctsdask.files.paths import FilePath, check_writable, replacing
from ctsdask.inputs.annotation import Manifest
from ctsdask.kinds.description import describe
from ctsdask.report.tables import as_frame, result_frames

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
# What a spreadsheet would run as a formula. A number, or a sign alone, is harmless.
_FORMULA, _HARMLESS = r"^[=+\-@\t\r]", r"^[+\-]+$|^[+\-](\d+\.?\d*|\.\d+)([eE][+\-]?\d+)?$"
_VALUES_AT_A_TIME = 2**23


def table_format(path: str | os.PathLike[str]) -> str:
    """The extension that decides how ``path`` is written; an error if it cannot be."""
    name = check_writable(path).name.lower()
    extension = "." + name.removesuffix(".gz").rpartition(".")[2]
    if extension not in _SEPARATORS and not name.endswith(".parquet"):
        raise InputError(f"Cannot tell how to write {path}. End its name in .csv, .tsv, .csv.gz, .tsv.gz or .parquet.")
    return extension


def write_table(
    data: xr.Dataset | pd.DataFrame, path: FilePath | None, details: bool = False, annotation: Manifest | None = None
) -> None:
    """A result, or a DataFrame with its index."""
    if isinstance(data, pd.DataFrame):
        write_frames([as_frame(data.reset_index())], path, "table")
    else:
        write_frames(result_frames(data, details, annotation), path, describe(data).function or "table")


def write_frames(frames: Iterable[pl.DataFrame], path: FilePath | None, content: str = "") -> None:
    """One table from frames of the same columns, in full precision; without a ``path``, CSV on stdout."""
    if path is None:
        try:
            _write_text(frames, sys.stdout.buffer, ",")
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise InputError(f"Cannot write the output: {error.strerror}. Free some space.") from error
        return
    extension = table_format(path)
    with replacing(path, content) as partial:
        if extension == ".parquet":
            _write_parquet(frames, partial)
        else:
            from xopen import xopen

            with xopen(partial, "wb", threads=0, format="gz" if partial.suffix.lower() == ".gz" else None) as file:
                _write_text(frames, file, _SEPARATORS[extension])


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """The writer holds a description of every column of every frame to the end, and statistics would double that."""
    from pyarrow.parquet import ParquetWriter

    tables: Iterator[Any] = (frame.to_arrow() for frame in frames)
    first = next(tables)
    text = [column.name for column in first.schema if "string" in str(column.type)]
    with ParquetWriter(path, first.schema, use_dictionary=text, write_statistics=first.num_columns < 100) as writer:
        tables = chain([first], tables)
        del first
        _behind(writer.write_table, tables)


def _write_text(frames: Iterable[pl.DataFrame], file: IO[bytes], separator: str) -> None:
    def pieces() -> Iterator[memoryview]:
        for number, frame in enumerate(frames):
            safe = frame.with_columns(map(_as_text, frame.select(pl.col(pl.String))))
            if number == 0:
                safe.columns = _as_text(pl.Series(frame.columns)).to_list()
            rows = max(1, _VALUES_AT_A_TIME // frame.width)
            for start in range(0, max(frame.height, 1), rows):
                header, text = number == start == 0, io.BytesIO()
                safe[start : start + rows].write_csv(
                    text, separator=separator, include_header=header, batch_size=min(1024, rows // 2 + 1)
                )
                yield text.getbuffer()

    _behind(file.write, pieces())


def _behind(write: Callable[[Any], Any], pieces: Iterable[Any]) -> None:
    """Each piece is compressed and written while the next is made."""
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(int)
        for piece in pieces:
            writing.result()
            writing = pool.submit(write, piece)
        writing.result()


def _as_text(text: pl.Series) -> pl.Series:
    """With a leading apostrophe where a spreadsheet would see a formula. Our readers take it off again."""
    risky = text.str.contains(_FORMULA)
    if not risky.any():
        return text
    return ("'" + text).zip_with(risky & ~text.str.contains(_HARMLESS), text).alias(text.name)
