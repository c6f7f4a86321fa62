"""How few people an effect rests on, which decides whether it may leave the site."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.clusters import Layers
from ctsdask.kernels.least_squares import factor
from ctsdask.models.design import Design

LEAST_PEOPLE = 5
MOST_SHARE = 0.5
"""Of an estimate's variance, that may come from one person."""

_LEAST_WEIGHT = 0.1  # of the largest on its side, for a sample to count
_ISOLATED = 0.95  # the share at which some sum of the cell types' estimates is as good as one sample


@dataclass(frozen=True)
class Exposure:
    columns: Design
    people: Positions
    """Of each of its samples."""

    @cached_property
    def _weights(self) -> tuple[Floats, float]:
        """sample × effect: the weights of each estimate; and a sample's largest share in any sum of the estimates."""
        design = factor(self.columns.matrix, self.columns.tested)
        tested = design.basis[:, -self.columns.tested :]
        return tested @ design.contrasts.T, float(np.vecdot(tested, tested).max())

    @cached_property
    def _shares(self) -> Floats:
        """sample × effect: in each estimate's variance."""
        return self._weights[0] ** 2 / (self._weights[0] ** 2).sum(axis=0)

    @cached_property
    def _sides(self) -> Mask:
        """side × sample: for each effect, those who count in it at each level, or above and below a number's mean.

        A case on a plate of cases alone, say, counts for nothing once the plates are in the model.
        """
        coding, weights = self.columns.coding, np.abs(self._weights[0].T)[:, None]
        assert coding is not None
        weights = weights * np.tile(coding.sides, (self._types, 1, 1))
        counting = weights > _LEAST_WEIGHT * weights.max(axis=2, keepdims=True)
        return counting.reshape(-1, counting.shape[2])

    @property
    def _types(self) -> int:
        return len({contrast.cell_type for contrast in self.columns.contrasts})

    @cached_property
    def _layers(self) -> Layers:
        return Layers.of(self.people)

    def _by_person(self, values: np.ndarray) -> Floats:
        return self._layers.sums(values[self._layers.order])

    @cached_property
    def described(self) -> dict[str, Any]:
        """The people on the smaller side, and whether one of them dominates."""
        shares, in_any_sum = self._shares, self._weights[1]
        return {
            "fewest": int((self._by_person(self._sides.T) > 0).sum(axis=0).min()),
            "dominated": bool(self._by_person(shares).max() > MOST_SHARE or in_any_sum > _ISOLATED),
        }

    @cached_property
    def _least(self) -> int:
        """With no more people at a level than cell types, each of them can be worked out."""
        return max(LEAST_PEOPLE, self._types + 1)

    @cached_property
    def _harmless(self) -> int:
        """So many missing values expose nobody, wherever they fall."""
        shares = self._shares
        left = np.sort(shares, axis=0).cumsum(axis=0)[::-1]  # at worst, after losing 0, 1, 2, ... samples
        undominated = (MOST_SHARE * left >= self._by_person(shares).max(axis=0)).all(axis=1).sum() - 1
        return max(0, min(int(undominated), self.described["fewest"] - self._least))

    def __call__(self, block: np.ndarray) -> dict[str, Mask]:
        """Marks the rows of ``block`` whose missing values leave too few people, or one who dominates."""
        exposed, shares = np.zeros(len(block), dtype=bool), self._shares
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
