"""The part of least squares that differs from row to row, in Numba.

In the design's orthonormal basis Q, the Gram matrix of a row's observed samples is I − ZᵀZ, where Z has the rows of
Q that it lacks. That is as well conditioned as the row allows, so Cholesky is safe. A column whose pivot vanishes is
redundant for that row (all of a plate is missing, say), and is left out of its fit. Where Z has fewer rows than
columns, Woodbury's identity gives the same fit from the smaller I − ZZᵀ.

A row is fitted in several parts of the samples at once: those of the folds of a cross-validation, and then all.
"""

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled_reordering
from ctsdask.kernels.triangles import DOUBTFUL, REDUNDANT, backward, cholesky, dot, forward

_FEW = 0.7  # missing values a column, up to which Woodbury's way is the faster


@compiled_reordering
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


@compiled_reordering
def solve_rows(
    values: np.ndarray,
    rows: Positions,
    bases: Floats,
    changes: Floats,
    complete: Floats,
    fold: Positions,
    contrasts: Floats,
    coordinates: Floats,
    rss: Floats,
    rank: Floats,
    variance: Floats,
    explained: Floats,
) -> None:
    """For each of ``rows``, turn Qᵀy in ``coordinates`` into its exact fit, and correct the last four to match.

    All of those five are part × row. Part p lacks the samples whose ``fold`` is p. ``bases[p]`` is orthonormal on
    the others, and ``changes[p]`` takes coordinates in the last of the bases to that one. In the last, the
    Gram matrix of all its samples is ``complete[p]``.
    """
    (parts, samples, columns), tested = bases.shape, len(contrasts)
    which, own, gathered = np.empty(samples + 1, np.intp), np.empty(samples, np.intp), np.empty((samples, columns))
    lower, grams, w = np.empty((columns, columns)), np.empty((parts, columns, columns)), np.empty((2, columns))
    spare = np.empty((2, columns, columns))
    for row in rows:
        count, downdate = _listed(values[row], which)
        summed, few = False, downdate and count <= _FEW * columns
        for part in range(parts):
            u = coordinates[part, row]
            lacking = _outside(which, count, fold, part, own) if few else count
            if downdate and not lacking:
                continue
            if few and _woodbury(
                bases[part], own, lacking, contrasts, u, rss[part, row:], variance[part, row], explained[part, row:],
                gathered, lower, spare, w[0],
            ):  # fmt: skip
                continue
            if not summed:
                _sum_products(bases[-1], which, count, fold, own, gathered, grams)
                summed = True
            rss[part, row] += dot(u, u, 0, columns)
            _gram(complete[part], grams, part, downdate, lower)
            rank[part, row] = cholesky(lower, columns, REDUNDANT)
            b, change = w[0], changes[part]
            for i in range(columns):
                b[i] = u[i]
            for j in range(columns if part < parts - 1 else 0):  # The last part's change is none.
                for i in range(j, columns):
                    b[i] += (change[j, i] - (i == j)) * u[j]
            forward(lower, b, 0, columns)
            explained[part, row] = dot(b, b, columns - tested, columns)
            rss[part, row] -= dot(b, b, 0, columns)
            backward(lower, b, columns)
            for i in range(columns):
                u[i] = dot(change[i], b, i, columns) if part < parts - 1 else b[i]
            _variances(lower, contrasts, change, w[1], variance[part, row])


@compiled_reordering
def _listed(y: np.ndarray, which: Positions) -> tuple[int, bool]:
    """Put the places of the missing values in ``which``, or of the others if they are fewer.

    Returns their number, and whether they are the missing ones.
    """
    for missing in (True, False):
        count = 0
        for i in range(len(y)):  # without a branch, which would be mispredicted
            which[np.uintp(count)] = i
            count += (abs(y[i]) < np.inf) != missing
        if 2 * count <= len(y):
            break
    return count, missing


@compiled_reordering
def _outside(which: Positions, count: int, fold: Positions, part: int, own: Positions) -> int:
    kept = 0
    for k in range(count):
        own[kept] = which[k]
        kept += fold[which[k]] != part
    return kept


