"""The overlap of two lists of hits, with each region of neighbouring CpGs counted once, as ``enrich`` counts."""

from collections import defaultdict
from functools import partial

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.overlaps import HYPER, TESTED, UNTESTED, binomial_p
from ctsdask.kernels.shared_regions import shared_regions

_FOUND = ("p", "shared_regions", "expected_regions", "concordance_p")


def compare_regions(places: Positions, states: np.ndarray, pairs: list[tuple[int, int]]) -> dict[str, np.ndarray]:
    """Test each pair of columns of ``states`` (cpg × side). ``places`` is −1 for a CpG without a position.

    The regions depend on which side is the query. Each is in turn, and the greater p is kept.
    """
    rows = np.flatnonzero(places >= 0)
    rows = rows[np.argsort(places[rows])]
    places, states = places[rows], np.ascontiguousarray(states[rows].T)
    tested = [np.packbits(side >= TESTED).tobytes() for side in states]
    partners = defaultdict(list)  # Those that tested the same CpGs share one background with a query.
    for one, other in pairs:
        partners[one, tested[other]].append(other)
        partners[other, tested[one]].append(one)
    results = on_threads([partial(_against, places, states, query, others) for (query, _), others in partners.items()])
    found = {
        (query, other): row
        for ((query, _), others), table in zip(partners.items(), results, strict=True)
        for other, row in zip(others, table, strict=True)
    }
    kept = np.array([max(found[one, other], found[other, one], key=tuple) for one, other in pairs])
    return dict(zip(_FOUND, kept.T, strict=True)) | {"shared_regions": kept[:, 1].astype(np.intp)}


def _against(places: Positions, states: np.ndarray, query: int, others: list[int]) -> Floats:
    """other × ``_FOUND``."""
    own = np.where(states[others[0]] >= TESTED, states[query], np.int8(UNTESTED))
    if not (own >= HYPER).any():
        return np.tile([1.0, 0, 0, 1], (len(others), 1))
    rows, members = np.nonzero((states[others] >= HYPER).T)
    edges = np.append(0, np.bincount(rows, minlength=len(places)).cumsum())
    shared = shared_regions(places, (edges[:-1], edges[1:]), np.ascontiguousarray(members), len(others), own)
    agreeing, decided = np.zeros((2, len(others)), np.intp)
    for at, other in enumerate(others):
        both = rows[members == at]
        both = both[own[both] >= HYPER]
        # Each run of common hits has one vote: the sign of most of its CpGs.
        run = np.cumsum(np.diff(places[both], prepend=places[both[:1]]) > shared.gap[at])
        votes = np.bincount(run, np.where(own[both] == states[other, both], 1, -1))
        agreeing[at], decided[at] = (votes > 0).sum(), np.count_nonzero(votes)
    p = shared.p(np.zeros(len(others), bool))
    return np.column_stack([p, shared.overlap, shared.expected, binomial_p(agreeing, decided, 0.5)])
