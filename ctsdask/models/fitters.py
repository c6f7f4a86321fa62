"""The ways of fitting a design to many outcomes, behind one small interface, and the scan that applies them to β."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow.compute as pc
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.engine.blocks import map_blocks, stream_blocks
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.clusters import Layers, common_correlation, correlation_sums
from ctsdask.kernels.least_squares import Factored, Fit, factor, fit_block, residuals
from ctsdask.kernels.moderation import LEAST_TESTS, joint_p, moderated
from ctsdask.kernels.sandwich import Sandwich, Spread, exact_spread, prepare, spread_block
from ctsdask.kernels.tails import t_test_p
from ctsdask.models.cox import Cox, null_model, score_design
from ctsdask.models.design import Design, Joint

_PILOT_CPGS = 1000

ByRow = dict[str, np.ndarray]
"""Arrays whose last axis is the rows of a block."""
Kernel = Callable[[np.ndarray], ByRow]


class Fitter(Protocol):
    def __call__(self, block: np.ndarray) -> ByRow:
        """What can be worked out from some rows alone (outcome × the sheet's samples). It runs on the workers."""

    def finish(self, rows: ByRow) -> Fit:
        """The tests of the design's contrasts, from that of all the rows."""


@dataclass(frozen=True)
class LeastSquares:
    """The classic t and F tests."""

    factored: Factored

    def __call__(self, block: np.ndarray) -> ByRow:
        return vars(fit_block(block, self.factored))

    def finish(self, rows: ByRow) -> Fit:
        return Fit(**rows)


@dataclass(frozen=True)
class OwnSandwich:
    """HC2 or CR2, for each outcome alone."""

    design: Design

    def __call__(self, block: np.ndarray) -> ByRow:
        design = self.design
        return vars(exact_spread(block[:, design.samples], design.matrix, design.effects, design.clusters))

    def finish(self, rows: ByRow) -> Fit:
        return _sandwich_tests(Spread(**rows), self.design.joint)


@dataclass(frozen=True)
class FitOfClusters(Fit):
    bulk_widening: Floats
    """The variance of the types' mean effect, over that which their errors and the design's correlation imply."""


@dataclass(frozen=True)
class ModeratedSandwich:
    """For many outcomes, which borrow from each other."""

    prepared: Sandwich
    joint: Joint
    types_in_clusters: bool = False
    """The mean effect can then rest on the noise between clusters, and the types' differences on that within them."""

    def __call__(self, block: np.ndarray) -> ByRow:
        return vars(spread_block(block, self.prepared))

    def finish(self, rows: ByRow) -> Fit:
        fit = _sandwich_tests(spread := Spread(**rows), self.joint, self.prepared.skewness)
        if not self.types_in_clusters:
            return fit
        se, contrasts = spread.variance, self.prepared.contrasts  # The tests have left the errors there.
        noise = se**2 / np.vecdot(contrasts, contrasts)[:, None]
        bulk, types = (
            noise[self.joint.means],
            noise[self.joint.parts][np.isfinite(self.prepared.seen[self.joint.parts])],
        )
        return FitOfClusters(**vars(fit), bulk_widening=bulk.mean(axis=0) * len(types) / types.sum(axis=0))


def fit_outcomes(values: Floats, design: Design, classic: bool = False) -> Fit:
    """Of a few outcomes in memory (outcome × the sheet's samples), such as clocks."""
    fitter = _fitter(design, values.shape[1], classic, few=True)
    return fitter.finish(fitter(values))


def cpg_fitters(beta: xr.DataArray, rows: Positions | None, designs: list[Design], classic: bool) -> list[Fitter]:
    """For testing these ``rows`` of β on each design."""
    rows, width = np.arange(len(beta)) if rows is None else rows, beta.shape[1]
    few = len(rows) < LEAST_TESTS
    correlations = [0.0] * len(designs) if classic or few else _correlations(beta, rows, designs)
    return [_fitter(design, width, classic, few, rho) for design, rho in zip(designs, correlations, strict=True)]


def _fitter(design: Design, width: int, classic: bool, few: bool, correlation: float = 0.0) -> Fitter:
    if design.survival is not None:
        null = null_model(design)
        # The score weighs the samples as the estimate does, so it assumes no correlation; the sandwich allows for it.
        return Cox(null, None if classic else _fitter(score_design(design, null), width, classic, few))
    if classic:
        return LeastSquares(design.factored(width))
    if few:
        return OwnSandwich(design)
    prepared = prepare(design.matrix, design.effects, design.clusters, correlation, design.places(width))
    return ModeratedSandwich(prepared, design.joint, design.clusters is not None and design.mean_fractions is not None)


def scan(beta: xr.DataArray, rows: Positions | None, kernels: Sequence[Kernel], label: str) -> list[ByRow]:
    """What each of the ``kernels``, such as a fitter, gives for all these ``rows`` of β, which are read once."""
    count, gathered = len(beta) if rows is None else len(rows), [ByRow() for _ in kernels]

    def receive(span: slice, results: list[ByRow]) -> None:
        for whole, result in zip(gathered, results, strict=True):
            for name, array in result.items():
                if name not in whole:
                    whole[name] = np.empty((*array.shape[:-1], count), array.dtype)
                whole[name][..., span] = array

    stream_blocks(partial(_apply_each, kernels), beta, receive, rows=rows, label=label)
    return gathered


def _apply_each(kernels: Sequence[Callable[[np.ndarray], Any]], block: np.ndarray, span: slice) -> list[Any]:
    return [kernel(block) for kernel in kernels]


def _sandwich_tests(spread: Spread, joint: Joint, skewness: Floats | None = None) -> Fit:
    """It takes over the arrays of ``spread``. Without ``skewness`` nothing is borrowed between the rows."""
    se, t, df, p = spread.variance, spread.ratio, spread.df, np.empty_like(spread.df)

    def finish(effect: int) -> None:
        ratio = spread.ratio[effect]
        if skewness is not None:
            ratio, df[effect] = moderated(ratio, df[effect], spread.residual_df, skewness[effect])
        se[effect] = np.sqrt(spread.variance[effect] * ratio)
        t[effect] = spread.estimate[effect] / se[effect]
        p[effect] = t_test_p(t[effect], df[effect])

    on_threads([partial(finish, effect) for effect in range(len(p))])
    tested, together = joint.tested, joint_p(p[joint.parts], p[joint.means])
    return Fit(spread.estimate[:tested], se[:tested], t[:tested], p[:tested], df[:tested], spread.n, together)


def _correlations(beta: xr.DataArray, rows: Positions, designs: list[Design]) -> list[float]:
    """Within each design's clusters. It is taken from the CpGs with the lowest ids, which lie together in a store."""
    pilots = {
        place: _Pilot.of(each, Layers.of(each.clusters))
        for place, each in enumerate(designs)
        if each.clusters is not None and each.survival is None
    }
    found = [0.0] * len(designs)
    if pilots:
        lowest = pc.bottom_k_unstable(arrow_ids(beta.indexes["cpg"]).take(rows), _PILOT_CPGS).to_numpy()
        blocks = map_blocks(partial(_apply_each, list(pilots.values())), beta, rows=np.sort(rows[lowest]))
        for (place, pilot), sums in zip(pilots.items(), np.sum(blocks, axis=0), strict=True):
            found[place] = common_correlation(sums, pilot.factored.basis, pilot.layers)
    return found


@dataclass(frozen=True)
class _Pilot:
    """A first, plain fit, whose residuals show how alike the samples of a cluster are."""

    factored: Factored
    layers: Layers

    @classmethod
    def of(cls, design: Design, layers: Layers) -> "_Pilot":
        return cls(factor(design.matrix[layers.order], 0, design.samples[layers.order]), layers)

    def __call__(self, block: np.ndarray) -> Floats:
        left, fitted = residuals(block, self.factored)
        return correlation_sums(left[~fitted.constant], self.layers)
