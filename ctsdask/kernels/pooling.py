"""Inverse-variance meta-analysis of many tests at once. docs/meta-analysis.md has the formulas."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from ctsdask.core.arrays import Floats, Mask
from ctsdask.core.choices import MODELS
from ctsdask.kernels.compiling import compiled_reordering
from ctsdask.kernels.heterogeneity import Prior, averaged
from ctsdask.kernels.tails import f_test_p, t_margin, t_test_p
from ctsdask.kernels.weighing import Tests

_REML, _DL, _FIXED = map(MODELS.index, ("reml", "dl", "fixed"))
_FIELDS = ("estimate", "se", "df", "tau2", "q", "i2", "welch", "k", "n")
_CHUNK_VALUES, _LEAST_CHUNK, _MOST_CHUNK = 60_000, 500, 4000  # so that a chunk of tests stays in cache
_GRID = 1.4  # between the values of τ² + the least variance at which REML looks for an optimum
_LARGEST_TAU2 = 1e100  # in units of the least variance


def averages_over_tau2(model: str, classic: bool, hartung_knapp: bool) -> bool:
    """Whether ``pool`` allows for every τ² that the data leave open, where the other tests take one."""
    return model != "fixed" and not classic and not hartung_knapp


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
    priors: Sequence[Prior | None] = (None,),
) -> dict[str, Floats]:
    """Pool each column of ``estimate`` and ``se`` (cohort × test) over the ``chosen`` cohorts that have it.

    ``df`` is infinite where it is not known. It and ``n`` may have fewer columns, each for as many neighbouring
    tests. ``priors`` has one for each family of tests, which take turns along the columns.
    Returns ``estimate, se, t, df, p, n, ci_low, ci_high, tau2, q, q_p, i2, k``, each by test.
    """
    cohorts = np.arange(len(estimate)) if chosen is None else np.flatnonzero(chosen)
    values = np.empty((len(_FIELDS), count := estimate.shape[1]))
    n, repeat = np.full(df.shape, np.nan) if n is None else n, count // max(df.shape[1], 1) or 1
    whole = math.lcm(repeat, len(priors))
    step = whole * -(-max(_LEAST_CHUNK, min(_MOST_CHUNK, _CHUNK_VALUES // max(len(cohorts), 1))) // whole)
    grid = Prior.side_by_side(priors, min(step, count)) if averages_over_tau2(model, classic, hartung_knapp) else None
    for start in range(0, count, step):
        own, shared = slice(start, start + step), slice(start // repeat, (start + step) // repeat)
        tests = Tests.of(estimate[:, own], se[:, own], df[:, shared], n[:, shared], cohorts)
        found = np.full((len(_FIELDS), len(tests.k)), np.nan)
        _pool(*tests[:4], MODELS.index(model), classic, hartung_knapp, np.empty((3, len(tests.y))), found)
        found[:2] *= tests.unit
        found[0] += tests.centre
        found[3] *= tests.unit**2
        found[7], found[8] = tests.k, tests.n
        if grid:
            np.copyto(found[:3], averaged(tests, grid), where=tests.k > 1)
        values[:, own] = found
    pooled = dict(zip(_FIELDS, values, strict=True))
    welch, k, q, freedom = pooled.pop("welch"), pooled["k"], pooled["q"], pooled["df"]
    t = pooled["t"] = pooled["estimate"] / pooled["se"]
    pooled["p"] = t_test_p(t, freedom)
    margin = t_margin(freedom) * pooled["se"]
    pooled["ci_low"], pooled["ci_high"] = pooled["estimate"] - margin, pooled["estimate"] + margin

    pooled["q_p"] = np.full(len(k), np.nan)
    known, estimated = (k > 1) & (welch == 0), (k > 1) & (welch > 0)
    pooled["q_p"][known] = chdtrc(k[known] - 1, q[known])
    k, q, share = k[estimated], q[estimated], welch[estimated] / (k[estimated] ** 2 - 1)
    pooled["q_p"][estimated] = f_test_p(q / (k - 1) / (1 + 2 * (k - 2) * share), k - 1, 1 / (3 * share))
    return pooled


@compiled_reordering
def _pool(
    y: Floats,
    v: Floats,
    inverse_df: Floats,
    k: Floats,
    model: int,
    classic: bool,
    knapp: bool,
    one: Floats,
    out: Floats,
) -> None:
    """Pool with one τ² for each test. ``one`` holds a test's ``y``, ``v`` and ``inverse_df`` as its rows."""
    cohorts = one.shape[1]
    for j in range(y.shape[1]):
        if k[j] == 0:
            continue
        for i in range(cohorts):
            one[0, i], one[1, i], one[2, i] = y[i, j], v[i, j], 0.0 if classic else inverse_df[i, j]
        total, mean, q, trace, score, _ = _weighed(one, 0.0)
        welch, inverse_total = 0.0, 1 / total
        for i in range(cohorts):
            rest = 1 - inverse_total / one[1, i]
            welch += rest * rest * one[2, i]
        tau2, i2, left = 0.0, 0.0, q
        if k[j] > 1:
            typical, beyond = (k[j] - 1) / (trace if trace > 1e-300 else 1e-300), q - k[j] + 1
            if model == _REML:
                tau2 = _reml(one, score, q < trace)
                i2 = tau2 / (tau2 + typical)
            elif beyond > 0:
                tau2, i2 = beyond / (k[j] - 1) * typical if model == _DL else 0.0, beyond / q
            if tau2 > 0:
                total, mean, left, _, _, _ = _weighed(one, tau2)
        excess, spread, inverse_total = 0.0, 0.0, 1 / total
        for i in range(cohorts):
            weight, own = 1 / (one[1, i] + tau2), one[2, i]
            share, estimated = weight * inverse_total, (one[1, i] * weight) * (one[1, i] * weight) * own
            # Chance gives some cohorts too much weight, which widens the estimate's spread and its tails.
            luck = (1 - share) * estimated * 4 / (1 - 4 * own if own < 0.2 else 0.2)
            excess += share * luck
            spread += share * share * estimated * (1 + 4 * luck)
        factor, df = 1 + excess, 1 / spread
        if 20 <= df < np.inf:  # It is an approximation, so it is rounded down to a whole number of three digits.
            step = 1.0
            while df >= 1000 * step:
                step *= 10
            df = np.floor(df / step + 1e-9) * step
        if knapp and k[j] > 1:
            factor = left / (k[j] - 1) if classic or left > factor * (k[j] - 1) else factor
            df = k[j] - 1 if k[j] - 1 < df else df
        out[0, j], out[1, j], out[2, j] = mean, math.sqrt(factor / total) if factor > 0 else np.nan, df
        out[3, j], out[4, j], out[5, j], out[6, j] = tau2, q, i2, welch


