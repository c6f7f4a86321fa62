"""Least squares for many CpGs on one design, each on the samples that it has.

The design is factored once, X = QR, and all work is done in the orthonormal basis Q. A complete row y then
costs one product, Qᵀy. A row with missing values has a Gram matrix of its own; see ``incomplete``.
"""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.tails import f_test_p, t_test_p

_TILE_VALUES = 2**16  # converted to float64 at a time, so that they are still in cache for the product
COLLINEAR = 1e-7  # as R's lm
_CANCELLED = 1e-7  # a residual sum of squares under this share of Σy² has lost too many digits
_LEAST_DF = 5


@dataclass(frozen=True)
class Factored:
    basis: Floats
    """sample × column: Q."""
    contrasts: Floats
    """tested × tested: the last block of R⁻¹, which turns the last coordinates in Q into the effects."""
    samples: Positions | None
    """The columns of a block that the rows of the design are; None for all of them."""


@dataclass(frozen=True)
class Projection:
    """Each row's fit, in the basis of the design."""

    coordinates: Floats
    """row × column."""
    rss: Floats
    n: Floats
    rank: Floats
    variance: Floats
    """row × tested: of the effects, per unit of residual variance; NaN where one cannot be estimated."""
    explained: Floats
    """The sum of squares that the tested columns explain beyond the others."""
    constant: Mask


@dataclass(frozen=True)
class Fit:
    """``estimate``, ``se``, ``t`` and ``p`` are tested × row; the others are by row, as is ``df`` in a classic test."""

    estimate: Floats
    se: Floats
    t: Floats
    p: Floats
    df: Floats
    n: Floats
    joint_p: Floats


def dependent_columns(matrix: Floats) -> list[int]:
    """The first set of columns that are collinear, or none."""
    norms = np.linalg.norm(matrix, axis=0)
    upper = np.asarray(np.linalg.qr(matrix / np.where(norms > 0, norms, 1), mode="r"))
    weak = np.flatnonzero(np.abs(np.diag(upper)) < COLLINEAR)
    if not weak.size:
        return []
    last = int(weak[0])
    shares = np.linalg.solve(upper[:last, :last], upper[:last, last])
    return [*np.flatnonzero(np.abs(shares) > COLLINEAR).tolist(), last]


def factor(matrix: Floats, tested: int = 0, samples: Positions | None = None) -> Factored:
    """``matrix`` is sample × column, of full rank, with the ``tested`` columns last."""
    basis, upper = np.linalg.qr(matrix)
    first = matrix.shape[1] - tested
    return Factored(np.ascontiguousarray(basis), np.linalg.inv(upper[first:, first:]), samples)


def fit_block(beta: np.ndarray, design: Factored) -> Fit:
    """The classic tests of the design's tested columns, for each row of ``beta`` (cpg × sample).

    A row that is constant, or has too few values, is NaN throughout.
    """
    values = _chosen(beta, design)
    fitted = _project(values, design)
    samples, columns = design.basis.shape
    tested = len(design.contrasts)
    df = residual_df(fitted, samples, columns)
    estimate = design.contrasts @ fitted.coordinates[:, columns - tested :].T

    with np.errstate(divide="ignore", invalid="ignore"):
        noise = fitted.rss / df
        se = np.sqrt(np.ascontiguousarray(fitted.variance.T) * noise)
        f = fitted.explained / np.where(np.isnan(se).any(axis=0), np.nan, tested) / noise
        estimate[np.isnan(se)] = np.nan
        t = estimate / se
    p = t_test_p(t, df)
    return Fit(estimate, se, t, p, df, fitted.n, p[0] if tested == 1 else f_test_p(f, np.full(len(f), tested), df))


def residual_df(fitted: Projection, samples: int, columns: int) -> Floats:
    """NaN for a row that is constant, or has too few values to test."""
    df = fitted.n - fitted.rank
    df[fitted.constant | ~enough_df(df, samples - columns)] = np.nan
    return df


def enough_df(df: Floats, complete_df: int) -> Mask:
    """Whether missing values have left a row enough residual degrees of freedom to be tested."""
    return df >= max(1, min(_LEAST_DF, complete_df / 2))


def residuals(beta: np.ndarray, design: Factored) -> tuple[Floats, Projection]:
    """Each row less its fit, on the design's samples; missing values stay NaN."""
    values = _chosen(beta, design)
    fitted = _project(values, design)
    return values - fitted.coordinates @ design.basis.T, fitted


def _chosen(beta: np.ndarray, design: Factored) -> np.ndarray:
    return np.ascontiguousarray(beta) if design.samples is None else beta.take(design.samples, axis=1)


def _project(values: np.ndarray, design: Factored) -> Projection:
    rows, (samples, columns), tested = len(values), design.basis.shape, len(design.contrasts)
    coordinates, squares, n = np.empty((rows, columns)), np.empty(rows), np.full(rows, float(samples))
    buffer = np.empty((max(32, _TILE_VALUES // samples), samples))
    for start in range(0, rows, len(buffer)):
        span = slice(start, start + len(buffer))
        tile = buffer[: len(squares[span])]
        tile[:] = values[span]
        np.vecdot(tile, tile, out=squares[span])
        if not np.isfinite(squares[span].sum()):
            # Imported here, so that complete data never waits for Numba to load.
            from ctsdask.kernels.incomplete import zero_missing

            zero_missing(tile, squares[span], n[span])
        np.matmul(tile, design.basis, out=coordinates[span])

    rss = squares - np.vecdot(coordinates, coordinates)
    last = coordinates[:, columns - tested :]
    explained = np.vecdot(last, last)
    rank = np.full(rows, float(columns))
    variance = np.tile(np.vecdot(design.contrasts, design.contrasts), (rows, 1))
    gaps = np.flatnonzero(n < samples)
    if gaps.size:
        from ctsdask.kernels.incomplete import solve_rows

        part = design.basis[None], np.eye(columns)[None], np.eye(columns)[None], np.full(samples, -1)
        fit = (each[None] for each in (coordinates, rss, rank, variance, explained))
        solve_rows(values, gaps, *part, design.contrasts, *fit)

    constant = np.zeros(rows, dtype=bool)
    close = np.flatnonzero(rss <= _CANCELLED * squares)
    if close.size:
        exact = np.where(np.isfinite(values[close]), values[close], np.nan)
        rss[close] = np.nansum((exact - coordinates[close] @ design.basis.T) ** 2, axis=1)
        constant[close] = ~(np.fmin.reduce(exact, axis=1) < np.fmax.reduce(exact, axis=1))
    return Projection(coordinates, rss, n, rank, variance, explained, constant)
