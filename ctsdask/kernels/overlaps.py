"""Counting the CpGs that sets have in common, and the chance of so many."""

import math

import numpy as np
from scipy.special import bdtrc

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled

UNTESTED, TESTED, HYPER, HYPO = range(4)
"""The states of a CpG in a query. A hit that has no sign counts as ``HYPER``."""
SET_BITS = 24
"""A membership is one integer: its CpG's number, then so many bits for its set's."""
PLAIN_IDS = 10**8

_C, _G, _ZERO = b"cg0"
_compiled = compiled()


def cpg_numbers(offsets: np.ndarray, text: np.ndarray) -> np.ndarray:
    """29 for ``cg00000029``, and −1 for an id of any other form. The ids are given as Arrow holds them."""
    numbers = np.full(len(offsets) - 1, -1, np.int64)
    _read_numbers(offsets, text, numbers)
    return numbers


@_compiled
def _read_numbers(offsets: np.ndarray, text: np.ndarray, numbers: np.ndarray) -> None:
    for row in range(len(numbers)):
        start = offsets[row]
        if offsets[row + 1] - start == 10 and text[start] == _C and text[start + 1] == _G:
            number, digits = 0, True
            for at in range(start + 2, start + 10):
                digit = int(np.int64(text[at])) - _ZERO
                number, digits = number * 10 + digit, digits & (0 <= digit <= 9)
            numbers[row] = number if digits else -1


def count_members(numbers: np.ndarray, states: np.ndarray, members: np.ndarray, sets: int) -> np.ndarray:
    """set × query × state: the members in each state. ``numbers`` and ``members`` ascend; ``states`` is cpg × query."""
    counts = np.zeros((sets, states.shape[1], 4), np.int32)
    _add_members(numbers, states, members, counts)
    return counts


@_compiled
def _add_members(numbers: np.ndarray, states: np.ndarray, members: np.ndarray, counts: np.ndarray) -> None:
    row = 0
    for member in members:
        number = member >> SET_BITS
        while row < len(numbers) and numbers[row] < number:
            row += 1
        if row < len(numbers) and numbers[row] == number:
            for query in range(states.shape[1]):
                counts[member & (2**SET_BITS - 1), query, states[row, query]] += 1


def count_pairs(states: np.ndarray) -> Floats:
    """Four tables of query × query: the CpGs tested in both; the first's hits among them; the hits of both; and
    those of one sign less those of opposite signs. ``states`` is cpg × query, with under 2²⁴ rows."""
    tested, hit = (states >= TESTED).astype(np.float32), (states >= HYPER).astype(np.float32)
    some = hit.any(axis=1)
    hit, sign = hit[some], np.array([0, 0, 1, -1], np.float32)[states[some]]
    return np.array([tested.T @ tested, hit.T @ tested[some], hit.T @ hit, sign.T @ sign], float)


def contingency(overlap: Positions, hits: Positions, size: Positions, background: Positions) -> dict[str, np.ndarray]:
    """What a 2 × 2 table says beside its p. The odds ratio is the table's own, ad / bc."""
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = overlap * (background - hits - size + overlap).astype(float) / ((hits - overlap) * (size - overlap))
        expected = hits * (size / background)
    counts = {"hits": hits, "size": size, "background": background}
    return {"overlap": overlap, "expected": expected, "odds_ratio": odds, **counts}


def binomial_p(successes: Positions, trials: Positions, chance: Floats | float) -> Floats:
    """The chance of so many successes or more."""
    return np.where(successes > 0, bdtrc(np.maximum(successes - 1, 0), trials, chance), 1.0)


def fisher_p(overlap: Positions, hits: Positions, size: Positions, background: Positions) -> Floats:
    """One-tailed: the hypergeometric chance of that overlap or more. The arrays are flat."""
    p = np.ones(len(overlap))
    _sum_tails(overlap, hits, size, background, p)
    return p


@_compiled
def _sum_tails(overlap: Positions, hits: Positions, size: Positions, background: Positions, p: Floats) -> None:
    for test in range(len(p)):
        a, n, m, total = overlap[test], hits[test], size[test], background[test]
        if a <= max(0, n + m - total):
            continue
        # The terms fall away from the mean, so the tail on that side is summed.
        upper = a * total > n * m
        x = a if upper else a - 1
        first = _log_choose(m, x) + _log_choose(total - m, n - x) - _log_choose(total, n)
        term = tail = 1.0
        while term > 1e-17 * tail:
            if upper:
                term *= (m - x) * (n - x) / ((x + 1) * (total - m - n + x + 1))
            else:
                term *= x * (total - m - n + x) / ((m - x + 1) * (n - x + 1))
            tail, x = tail + term, x + 1 if upper else x - 1
        chance = math.exp(first + math.log(tail))
        p[test] = min(chance, 1.0) if upper else 1 - chance


@_compiled
def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def permutation_p(overlap: int, hits: int, size: int, background: int, permutations: int, seed: int) -> float:
    """Against random sets of ``hits`` CpGs of the background. Only their overlaps are drawn, which is the same."""
    drawn = np.random.default_rng(seed).hypergeometric(size, background - size, hits, permutations)
    return (1 + int((drawn >= overlap).sum())) / (1 + permutations)


def are_near(places: Positions, sites: Positions, distance: int) -> np.ndarray:
    """Which ``places`` have one of the ``sites`` at most ``distance`` away."""
    sites = np.sort(sites)
    return np.searchsorted(sites, places + distance, side="right") > np.searchsorted(sites, places - distance)
