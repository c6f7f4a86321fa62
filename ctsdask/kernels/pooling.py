"""Inverse-variance meta-analysis of many tests at once. docs/meta-analysis.md has the formulas."""

import numpy as np
from numba import njit
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtrit

from ctsdask.kernels.tails import t_test_p
from ctsdask.model.arrays import Floats, Mask, Positions

MODELS = ("reml", "dl", "fixed")
_REML, _DL, _FIXED = range(3)
_FIELDS = ("estimate", "se", "df", "tau2", "q", "i2", "k", "welch", "n")
_GRID = 1.4  # between the values of τ² + the least variance at which REML looks for an optimum
_BINS = 2048
_NULL_MEDIAN = ndtri(0.75) ** 2

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_compiled = njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


def pool(
    estimate: Floats,
    se: Floats,
    df: Floats,
    n: Floats | None = None,
    chosen: Mask | None = None,
    *,
    model: str = "reml",
    classic: bool = False,
    hartung_knapp: bool = False,
) -> dict[str, Floats]:
    """Pool each column of ``estimate`` and ``se`` (cohort × test) over the ``chosen`` cohorts that have it.

    ``df`` is infinite where it is not known. It and ``n`` may have fewer columns, each for as many neighbouring
    tests. Returns ``estimate, se, t, df, p, n, ci_low, ci_high, tau2, q, q_p, i2, k``, each by test.
    """
    cohorts = np.arange(len(estimate)) if chosen is None else np.flatnonzero(chosen)
    values = np.full((len(_FIELDS), estimate.shape[1]), np.nan)
    n = np.full(df.shape, np.nan) if n is None else n
    _pool(estimate, se, df, n, cohorts, MODELS.index(model), classic, hartung_knapp, values)
    pooled = dict(zip(_FIELDS, values, strict=True))
    welch, k, q, freedom = pooled.pop("welch"), pooled["k"], pooled["q"], pooled["df"]
    t = pooled["t"] = pooled["estimate"] / pooled["se"]
    normal = np.isinf(freedom)
    pooled["p"] = t_test_p(t, np.where(normal, np.nan, freedom))
    pooled["p"][normal] = 2 * ndtr(-np.abs(t[normal]))
    distinct, which = np.unique(freedom, return_inverse=True)
    margin = np.where(np.isinf(distinct), ndtri(0.975), stdtrit(distinct, 0.975))[which] * pooled["se"]
    pooled["ci_low"], pooled["ci_high"] = pooled["estimate"] - margin, pooled["estimate"] + margin

    pooled["q_p"] = np.full(len(k), np.nan)
    known, estimated = (k > 1) & (welch == 0), (k > 1) & (welch > 0)
    pooled["q_p"][known] = chdtrc(k[known] - 1, q[known])
    k, q, share = k[estimated], q[estimated], welch[estimated] / (k[estimated] ** 2 - 1)
    pooled["q_p"][estimated] = fdtrc(k - 1, 1 / (3 * share), q / (k - 1) / (1 + 2 * (k - 2) * share))
    return pooled


@_compiled
def _pool(
    estimate: Floats,
    se: Floats,
    df: Floats,
    n: Floats,
    cohorts: Positions,
    model: int,
    classic: bool,
    knapp: bool,
    out: Floats,
) -> None:
    y, v, w = np.empty(len(cohorts)), np.empty(len(cohorts)), np.empty(len(cohorts))
    freedom = np.empty(len(cohorts))
    repeat = estimate.shape[1] // max(df.shape[1], 1)
    for test in range(estimate.shape[1]):
        k, samples, unit, centre, column = 0, 0.0, np.inf, 0.0, test // repeat
        for cohort in cohorts:
            value, error = estimate[cohort, test], se[cohort, test]
            if abs(value) < np.inf and 0 < error < np.inf:
                y[k], v[k], freedom[k] = value, error, np.inf if classic else df[cohort, column]
                k, samples = k + 1, samples + n[cohort, column]
                if error < unit:
                    unit, centre = error, value
        out[6, test], out[8, test] = k, samples
        if k == 0:
            continue
        # In units of the least error, about its estimate: no tolerance then depends on the effect's scale.
        for i in range(k):
            y[i], v[i] = (y[i] - centre) / unit, (v[i] / unit) ** 2
        total, mean, q = _weigh(y, v, w, k, 0.0)
        squares, welch = 0.0, 0.0
        for i in range(k):
            squares += w[i] * w[i]
            welch += (1 - w[i] / total) ** 2 / freedom[i]
        tau2, i2, left = 0.0, max(q - (k - 1), 0.0) / max(q, 1e-300), q
        if k > 1 and model != _FIXED:
            typical = (k - 1) / max(total - squares / total, 1e-300)
            tau2 = max(q / (k - 1) - 1, 0.0) * typical if model == _DL else _reml(y, v, w, k)
            i2 = tau2 / (tau2 + typical) if model == _REML else i2
            total, mean, left = _weigh(y, v, w, k, tau2)

        excess, spread = 0.0, 0.0
        for i in range(k):
            share, estimated = w[i] / total, (v[i] * w[i]) ** 2
            # Chance gives some cohorts too much weight, which widens the estimate's spread and its tails.
            luck = (1 - share) * estimated * 4 / max(freedom[i] - 4, freedom[i] / 5)
            excess += share * luck
            spread += share * share * estimated / freedom[i] * (1 + 4 * luck)
        factor, pooled_df = 1 + excess, _rounded_down(1 / spread)
        if knapp and k > 1:
            factor, pooled_df = left / (k - 1) if classic else max(left / (k - 1), factor), min(k - 1, pooled_df)
        out[0, test] = centre + mean * unit
        out[1, test] = np.sqrt(factor / total) * unit if factor > 0 else np.nan
        out[2, test], out[3, test], out[4, test], out[5, test] = pooled_df, tau2 * unit * unit, q, i2
        out[7, test] = welch