@compiled_reordering
def _gather(basis: Floats, which: Positions, count: int, gathered: Floats) -> None:
    for k in range(count):
        row = np.uintp(which[k])
        for j in range(basis.shape[1]):
            gathered[k, j] = basis[row, j]


@compiled_reordering
def _woodbury(
    basis: Floats,
    which: Positions,
    count: int,
    contrasts: Floats,
    u: Floats,
    rss: Floats,
    variance: Floats,
    explained: Floats,
    z: Floats,
    lower: Floats,
    spare: Floats,
    v: Floats,
) -> bool:
    """With LLᵀ = I − ZZᵀ and W = L⁻¹Z, the inverse Gram matrix is I + WᵀW. False if L is nearly singular."""
    columns, tested = len(u), len(contrasts)
    first, w, inverse = columns - tested, spare[0], spare[1]
    _gather(basis, which, count, z)
    for i in range(count):
        for j in range(i + 1):
            lower[i, j] = (i == j) - dot(z[i], z[j], 0, columns)
        v[i] = dot(z[i], u, 0, columns)
    if cholesky(lower, count, DOUBTFUL) < count:
        return False
    forward(lower, v, 0, count)
    rss[0] -= dot(v, v, 0, count)
    backward(lower, v, count)
    for i in range(count):
        for j in range(columns):
            u[j] += v[i] * z[i, j]
    for a in range(tested):
        for i in range(count):
            w[a, i] = z[i, first + a]
        forward(lower, w[a], 0, count)
        for b in range(a + 1):
            inverse[a, b] = inverse[b, a] = (a == b) + dot(w[a], w[b], 0, count)
    for effect in range(tested):
        variance[effect], v[effect] = 0, u[first + effect]
        for a in range(effect, tested):
            variance[effect] += contrasts[effect, a] * dot(inverse[a], contrasts[effect], effect, tested)
    cholesky(inverse, tested, 0.0)
    forward(inverse, v, 0, tested)
    explained[0] = dot(v, v, 0, tested)
    return True


@compiled_reordering
def _sum_products(
    basis: Floats, which: Positions, count: int, fold: Positions, own: Positions, gathered: Floats, grams: Floats
) -> None:
    """Σ qqᵀ over the listed samples of each fold, and last over all of them. Without folds, all are of fold −1."""
    last = len(grams) - 1
    for number in range(-1, last):
        found = 0
        for k in range(count):
            own[np.uintp(found)] = which[k]
            found += fold[np.uintp(which[k])] == number
        _product(basis, own, found, gathered, grams[number])
        for i in range(basis.shape[1] if number >= 0 else 0):
            for j in range(basis.shape[1]):
                grams[last, i, j] += grams[number, i, j]


@compiled_reordering
def _product(basis: Floats, which: Positions, count: int, gathered: Floats, out: Floats) -> None:
    if count:
        _gather(basis, which, count, gathered)
        np.dot(gathered[:count].T, gathered[:count], out)
    else:
        out[:] = 0


@compiled_reordering
def _gram(complete: Floats, grams: Floats, part: int, downdate: bool, out: Floats) -> None:
    """Of a part's observed samples, from the sums over the missing ones or else over the observed."""
    last = len(grams) - 1
    held_out, start, sign = 1.0 * (part < last), 1.0 * downdate, -1.0 if downdate else 1.0
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = start * complete[i, j] + sign * (grams[last, i, j] - held_out * grams[part, i, j])


@compiled_reordering
def _variances(lower: Floats, contrasts: Floats, change: Floats, w: Floats, out: Floats) -> None:
    columns, tested = len(lower), len(contrasts)
    first = columns - tested
    for effect in range(tested):
        for j in range(tested):
            w[first + j] = 0
            for a in range(effect, j + 1):
                w[first + j] += contrasts[effect, a] * change[first + a, first + j]
        size = dot(w, w, first, columns)
        # An effect can be estimated only if its contrast asks nothing of the redundant columns.
        estimable = forward(lower, w, first + effect, columns) <= REDUNDANT * size
        out[effect] = dot(w, w, first, columns) if estimable else np.nan
