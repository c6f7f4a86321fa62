"""Reading the effects of many cohorts, a block of CpGs at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.engine.blocks import batches
from ctsdask.engine.source import Source, rows_within
from ctsdask.engine.work import Work

NUMBERS = ("estimate", "se", "df", "n")
WIDENING = "bulk_widening"
_BLOCK_VALUES = 2**23  # of each array
_MOST_BLOCK_ROWS = 2**15
_CHUNK_VALUES, _LEAST_CHUNK_ROWS = 2**18, 256


class Block(NamedTuple):
    """Effects to pool. Each field is cohort × test; tests run over CpGs and, within each, over the other labels."""

    estimate: Floats
    se: Floats
    df: Floats
    """This and ``n`` have one column a CpG, unless some input gives them by test."""
    n: Floats
    labels: int
    """The tests of each CpG."""
    widening: Floats | None = None
    """cohort × CpG, if any cohort gives CellDMC's ``bulk_widening``."""

    @property
    def cpgs(self) -> int:
        return self.se.shape[1] // self.labels

    @classmethod
    def joined(cls, blocks: list["Block"]) -> "Block":
        estimate, se, df, n = map(np.hstack, zip(*(block[:4] for block in blocks), strict=True))
        widenings = [block.widening for block in blocks if block.widening is not None]
        return cls(estimate, se, df, n, blocks[0].labels, np.hstack(widenings) if widenings else None)

    def chunks(self) -> Iterator["Block"]:
        """A few of its CpGs at a time, whose arrays stay in cache."""
        cpgs = self.cpgs
        step = max(_LEAST_CHUNK_ROWS, _CHUNK_VALUES * cpgs // self.se.size)
        for start in range(0, cpgs, step):
            tests, shared = (
                slice(start * width, (start + step) * width) for width in (self.labels, self.n.shape[1] // cpgs)
            )
            numbers = self.estimate[:, tests], self.se[:, tests], self.df[:, shared], self.n[:, shared]
            yield Block(
                *numbers, self.labels, None if self.widening is None else self.widening[:, start : start + step]
            )


@dataclass(frozen=True)
class Input:
    arrays: dict[str, Source | xr.Variable]
    """Each is cpg × cohort × labels, but for the dimensions that it lacks."""
    cohorts: slice
    present: Any = None
    """A bit for each CpG of the union, or None if it has them all."""
    columns: Positions | None = None
    """The places of its labels among all, or None if it has them all, in order."""

    @property
    def in_memory(self) -> bool:
        return any(isinstance(array, xr.Variable) for array in self.arrays.values())

    def cut(self, rows: Positions) -> "_Cut":
        """These rows of the union. Only they travel to a worker, unless it can read them for itself."""
        places: Any = slice(None)
        if self.present is not None:
            first = rows[0] // 8
            bits = np.unpackbits(self.present[first : rows[-1] // 8 + 1])
            within, before = rows - 8 * first, int(np.bitwise_count(self.present[:first]).sum())
            places = bits[within].astype(bool)
            rows = (before + np.cumsum(bits, dtype=np.intp) - 1)[within[places]]
        run: Any = slice(rows[0], rows[-1] + 1) if len(rows) and rows[-1] - rows[0] < len(rows) else rows
        arrays = {name: array[run] if isinstance(array, xr.Variable) else array for name, array in self.arrays.items()}
        return _Cut(replace(self, arrays=arrays, present=None), run, places)


@dataclass(frozen=True)
class _Cut:
    of: Input
    rows: slice | Positions
    places: Any

    def fill(self, name: str, whole: Floats) -> None:
        """``whole`` is cohort × cpg × label."""
        array, own = self.of.arrays.get(name), whole[self.of.cohorts]
        complete = isinstance(self.places, slice) and self.of.columns is None
        if array is None or not complete:
            own[:] = np.nan
        rows = np.arange(self.rows.start, self.rows.stop) if isinstance(self.rows, slice) else self.rows
        if array is None or not len(rows):
            return
        values = array.compute(scheduler="synchronous").values if isinstance(array, xr.Variable) else array.take(rows)
        values = values.reshape(len(rows), len(own), -1).swapaxes(0, 1)
        columns = slice(None) if self.of.columns is None or whole.shape[2] == 1 else self.of.columns
        if isinstance(self.places, slice) or isinstance(columns, slice):
            own[:, self.places, columns] = values
        else:
            own[:, np.flatnonzero(self.places)[:, None], columns] = values


@dataclass(frozen=True)
class Reader:
    """All that it takes to read a stack's values. It holds no ids, so it is small."""

    inputs: list[Input]
    factors: Floats
    """cohort × label, to multiply the estimates by."""
    df_width: int
    widened: bool

    @property
    def block_rows(self) -> int:
        return rows_within(_BLOCK_VALUES, self.factors.size, _MOST_BLOCK_ROWS)

    def work(self, function: Callable[[Block], Any], parts: list[Positions]) -> Work:
        """``function`` of the block of each of these ``parts`` of the rows.

        A worker reads stores and files for itself, so only inputs in memory add to the size of a task.
        """
        stored = replace(self, inputs=[each for each in self.inputs if not each.in_memory])
        held = [each for each in self.inputs if each.in_memory]
        return Work(partial(_applied, function, stored), [(rows, [each.cut(rows) for each in held]) for rows in parts])

    def spans(self, rows: Positions) -> list[Positions]:
        return [rows[span] for span in batches(len(rows), self.block_rows)]

    def read(self, rows: Positions, cuts: Iterable[_Cut] = ()) -> Block:
        """``cuts`` are of further inputs."""
        cohorts, width = self.factors.shape
        # The spare rows keep the cohorts from lying a power of two apart, where they would evict each other.
        widths, height = np.array([width, width, self.df_width, self.df_width]), len(rows) + 9
        ends = np.cumsum(cohorts * height * widths)
        arrays = [each.reshape(cohorts, height, -1)[:, : len(rows)] for each in np.split(np.empty(ends[-1]), ends[:-1])]
        widening = np.empty((cohorts, len(rows), 1)) if self.widened else None
        for cut in chain(cuts, (each.cut(rows) for each in self.inputs)):
            for name, whole in zip(NUMBERS, arrays, strict=True):
                cut.fill(name, whole)
            if widening is not None:
                cut.fill(WIDENING, widening)
        estimate, se, df, n = arrays
        for cohort in np.flatnonzero((self.factors != 1).any(axis=1)):
            estimate[cohort] *= self.factors[cohort]
            se[cohort] *= np.abs(self.factors[cohort])
        unknown = ~(df > 0)
        if unknown.any():  # A model has at least an intercept and a slope.
            df[unknown] = np.where(n[unknown] > 2, n[unknown] - 2, np.inf)
        estimate, se, df, n = (array.reshape(cohorts, -1) for array in arrays)
        return Block(estimate, se, df, n, width, None if widening is None else np.nan_to_num(widening[..., 0], nan=1))


def _applied(function: Callable[[Block], Any], reader: Reader, part: tuple[Positions, list[_Cut]]) -> Any:
    return function(reader.read(*part))
