"""The leading components of β, or of its residuals, out of core; and what they go with in the sample sheet."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import xarray as xr
from scipy.special import fdtrc

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.cpgs import arrow_ids, ascends
from ctsdask.core.errors import InputError
from ctsdask.engine.blocks import map_blocks, stream_blocks
from ctsdask.inputs.columns import as_levels, as_numbers
from ctsdask.kernels.components import Rows, leading_eigenvectors, sample_sums
from ctsdask.models.coding import without_codes
from ctsdask.models.meanings import holds_levels

Centre = Callable[[np.ndarray], Rows]
"""From a block of β to the rows whose components are wanted."""

_MOST_FOR_ONE_PASS = 3000  # samples; each thread then holds a sample × sample matrix of 36 MB
_PASSES = 10
_SPARE_DIRECTIONS = 20  # beyond those wanted, which then converge sooner
_LEAST_COVERAGE = 0.5  # Making up for more missing values than that would blow up the sample's noise.
_RUN = 16  # CpGs with successive ids, which a store reads for the price of one


@dataclass(frozen=True)
class Spectrum:
    """Of RᵀR, as it would be without missing values."""

    values: Floats
    vectors: Floats
    """sample × component, each of length 1."""
    exact: Mask
    """By component: it has converged."""
    squares: Floats
    """By sample: the diagonal."""
    coverage: Floats
    """By sample: the share of the CpGs that it has, weighted by their variance."""


def spectrum(
    centre: Centre,
    beta: xr.DataArray,
    rows: Positions | None,
    samples: int,
    count: int,
    *,
    label: str | None = None,
    passes: int = _PASSES,
    most_for_one_pass: int | None = None,
) -> Spectrum:
    """The first ``count`` components of these ``rows``, of which ``centre`` keeps so many ``samples``.

    Few samples take one pass, which sums RᵀR. Many take up to so many ``passes``, which each multiply by it.
    """
    if samples <= (most_for_one_pass or _MOST_FOR_ONE_PASS):
        from scipy.linalg import eigh

        gram, sums = summed(partial(_gram, centre), beta, rows, label)
        gaps = _Gaps.of(sums)
        gram *= np.outer(gaps.stretch, gaps.stretch)
        np.fill_diagonal(gram, gaps.squares)
        values, vectors = eigh(gram.T, subset_by_index=(samples - count, samples - 1), overwrite_a=True)
        values, vectors, exact = values[::-1], vectors[:, ::-1], np.ones(count, dtype=bool)
    else:
        gaps = _Gaps.of(*summed(partial(_sample_sums, centre), beta, rows, label))

        def multiply(vectors: Floats) -> Floats:
            stretched = (gaps.stretch[:, None] * vectors).astype(np.float32)
            (product,) = summed(partial(_product, centre, stretched), beta, rows, label)
            return gaps.stretch[:, None] * product - gaps.excess[:, None] * vectors

        # Starting from some of the CpGs, and not at random, leaves nothing to the order of the samples.
        some = spread_rows(beta, rows, count + _SPARE_DIRECTIONS, run=1)
        start = np.vstack(map_blocks(partial(_values, centre), beta, rows=some)).T.astype(float)
        values, vectors, exact = leading_eigenvectors(multiply, start, count, passes)
    signs = np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1)
    return Spectrum(np.maximum(values, 0), vectors * signs, exact, gaps.squares, gaps.coverage)


def stretch_for(coverage: Floats) -> Floats:
    """What to multiply a sample's values by. With 0 for those that it lacks, it would else lie too near the centre."""
    return 1 / np.maximum(coverage, _LEAST_COVERAGE)


@dataclass(frozen=True)
class _Gaps:
    """What missing values have taken from RᵀR: from two samples' product both their shares, from a square only one."""

    coverage: Floats
    stretch: Floats
    squares: Floats
    excess: Floats
    """What stretching adds to the diagonal, beyond ``squares``."""

    @classmethod
    def of(cls, sums: Floats) -> "_Gaps":
        squares, lacking = sums
        coverage = np.clip(1 - lacking / max(squares.sum(), 1e-300), 0, 1)
        stretch = stretch_for(coverage)
        return cls(coverage, stretch, squares * stretch, squares * stretch * (stretch - 1))


