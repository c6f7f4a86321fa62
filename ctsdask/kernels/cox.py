"""Cox's model, with Efron's ties, for many CpGs on one set of covariates; each on the samples that it has."""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions

_TILE_VALUES = 2**16
_CONSTANT = 1e-12  # an sd under this share of the mean is rounding
_LEAST_EVENTS = 3


@dataclass(frozen=True)
class NullModel:
    """The fit of the covariates alone, from which each CpG's starts. Its samples are in the order of ``cox_rows``."""

    samples: Positions
    """The columns of a block that those are."""
    ranks: Positions
    events: Mask
    offset: Floats
    """Each sample's log relative hazard."""
    covariates: Floats
    """column × sample, in a basis in which their information is I."""
    residuals: Floats
    """The martingale residuals, in the order in which the samples were given."""


@dataclass(frozen=True)
class Hazards:
    """By row. The first two are NaN in one that is constant, has too few events, or has no finite estimate."""

    estimate: Floats
    """The log hazard ratio per unit."""
    se: Floats
    n: Floats
    events: Floats
    sd: Floats


def fit_null(covariates: Floats, ranks: Positions, events: Mask, samples: Positions) -> NullModel:
    """``covariates`` is sample × column, of full rank once centred. ``ranks`` are those of the times."""
    from ctsdask.kernels.cox_rows import WEAK, fit_covariates  # here, so that other tests never wait for Numba

    order = np.lexsort((events, -ranks))
    basis = np.linalg.qr(covariates[order] - covariates.mean(axis=0))[0].T * np.sqrt(len(order))
    coefficients, information, residuals = fit_covariates(ranks[order], events[order], basis)
    # A batch without events has a coefficient of −∞. The offset takes its samples out, and its direction is dropped.
    sizes, directions = np.linalg.eigh(information)
    whitened = (directions[:, sizes > WEAK] / np.sqrt(sizes[sizes > WEAK])).T @ basis
    offset = coefficients @ basis
    return NullModel(samples[order], ranks[order], events[order], offset, whitened, residuals[np.argsort(order)])


def fit_hazards(block: np.ndarray, null: NullModel) -> Hazards:
    """Each row of ``block`` (cpg × sample), as a term beside the covariates."""
    from ctsdask.kernels.cox_rows import fit_rows

    result, step = Hazards(*np.empty((5, len(block)))), max(1, _TILE_VALUES // len(null.samples))
    for start in range(0, len(block), step):
        span = slice(start, start + step)
        tile = block[span].take(null.samples, axis=1).astype(float)
        missing = ~np.isfinite(tile)
        tile[missing] = 0
        n, events = tile.shape[1] - missing.sum(axis=1), (~missing[:, null.events]).sum(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = tile.sum(axis=1) / n
            tile -= mean[:, None]
            tile[missing] = 0
            sd = np.sqrt(np.vecdot(tile, tile) / (n - 1))
        usable = (sd > _CONSTANT * np.abs(mean)) & (events >= max(_LEAST_EVENTS, len(null.covariates) + 2))
        tile[missing] = np.nan
        found = np.full((2, len(tile)), np.nan)
        found[:, usable] = fit_rows(
            tile[usable] / sd[usable, None], null.ranks, null.events, null.offset, null.covariates
        )
        result.estimate[span], result.se[span] = found[0] / sd, found[1] ** -0.5 / sd
        result.n[span], result.events[span], result.sd[span] = n, events, sd
    return result
