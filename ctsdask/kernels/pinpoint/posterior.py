"""Each CpG's effects in the cell types, given a prior that was learned."""

import math
from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.pinpoint.learning import QUIET, Learned, Prior
from ctsdask.kernels.pinpoint.noise import Scaled, Tests

_UNLIKELY = 3e-6  # A component less probable than this counts as no change.
_LEAST_LFSR = 1e-4  # Under this, it says more of those components than of the CpG.
_NO_HIT = 0.7  # A quiet CpG with a lower lfsr than this is worked out in full after all.


@dataclass(frozen=True)
class Posterior:
    """All are cpg × type, and NaN for a CpG that lacks a test in any type."""

    estimate: Floats
    se: Floats
    lfsr: Floats
    """The probability that the effect is none, or not of the sign of ``estimate``."""
    specific: Floats
    """The probability that this type changes, and no other."""


def posterior(learned: Learned, tests: Tests) -> Posterior:
    """Of any of the CpGs from which it was ``learned``."""
    known, noise = tests.complete, learned.full.noise
    rows = noise.scaled(tests.of(known, learned.order))
    found = _weighed(learned.quiet, rows)
    again = (noise.surprise(rows) <= QUIET) | (found[2].min(axis=1) < _NO_HIT)
    found[:, again] = _weighed(learned.full, rows[again])
    whole = np.full((4, *tests.se.shape), np.nan)
    whole[:, known] = found[..., np.argsort(learned.order)]
    return Posterior(*whole)


def running_mean(lfsr: Floats) -> Floats:
    """Of each test, the mean lfsr of all that are as sure or surer: the share of such a list that is false."""
    ranked = np.argsort(lfsr)[: np.isfinite(lfsr).sum()]
    rates, means = lfsr[ranked], np.full_like(lfsr, np.nan)
    as_sure = np.searchsorted(rates, rates, side="right")
    means[ranked] = rates.cumsum()[as_sure - 1] / as_sure
    return means


def _weighed(prior: Prior, rows: Scaled) -> Floats:
    """The four arrays of a ``Posterior``."""
    sums = np.empty((*rows.values.shape, 5))
    for tile, its in prior.tiles(rows):
        chances, values = prior.probabilities(rows[tile], its), np.ascontiguousarray(rows.values[tile])
        added = np.zeros((*values.shape, 5))
        _add_up(chances, values, its.changes, its.alone, its.gain, its.offset, its.sd, its.negligible, added)
        sums[tile] = added
    mean, square, up, down, specific = sums.transpose(2, 0, 1)
    sd, lfsr = np.sqrt((square - mean**2).clip(0)), 1 - np.where(mean > 0, up, down)
    return np.stack(
        [mean * rows.scale[:, None], sd * rows.scale[:, None], lfsr.clip(_LEAST_LFSR, 1), specific.clip(0, 1)]
    )


@compiled(fastmath=True, error_model="numpy")
def _add_up(
    chances: np.ndarray,
    values: Floats,
    changes: np.ndarray,
    alone: np.ndarray,
    gain: Floats,
    offset: Floats,
    sd: Floats,
    negligible: Floats,
    sums: Floats,
) -> None:
    """Into row × type × 5: the posterior's mean and mean square, and its chances of up, of down and of this alone."""
    types = values.shape[1]
    for row in range(len(values)):
        for part in range(len(gain)):
            chance = chances[row, part]
            if chance < _UNLIKELY:
                continue
            for at in range(types):
                if not changes[part, at]:
                    continue
                mean, spread = offset[part, at], sd[part, at]
                for other in range(types):
                    mean += gain[part, at, other] * values[row, other]
                margin = (abs(mean) - negligible[part, at]) / spread
                same_sign = 1.0 if margin > 5 else math.erfc(-margin / math.sqrt(2)) / 2
                margin += 2 * negligible[part, at] / spread
                other_sign = 0.0 if margin > 5 else math.erfc(margin / math.sqrt(2)) / 2
                sums[row, at, 0] += chance * mean
                sums[row, at, 1] += chance * (mean * mean + spread * spread)
                sums[row, at, 2] += chance * (same_sign if mean > 0 else other_sign)
                sums[row, at, 3] += chance * (other_sign if mean > 0 else same_sign)
                sums[row, at, 4] += chance * alone[part]
