"""The search for regions in one group of samples and one term: a family of tests for each cell type."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from ctsdask.core.arrays import Floats, Positions
from ctsdask.engine.blocks import batches
from ctsdask.inputs.hits import as_table, p_values
from ctsdask.kernels.tails import fdr_by_column
from ctsdask.kernels.windows import Best, best_windows, clusters
from ctsdask.kinds.description import describe

Correlate = Callable[[list[Positions]], tuple[list[Floats], float]]
"""From arrays of rows (cluster × cpg) to their correlations, and the degrees of freedom of those."""

_WINDOWS_AT_A_TIME = 2**20


@dataclass(frozen=True)
class Found:
    regions: pd.DataFrame
    """Those under the FDR. ``family`` is the cell type's number, and the ends count along ``order``."""
    order: Positions
    """The result's rows, along the genome."""
    tests: int
    estimate: Floats
    se: Floats


class Search:
    def __init__(self, effects: xr.Dataset, places: Positions, gap: int) -> None:
        """``effects`` are by cpg, and perhaps cell_type."""
        sizes = {dim: effects.sizes[dim] for dim in ("cpg", "cell_type") if dim in effects.dims}
        table = partial(as_table, effects, sizes=sizes)
        self.estimate, self.se, self.p = table("estimate"), table("se"), p_values(effects, sizes)
        random = describe(effects).model not in (None, "fixed") and "q" in effects
        self.heterogeneity = (table("q"), np.maximum(table("k") - 1.0, 0)) if random else None
        self.usually_between = None if self.heterogeneity is None else _between(*self.heterogeneity, axis=0)
        rows = np.flatnonzero((places >= 0) & ~np.isnan(self.p).all(axis=1))
        self.order = rows[np.argsort(places[rows], kind="stable")]
        self.first, self.size = clusters(places[self.order], gap)

    def run(self, correlate: Correlate, fdr: float) -> Found:
        """β is read only for the clusters that would pass the FDR if their CpGs were independent."""
        p = np.ones((len(self.first), self.p.shape[1]))
        for family, candidates in enumerate(self._candidates()):
            for which in self._by_size(candidates):
                p[which, family] = best_windows(self._z(which, family)).p
        promising = fdr_by_column(p) < fdr
        groups = list(self._by_size(np.flatnonzero(promising.any(axis=1))))
        correlations, df = correlate([self._members(which) for which in groups])
        parts = []
        for which, correlation in zip(groups, correlations, strict=True):
            for family in np.flatnonzero(promising[which].any(axis=0)).tolist():
                own = which[chosen := promising[which, family]]
                best = best_windows(self._z(own, family), self._shared(correlation[chosen], own, family), df)
                p[own, family] = best.p
                parts.append(self._described(own, family, best))
        names = ("cluster", "family", "first", "stop", "estimate", "se")
        columns = zip(*parts, strict=True) if parts else [[np.empty(0, np.intp)]] * 4 + [[np.empty(0)]] * 2
        table = pd.DataFrame(dict(zip(names, map(np.concatenate, columns), strict=True)))
        at = table["cluster"].to_numpy(), table["family"].to_numpy()
        table = table.assign(
            p=p[at], fdr=fdr_by_column(p)[at], cluster_first=self.first[at[0]], cluster_size=self.size[at[0]]
        )
        return Found(table[table["fdr"] < fdr], self.order, len(p), self.estimate, self.se)

    def _candidates(self) -> Iterator[Positions]:
        """For each family, the clusters with two or more CpGs at p < 0.05."""
        nominal = np.pad((self.p < 0.05)[self.order].cumsum(axis=0, dtype=np.int32), [(1, 0), (0, 0)])
        return map(np.flatnonzero, (nominal[self.first + self.size] - nominal[self.first] >= 2).T)

    def _by_size(self, which: Positions) -> Iterator[Positions]:
        for size in np.unique(self.size[which]):
            own = which[self.size[which] == size]
            yield from (own[span] for span in batches(len(own), _WINDOWS_AT_A_TIME // size**2))

    def _members(self, which: Positions) -> Positions:
        return self.order[self.first[which, None] + np.arange(self.size[which[0]])]

    def _z(self, which: Positions, family: int) -> Floats:
        """The normal scores of the CpGs' own tests, and so as well calibrated as those."""
        rows = self._members(which)
        size = -ndtri(np.maximum(self.p[rows, family].astype(float), 1e-300) / 2)
        return np.nan_to_num(np.sign(self.estimate[rows, family]) * size)

    def _shared(self, correlation: Floats, which: Positions, family: int) -> Floats:
        """In a random-effects model, what differs between cohorts is taken to be common to a cluster's CpGs."""
        if self.heterogeneity is None or self.usually_between is None:
            return correlation
        q, df = (each[self._members(which), family] for each in self.heterogeneity)
        # A few cohorts can agree by chance, so the share is at least that of all the CpGs.
        between = np.maximum(_between(q, df, axis=1), self.usually_between[family])[:, None, None]
        return between + (1 - between) * correlation

    def _described(self, which: Positions, family: int, best: Best) -> tuple[np.ndarray, ...]:
        """The estimate is the mean of the window's effects weighted by 1 / se, as they are in its test."""
        rows, place = self._members(which), np.arange(self.size[which[0]])
        estimate, se = self.estimate[rows, family], self.se[rows, family]
        inside = (place >= best.start[:, None]) & (place < best.stop[:, None]) & (se > 0) & np.isfinite(estimate)
        weight = np.divide(1, se, out=np.zeros(se.shape), where=inside)
        total = np.where(inside.any(axis=1), weight.sum(axis=1), np.nan)
        mean = (weight * np.where(inside, estimate, 0)).sum(axis=1) / total
        first = self.first[which]
        return (
            which,
            np.full(len(which), family),
            first + best.start,
            first + best.stop,
            mean,
            best.variance**0.5 / total,
        )


def _between(q: Floats, df: Floats, axis: int) -> Floats:
    """I² of the CpGs along ``axis`` together."""
    q, df = np.nansum(q, axis=axis, dtype=float), np.nansum(df, axis=axis, dtype=float)
    return np.maximum(q - df, 0) / np.maximum(q, 1e-9)
