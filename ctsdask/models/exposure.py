"""How few people an effect rests on, which decides whether it may leave the site."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.clusters import Layers
from ctsdask.kernels.least_squares import factor
from ctsdask.models.design import Columns

LEAST_PEOPLE = 5
MOST_SHARE = 0.5
"""Of an estimate's variance, that may come from one person."""

_ISOLATED = 0.95  # the share at which some sum of the cell types' estimates is as good as one sample


@dataclass(frozen=True)
class Exposure:
    columns: Columns
    people: Positions
    """Of each of its samples."""
    has_levels: bool

    @cached_property
    def _sides(self) -> Mask:
        """side × sample: the two levels; or for a number, the samples that lack its commonest value."""
        phenotype = self.columns.matrix[:, -self.columns.tested :].sum(axis=1).round(9)
        values, counts = np.unique(phenotype, return_counts=True)
        usual = phenotype == values[counts.argmax()]
        return np.array([~usual, usual] if self.has_levels else [~usual])

    @cached_property
    def _shares(self) -> tuple[Floats, float]:
        """sample × effect: the shares in each estimate's variance; and the largest in any sum of the estimates."""
        design = factor(self.columns.matrix, self.columns.tested)
        tested = design.basis[:, -self.columns.tested :]
        squares = (tested @ design.contrasts.T) ** 2
        return squares / squares.sum(axis=0), float(np.vecdot(tested, tested).max())

    @cached_property
    def _layers(self) -> Layers:
        return Layers.of(self.people)

    def _by_person(self, values: np.ndarray) -> Floats:
        return self._layers.sums(values[self._layers.order])

    @cached_property
    def described(self) -> dict[str, Any]:
        """The people on the smaller side, and whether one of them dominates."""
        shares, in_any_sum = self._shares
        return {
            "fewest": int((self._by_person(self._sides.T) > 0).sum(axis=0).min()),
            "dominated": bool(self._by_person(shares).max() > MOST_SHARE or in_any_sum > _ISOLATED),
        }

    @cached_property
    def _least(self) -> int:
        """With no more people at a level than cell types, each of them can be worked out."""
        return max(LEAST_PEOPLE, self.columns.tested + 1)

    @cached_property
    def _harmless(self) -> int:
        """So many missing values expose nobody, wherever they fall."""
        shares = self._shares[0]
        left = np.sort(shares, axis=0).cumsum(axis=0)[::-1]  # at worst, after losing 0, 1, 2, ... samples
        undominated = (MOST_SHARE * left >= self._by_person(shares).max(axis=0)).all(axis=1).sum() - 1
        return max(0, min(int(undominated), self.described["fewest"] - self._least))

    def __call__(self, block: np.ndarray) -> dict[str, Mask]:
        """Marks the rows of ``block`` whose missing values leave too few people, or one who dominates."""
        exposed, shares = np.zeros(len(block), dtype=bool), self._shares[0]
        if not np.isfinite(block @ np.ones(block.shape[1], block.dtype)).all():
            known = np.isfinite(block)
            lost = block.shape[1] - np.bitwise_count(np.packbits(known, axis=1)).sum(axis=1)
            rows = np.flatnonzero(lost > self._harmless)
            known = known[rows].take(self.columns.samples, axis=1)
            sides, left = np.hsplit(known @ np.hstack([self._sides.T, shares], dtype=np.float32), [len(self._sides)])
            doubtful = sides.min(axis=1) < self._least * self._layers.sizes[0]
            doubtful |= (MOST_SHARE * left <= self._by_person(shares).max(axis=0)).any(axis=1)
            for row in np.flatnonzero(doubtful & ~known.all(axis=1)):
                people = (self._by_person(self._sides.T & known[row, :, None]) > 0).sum(axis=0)
                own = self._by_person(shares * known[row, :, None])
                exposed[rows[row]] = (
                    people.min() < self._least or (own.max(axis=0) > MOST_SHARE * own.sum(axis=0)).any()
                )
        return {"too_few": exposed}
