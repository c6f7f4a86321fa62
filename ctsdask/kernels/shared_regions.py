"""Overlaps of sets of CpGs, counted once in each region of neighbours. docs/enrichment.md has the method."""

import math
from typing import NamedTuple

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.hit_regions import find_regions, size_classes
from ctsdask.kernels.overlaps import HYPER, SET_BITS, TESTED, binomial_p, fisher_p

_DISTANCES = 16  # bands of them, each twice as wide as the last

_compiled = compiled(error_model="numpy")


class Shared(NamedTuple):
    """The overlaps of queries with sets, in regions."""

    overlap: Positions
    """Those with a CpG of both."""
    expected: Floats
    variance: Floats
    """By chance, the overlap's is at most this."""
    hits: Positions
    size: Positions
    gap: Positions
    """Between the CpGs of a region, in bases."""

    def p(self, binomial: Mask) -> Floats:
        """One-tailed. Where each CpG is a region of its own, these are the usual Fisher and binomial tests."""
        some = self.overlap > 0
        overlap, hits, size = self.overlap[some], self.hits[some], self.size[some]
        expected, variance = self.expected[some], self.variance[some]
        # Fisher's test takes the background in which so many hits and members would overlap as expected.
        background = np.floor(hits * (size / expected) + 1e-6).astype(np.intp)
        too_narrow = expected * (1 - hits / background) * (1 - size / background) < variance * (1 - 1e-9)
        # No sum of independent trials with that mean has a longer tail than the binomial (Hoeffding 1956).
        trials = np.where(binomial[some], hits, np.minimum(hits, size))
        p = np.ones(some.shape)
        p[some] = np.where(
            binomial[some] | too_narrow,
            binomial_p(overlap, trials, np.minimum(expected / trials, 1)),
            fisher_p(overlap, hits, size, background),
        )
        return p


def shared_regions(
    places: Positions, spans: tuple[Positions, Positions], members: np.ndarray, sets: int, states: np.ndarray
) -> Shared:
    """``places`` ascend. Each has a span of ``members``, as ``overlaps`` packs them, and a state in the query."""
    tested = states >= TESTED
    places, is_hit, (starts, ends) = places[tested], states[tested] >= HYPER, (each[tested] for each in spans)
    gap, edges, sizes, hits = find_regions(places, is_hit)
    classes, some = size_classes(sizes), hits > 0
    regions, with_hits = (np.bincount(classes[each], minlength=classes.max() + 1) for each in (sizes, sizes[some]))
    scattered = np.zeros((len(classes), len(classes)))
    _scatter(np.bincount(sizes[some] * len(classes) + hits[some]), classes, regions, scattered)
    first, following = _chained_chances(places, is_hit, edges, classes)
    (overlap, size), means, squares = np.zeros((2, sets), np.intp), np.zeros((sets, len(first))), np.zeros(sets)
    chances, room = (scattered, first, following), (np.zeros((4, sets), np.intp), np.empty(sets))
    _count(places, is_hit, edges, classes, starts, ends, members, *chances, overlap, size, means, squares, *room)
    # Regions are dealt out without replacement, which narrows the spread as in a hypergeometric draw.
    narrowing = means**2 @ (1 / np.maximum(with_hits, 1) - 1 / np.maximum(regions, 1))
    expected = means.sum(axis=1)
    return Shared(
        overlap, expected, expected - squares - narrowing, np.full(sets, some.sum()), size, np.full(sets, gap)
    )


@_compiled
def _scatter(patterns: Positions, classes: Positions, regions: Positions, chances: Floats) -> None:
    """Add up ``chances`` (size × members): that a region so made has a hit among its members.

    It takes the share of hits of a random region of its class, scattered at random. ``patterns`` counts the regions
    by size × hits, and is flat.
    """
    for pattern in range(len(patterns)):
        if not patterns[pattern]:
            continue
        own_size, hits = divmod(pattern, len(classes))
        weight = patterns[pattern] / regions[classes[own_size]]
        for size in range(1, len(classes)):
            if classes[size] == classes[own_size]:
                missed = 1.0
                for members in range(1, size + 1):
                    missed *= max(1 - hits / own_size * size / (size - members + 1), 0.0)
                    chances[size, members] += weight * (1 - missed)


@_compiled
def _band(distance: int) -> int:
    return min(math.frexp(1 + distance / 16)[1] - 1, _DISTANCES - 1)


def _chained_chances(places: Positions, is_hit: Mask, edges: Positions, classes: Positions) -> tuple[Floats, Floats]:
    """By class, the chance that a CpG is a hit; and by class × distance, that it is one if a neighbour is not."""
    cpgs, hits = np.zeros(classes.max() + 1), np.zeros(classes.max() + 1)
    pairs, both = np.ones((len(cpgs), _DISTANCES)), np.zeros((len(cpgs), _DISTANCES))
    _count_neighbours(places, is_hit, edges, classes, cpgs, hits, pairs, both)
    odds = hits / np.maximum(cpgs - hits, 1)
    return hits / np.maximum(cpgs, 1), np.minimum(odds[:, None] * (1 - both / pairs), 1)


@_compiled
def _count_neighbours(
    places: Positions,
    is_hit: Mask,
    edges: Positions,
    classes: Positions,
    cpgs: Floats,
    hits: Floats,
    pairs: Floats,
    both: Floats,
) -> None:
    """By class, add up the CpGs and the hits; and by class × distance, a hit's neighbours and those that are hits."""
    for region in range(len(edges) - 1):
        start, end = edges[region], edges[region + 1]
        own = classes[end - start]
        cpgs[own] += end - start
        for row in range(start, end):
            if is_hit[row]:
                hits[own] += 1
                for other in range(start, end):
                    if other != row:
                        band = _band(abs(places[other] - places[row]))
                        pairs[own, band] += 1
                        both[own, band] += is_hit[other]


@_compiled
def _count(
    places: Positions,
    is_hit: Mask,
    edges: Positions,
    classes: Positions,
    starts: Positions,
    ends: Positions,
    members: np.ndarray,
    scattered: Floats,
    first: Floats,
    following: Floats,
    overlap: Positions,
    size: Positions,
    means: Floats,
    squares: Floats,
    room: Positions,
    missed: Floats,
) -> None:
    """Add up, by set: its shared regions, all its regions, their chances by class, and the squares of those.

    The last two are room for what each set has of the region at hand.
    """
    inside, shared, met, last = room[0], room[1], room[2], room[3]
    for region in range(len(edges) - 1):
        count, cpgs = 0, edges[region + 1] - edges[region]
        own = classes[cpgs]
        for row in range(edges[region], edges[region + 1]):
            for at in range(starts[row], ends[row]):
                which = members[at] & (2**SET_BITS - 1)
                if inside[which]:
                    missed[which] *= 1 - following[own, _band(places[row] - last[which])]
                else:
                    met[count], missed[which], count = which, 1 - first[own], count + 1
                inside[which], last[which] = inside[which] + 1, places[row]
                shared[which] |= is_hit[row]
        for at in range(count):
            which = met[at]
            # Scattering overstates the chance where hits come in runs, and the chain where they are scattered.
            chance = scattered[cpgs, inside[which]]
            chance = min(chance, 1 - missed[which]) if inside[which] > 1 else chance
            overlap[which] += shared[which]
            size[which] += 1
            means[which, own] += chance
            squares[which] += chance * chance
            inside[which], shared[which] = 0, 0
