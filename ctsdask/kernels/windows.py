"""Clusters of CpGs that are fixed by position, and the test of all the windows within each."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.tails import t_test_p

NOMINAL = 1.959964
"""The z of p = 0.05. A window counts only if two of its CpGs pass it, on the window's side."""
MOST_CPGS = 50

_LEAST_P = 1e-300


class Best(NamedTuple):
    """For each cluster: its p, and of its strongest window the ends and the variance of the sum of z."""

    p: Floats
    start: Positions
    stop: Positions
    variance: Floats


def clusters(places: Positions, gap: int) -> tuple[Positions, Positions]:
    """The first row and the size of each run of two or more ascending ``places`` that are at most ``gap`` apart.

    A run of over ``MOST_CPGS`` is cut at the widest gap in its middle half, again and again.
    """
    gaps = np.diff(places)
    edges = np.flatnonzero(np.concatenate([[True], gaps > gap, [True]]))
    while (long := np.flatnonzero(np.diff(edges) > MOST_CPGS)).size:
        quarters = (edges[long + 1] - edges[long]) // 4
        middles = zip(edges[long] + quarters, edges[long + 1] - quarters, strict=True)
        edges = np.union1d(edges, [start + 1 + np.argmax(gaps[start:stop]) for start, stop in middles])
    sizes = np.diff(edges)
    return edges[:-1][sizes > 1], sizes[sizes > 1]


def best_windows(z: Floats, correlation: Floats | None = None, df: float = np.inf) -> Best:
    """``z`` is cluster × cpg, and ``correlation`` cluster × cpg × cpg, estimated on ``df`` degrees of freedom.

    Each window is tested by the sum of its z. The cluster's p is the weighted harmonic mean of those tests, which
    pays for the search however they are correlated. Without ``correlation`` p is the least that any could give.
    """
    start, stop, weight = _windows(z.shape[1])
    length = stop - start

    def sums(values: np.ndarray) -> np.ndarray:
        running = np.pad(values.cumsum(axis=1), [(0, 0), (1, 0)])
        return running[:, stop] - running[:, start]

    total = sums(z)
    counted = np.where(total > 0, sums(z > NOMINAL), sums(z < -NOMINAL)) >= 2
    variance = np.broadcast_to(length.astype(float), total.shape)
    if correlation is not None:
        corner = np.pad(correlation.cumsum(axis=1).cumsum(axis=2), [(0, 0), (1, 0), (1, 0)])
        # Neighbours are seldom opposed, so an estimate that says so is taken as noise.
        variance = np.maximum(corner[:, stop, stop] - 2 * corner[:, start, stop] + corner[:, start, start], length)
    cluster, window = np.nonzero(counted)
    cpgs, spread = length[window], variance[counted]
    score = np.abs(total[counted]) / np.sqrt(spread)
    # By the delta method, for CpGs that are equally correlated: the nearer to 1, the better the variance is known.
    unshared = 1 - (spread / cpgs - 1) / (cpgs - 1)
    p = t_test_p(score, df / np.maximum((1 - 1 / cpgs) * unshared**2, 1e-6))
    evidence = np.bincount(cluster, weight[window] / np.maximum(p, _LEAST_P), len(z))
    # What neighbours share says nothing of where a region ends, so that is judged as if they were independent.
    best = (counted * total**2 / length).argmax(axis=1)
    return Best(1 / np.maximum(evidence, 1), start[best], stop[best], variance[np.arange(len(z)), best])


@cache
def _windows(size: int) -> tuple[Positions, Positions, Floats]:
    """The start, stop and weight of each run of two or more. Each length has an equal share of the weight."""
    start, last = np.triu_indices(size, 1)
    return start, last + 1, 1 / ((size - 1) * (size - (last - start)))


def residual_correlations(values: np.ndarray, basis: Floats, influence: Floats, units: Positions) -> Floats:
    """cluster × cpg × cpg: how the CpGs' estimates are correlated, from ``values`` (cluster × cpg × sample).

    ``basis`` is an orthonormal one of the model, and ``influence`` each sample's weight in the estimate. The
    samples are sorted by their independent unit, and ``units`` has where each starts. A CpG with no residuals gets 0.
    """
    rows = values.reshape(-1, values.shape[-1]).astype(float)
    missing = ~np.isfinite(rows)
    rows[missing] = 0
    rows -= rows.sum(axis=1, keepdims=True) / np.maximum((~missing).sum(axis=1, keepdims=True), 1)
    rows[missing] = 0
    rows -= (rows @ basis) @ basis.T
    rows[missing] = 0
    rows *= influence
    if len(units) < len(influence):
        rows = np.add.reduceat(rows, units, axis=1)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    scores = (rows / np.where(norms > 1e-9, norms, np.inf)).reshape(*values.shape[:2], -1)
    return scores @ scores.swapaxes(1, 2)
