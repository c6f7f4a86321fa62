"""Regions of neighbouring CpGs, as wide as the runs of a query's hits. docs/enrichment.md has the method."""

from typing import NamedTuple

import numpy as np

from ctsdask.core.arrays import Mask, Positions
from ctsdask.kernels.compiling import compiled

_GAPS = (1000, 2000, 4000, 8000, 16_000, 32_000)  # A CpG within so many bases of the last joins its region.
_LONGEST, _MOST_CPGS = 10, 250  # gaps and CpGs in a region, which in dense data would run on for ever
_SIZE_RATIO, _LEAST_REGIONS = 1.5, 200  # of a class of regions of about one size


class Regions(NamedTuple):
    gap: int
    edges: Positions
    """The row at which each starts, and then the end."""
    sizes: Positions
    hits: Positions


def find_regions(places: Positions, is_hit: Mask) -> Regions:
    """``places`` ascend. A wider gap is taken where it joins clearly more regions with hits than chance would."""
    running = np.append(0, np.cumsum(is_hit))

    def at(gap: int) -> Regions:
        edges = np.zeros(len(places) + 1, np.intp)
        edges = edges[: _find_edges(places, gap, edges)]
        return Regions(gap, edges, np.diff(edges), np.diff(running[edges]))

    chosen = at(_GAPS[0])
    for wider in map(at, _GAPS[1:]):
        before, after = (int(np.count_nonzero(each.hits)) for each in (chosen, wider))
        by_chance = _regions_hit(chosen.sizes, before, wider.sizes)
        if by_chance - after > 0.05 * before + 2 * np.sqrt(max(before - by_chance, 0)):
            chosen = wider
    return chosen


def _regions_hit(sizes: Positions, hit: int, other_sizes: Positions) -> float:
    """How many of the others would have a hit, if hits fell on CpGs at the rate that reaches ``hit`` of these."""
    cpgs, rate = np.arange(_MOST_CPGS + 1), 0.0
    counts, others = (np.bincount(each, minlength=len(cpgs)) for each in (sizes, other_sizes))
    for _ in range(20):  # Newton's method, from below
        missed = counts * np.exp(-rate * cpgs)
        rate += (hit - len(sizes) + missed.sum()) / max(missed @ cpgs, 1e-9)
    return float(others @ -np.expm1(-rate * cpgs))


@compiled()
def _find_edges(places: Positions, gap: int, edges: Positions) -> int:
    """Returns how many there are."""
    count = 0
    for row in range(1, len(places)):
        first = edges[count]
        if (
            places[row] - places[row - 1] > gap
            or places[row] - places[first] > _LONGEST * gap
            or row - first == _MOST_CPGS
        ):
            count += 1
            edges[count] = row
    count += len(places) > 0
    edges[count] = len(places)
    return count + 1


def size_classes(sizes: Positions) -> Positions:
    """The class of a region of each size from 0 up. A class with too few regions takes in the next smaller sizes."""
    counts = np.bincount(sizes, minlength=2)
    classes, number, largest, held = np.zeros(len(counts), np.intp), 0, len(counts) - 1, 0
    for size in range(len(counts) - 1, 0, -1):
        if held >= _LEAST_REGIONS and largest >= _SIZE_RATIO * size and counts[: size + 1].sum() >= _LEAST_REGIONS:
            number, largest, held = number + 1, size, 0
        classes[size], held = number, held + counts[size]
    return classes
