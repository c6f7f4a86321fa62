"""Least squares with sandwich variances, for many CpGs on one design. docs/calibration.md has the formulas.

An effect is a weighted sum of the samples. Its classic variance takes them all to be equally noisy. The sandwich adds
up what each cluster's own residuals contribute, stretched by Bell and McCaffrey's CR2 for what the fit has taken from
them; for clusters of one that is HC2. All but the residuals depends on the design alone, and is prepared once.
"""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.clusters import Layers
from ctsdask.kernels.least_squares import enough_df

_TILE_VALUES = 2**17
_SINGULAR = 1e-9
_NO_NOISE = 1e-20  # a residual sum of squares under this share of the fit's is rounding
_LEAST_SEEN = 0.5  # of an effect's variance, the share that must come from clusters with residuals
_LEAST_DF = 0.9  # under this, missing values have left an effect to one cluster


@dataclass(frozen=True)
class Sandwich:
    """A design, with its samples in the order of ``layers``."""

    samples: Positions | None
    """The columns of a block that those samples are; None for all of them, as they come."""
    layers: Layers
    correlation: float
    """Within clusters, as the fit assumes it."""
    basis: Floats
    """sample × column. It spans the design, and is orthonormal once whitened."""
    weighing: Floats
    """sample × column: what takes a row to its coordinates in that basis."""
    contrasts: Floats
    """effect × column: what takes coordinates to the effects."""
    pulls: Floats
    """effect × sample: each residual's weight in its cluster's score."""
    odds: Floats
    """effect × cluster: what the fit's other terms take from a cluster's score, over what they leave."""
    seen: Floats
    """By effect: the share of its variance that leaves a trace in the residuals. NaN where it cannot be tested."""
    df: Floats
    """By effect: Bell and McCaffrey's degrees of freedom."""
    concentration: Floats
    """By effect: the sum of the clusters' squared shares in it, which is about 1 / (df + 1)."""
    skewness: Floats
    """By effect: how much of the noise's skewness it inherits. 0 in a balanced design."""


@dataclass(frozen=True)
class Spread:
    """``n`` and ``residual_df`` are by row; the others are effect × row, and NaN where there is no test."""

    estimate: Floats
    variance: Floats
    """The classic one."""
    ratio: Floats
    """Of the sandwich variance to that."""
    df: Floats
    """Of the sandwich variance."""
    residual_df: Floats
    n: Floats


def prepare(
    matrix: Floats,
    effects: Floats,
    clusters: Positions | None = None,
    correlation: float = 0.0,
    samples: Positions | None = None,
) -> Sandwich:
    """``matrix`` is sample × column, of any rank. ``effects`` combine its last columns' coefficients."""
    layers = Layers.of(np.arange(len(matrix)) if clusters is None else clusters)
    if not layers.independent:
        matrix, samples = matrix[layers.order], layers.order if samples is None else samples[layers.order]
    norms = np.linalg.norm(matrix, axis=0)
    norms[norms == 0] = 1
    wanted = np.pad(effects, ((0, 0), (matrix.shape[1] - effects.shape[1], 0))) / norms
    white, singular, directions = np.linalg.svd(layers.whitened(matrix / norms, correlation), full_matrices=False)
    rank = int((singular > _SINGULAR).sum())
    white, singular, directions = np.ascontiguousarray(white[:, :rank]), singular[:rank], directions[:rank]
    contrasts = wanted @ directions.T
    estimable = np.vecdot(contrasts, contrasts) > (1 - _SINGULAR) * np.vecdot(wanted, wanted)
    contrasts = np.where(estimable[:, None], contrasts / singular, 1.0)

    weights = white @ (contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)).T  # sample × effect, of length 1
    pulls = _stretched(weights, white, layers)
    seen, df = np.array([_bell_mccaffrey(each, white, layers) for each in pulls.T]).T
    seen[~(estimable & (seen >= _LEAST_SEEN))] = np.nan
    shares = layers.sums(weights**2)
    taken = np.column_stack([(layers.sums(white * each[:, None]) ** 2).sum(axis=1) for each in weights.T])
    stretch = np.divide(
        shares, shares - taken, out=np.ones_like(taken), where=shares - taken > _SINGULAR * shares + 1e-30
    )
    common = layers.sums(weights) / np.sqrt(layers.sizes)[:, None]
    return Sandwich(
        samples,
        layers,
        correlation,
        basis=matrix / norms @ (directions.T / singular) if correlation else white,
        weighing=layers.whitened(white, correlation) if correlation else white,
        contrasts=contrasts,
        pulls=np.ascontiguousarray(layers.whitened(pulls, correlation).T),
        odds=np.maximum(stretch * (1 - shares) - 1, 0).T.copy(),
        seen=seen,
        df=df,
        concentration=(shares**2).sum(axis=0),
        skewness=np.maximum(np.abs((weights**3).sum(axis=0)), np.abs((common**3).sum(axis=0))),
    )


