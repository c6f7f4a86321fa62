"""Feather files, which are Arrow's IPC format, as a file or as a stream."""

from collections.abc import Sequence

import pyarrow as pa

from ctsdask.files.paths import FilePath, local
from ctsdask.readers.files import reading

FILE_START = b"ARROW1"


def is_stream(path: FilePath) -> bool:
    """A stream has no index, and so cannot be read some columns at a time."""
    with reading(path), local(path).open("rb") as file:
        return file.read(len(FILE_START)) != FILE_START


def read_arrow(path: FilePath, columns: Sequence[int] = ()) -> pa.Table:
    """All columns, or the given ones in the order of the file."""
    opener = pa.ipc.open_stream if is_stream(path) else pa.ipc.open_file
    with reading(path, pa.ArrowException, ValueError), pa.OSFile(str(local(path))) as file:
        table = opener(file, options=pa.ipc.IpcReadOptions(included_fields=list(columns))).read_all()
        table.validate(full=True)  # The format has no checksum, and a damaged offset would crash the process.
        return table


def arrow_schema(path: FilePath) -> pa.Schema:
    with reading(path, pa.ArrowException, ValueError), pa.OSFile(str(local(path))) as file:
        return pa.ipc.open_file(file).schema
