"""Values on a local disk as they arrive, and back in the order of their CpG ids.

The file has no name, so the system deletes it however the process ends. It is read and written with plain
calls: mapped pages would count as the process's memory.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ctsdask.core.arrays import Float32, Positions
from ctsdask.core.cpgs import ascends
from ctsdask.core.errors import InputError, StoreError
from ctsdask.engine.blocks import BLOCK_BYTES
from ctsdask.engine.source import rows_within
from ctsdask.readers.matrices.matrix import MOST_CPGS, Block, check_size
from ctsdask.readers.probes import plain_ids

RUN_BYTES = 2**25
"""Unsorted rows are sorted this many at a time, so that reading them back takes few seeks."""
PANEL_BYTES = 2**27
"""Samples that arrive one by one are turned this many at a time."""
_NARROW = 8


@dataclass(frozen=True)
class _Part:
    """Rows of some neighbouring samples, one after another in the file."""

    offset: int
    width: int
    codes: np.ndarray
    """Each row's place among the known ids."""


@contextmanager
def spill_in(folder: Path) -> Iterator["Spill"]:
    with _writing(folder):
        file = tempfile.TemporaryFile(dir=folder, buffering=0, suffix=".partial")  # noqa: SIM115
    with file:
        yield Spill(file, folder)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"Cannot write a temporary file in {folder}: {error.strerror}. Ingest needs 4 bytes a value there "
            "until the store is written. Free some space, or choose another folder with --scratch."
        ) from error