@_compiled
def _rounded_down(df: float) -> float:
    """To a whole number of three digits at most, for which tail areas are quick."""
    if df == np.inf or df < 20:
        return df
    step = 1.0
    while df >= 1000 * step:
        step *= 10
    return np.floor(df / step + 1e-9) * step


@_compiled
def _weigh(y: Floats, v: Floats, w: Floats, k: int, tau2: float) -> tuple[float, float, float]:
    """Fills in the weights; returns their sum, the weighted mean and the weighted sum of squares about it."""
    total, first, squares = 0.0, 0.0, 0.0
    for i in range(k):
        w[i] = 1 / (v[i] + tau2)
        total += w[i]
        first += w[i] * y[i]
    mean = first / total
    for i in range(k):
        squares += w[i] * (y[i] - mean) ** 2
    return total, mean, squares


@_compiled
def _score(y: Floats, v: Floats, w: Floats, k: int, tau2: float) -> tuple[float, float]:
    """Twice the first and second derivatives of the restricted log-likelihood."""
    total, mean, _ = _weigh(y, v, w, k, tau2)
    w2, w3, w2r, w2r2, w3r2 = 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(k):
        square, r = w[i] * w[i], y[i] - mean
        w2 += square
        w3 += square * w[i]
        w2r += square * r
        w2r2 += square * r * r
        w3r2 += square * r * r * w[i]
    trace = w2 - 2 * w3 / total + (w2 / total) ** 2
    return w2r2 - (total - w2 / total), trace - 2 * (w3r2 - w2r * w2r / total)


@_compiled
def _deviance(y: Floats, v: Floats, w: Floats, k: int, tau2: float) -> float:
    total, _, squares = _weigh(y, v, w, k, tau2)
    return squares + np.log(total) - np.log(w[:k]).sum()


@_compiled
def _reml(y: Floats, v: Floats, w: Floats, k: int) -> float:
    """The best of the likelihood's optima, of which there can be several. The least of ``v`` is 1."""
    mean, largest, spread = 0.0, 0.0, 0.0
    for i in range(k):
        mean += y[i] / k
        largest = max(largest, v[i])
    for i in range(k):
        spread += (y[i] - mean) ** 2 / (k - 1)
    # The score is at most (k − 1)·(spread / (τ² + 1)² − 1 / (τ² + largest)), which is negative from here on.
    limit = min((spread + np.sqrt(spread * (spread + 4 * (largest - 1)))) / 2 - 1, 1e150)
    low, at_low = 0.0, _score(y, v, w, k, 0.0)[0]
    best = 0.0 if at_low <= 0 else -1.0
    while low <= limit:
        high = (low + 1) * _GRID - 1
        at_high = _score(y, v, w, k, high)[0]
        if at_low > 0 >= at_high:
            found = _root(y, v, w, k, low, high, low + (high - low) * at_low / (at_low - at_high))
            if best < 0 or _deviance(y, v, w, k, found) < _deviance(y, v, w, k, best):
                best = found
        low, at_low = high, at_high
    return max(best, 0.0)


@_compiled
def _root(y: Floats, v: Floats, w: Floats, k: int, low: float, high: float, tau2: float) -> float:
    """Newton's method, which halves the bracket where a step would leave it."""
    for _ in range(100):
        score, slope = _score(y, v, w, k, tau2)
        low, high = (tau2, high) if score > 0 else (low, tau2)
        step = tau2 - score / slope
        if not (slope < 0 and low <= step <= high):
            step = (low + high) / 2
        elif abs(step - tau2) <= 1e-6 * (1 + tau2):  # the error left is about the square of that
            return step
        tau2 = step
    return tau2


@_compiled
def z_histogram(estimate: Floats, se: Floats, df: Floats, families: int) -> np.ndarray:
    """Counts of z² / (1 + z²), as cohort × family × bin; the families take turns along the tests.

    Those of all blocks add up, so a median needs no more memory than this.
    """
    counts = np.zeros((len(estimate), families, _BINS + 1), np.int32)
    rows = estimate.shape[1] // families
    bins = np.empty(estimate.shape[1], np.int32)
    for cohort in range(len(estimate)):
        inverse = np.repeat(1 / df[cohort], estimate.shape[1] // df.shape[1])
        for test in range(len(bins)):
            # Abramowitz and Stegun's 26.7.8 turns t into z, to three digits around the median.
            square = (estimate[cohort, test] / se[cohort, test]) ** 2
            top = square * (1 - inverse[test] / 4) ** 2
            share = top / (top + 1 + square * inverse[test] / 2)
            bins[test] = np.int32(share * _BINS if 0 <= share < 1 else _BINS)
        for row in range(rows):
            for family in range(families):
                counts[cohort, family, bins[row * families + family]] += 1
    return counts[:, :, :_BINS]


def inflation(counts: np.ndarray) -> Floats:
    """Genomic control's λ, the median z² over its null value, from histograms along the last axis."""
    running = np.cumsum(counts, axis=-1)
    tests = running[..., -1:]
    middles = [((running < rank).sum(axis=-1) + 0.5) / _BINS for rank in ((tests + 1) // 2, tests // 2 + 1)]
    return np.where(tests[..., 0] > 0, sum(share / (1 - share) for share in middles) / 2 / _NULL_MEDIAN, np.nan)
