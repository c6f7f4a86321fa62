"""Least squares on the training part of every fold, for the price of about one fit.

In the whole design's orthonormal basis Q, a row's sufficient statistics are Qᵀy and Σy². Those of a training
part are the total's minus those of its held-out samples, and one small rotation takes them to the part's basis.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.least_squares import Projection, dependent_columns, residual_df
from ctsdask.kernels.tails import t_test_p

_TILE = 256  # rows summed side by side
_CACHED = 2**18  # sums at a time
_CONSTANT = 1e-10  # a residual sum of squares under this share of Σy² is rounding


@dataclass(frozen=True)
class Part:
    """The samples that one fit learns from."""

    training: Positions
    held_out: Positions
    columns: list[int]
    """Those of the design that these samples can tell apart."""
    to_effects: Floats
    """R⁻¹ of those columns on the training samples: it turns coordinates into their coefficients."""
    basis: Floats
    """sample × column: orthonormal on the training samples, and 0 for the others."""
    extended: Floats
    """The same, with the held-out samples where their own covariates put them."""


@dataclass(frozen=True)
class Folds:
    parts: list[Part]
    """One for each fold, and then all the samples."""
    fold: Positions
    """Of each sample; all −1 where there are no folds."""
    bases: Floats
    """part × sample × column: each part's basis, with 0 for a column that it lacks."""
    rotations: Floats
    """part × column × column: from a part's Qᵀy in the whole's basis to that in its own."""
    changes: Floats
    """The same for coordinates."""
    is_mean: bool
    """The design is an intercept alone, whose fit needs no solver where values are missing."""


def factor_folds(matrix: Floats, fold: Positions | None) -> Folds:
    """``matrix`` is sample × column, of full rank. ``fold`` numbers each sample's from 0; None for no folds."""
    labels = np.full(len(matrix), -1) if fold is None else fold.astype(np.intp)
    held = [] if fold is None else [fold == number for number in range(fold.max() + 1)]
    parts = [_part(matrix, mask) for mask in [*held, np.zeros(len(matrix), dtype=bool)]]
    bases, extended = np.zeros((2, len(parts), *matrix.shape))
    for number, part in enumerate(parts):
        bases[number][:, part.columns], extended[number][:, part.columns] = part.basis, part.extended
    is_mean = matrix.shape[1] == 1 and not np.ptp(matrix)
    return Folds(parts, labels, bases, extended.mT @ bases[-1], bases.mT @ bases[-1], is_mean)


def _part(matrix: Floats, held_out: np.ndarray) -> Part:
    training = np.flatnonzero(~held_out)
    columns = list(range(min(matrix.shape[1], len(training))))
    while dependent := dependent_columns(matrix[training][:, columns]):  # a plate that is all held out, say
        del columns[dependent[-1]]
    to_effects = np.linalg.inv(np.linalg.qr(matrix[training][:, columns], mode="r"))
    extended = np.ascontiguousarray(matrix[:, columns] @ to_effects)
    return Part(training, np.flatnonzero(held_out), columns, to_effects, extended * ~held_out[:, None], extended)


def project_folds(values: np.ndarray, folds: Folds, tested: int = 0) -> Iterator[Projection]:
    """Each row's fit in each part, on the samples that it has. With ``tested`` = 1, the last column is tested."""
    count, width = len(folds.parts), folds.bases.shape[2]
    own = np.zeros((count, width + 2, len(values)))
    _part_sums(values, folds.bases[-1], np.maximum(folds.fold, 0), np.empty(_TILE), own)
    coordinates, squares, n = own[:, :width].mT @ folds.rotations.mT, own[:, width], own[:, width + 1]
    rss = squares - np.einsum("prk,prk->pr", coordinates, coordinates)
    rank = np.repeat([[float(len(part.columns))] for part in folds.parts], len(values), axis=1)
    variance, explained = np.ones((*n.shape, tested)), coordinates[..., -1] ** 2 * tested
    gaps = np.flatnonzero(n[-1] < values.shape[1])
    if gaps.size and folds.is_mean and not tested:
        complete = np.array([[len(part.training)] for part in folds.parts])
        rss = squares - coordinates[..., 0] ** 2 * complete / np.maximum(n, 1)
        coordinates[..., 0] *= complete / np.maximum(n, 1)
    elif gaps.size:
        from ctsdask.kernels.incomplete import solve_rows  # Importing it compiles.

        parts = folds.bases, folds.changes, folds.changes.mT @ folds.changes, folds.fold
        solve_rows(values, gaps, *parts, np.eye(tested), coordinates, rss, rank, variance, explained)
    for at, part in enumerate(folds.parts):
        if part.columns[-1] != width - 1:
            variance[at] = np.nan
        kept = coordinates[at] if len(part.columns) == width else coordinates[at][:, part.columns]
        constant = rss[at] <= _CONSTANT * squares[-1]
        yield Projection(kept, rss[at], n[at], rank[at], variance[at], explained[at], constant)


def t_tests(values: np.ndarray, folds: Folds) -> Iterator[tuple[Floats, Floats]]:
    """t and p of the design's last column, for each row in each part, as ``fit_block`` would give them."""
    t, df = np.empty((2, len(folds.parts), len(values)))
    step = _TILE * max(1, _CACHED // (_TILE * len(folds.parts) * (folds.bases.shape[2] + 2)))
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        for number, fit in enumerate(project_folds(values[rows], folds, tested=1)):
            left = residual_df(fit, len(folds.parts[number].training), len(folds.parts[number].columns))
            with np.errstate(divide="ignore", invalid="ignore"):
                t[number, rows] = fit.coordinates[:, -1] / np.sqrt(fit.variance[:, 0] * fit.rss / left)
            df[number, rows] = left
    for part, own, left in zip(folds.parts, t, df, strict=True):
        yield own * np.sign(part.to_effects[-1, -1]), t_test_p(own, left)


@compiled(fastmath={"contract"}, error_model="numpy")
def _part_sums(values: np.ndarray, basis: Floats, fold: Positions, y: Floats, sums: Floats) -> None:
    """Into part × (Qᵀy, then Σy², then the count of values) × row. The inner loops run across rows, to vectorise."""
    (samples, width), parts = basis.shape, len(sums)
    for start in range(0, len(values), _TILE):
        tile = values[start : start + _TILE]
        for i in range(samples):
            squares, counts = sums[fold[i], width, start:], sums[fold[i], width + 1, start:]
            for j in range(len(tile)):
                y[j] = tile[j, i]
            for j in range(len(tile)):
                known = abs(y[j]) < np.inf
                y[j] = y[j] if known else 0.0
                squares[j] += y[j] * y[j]
                counts[j] += 1.0 if known else 0.0
            for k in range(width):
                q, products = basis[i, k], sums[fold[i], k, start:]
                for j in range(len(tile)):
                    products[j] += q * y[j]
    for k in range(width + 2):
        for part in range(parts - 1):
            for j in range(len(values)):
                sums[parts - 1, k, j] += sums[part, k, j]
        for part in range(parts - 1):
            for j in range(len(values)):
                sums[part, k, j] = sums[parts - 1, k, j] - sums[part, k, j]
