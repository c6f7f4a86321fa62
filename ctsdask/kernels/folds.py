"""Least squares on the training part of every fold, for the price of about one fit.

In the whole design's orthonormal basis Q, a row's sufficient statistics are Qᵀy and Σy². Those of a training
part are the total's minus those of its held-out samples, and one small rotation takes them to the part's basis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ctsdask.kernels.incomplete import solve_rows
from ctsdask.kernels.least_squares import _LEAST_DF, Projection, dependent_columns
from ctsdask.kernels.tails import t_test_p
from ctsdask.model.arrays import Floats, Positions

_TILE_VALUES = 2**16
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
    order: Positions
    """The samples, fold by fold."""
    edges: list[int]
    rotations: list[Floats]
    """From coordinates in the whole's basis to each part's."""


def factor_folds(matrix: Floats, fold: Positions | None) -> Folds:
    """``matrix`` is sample × column, of full rank. ``fold`` numbers each sample's from 0; None for no folds."""
    labels = np.zeros(len(matrix), dtype=np.intp) if fold is None else fold
    held = [] if fold is None else [fold == number for number in range(fold.max() + 1)]
    parts = [_part(matrix, mask) for mask in [*held, np.zeros(len(matrix), dtype=bool)]]
    edges = [0, *np.cumsum(np.bincount(labels)).tolist()]
    return Folds(parts, np.argsort(labels, kind="stable"), edges, [parts[-1].basis.T @ p.extended for p in parts])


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
    sums = _fold_sums(values, folds)
    total = sums.sum(axis=0)
    width = sums.shape[2] - 2
    for number, (part, rotation) in enumerate(zip(folds.parts, folds.rotations, strict=True)):
        own = total - sums[number] if len(part.held_out) else total
        coordinates, squares, n = own[:, :width] @ rotation, own[:, width], own[:, width + 1]
        rss = squares - np.vecdot(coordinates, coordinates)
        rank, variance = np.full(len(n), float(len(part.columns))), np.ones((len(n), tested))
        explained = coordinates[:, -1] ** 2 * tested
        gaps = np.flatnonzero(n < len(part.training))
        if gaps.size:
            rss[gaps] = squares[gaps]
            solve_rows(values, gaps, part.basis, np.eye(tested), coordinates, rss, rank, variance, explained)
        if part.columns[-1] != width - 1:
            variance[:] = np.nan
        yield Projection(coordinates, rss, n, rank, variance, explained, rss <= _CONSTANT * total[:, width])


def t_tests(values: np.ndarray, folds: Folds) -> Iterator[tuple[Floats, Floats]]:
    """t and p of the design's last column, for each row in each part, as ``fit_block`` would give them."""
    for part, fit in zip(folds.parts, project_folds(values, folds, tested=1), strict=True):
        df = fit.n - fit.rank
        df[fit.constant | (df < min(_LEAST_DF, (len(part.training) - len(part.columns)) / 2)) | (df < 1)] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            t = fit.coordinates[:, -1] * np.sign(part.to_effects[-1, -1])
            t /= np.sqrt(fit.variance[:, 0] * fit.rss / df)
        yield t, t_test_p(t, df)


def _fold_sums(values: np.ndarray, folds: Folds) -> Floats:
    """fold × row × (Qᵀy, then Σy², then the count of values)."""
    basis = folds.parts[-1].basis[folds.order]
    spans = [slice(*ends) for ends in pairwise(folds.edges)]
    sums = np.empty((len(spans), len(values), basis.shape[1] + 2))
    step = max(32, _TILE_VALUES // values.shape[1])
    for start in range(0, len(values), step):
        tile = values[start : start + step].take(folds.order, axis=1).astype(float, copy=False)
        for span, out in zip(spans, sums[:, start : start + step], strict=True):
            held = tile[:, span]
            squares, count = np.vecdot(held, held), held.shape[1]
            if not np.isfinite(squares.sum()):
                observed = np.isfinite(held)
                held = np.where(observed, held, 0)
                squares, count = np.vecdot(held, held), observed.sum(axis=1)
            np.matmul(held, basis[span], out=out[:, :-2])
            out[:, -2], out[:, -1] = squares, count
    return sums