def _stretched(weights: Floats, basis: Floats, layers: Layers) -> Floats:
    """In each cluster, (I − H)^−½ times the weights. A direction that the fit takes wholly counts for nothing."""
    pulls = weights.copy()
    for members in layers.members():
        directions, singular, _ = np.linalg.svd(basis[members], full_matrices=False)
        left = 1 - singular**2
        stretch = np.where(left > _SINGULAR, np.maximum(left, _SINGULAR) ** -0.5, 0) - 1
        pulls[members] += directions @ (stretch[..., None] * (directions.mT @ weights[members]))
    return pulls


def _bell_mccaffrey(pulls: Floats, basis: Floats, layers: Layers) -> tuple[float, float]:
    """The sandwich's expectation under equal normal noise of variance 1, and its Satterthwaite degrees of freedom."""
    own, through_fit = layers.sums(pulls**2), layers.sums(basis * pulls[:, None])
    taken = np.vecdot(through_fit, through_fit)
    mean, squares = (own - taken).sum(), (own * (own - 2 * taken)).sum() + ((through_fit.T @ through_fit) ** 2).sum()
    return mean, mean**2 / squares if squares > 0 else np.nan


def spread_block(beta: np.ndarray, design: Sandwich) -> Spread:
    """The effects of each row of ``beta`` (cpg × sample), on the samples that it has, and both their variances.

    In a row with missing values the effects and the classic variance are exact, and the sandwich is near to it.
    """
    (samples, columns), rows, effects = design.basis.shape, len(beta), len(design.contrasts)
    coordinates, n, rank = np.empty((rows, columns)), np.full(rows, float(samples)), np.full(rows, float(columns))
    # Per unit of noise, each effect's variance; and then the sandwich over that, beside the residual sum of squares.
    unit, sums = np.tile(np.vecdot(design.contrasts, design.contrasts), (rows, 1)), np.empty((rows, effects + 1))
    df, squared_pulls = np.tile(design.df, (rows, 1)), design.pulls.T**2
    plain = design.layers.independent  # until the first missing value; this way never waits for Numba to load
    buffers = np.empty((2, max(32, _TILE_VALUES // samples), samples))
    for start in range(0, rows, buffers.shape[1]):
        span = slice(start, start + buffers.shape[1])
        values = beta[span] if design.samples is None else beta[span].take(design.samples, axis=1)
        tile, spare = buffers[:, : len(values)]
        if plain:
            tile[:] = values
            with np.errstate(invalid="ignore"):
                plain = bool(np.isfinite(np.matmul(tile, design.weighing, out=coordinates[span]).sum()))
        if plain:
            tile -= np.matmul(coordinates[span], design.basis.T, out=spare)
            np.vecdot(tile, tile, out=sums[span, -1])
            sums[span, :-1] = np.square(tile, out=tile) @ squared_pulls
        else:
            from ctsdask.kernels.sandwich_rows import fit_tile

            fit_tile(values, design, tile, spare, *(each[span] for each in (coordinates, n, rank, unit, sums, df)))

    rss, residual_df = sums[:, -1], n - rank
    residual_df[~enough_df(residual_df, samples - columns)] = np.nan
    residual_df[rss <= _NO_NOISE * np.vecdot(coordinates, coordinates)] = np.nan
    noise, df = rss / residual_df, np.ascontiguousarray(df.T)
    with np.errstate(invalid="ignore"):
        ratio = np.divide(sums[:, :-1].T, design.seen[:, None] * noise, order="C")
    estimate, variance = design.contrasts @ coordinates.T, np.multiply(unit.T, noise, order="C")
    untested = ~(np.isfinite(ratio + variance) & (df >= _LEAST_DF))
    for each in (estimate, variance, ratio, df):
        each[untested] = np.nan
    return Spread(estimate, variance, ratio, df, residual_df, n)


def exact_spread(values: np.ndarray, matrix: Floats, effects: Floats, clusters: Positions | None = None) -> Spread:
    """As ``spread_block`` for a few rows, with a design of its own for each pattern of missing values."""
    known, (samples, columns) = np.isfinite(values), matrix.shape
    result = Spread(*np.full((4, len(effects), len(values)), np.nan), *np.full((2, len(values)), np.nan))
    patterns, pattern = np.unique(known, axis=0, return_inverse=True)
    for number in np.flatnonzero(patterns.sum(axis=1) > 1):
        rows, kept = np.flatnonzero(pattern == number), patterns[number]
        design = prepare(matrix[kept], effects, None if clusters is None else clusters[kept])
        if enough_df(kept.sum() - design.basis.shape[1], samples - columns):
            for name, array in vars(spread_block(values[rows][:, kept], design)).items():
                getattr(result, name)[..., rows] = array
    result.n[:] = known.sum(axis=1)
    return result
