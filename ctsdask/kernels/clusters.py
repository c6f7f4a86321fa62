"""Samples that belong together, such as those of one donor or one chip, and how alike their noise is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Positions

_MOST_CORRELATION = 0.9


@dataclass(frozen=True)
class Layers:
    """Samples in an order in which sums over clusters are sums of slices.

    Clusters are numbered by falling size. The first layer has one sample of each, the second has another of each that
    has two or more, and so on. Independent samples are clusters of one, in a single layer.
    """

    order: Positions
    """The samples, layer by layer."""
    starts: Positions
    """Where each layer starts in that order, and where the last one ends."""
    cluster: Positions
    """Of each sample in that order."""
    sizes: Positions

    @classmethod
    def of(cls, clusters: Positions) -> "Layers":
        _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        by_size = np.argsort(-sizes, kind="stable")
        cluster, sizes = np.argsort(by_size)[codes], sizes[by_size]
        grouped = np.argsort(cluster, kind="stable")
        layer = np.arange(len(cluster)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        order = grouped[np.argsort(layer, kind="stable")]
        return cls(order, np.r_[0, np.cumsum(np.bincount(layer))], cluster[order], sizes)

    @property
    def independent(self) -> bool:
        return len(self.starts) == 2

    def sums(self, values: Floats) -> Floats:
        """Over each cluster's samples, which are along the first axis."""
        total = np.zeros((len(self.sizes), *values.shape[1:]))
        for start, stop in zip(self.starts[:-1], self.starts[1:], strict=True):
            total[: stop - start] += values[start:stop]
        return total

    def members(self) -> Iterator[Positions]:
        """For each size, the samples of the clusters that have it: cluster × member."""
        for size in np.unique(self.sizes):
            yield np.flatnonzero(self.sizes == size)[:, None] + self.starts[:size]

    def whitened(self, values: Floats, correlation: float) -> Floats:
        """W·values, where W is symmetric and makes noise of that correlation within clusters independent."""
        share = (1 - np.sqrt((1 - correlation) / (1 + (self.sizes - 1) * correlation))) / self.sizes
        return values - (share[:, None] * self.sums(values))[self.cluster]


def correlation_sums(residuals: Floats, layers: Layers) -> Floats:
    """Two sums over the rows, for ``common_correlation``. ``residuals`` is row × sample, with NaN where missing."""
    known = np.isfinite(residuals)
    left = np.where(known, residuals, 0)
    squares = np.vecdot(left, left)
    products = (layers.sums(left.T) ** 2).sum(axis=0) - squares
    pairs = (layers.sums(known.T) ** 2).sum(axis=0) - known.sum(axis=1)
    usable = (squares > 1e-20) & (pairs > 0)
    # A row with gaps has lost more of its pairs than of its samples.
    restored = known.mean(axis=1)[usable] * (layers.sizes * (layers.sizes - 1)).sum() / pairs[usable]
    return np.array([(products[usable] / squares[usable] * restored).sum(), usable.sum()])


def common_correlation(sums: Floats, basis: Floats, layers: Layers) -> float:
    """The correlation within clusters under which the residuals' products would be as they are.

    ``basis`` is the orthonormal basis of the design, whose fit has taken away part of both variances.
    """
    if not sums[1]:
        return 0.0
    (samples, columns), totals = basis.shape, layers.sums(basis)
    fitted = np.vecdot(totals, totals)
    # With Z the clusters' indicators and M = I − QQᵀ, these are the trace of ZᵀMZ, and of its square.
    between = samples - fitted.sum()
    squared = (layers.sizes * (layers.sizes - 2 * fitted)).sum() + ((totals.T @ totals) ** 2).sum()
    expected = np.array([[samples - columns, between], [between, squared]])
    if np.linalg.det(expected) < 1e-9 * samples**2:  # The model has a term for each cluster.
        return 0.0
    own, shared = np.linalg.solve(expected, [1, 1 + sums[0] / sums[1]])
    return float(np.clip(shared / (own + shared), 0, _MOST_CORRELATION))
