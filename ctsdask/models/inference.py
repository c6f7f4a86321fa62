"""The tests of a design's effects, classic or calibrated: of a few outcomes in memory, and of every CpG."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import arrow_ids
from ctsdask.engine.blocks import map_blocks, stream_blocks
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.clusters import Layers, common_correlation, correlation_sums
from ctsdask.kernels.least_squares import Design, Fit, factor, fit_block, residuals
from ctsdask.kernels.moderation import LEAST_TESTS, joint_p, moderated
from ctsdask.kernels.sandwich import Spread, exact_spread, prepare, spread_block
from ctsdask.kernels.tails import t_test_p
from ctsdask.models.design import Columns

_PILOT_CPGS = 1000

Arrays = dict[str, np.ndarray]


def fit_outcomes(values: Floats, columns: Columns, classic: bool = False) -> Fit:
    """Each row of ``values`` (outcome × the sheet's samples) on its own: by HC2 or CR2, unless ``classic``."""
    if classic:
        return fit_block(values, factor(columns.matrix, columns.tested, columns.samples))
    spread = _exact(columns, values)
    return _as_fit(spread, None, columns.tested)


def fit_cpgs(
    beta: xr.DataArray,
    rows: Positions | None,
    groups: list[Columns],
    classic: bool,
    label: str,
    beside: list[Callable[[np.ndarray], Arrays]],
) -> tuple[list[Fit], list[Arrays]]:
    """One scan for all the groups of samples. It also gathers what each of the kernels ``beside`` gives by CpG."""
    tests, width = len(beta) if rows is None else len(rows), beta.shape[1]
    skewness: list[Floats | None] = [None] * len(groups)
    kernels: list[Callable[[np.ndarray], Any]]
    if classic:
        kernels = [partial(fit_block, design=columns.factored(width)) for columns in groups]
    elif tests < LEAST_TESTS:
        kernels = [partial(_exact, columns) for columns in groups]
    else:
        designs = [
            prepare(columns.matrix, columns.effects, columns.clusters, correlation, columns.places(width))
            for columns, correlation in zip(groups, _correlations(beta, rows, groups), strict=True)
        ]
        kernels, skewness = (
            [partial(spread_block, design=each) for each in designs],
            [each.skewness for each in designs],
        )
    gathered: list[Arrays] = [{} for _ in kernels + beside]

    def receive(span: slice, results: list[Any]) -> None:
        for whole, result in zip(gathered, results, strict=True):
            for name, array in (result if isinstance(result, dict) else vars(result)).items():
                if name not in whole:
                    whole[name] = np.empty((*array.shape[:-1], tests), array.dtype)
                whole[name][..., span] = array

    stream_blocks(partial(_apply_each, kernels + beside), beta, receive, rows=rows, label=label)
    fits = [
        Fit(**arrays) if classic else _as_fit(Spread(**arrays), own, columns.tested)
        for arrays, own, columns in zip(gathered, skewness, groups, strict=False)
    ]
    return fits, gathered[len(groups) :]


def _apply_each(kernels: Iterable[Callable[[np.ndarray], Any]], block: np.ndarray, span: slice) -> list[Any]:
    return [kernel(block) for kernel in kernels]


def _exact(columns: Columns, values: np.ndarray) -> Spread:
    return exact_spread(values[:, columns.samples], columns.matrix, columns.effects, columns.clusters)


def _as_fit(spread: Spread, skewness: Floats | None, tested: int) -> Fit:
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
    joint = p[0] if tested == 1 else joint_p(p[:tested], p[tested])
    return Fit(spread.estimate[:tested], se[:tested], t[:tested], p[:tested], df[:tested], spread.n, joint)


def _correlations(beta: xr.DataArray, rows: Positions | None, groups: list[Columns]) -> list[float]:
    """Within each group's clusters. It is taken from the CpGs with the lowest ids, which lie together in a store."""
    clustered = {place: Layers.of(each.clusters) for place, each in enumerate(groups) if each.clusters is not None}
    if not clustered:
        return [0.0] * len(groups)
    rows = np.arange(len(beta)) if rows is None else rows
    lowest = pc.bottom_k_unstable(arrow_ids(beta.indexes["cpg"]).take(rows), _PILOT_CPGS).to_numpy()
    designs = {
        place: factor(groups[place].matrix[layers.order], 0, groups[place].samples[layers.order])
        for place, layers in clustered.items()
    }
    kernels = [partial(_pilot, designs[place], layers) for place, layers in clustered.items()]
    sums = np.sum(map_blocks(partial(_apply_each, kernels), beta, rows=np.sort(rows[lowest])), axis=0)
    found = {
        place: common_correlation(own, designs[place].basis, layers)
        for (place, layers), own in zip(clustered.items(), sums, strict=True)
    }
    return [found.get(place, 0.0) for place in range(len(groups))]


def _pilot(design: Design, layers: Layers, block: np.ndarray) -> Floats:
    left, fitted = residuals(block, design)
    return correlation_sums(left[~fitted.constant], layers)
