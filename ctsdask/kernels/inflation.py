"""The bias and inflation of results that are read a block at a time, from histograms that add up over the blocks."""

import numpy as np
from scipy.special import ndtri

from ctsdask.core.arrays import Floats
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.empirical_null import empirical_null

_BINS = 1024  # on each side of 0
_NULL_MEDIAN = ndtri(0.75) ** 2


def z_histogram(estimate: Floats, se: Floats, df: Floats, families: int) -> np.ndarray:
    """Counts of z · |z| / (1 + z²), as cohort × family × bin; the families take turns along the tests.

    ``df`` is by test, or has one column for each turn.
    """
    counts, bins = np.zeros((len(se), families, 2 * _BINS + 1), np.int32), np.empty(se.shape[1], np.int32)
    for cohort, own in enumerate(counts):
        inverse_df = np.repeat(1 / df[cohort], se.shape[1] // df.shape[1])
        _count(np.ascontiguousarray(estimate[cohort]), np.ascontiguousarray(se[cohort]), inverse_df, bins, own)
    return counts[:, :, :-1]


@compiled(error_model="numpy", fastmath={"contract"})
def _count(estimate: Floats, se: Floats, inverse_df: Floats, bins: np.ndarray, counts: np.ndarray) -> None:
    for test in range(len(bins)):
        # Abramowitz and Stegun's 26.7.8 turns t into z, to three digits around the median.
        square, shrunk = estimate[test] * estimate[test], 1 - inverse_df[test] / 4
        top = square * shrunk * shrunk
        share = top / (top + se[test] * se[test] + square * inverse_df[test] / 2)
        side = np.int32(share * _BINS if share < 1 else 0.0)
        place = _BINS - 1 - side if estimate[test] < 0 else _BINS + side
        bins[test] = place if (share < 1) & (se[test] > 0) & (se[test] < np.inf) else 2 * _BINS
    for row in range(len(bins) // len(counts)):
        for family in range(len(counts)):
            counts[family, bins[row * len(counts) + family]] += 1


def inflation(counts: np.ndarray) -> Floats:
    """Genomic control's λ, the median z² over its null value, from histograms along the last axis."""
    running = np.cumsum(counts[..., _BINS:] + counts[..., _BINS - 1 :: -1], axis=-1)
    tests = running[..., -1:]
    middles = [((running < rank).sum(axis=-1) + 0.5) / _BINS for rank in ((tests + 1) // 2, tests // 2 + 1)]
    return np.where(tests[..., 0] > 0, sum(share / (1 - share) for share in middles) / 2 / _NULL_MEDIAN, np.nan)


def null_distribution(counts: np.ndarray, method: str) -> tuple[Floats, Floats]:
    """The mean and sd of the null z in each histogram, by ``"gc"`` or ``"bacon"``; NaN in an empty one."""
    tested = counts.any(axis=-1)
    mean, sd = np.where(tested, 0.0, np.nan), np.where(tested, 1.0, np.nan)
    if method == "gc":
        return mean, np.sqrt(np.maximum(inflation(counts), sd))
    # Bins that are far narrower than any component are joined.
    shares = (np.arange(_BINS) + 0.5) / _BINS
    z = np.sqrt(shares / (1 - shares))
    z = np.concatenate([-z[::-1], z])
    starts = np.flatnonzero(np.diff(np.floor(z * 12), prepend=-np.inf))
    joined = np.add.reduceat(counts[tested], starts, axis=1).astype(float)
    mean[tested], sd[tested] = empirical_null(joined, np.add.reduceat(z, starts) / np.diff(starts, append=len(z)))
    return mean, sd
