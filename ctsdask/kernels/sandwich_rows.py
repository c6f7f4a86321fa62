"""The part of the sandwich that needs loops: sums over clusters, and rows with missing values.

Up to a constant, the inverse correlation matrix of a cluster of m samples is I − φ·11ᵀ, with φ = ρ / (1 + (m − 1)ρ).
Taking one sample out of it lowers the fit's Gram matrix, which is I in a complete row, by one product zzᵀ.
"""

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled_reordering
from ctsdask.kernels.sandwich import Sandwich
from ctsdask.kernels.triangles import DOUBTFUL, REDUNDANT, backward, cholesky, dot, forward

# A row's own weights are close enough to the complete ones up to this squared sine between them, which grows with the
# degrees of freedom, since no one sample then matters much.
_CLOSE, _CLOSE_PER_DF, _CLOSE_AT_MOST = 0.005, 0.0003, 0.02
_MOST_SHARE = 0.99


def fit_tile(
    values: np.ndarray,
    design: Sandwich,
    tile: Floats,
    spare: Floats,
    coordinates: Floats,
    n: Floats,
    rank: Floats,
    unit: Floats,
    sums: Floats,
    df: Floats,
) -> None:
    """Fill in the last six for the rows of ``values``, or correct them where they hold a complete row's values."""
    layers, (samples, columns) = design.layers, design.basis.shape
    shrink = design.correlation / (1 + np.arange(-1, layers.sizes[0]) * design.correlation)  # φ, by size
    missing = np.empty((len(values), samples + 1), np.int32)
    _fill(np.ascontiguousarray(values), tile, missing, n)
    np.matmul(tile, design.weighing, out=coordinates)
    gaps = np.flatnonzero(n < samples)
    own = np.empty((len(gaps), len(design.contrasts), columns))
    if gaps.size:
        cluster = layers.cluster, layers.sizes, layers.starts, shrink
        _refit(tile, missing, n, gaps, design.basis, design.contrasts, *cluster, coordinates, rank, unit, own)
    _residuals(tile, np.matmul(coordinates, design.basis.T, out=spare), missing, n)
    if layers.independent:
        np.square(tile, out=spare)
        sums[:, :-1], sums[:, -1] = spare @ design.pulls.T**2, np.vecdot(tile, tile)
    else:
        _cluster_sums(tile, design.pulls, layers.starts, shrink[layers.sizes], sums)
    if not gaps.size:
        return

    # Samples that are missing here and there raise the others' weights, and leverages, by about one factor.
    loss = unit[gaps] / np.vecdot(design.contrasts, design.contrasts)
    sums[gaps, :-1] *= loss * ((1 - columns / samples) * n[gaps] / np.maximum(n[gaps] - rank[gaps], 1))[:, None]
    df[gaps] /= loss
    alike = loss * unit[gaps] > (1 - np.clip(_CLOSE_PER_DF * design.df, _CLOSE, _CLOSE_AT_MOST)) * np.vecdot(own, own)
    changed = ~alike.all(axis=1) | (not layers.independent)
    if changed.any():
        rows = gaps[changed]
        scaled = own[changed] / np.sqrt(unit[rows])[..., None]
        weights = (scaled.reshape(-1, columns) @ design.basis.T).reshape(len(rows), -1, samples)
        _own_sums(tile, missing, n, rows, weights, loss[changed], design.odds, layers.starts, shrink, sums, df)
        df[rows] = (design.df + 1) * design.concentration * df[rows] - 1


@compiled_reordering
def _fill(values: np.ndarray, tile: Floats, missing: np.ndarray, n: Floats) -> None:
    """Copy ``values`` with 0 for each missing one, list those, and count the others."""
    samples = values.shape[1]
    for row in range(len(values)):
        lacking = 0
        for i in range(samples):
            known = abs(values[row, i]) < np.inf
            tile[row, i] = values[row, i] if known else 0.0
            lacking += not known
        n[row], count = samples - lacking, 0
        for i in range(samples if lacking else 0):  # without a branch, which would be mispredicted
            missing[row, np.uintp(count)] = i
            count += not abs(values[row, i]) < np.inf


