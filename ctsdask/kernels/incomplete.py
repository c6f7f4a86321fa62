"""The part of least squares that differs from row to row, in Numba.

In the design's orthonormal basis Q, the Gram matrix of a row's observed samples is I − Σ qᵢqᵢᵀ over its
missing ones. That is as well conditioned as the row allows, so Cholesky is safe. A column whose pivot
vanishes is redundant for that row (all of a plate is missing, say), and is left out of its fit.
"""

import numpy as np
from numba import njit

from ctsdask.model.arrays import Floats, Positions

_REDUNDANT = 1e-10
# Sums may be reordered, so that they vectorise; NaN keeps its meaning.
_compiled = njit(nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")


@_compiled
def zero_missing(tile: Floats, squares: Floats, n: Floats) -> None:
    """Put 0 for each missing value, and give each row's sum of squares and count of values."""
    for row in range(tile.shape[0]):
        total, count = 0.0, 0
        for i in range(tile.shape[1]):
            known = abs(tile[row, i]) < np.inf
            value = tile[row, i] if known else 0.0
            tile[row, i] = value
            total += value * value
            count += known
        squares[row], n[row] = total, count


@_compiled
def solve_rows(
    values: np.ndarray,
    rows: Positions,
    basis: Floats,
    contrasts: Floats,
    coordinates: Floats,
    rss: Floats,
    rank: Floats,
    variance: Floats,
    explained: Floats,
) -> None:
    """For each of ``rows``, turn Qᵀy in ``coordinates`` and Σy² in ``rss`` into those of its exact fit."""
    columns, tested = basis.shape[1], contrasts.shape[0]
    first = columns - tested
    lower, gathered, which = _workspace(basis)
    w = np.zeros(columns)
    for row in rows:
        rank[row] = _factor_row(values[row], basis, lower, gathered, which)
        u = coordinates[row]
        _forward(lower, u, 0)
        explained[row] = _dot(u, u, first, columns)
        rss[row] -= _dot(u, u, 0, first) + explained[row]
        _backward(lower, u)
        for effect in range(tested):
            for j in range(tested):
                w[first + j] = contrasts[effect, j]
            size = _dot(w, w, first, columns)
            # An effect can be estimated only if its contrast asks nothing of the redundant columns.
            estimable = _forward(lower, w, first + effect) <= _REDUNDANT * size
            variance[row, effect] = _dot(w, w, first, columns) if estimable else np.nan


@_compiled
def cluster_covariance(
    values: np.ndarray, basis: Floats, contrasts: Floats, coordinates: Floats, clusters: Positions
) -> tuple[Floats, Floats]:
    """For each row, Σ sᵍsᵍᵀ over its clusters, and their number; sᵍ is a cluster's pull on the effects."""
    (samples, columns), tested = basis.shape, contrasts.shape[0]
    lower, gathered, which = _workspace(basis)
    covariance, groups = np.empty((len(values), tested, tested)), np.empty(len(values))
    padded = np.zeros((tested, columns))
    padded[:, columns - tested :] = contrasts
    complete = basis @ padded.T
    scores, seen = np.empty((clusters.max() + 1, tested)), np.empty(clusters.max() + 1)
    for row in range(len(values)):
        y, influence = values[row], complete
        if not np.isfinite(y.sum()):
            _factor_row(y, basis, lower, gathered, which)
            solved = padded.copy()
            for effect in range(tested):
                _forward(lower, solved[effect], columns - tested)
                _backward(lower, solved[effect])
            influence = basis @ solved.T
        fitted = basis @ coordinates[row]
        scores[:], seen[:] = 0, 0
        for i in range(samples):
            if abs(y[i]) < np.inf:
                seen[clusters[i]] = 1
                for effect in range(tested):
                    scores[clusters[i], effect] += influence[i, effect] * (y[i] - fitted[i])
        covariance[row], groups[row] = scores.T @ scores, seen.sum()
    return covariance, groups


@_compiled
def _workspace(basis: Floats) -> tuple[Floats, Floats, Positions]:
    samples, columns = basis.shape
    return np.empty((columns, columns)), np.empty((samples // 2 + 1, columns)), np.empty(samples + 1, np.intp)


@_compiled
def _factor_row(y: np.ndarray, basis: Floats, lower: Floats, gathered: Floats, which: Positions) -> int:
    """Put the Cholesky factor of the row's Gram matrix in ``lower``, and return its rank.

    The diagonal holds the reciprocals of the pivots, and 0 for a redundant column.
    """
    samples, columns = basis.shape
    count = 0
    for i in range(samples):  # without a branch, which would be mispredicted
        which[count] = i
        count += not abs(y[i]) < np.inf
    downdate = 2 * count <= samples
    if not downdate:
        count = 0
        for i in range(samples):
            which[count] = i
            count += abs(y[i]) < np.inf
    for k in range(count):
        for j in range(columns):
            gathered[k, j] = basis[which[k], j]
    if count:
        np.dot(gathered[:count].T, gathered[:count], lower)
    else:
        lower[:] = 0

    rank = 0
    for j in range(columns):
        for i in range(j, columns):
            gram = (i == j) - lower[i, j] if downdate else lower[i, j]
            for k in range(j):
                gram -= lower[i, k] * lower[j, k]
            if i > j:
                lower[i, j] = gram * lower[j, j]
            elif gram > _REDUNDANT:
                lower[j, j] = 1 / np.sqrt(gram)
                rank += 1
            else:
                lower[j, j] = 0
    return rank


@_compiled
def _forward(lower: Floats, x: Floats, start: int) -> float:
    """x ← L⁻¹x, where x is 0 before ``start``. Returns the sum of squares left on redundant columns."""
    left = 0.0
    for j in range(start, len(x)):
        rest = x[j]
        for k in range(start, j):
            rest -= lower[j, k] * x[k]
        x[j] = rest * lower[j, j]
        if lower[j, j] == 0:
            left += rest * rest
    return left


@_compiled
def _backward(lower: Floats, x: Floats) -> None:
    """x ← L⁻ᵀx."""
    for j in range(len(x) - 1, -1, -1):
        x[j] *= lower[j, j]
        for k in range(j):
            x[k] -= lower[j, k] * x[j]


@_compiled
def _dot(a: Floats, b: Floats, start: int, stop: int) -> float:
    total = 0.0
    for j in range(start, stop):
        total += a[j] * b[j]
    return total