def summed(
    kernel: Callable[[np.ndarray, slice], tuple[np.ndarray, ...]],
    beta: xr.DataArray,
    rows: Positions | None,
    label: str | None,
) -> list[Floats]:
    """Each of the arrays that ``kernel`` gives, added up over the blocks."""
    totals: list[Floats] = []

    def receive(span: slice, arrays: tuple[np.ndarray, ...]) -> None:
        totals[:] = totals or [np.zeros(array.shape) for array in arrays]
        for total, array in zip(totals, arrays, strict=True):
            total += array

    stream_blocks(kernel, beta, receive, rows=rows, label=label)
    return totals


def _gram(centre: Centre, block: np.ndarray, span: slice) -> tuple[np.ndarray, ...]:
    rows = centre(block)
    gram = rows[0].T @ rows[0]
    return gram, sample_sums(rows, gram.diagonal())


def _sample_sums(centre: Centre, block: np.ndarray, span: slice) -> tuple[np.ndarray, ...]:
    return (sample_sums(centre(block)),)


def _product(centre: Centre, vectors: np.ndarray, block: np.ndarray, span: slice) -> tuple[np.ndarray, ...]:
    values = centre(block)[0]
    return (((values @ vectors).T @ values).T,)


def _values(centre: Centre, block: np.ndarray, span: slice) -> np.ndarray:
    return centre(block)[0]


def spread_rows(beta: xr.DataArray, rows: Positions | None, most: int, run: int = _RUN) -> Positions:
    """At ``most`` so many of ``rows``, evenly spread over their ids, and so the same in any order of the rows."""
    rows = np.arange(len(beta)) if rows is None else rows
    if len(rows) <= most:
        return rows
    ids = arrow_ids(beta.indexes["cpg"]).take(rows)
    by_id = rows if ascends(ids) else rows[pc.sort_indices(ids).to_numpy()]
    starts = np.linspace(0, len(rows) // run - 1, most // run).astype(np.intp) * run
    return np.sort(by_id[(starts[:, None] + np.arange(run)).ravel()])


def associations(scores: Floats, sheet: pd.DataFrame) -> dict[str, tuple[Floats, Floats]]:
    """For each column that can be tested: its adjusted R² with each of ``scores`` (sample × component), and F's p."""
    found = {}
    for name, column in sheet.items():
        values = _levels_or_numbers(column)
        known = values.notna().to_numpy()
        values, count = values[known], int(known.sum())
        terms = values.nunique() - 1 if values.dtype == object else min(values.nunique() - 1, 1)
        if not 1 <= terms <= count - 3:  # It is constant, or an id.
            continue
        y = scores[known] - scores[known].mean(axis=0)
        if values.dtype == object:
            groups = pd.DataFrame(y).groupby(values.to_numpy())
            explained = (groups.sum().to_numpy() ** 2 / groups.size().to_numpy()[:, None]).sum(axis=0)
        else:
            x = values.to_numpy() - values.mean()
            explained = (x @ y) ** 2 / (x @ x)
        share, df = np.minimum(explained / np.maximum(np.vecdot(y.T, y.T), 1e-300), 1 - 1e-15), count - 1 - terms
        adjusted = np.maximum(1 - (1 - share) * (count - 1) / df, 0)
        found[str(name)] = adjusted, fdtrc(terms, df, share / terms / ((1 - share) / df))
    return found


def _levels_or_numbers(column: pd.Series) -> pd.Series:
    try:
        if holds_levels(column):
            return as_levels(column)
    except InputError:
        pass  # Numbers with some text among them. Nobody asked for this column, so the text counts as missing.
    return without_codes(as_numbers(column))