@compiled_reordering
def _residuals(tile: Floats, fitted: Floats, missing: np.ndarray, n: Floats) -> None:
    for row in range(len(tile)):
        for i in range(tile.shape[1]):
            tile[row, i] -= fitted[row, i]
        for k in range(tile.shape[1] - int(n[row])):
            tile[row, np.uintp(missing[row, k])] = 0


@compiled_reordering
def _refit(
    tile: Floats,
    missing: np.ndarray,
    n: Floats,
    rows: Positions,
    basis: Floats,
    contrasts: Floats,
    cluster: Positions,
    sizes: Positions,
    starts: Positions,
    shrink: Floats,
    coordinates: Floats,
    rank: Floats,
    unit: Floats,
    own: Floats,
) -> None:
    """Turn the ``coordinates`` of each of ``rows`` into its exact fit, and solve for its ``own`` contrasts."""
    samples, columns = basis.shape
    z, lower, spare = np.empty((samples, columns)), np.empty((columns, columns)), np.empty(columns)
    left, totals, values = sizes.copy(), np.empty((len(sizes), columns)), np.empty(len(sizes))
    for place, row in enumerate(rows):
        count, u = samples - int(n[row]), coordinates[row]
        for k in range(count):
            lost = np.uintp(missing[row, k])
            for j in range(columns):
                z[k, j] = basis[lost, j]
        for k in range(count if shrink[1] else 0):
            g = cluster[missing[row, k]]
            if left[g] == sizes[g]:
                totals[g], values[g] = 0, 0
                for i in starts[: sizes[g]]:
                    values[g] += tile[row, i + g]
                    for j in range(columns):
                        totals[g, j] += basis[i + g, j]
            share = shrink[left[g]]
            scale = 1 / np.sqrt(1 - share)
            for j in range(columns):
                z[k, j], totals[g, j] = (z[k, j] - share * totals[g, j]) * scale, totals[g, j] - z[k, j]
                u[j] += z[k, j] * share * values[g] * scale
            left[g] -= 1
        for k in range(count if shrink[1] else 0):
            left[cluster[missing[row, k]]] += 1

        for effect in range(len(contrasts)):
            for j in range(columns):
                own[place, effect, j] = contrasts[effect, j]
        if count < columns and _factor_small(z, count, lower):
            _solve_small(z, count, lower, spare, u)
            for effect in range(len(contrasts)):
                _solve_small(z, count, lower, spare, own[place, effect])
                unit[row, effect] = dot(own[place, effect], contrasts[effect], 0, columns)
            continue
        np.dot(z[:count].T, z[:count], lower)
        for i in range(columns):
            for j in range(i + 1):
                lower[i, j] = (i == j) - lower[i, j]
        rank[row] = cholesky(lower, columns, REDUNDANT)
        forward(lower, u, 0, columns)
        backward(lower, u, columns)
        for effect in range(len(contrasts)):
            x = own[place, effect]
            # An effect can be estimated only if its contrast asks nothing of the redundant columns.
            estimable = forward(lower, x, 0, columns) <= REDUNDANT * unit[row, effect]
            unit[row, effect] = dot(x, x, 0, columns) if estimable else np.nan
            backward(lower, x, columns)


@compiled_reordering
def _factor_small(z: Floats, count: int, lower: Floats) -> bool:
    """Factor I − ZZᵀ, which is the smaller matrix where few values are missing. False if it is nearly singular."""
    for i in range(count):
        for j in range(i + 1):
            lower[i, j] = (i == j) - dot(z[i], z[j], 0, z.shape[1])
    return cholesky(lower, count, DOUBTFUL) == count