class Spill:
    """Takes matrices side by side, and gives the rows of their union. Replicate probes are averaged."""

    def __init__(self, file: IO[bytes], folder: Path) -> None:
        self.replicated = 0
        """The most probes in any matrix that repeat another's CpG."""
        self.suffixed = False
        self.partial = False
        """Some matrix lacks CpGs that another has."""
        self._file, self._folder, self._size = file, folder, 0
        self._known = pa.array([], pa.large_string())
        self._last: tuple[pa.Array, np.ndarray] | None = None
        self._distinct: set[int] = set()
        self._parts: list[_Part] = []
        self._waiting: list[tuple[np.ndarray, Float32]] = []
        self._order = np.empty(0, np.int32)

    def add(self, blocks: Iterable[Block], cpgs: pa.Array | None, width: int, where: str) -> None:
        """Blocks of samples at ``cpgs``, or else of CpGs in ``width`` samples."""
        if cpgs is not None:
            codes = self._codes(cpgs, where)
            for block in blocks:
                self._add_samples(codes, block.values)
        elif width > _NARROW:
            self._add_rows(blocks, width, where)
        elif held := list(_counted(blocks, where)):
            codes = self._codes(pa.concat_arrays([block.cpgs for block in held]), where)
            self._add_samples(codes, np.concatenate([block.values for block in held]).T)

    def finish(self) -> pd.Index:
        """The CpG ids, sorted."""
        self._turn_waiting()
        self.partial = any(count < len(self._known) for count in self._distinct)
        return pd.Index(self._known.take(self._sorted()), dtype="str")

    def blocks(self) -> Iterator[Float32]:
        count, width = len(self._known), sum(part.width for part in self._parts)
        # Each block costs a read in every part, so many parts get taller blocks.
        size = min(BLOCK_BYTES * max(1, len(self._parts) // 16), PANEL_BYTES)
        height = rows_within(size, 4 * width, MOST_CPGS)
        rank = _inverse(self._sorted())
        plans = {}
        for codes in {id(part.codes): part.codes for part in self._parts}.values():
            rows = np.argsort(rank[codes], kind="stable").astype(np.int32)
            plans[id(codes)] = rows, rank[codes[rows]]
        for start in range(0, count, height):
            stop = min(start + height, count)
            pieces = []
            for part in self._parts:
                rows, ranks = plans[id(part.codes)]
                low, high = np.searchsorted(ranks, np.array([start, stop], np.int32))
                pieces.append(_placed(self._read(part, rows[low:high]), ranks[low:high] - start, stop - start))
            yield pieces[0] if len(pieces) == 1 else np.hstack(pieces)

    def _codes(self, ids: pa.Array, where: str) -> np.ndarray:
        if self._last is None or not ids.equals(self._last[0]):
            plain = plain_ids(ids)
            self.suffixed |= pc.any(pc.less(pc.binary_length(plain), pc.subtract(pc.binary_length(ids), 4))).as_py()
            coded = pa.concat_arrays([self._known, plain]).dictionary_encode()
            codes = coded.indices.to_numpy()[len(self._known) :].copy()
            self._known, self._last = coded.dictionary, (ids, codes)
            check_size(where, cpgs=len(self._known))
            distinct = int(np.count_nonzero(np.bincount(codes)))
            self._distinct.add(distinct)
            if 3 * distinct < 2 * len(ids) and 3 * len(ids.unique()) < 2 * len(ids):
                raise InputError(
                    f"{where} has {len(ids):,} probes but only {len(ids.unique()):,} distinct ids, too few for "
                    "replicates. Give a matrix with each probe once, not a long table or batches one under another."
                )
            self.replicated = max(self.replicated, len(codes) - distinct)
        return self._last[1]

    def _sorted(self) -> np.ndarray:
        if len(self._order) != len(self._known):
            self._order = pc.sort_indices(self._known).to_numpy().astype(np.int32)
        return self._order

    def _add_rows(self, blocks: Iterable[Block], width: int, where: str) -> None:
        self._turn_waiting()
        offset, ids = self._size, []
        run: list[Block] = []
        buffer = np.empty((0, width), np.float32)

        def write_run() -> None:
            nonlocal buffer
            labels = pa.concat_arrays([block.cpgs for block in run])
            order = pc.sort_indices(labels).to_numpy()
            ids.append(labels.take(order))
            if len(buffer) < len(order):  # It is used again, since fresh memory costs more than the copy.
                buffer = np.empty((len(order) * 9 // 8, width), np.float32)
            rank, values = _inverse(order), buffer[: len(order)]
            while run:
                block = run.pop().values
                values[rank[-len(block) :]], rank = block, rank[: -len(block)]
            self._write(values)

        for block in _counted(blocks, where):
            assert block.cpgs is not None
            if not run and ascends(block.cpgs):
                ids.append(block.cpgs)
                self._write(block.values)
                continue
            run.append(block)
            if sum(each.values.nbytes for each in run) >= RUN_BYTES:
                write_run()
        if run:
            write_run()
        if ids:
            self._parts.append(_Part(offset, width, self._codes(pa.concat_arrays(ids), where)))

    def _add_samples(self, codes: np.ndarray, values: Float32) -> None:
        self._waiting.append((codes, values))
        if 4 * len(self._known) * sum(len(values) for _, values in self._waiting) >= PANEL_BYTES:
            self._turn_waiting()

    def _turn_waiting(self) -> None:
        """Writes the waiting samples as rows of all the known CpGs, sorted."""
        if not self._waiting:
            return
        order = self._sorted()
        rank = _inverse(order)
        panel = np.empty((sum(len(values) for _, values in self._waiting), len(order)), np.float32)
        at, planned = 0, None
        self._waiting.reverse()
        while self._waiting:
            codes, values = self._waiting.pop()
            if codes is not planned:
                planned, rows = codes, np.argsort(rank[codes], kind="stable")
                ranks = rank[codes[rows]]
            panel[at : at + len(values)] = _placed(values.take(rows, axis=1).T, ranks, len(order)).T
            at += len(values)
        self._parts.append(_Part(self._size, len(panel), order))
        step = max(1, 2**18 // len(panel))
        for start in range(0, len(order), step):
            self._write(panel[:, start : start + step].T)

    def _write(self, values: Float32) -> None:
        content = np.ascontiguousarray(values).data.cast("B")
        self._size += len(content)
        with _writing(self._folder):
            while content:
                content = content[self._file.write(content) :]

    def _read(self, part: _Part, rows: np.ndarray) -> Float32:
        values = np.empty((len(rows), part.width), np.float32)
        if not len(rows):
            return values
        order = np.argsort(rows, kind="stable")
        ascending = rows[order].astype(np.int64)
        starts = np.flatnonzero(np.diff(ascending, prepend=-2) != 1)
        size, target = 4 * part.width, values.data.cast("B")
        for start, stop, row in zip(
            starts.tolist(), [*starts[1:].tolist(), len(rows)], ascending[starts].tolist(), strict=True
        ):
            self._file.seek(part.offset + row * size)
            if self._file.readinto(target[start * size : stop * size]) != (stop - start) * size:  # type: ignore[attr-defined]
                raise StoreError(f"The temporary file in {self._folder} was cut short. Ingest again.")
        return values if np.array_equal(rows, ascending) else values[_inverse(order)]


def _counted(blocks: Iterable[Block], where: str) -> Iterator[Block]:
    count = 0
    for block in blocks:
        count += len(block.values)
        check_size(where, cpgs=count)
        yield block


def _inverse(order: np.ndarray) -> np.ndarray:
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.arange(len(order))
    return inverse


def _placed(values: Float32, rows: Positions, height: int) -> Float32:
    """``values`` in the ascending ``rows`` of ``height`` rows of NaN; those that share a row, as their mean."""
    first = np.diff(rows, prepend=-1) > 0
    if len(rows) == height and first.all():
        return values
    placed = np.full((height, values.shape[1]), np.nan, np.float32)
    placed[rows] = values
    shared = np.flatnonzero(~(first & np.r_[first[1:], True]))
    if shared.size:
        starts, replicates = np.flatnonzero(first[shared]), values[shared]
        sums = np.add.reduceat(np.nan_to_num(replicates), starts, dtype=float)
        with np.errstate(invalid="ignore"):
            placed[rows[shared[starts]]] = sums / np.add.reduceat(~np.isnan(replicates), starts, dtype=int)
    return placed
