"""Opening any files as matrices."""

import io
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import partial
from itertools import islice

import pandas as pd

from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import thread_count
from ctsdask.files.paths import FilePath, local, split_worksheet
from ctsdask.readers.files import kind_of, open_file, reading, unpacked
from ctsdask.readers.matrices.columnar import feather_matrix, frame_matrix, parquet_matrix
from ctsdask.readers.matrices.head import EmptySeriesError
from ctsdask.readers.matrices.matrix import Matrix
from ctsdask.readers.probes import has_probes
from ctsdask.readers.workbooks import excel_rows

_SMALL_BYTES = 2**25
_MOST_FILES_AT_ONCE = 4


def open_matrices(
    source: Sequence[FilePath] | pd.DataFrame, detection_p: float, r_object: str | None, series: list[FilePath]
) -> Generator[Matrix]:
    """In order; each is open until the next is asked for. Series matrices with an empty table go to ``series``.

    Many small files, such as one a sample, are read whole, a few at a time.
    """
    if isinstance(source, pd.DataFrame):
        yield frame_matrix(source, "the DataFrame", detection_p)
        return
    sizes = []
    for path in source:
        with reading(path):
            sizes.append(local(path).stat().st_size)
    threads = min(thread_count(), _MOST_FILES_AT_ONCE)
    many_small = len(source) > 2 * threads and max(sizes) < _SMALL_BYTES
    with progress("Reading", sum(sizes)) as advance, ThreadPoolExecutor(threads) as pool:
        opener = partial(_matrices_in, detection_p=detection_p, r_object=r_object, advance=advance)
        submitted = (pool.submit(copy_context().run, _whole, opener(path)) for path in source if many_small)
        ahead = deque(islice(submitted, threads))
        for path in source:
            ahead.extend(islice(submitted, 1))
            try:
                with nullcontext(ahead.popleft().result()) if many_small else opener(path) as matrices:
                    yield from matrices
            except EmptySeriesError:
                series.append(path)
                if len(series) == len(source):
                    raise


def _whole(opening: AbstractContextManager[list[Matrix]]) -> list[Matrix]:
    with opening as matrices:
        for matrix in matrices:
            matrix.blocks = iter(list(matrix.blocks))
    return matrices


@contextmanager
def _matrices_in(
    path: FilePath, *, detection_p: float, r_object: str | None, advance: Callable[[float], None]
) -> Iterator[list[Matrix]]:
    """``advance`` is told of each further number of the file's bytes that have been read."""
    kind, where = kind_of(path), str(path)
    done = 0
    if kind == "r":
        from ctsdask.readers.matrices.r_objects import r_matrices

        yield r_matrices(path, split_worksheet(path)[1] or r_object, detection_p)
    elif kind == "parquet":
        yield [parquet_matrix(local(path), where, detection_p)]
    elif kind == "arrow":
        yield [feather_matrix(path, detection_p)]
    else:
        from ctsdask.readers.matrices.delimited import text_matrix

        def report() -> None:
            nonlocal done
            before, done = done, file.tell()
            advance(done - before)

        with (
            open_file(path) as file,
            unpacked(file, path) if kind == "text" else _workbook_as_text(path) as stream,
            text_matrix(stream, where, detection_p, report) as matrix,
        ):
            yield [matrix]
    advance(local(path).stat().st_size - done)


def _workbook_as_text(path: FilePath) -> io.BytesIO:
    rows = dict(excel_rows(path, has_probes))
    lines = (
        "\t".join(" ".join(cell.split()) for cell in rows.get(line, [])) for line in range(1, max(rows, default=0) + 1)
    )
    return io.BytesIO("\n".join(lines).encode())
