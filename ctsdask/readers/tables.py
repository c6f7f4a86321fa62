"""Tables as people save them: delimited text, Excel, Parquet, Feather or an R file."""

from collections.abc import Collection, Iterator

import pandas as pd

from ctsdask.core.names import distinct_names
from ctsdask.files.paths import FilePath, local
from ctsdask.readers.cells import typed
from ctsdask.readers.files import kind_of, reading
from ctsdask.readers.lines import Row
from ctsdask.readers.text_tables import ROW_NAMES as ROW_NAMES
from ctsdask.readers.text_tables import named, text_pieces, text_rows, worksheet_table
from ctsdask.readers.workbooks import Holds, excel_rows


def read_table(path: FilePath) -> pd.DataFrame:
    """A table with a default index, any row names as its first column, and numbers as numbers."""
    return typed(read_cells(path))


def read_cells(path: FilePath, holds: Holds | None = None, known: Collection[str] = ()) -> pd.DataFrame:
    """As ``read_table``, but the cells of text and Excel files stay as they were written.

    ``holds`` tells the worksheets that are candidates, and ``known`` are names by which to tell the header.
    """
    kind = kind_of(path)
    if kind == "parquet":
        import pyarrow as pa

        with reading(path, pa.ArrowException, ValueError):
            return flattened(pd.read_parquet(local(path)))
    if kind == "arrow":
        from ctsdask.readers.arrow import read_arrow

        return flattened(read_arrow(path).to_pandas())
    if kind == "r":
        from ctsdask.readers.r import read_r_table

        return flattened(read_r_table(path))
    if kind == "excel":
        return named(*worksheet_table(excel_rows(path, holds), known, str(path)))
    pieces = list(text_pieces(path, known))
    return named(pieces[0][0], pd.concat(cells for _, cells in pieces))


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """With distinct column names that are strings, and any index of labels as first columns."""
    names = [str(name).strip() for name in table.columns]
    if isinstance(table.index, pd.RangeIndex) and table.index.name is None:
        return table.set_axis(distinct_names(names), axis=1).reset_index(drop=True)
    labels = [str(name or ROW_NAMES) for name in table.index.names]
    distinct = distinct_names(names + labels)
    return table.set_axis(distinct[: len(names)], axis=1).rename_axis(distinct[len(names) :]).reset_index()


def frame_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """A user's DataFrame, ``flattened``. What is left of a default index after filtering or sorting is no id."""
    numbered = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    return flattened(frame.reset_index(drop=True) if numbered else frame)


def table_pieces(path: FilePath, known: Collection[str]) -> Iterator[pd.DataFrame]:
    """As ``read_cells``, but a text file comes some rows at a time."""
    if kind_of(path) == "text":
        yield from (named(header, cells) for header, cells in text_pieces(path, known))
    else:
        yield read_cells(path, known=known)


def filled_rows(path: FilePath, holds: Holds | None = None) -> list[Row]:
    """The rows of a text file or a workbook that are not empty."""
    return excel_rows(path, holds) if kind_of(path) == "excel" else text_rows(path)
