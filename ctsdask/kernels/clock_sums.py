"""A clock's weighted sum over some of its CpGs. The sums over all its blocks add up to the whole."""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats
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

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.total + other.total, self.weight + other.weight, self.size + other.size, self.count + other.count
        )


def weighted_sums(inputs: np.ndarray, weights: Floats, fill: bool) -> tuple[Sums, Floats]:
    """The sums of ``inputs`` (cpg × sample), and each CpG's mean, which is NaN where no sample has a value.

    A missing input counts as 0 or, with ``fill``, as its CpG's mean if there is one.
    """
    observed = np.isfinite(inputs)
    factors = np.stack([weights, np.abs(weights), np.ones(len(weights))])
    if observed.all():
        whole = np.repeat(factors.sum(axis=1, keepdims=True), inputs.shape[1], axis=1)
        return Sums(weights @ inputs, *whole), inputs.sum(axis=1) / max(inputs.shape[1], 1)
    known, seen = np.where(observed, inputs, 0).astype(float, copy=False), observed.astype(float)
    total, counts = weights @ known, seen.sum(axis=1)
    means = known.sum(axis=1) / np.maximum(counts, 1)
    if fill:
        total += (weights * means) @ (1 - seen)
    return Sums(total, *(factors @ seen)), np.where(counts > 0, means, np.nan)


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
