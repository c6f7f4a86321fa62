"""A clock's weighted sum over some of its CpGs. The sums over all its blocks add up to the whole."""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.least_squares import Factored, residuals

_LEAST_DF = 3


@dataclass(frozen=True)
class Sums:
    """Each is by sample."""

    total: Floats
    """Σ weight · input."""
    weight: Floats
    """Σ weight, over the CpGs that the sample has."""
    size: Floats
    """Σ |weight|, likewise."""
    count: Floats


def weighted_sums(inputs: np.ndarray, weights: Floats, fill: bool) -> tuple[Floats, Floats]:
    """The fields of ``Sums`` (field × clock × sample) from ``weights`` (clock × cpg) and ``inputs`` (cpg × sample).
    And each CpG's mean, which is NaN where no sample has a value.

    A missing input counts as 0 or, with ``fill``, as its CpG's mean if there is one.
    """
    factors = np.stack([weights, np.abs(weights), np.ones(weights.shape)])
    sums = np.empty((4, len(weights), inputs.shape[1]))
    known, counts = inputs.astype(float), np.full(len(inputs), inputs.shape[1])
    totals = known @ np.ones(inputs.shape[1])
    sums[1:] = factors.sum(axis=2, keepdims=True)
    if (gaps := np.flatnonzero(~np.isfinite(totals))).size:
        holed = known[gaps]
        missing = ~np.isfinite(holed)
        holed[missing] = 0
        totals[gaps], counts[gaps] = holed.sum(axis=1), counts[gaps] - np.count_nonzero(missing, axis=1)
        known[gaps] = np.where(missing, (totals[gaps] / np.maximum(counts[gaps], 1))[:, None], holed) if fill else holed
        whole = np.delete(factors, gaps, axis=2).sum(axis=2, keepdims=True)
        sums[1:] = whole + factors[:, :, gaps] @ (~missing).astype(float)
    sums[0] = weights @ known
    return sums, np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def standardised(beta: np.ndarray, design: Factored) -> Floats:
    """Each row's residuals on the design, over their sd (n − 1); NaN where they have no spread to speak of."""
    left, fitted = residuals(beta, design)
    usable = ~fitted.constant & (fitted.n - fitted.rank >= _LEAST_DF)
    return left / np.where(usable, np.sqrt(np.abs(fitted.rss) / np.maximum(fitted.n - 1, 1)), np.nan)[:, None]


def sample_moments(beta: np.ndarray) -> Floats:
    """For each sample of ``beta``: its count of values, their sum and their sum of squares."""
    moments = np.zeros((3, beta.shape[1]))
    for start in range(0, len(beta), 64):  # float32 keeps its digits over so few rows
        tile = beta[start : start + 64]
        sums, counts = tile.sum(axis=0), len(tile)
        if not np.isfinite(sums).all():
            observed = np.isfinite(tile)
            tile = np.where(observed, tile, 0)
            sums, counts = tile.sum(axis=0), observed.sum(axis=0)
        moments[0] += counts
        moments[1] += sums
        moments[2] += np.einsum("ij,ij->j", tile, tile)
    return moments


def quantile_normalised(samples: np.ndarray, wanted: Positions, standard: Floats) -> Floats:
    """The ``wanted`` columns of ``samples`` (sample × cpg, complete), each as the value of its rank in ``standard``.

    ``standard`` ascends. Tied values share their mean rank, and one between two ranks takes the mean of their values.
    """
    chosen, ordered = samples[:, wanted], np.sort(samples, axis=1)
    twice = np.array(
        [row.searchsorted(own) + row.searchsorted(own, "right") - 1 for row, own in zip(ordered, chosen, strict=True)]
    )
    return (standard[twice // 2] + standard[(twice + 1) // 2]) / 2
