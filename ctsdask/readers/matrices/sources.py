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
from ctsdask.model.cpgs import arrow_ids
from ctsdask.model.errors import InputError
from ctsdask.model.files import FilePath, local
from ctsdask.model.names import listing
from ctsdask.readers.files import kind_of, open_file, reading, unpacked
from ctsdask.readers.matrices.columnar import frame_matrix, parquet_matrix
from ctsdask.readers.matrices.head import EmptySeriesError
from ctsdask.readers.matrices.matrix import Matrix, no_probes
from ctsdask.readers.probes import are_probes
from ctsdask.readers.r import read_r, tables_in
from ctsdask.readers.samples.matching import match_samples
from ctsdask.readers.tables import ROW_NAMES, excel_rows, frame_cells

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
        opener = partial(_open_matrix, detection_p=detection_p, r_object=r_object, advance=advance)
        submitted = (pool.submit(copy_context().run, _whole, opener(path)) for path in source if many_small)
        ahead = deque(islice(submitted, threads))
        for path in source:
            ahead.extend(islice(submitted, 1))
            try:
                with nullcontext(ahead.popleft().result()) if many_small else opener(path) as matrix:
                    yield matrix
            except EmptySeriesError:
                series.append(path)
                if len(series) == len(source):
                    raise


def _whole(opening: AbstractContextManager[Matrix]) -> Matrix:
    with opening as matrix:
        matrix.blocks = iter(list(matrix.blocks))
    return matrix


@contextmanager
def _open_matrix(
    path: FilePath, *, detection_p: float, r_object: str | None, advance: Callable[[float], None]
) -> Iterator[Matrix]:
    """``advance`` is told of each further number of the file's bytes that have been read."""
    kind, where = kind_of(path), str(path)
    done = 0
    if kind == "r":
        yield _r_matrix(path, r_object, detection_p)
    elif kind == "parquet":
        yield parquet_matrix(local(path), where, detection_p)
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
            yield matrix
    advance(local(path).stat().st_size - done)


def _workbook_as_text(path: FilePath) -> io.BytesIO:
    rows = dict(excel_rows(path))
    lines = (
        "\t".join(" ".join(cell.split()) for cell in rows.get(line, [])) for line in range(1, max(rows, default=0) + 1)
    )
    return io.BytesIO("\n".join(lines).encode())


def _has_probes(table: pd.DataFrame) -> bool:
    labels = [table.index, table.columns]
    if table.shape[1] < 100_000:
        labels += [table.iloc[:, at] for at, dtype in enumerate(table.dtypes) if dtype.kind not in "biuf"][:3]
    numbers = any(dtype.kind in "iuf" for dtype in set(table.dtypes))
    return numbers and any(len(ids) and are_probes(arrow_ids(ids[:1000])).mean() > 0.5 for ids in labels)


def _r_matrix(path: FilePath, wanted: str | None, detection_p: float) -> Matrix:
    objects = read_r(path, with_col_data=True)
    tables = tables_in(objects)
    candidates = [name for name, table in tables.items() if _has_probes(table)]
    if not candidates:
        raise no_probes(str(path))
    chosen = candidates
    if wanted is not None:
        chosen = [name for name in candidates if f"${name}".casefold().endswith(f"${wanted}".casefold())]
    if len(chosen) != 1:
        shapes = [f"{name} ({len(tables[name]):,} × {tables[name].shape[1]:,})" for name in candidates]
        raise InputError(
            f"{path} holds the matrices {listing(shapes, 20)}. Say which to ingest, such as: --object '{candidates[0]}'"
        )
    matrix = frame_matrix(tables[chosen[0]], str(path), detection_p)
    if len(tables) > 1:
        matrix.readings.append(f"The matrix is the R object {chosen[0]!r}.")
    for name, table in tables.items():
        if name not in candidates and (sheet := _sheet_in(table, matrix.samples)) is not None:
            matrix.sheets.append(sheet)
            matrix.readings.append(f"The columns of the R object {name!r} are in the sample sheet.")
    return matrix


def _sheet_in(table: pd.DataFrame, samples: list[str]) -> pd.DataFrame | None:
    """The table by sample, if its rows are beyond doubt the samples'."""
    if table.shape[1] > 1000 or len(table) > 100 * len(samples) + 10_000:
        return None
    cells = frame_cells(table)
    try:
        match = match_samples(cells, pd.Index(samples), "")
    except InputError:
        return None
    if 2 * match.count <= len(samples):
        return None
    return cells.drop(columns=[match.column, ROW_NAMES], errors="ignore").reindex(match.rows).set_axis(samples)