@compiled_reordering
def _solve_small(z: Floats, count: int, lower: Floats, v: Floats, x: Floats) -> None:
    """x ← (I − ZᵀZ)⁻¹x, which by Woodbury's identity is x + Zᵀ(I − ZZᵀ)⁻¹Zx."""
    for k in range(count):
        v[k] = dot(z[k], x, 0, len(x))
    forward(lower, v, 0, count)
    backward(lower, v, count)
    for k in range(count):
        for j in range(len(x)):
            x[j] += v[k] * z[k, j]


@compiled_reordering
def _sum_products(a: Floats, b: Floats, starts: Positions, total: Floats) -> None:
    """Of ``a`` and ``b``, over each cluster's samples."""
    for g in range(len(total)):
        total[g] = a[g] * b[g]
    for layer in range(1, len(starts) - 1):
        start = np.uintp(starts[layer])
        for g in range(np.uintp(starts[layer + 1]) - start):
            total[g] += a[start + g] * b[start + g]


@compiled_reordering
def _whitened_squares(left: Floats, totals: Floats, shrink: Floats) -> float:
    """The sum of squares of residuals, from their ``totals`` and φ in each cluster."""
    total = dot(left, left, 0, len(left))
    for g in range(len(totals)):
        total -= shrink[g] * totals[g] ** 2
    return total


@compiled_reordering
def _cluster_sums(tile: Floats, pulls: Floats, starts: Positions, shrink: Floats, sums: Floats) -> None:
    scores, ones = np.empty(len(shrink)), np.ones(tile.shape[1])
    for row in range(len(tile)):
        for effect in range(len(pulls)):
            _sum_products(pulls[effect], tile[row], starts, scores)
            sums[row, effect] = dot(scores, scores, 0, len(scores))
        _sum_products(ones, tile[row], starts, scores)
        sums[row, -1] = _whitened_squares(tile[row], scores, shrink)


@compiled_reordering
def _own_sums(
    tile: Floats,
    missing: np.ndarray,
    n: Floats,
    rows: Positions,
    weights: Floats,
    loss: Floats,
    odds: Floats,
    starts: Positions,
    shrink: Floats,
    sums: Floats,
    evenness: Floats,
) -> None:
    """The sandwich of each of ``rows`` with its own ``weights``, and the reciprocal of its concentration.

    Each cluster's score is stretched by a number in place of CR2's matrix. The part of its leverage that is its share
    in the effect is exact, and the odds of the rest are taken to have risen as the effect's variance has.
    """
    samples, clusters = tile.shape[1], odds.shape[1]
    known, parts = np.empty(samples), np.empty((5, clusters))
    own_shrink, residual, score, weight, square = parts[0], parts[1], parts[2], parts[3], parts[4]
    for place, row in enumerate(rows):
        lacking = missing[row, : samples - int(n[row])]
        known[:] = 1
        for i in lacking:
            known[i] = 0
        _sum_products(known, known, starts, own_shrink)
        for g in range(clusters):
            own_shrink[g] = shrink[np.uintp(own_shrink[g])]
        _sum_products(known, tile[row], starts, residual)
        sums[row, -1] = _whitened_squares(tile[row], residual, own_shrink)
        for effect in range(len(odds)):
            a, rise, sandwich, concentration = weights[place, effect], loss[place, effect], 0.0, 0.0
            for i in lacking:
                a[i] = 0
            _sum_products(a, tile[row], starts, score)
            _sum_products(a, known, starts, weight)
            _sum_products(a, a, starts, square)
            for g in range(clusters):
                share = square[g] - own_shrink[g] * weight[g] ** 2
                stretch = (1 + rise * odds[effect, g]) / (1 - min(share, _MOST_SHARE))
                sandwich += (score[g] - own_shrink[g] * weight[g] * residual[g]) ** 2 * stretch
                concentration += share**2
            sums[row, effect], evenness[row, effect] = sandwich, 1 / concentration
