"""The test of sets of genes, whose chance of holding a hit grows with their number of probes."""

import numpy as np
from scipy.special import gammaln

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.runs import expand_runs

_STEPS = 50
_TAIL_SDS, _TAIL_TERMS = 8, 12


def hit_chances(found: Floats, probes: Floats, clusters: Floats) -> Floats:
    """Each gene's expected ``found`` (from 0 to 1), given its numbers of probes and of clusters of them.

    The model is 1 − exp(−rate), where the log of the rate is linear in the logs of both counts, with a bend. A weak
    prior makes the rate proportional to the counts' geometric mean, which matters only where there are few hits.
    """
    if not 0 < found.sum() < len(found):
        return np.full(len(found), found.mean() if len(found) else 0.0)
    logs = np.log([probes, clusters]).T
    logs -= logs.mean(axis=0)
    offset = logs.mean(axis=1)
    design = np.column_stack([np.ones(len(found)), logs, offset**2 / 4])
    penalty = np.diag([0.0, 1, 1, 4])
    weights = np.array([np.log(-np.log1p(-found.mean()) / np.exp(offset).mean()), 0, 0, 0])
    for _ in range(_STEPS):
        rate = np.exp(np.clip(offset + design @ weights, -30, 3))
        chance = -np.expm1(-rate)
        # The logistic model's equations, so that the chances add up to what was found.
        slope = (design.T * (rate * (1 - chance))) @ design + penalty
        step = np.linalg.solve(slope, design.T @ (found - chance) - penalty @ weights)
        if (longest := np.abs(step).max()) < 1e-8:
            break
        weights += step / max(longest, 1)
    return chance


def biased_p(overlap: Floats, expected: Floats, size: Positions, hits: float, background: int) -> Floats:
    """One-tailed, by Fisher's noncentral hypergeometric distribution, with the odds that give ``expected``.

    That is the law of the overlap where genes are hit independently, given the number of hits. Between whole overlaps,
    log p is interpolated.
    """
    p = np.ones(len(overlap))
    drawn = min(int(np.ceil(hits - 1e-9)), background)
    expected = expected * drawn / max(hits, 1e-9)
    least, most = np.maximum(size + drawn - background, 0), np.minimum(size, drawn)
    tested = np.flatnonzero((overlap > least) & (most > least))
    if not tested.size:
        return p
    size, least, most = size[tested], least[tested], most[tested]
    overlap, mean = np.minimum(overlap[tested] + 1e-9, most), np.clip(expected[tested], least + 1e-9, most - 1e-9)
    log_odds = np.log(mean * (background - size - drawn + mean) / ((size - mean) * (drawn - mean)))

    # The terms of all the sets in one array, but for those too far from both the mean and the overlap to matter.
    reach = _TAIL_SDS * np.sqrt(mean) + _TAIL_TERMS
    first = np.maximum(least, mean - reach).astype(np.intp)
    counts = np.minimum(most, np.maximum(mean, overlap) + reach).astype(np.intp) - first + 1
    which, x = expand_runs(first, counts)
    starts, genes = np.cumsum(counts) - counts, size[which]
    factorials = gammaln(np.arange(background + 1) + 1)
    terms = x * log_odds[which] - factorials[x] - factorials[genes - x] - factorials[drawn - x]
    terms -= factorials[background - genes - drawn + x]
    terms = np.exp(terms - np.maximum.reduceat(terms, starts)[which])
    whole = np.floor(overlap)
    below, above = (np.add.reduceat(terms * (x >= whole[which] + more), starts) for more in (0, 1))
    share = np.where(overlap - whole > 1e-6, overlap - whole, 0)
    p[tested] = below ** (1 - share) * above**share / np.add.reduceat(terms, starts)
    return p