@compiled_reordering
def _weighed(one: Floats, tau2: float) -> tuple[float, float, float, float, float, float]:
    """Σw, the mean, Q, Σw − Σw² / Σw, and twice the first and second derivatives of the restricted log-likelihood.

    As ``y`` is about the best cohort's estimate, one pass loses hardly a digit.
    """
    w1 = w1y = w1yy = w2 = w2y = w2yy = w3 = w3y = w3yy = 0.0
    for i in range(one.shape[1]):
        weight = 1 / (one[1, i] + tau2)
        wy, ww = weight * one[0, i], weight * weight
        w1, w1y, w1yy = w1 + weight, w1y + wy, w1yy + wy * one[0, i]
        w2, w2y, w2yy = w2 + ww, w2y + weight * wy, w2yy + wy * wy
        w3, w3y, w3yy = w3 + ww * weight, w3y + ww * wy, w3yy + weight * wy * wy
    inverse = 1 / w1
    mean, share = w1y * inverse, w2 * inverse
    q, w2r = w1yy - mean * w1y, w2y - mean * w2
    w2rr, w3rr = w2yy - mean * (w2y + w2r), w3yy - mean * (2 * w3y - mean * w3)
    slope = w2 - 2 * w3 * inverse + share * share - 2 * (w3rr - w2r * w2r * inverse)
    return w1, mean, q if q > 0 else 0.0, w1 - share, w2rr - (w1 - share), slope


@compiled_reordering
def _reml(one: Floats, at_low: float, falling: bool) -> float:
    """The best of the likelihood's optima, of which there can be several. ``at_low`` is the score at τ² = 0."""
    best, found, low = 0.0, at_low <= 0, 0.0
    # The score is scanned on a grid, for as long as it can still be positive.
    while not falling and low < _LARGEST_TAU2:
        high = (low + 1) * _GRID - 1
        _, _, q, trace, at_high, _ = _weighed(one, high)
        # (τ² + 1) times the score is at most q − (τ² + 1) · trace, which never rises with τ².
        falling = q < (high + 1) * trace
        if at_low > 0 >= at_high:
            # Newton's method, which halves the bracket where a step would leave it.
            below, above, root = low, high, low + (high - low) * at_low / (at_low - at_high)
            for _step in range(100):
                _, _, _, _, score, slope = _weighed(one, root)
                below, above = (root, above) if score > 0 else (below, root)
                last, root = root, root - score / slope
                if not (slope < 0 and below <= root <= above):
                    root = (below + above) / 2
                elif abs(root - last) <= 1e-6 * (1 + root):  # What is left is its square.
                    break
            gain = 1.0
            if found:  # by the fall in the restricted deviance
                before, after = _weighed(one, best), _weighed(one, root)
                gain = before[2] - after[2] + math.log(before[0] / after[0])
                for i in range(one.shape[1]):
                    gain += math.log((one[1, i] + best) / (one[1, i] + root))
            best, found = root if gain > 0 else best, True
        low, at_low = high, at_high
    return best
