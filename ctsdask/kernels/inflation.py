"""Genomic control's λ of results that are read a block at a time."""

import numpy as np
from scipy.special import ndtri

from ctsdask.core.arrays import Floats
from ctsdask.kernels.compiling import compiled

_BINS = 2048
_NULL_MEDIAN = ndtri(0.75) ** 2


@compiled(error_model="numpy", fastmath={"contract"})
def z_histogram(estimate: Floats, se: Floats, df: Floats, families: int) -> np.ndarray:
    """Counts of z² / (1 + z²), as cohort × family × bin; the families take turns along the tests.

    Those of all blocks add up, so a median needs no more memory than this.
    """
    counts = np.zeros((len(estimate), families, _BINS + 1), np.int32)
    rows = estimate.shape[1] // families
    bins = np.empty(estimate.shape[1], np.int32)
    for cohort in range(len(estimate)):
        inverse = np.repeat(1 / df[cohort], estimate.shape[1] // df.shape[1])
        for test in range(len(bins)):
            # Abramowitz and Stegun's 26.7.8 turns t into z, to three digits around the median.
            square = (estimate[cohort, test] / se[cohort, test]) ** 2
            top = square * (1 - inverse[test] / 4) ** 2
            share = top / (top + 1 + square * inverse[test] / 2)
            bins[test] = np.int32(share * _BINS if 0 <= share < 1 else _BINS)
        for row in range(rows):
            for family in range(families):
                counts[cohort, family, bins[row * families + family]] += 1
    return counts[:, :, :_BINS]


def inflation(counts: np.ndarray) -> Floats:
    """Genomic control's λ, the median z² over its null value, from histograms along the last axis."""
    running = np.cumsum(counts, axis=-1)
    tests = running[..., -1:]
    middles = [((running < rank).sum(axis=-1) + 0.5) / _BINS for rank in ((tests + 1) // 2, tests // 2 + 1)]
    return np.where(tests[..., 0] > 0, sum(share / (1 - share) for share in middles) / 2 / _NULL_MEDIAN, np.nan)
