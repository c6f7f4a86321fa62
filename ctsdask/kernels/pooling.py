"""Inverse-variance meta-analysis of many tests at once. docs/meta-analysis.md has the formulas."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.choices import MODELS
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.heterogeneity import Prior, averaged
from ctsdask.kernels.tails import f_test_p, t_margin, t_test_p
from ctsdask.kernels.weighing import NO_WEIGHT, TILE, shared_columns, standardised, weigh

_REML, _DL, _FIXED = map(MODELS.index, ("reml", "dl", "fixed"))
_FIELDS = ("estimate", "se", "df", "tau2", "q", "i2", "k", "welch", "n")
_GRID = 1.4  # between the values of τ² + the least variance at which REML looks for an optimum
_LARGEST_TAU2 = 1e100  # in units of the least variance

_compiled = compiled(error_model="numpy", fastmath={"contract"})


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
    values = np.full((len(_FIELDS), estimate.shape[1]), np.nan)
    n = np.full(df.shape, np.nan) if n is None else n
    _pool(estimate, se, df, n, cohorts, MODELS.index(model), classic, hartung_knapp, values)
    pooled = dict(zip(_FIELDS, values, strict=True))
    welch, k, q, freedom = pooled.pop("welch"), pooled["k"], pooled["q"], pooled["df"]
    if averages_over_tau2(model, classic, hartung_knapp):
        for name, array in zip(("estimate", "se", "df"), averaged(estimate, se, df, cohorts, priors), strict=True):
            np.copyto(pooled[name], array, where=k > 1)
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
    tests = estimate.shape[1]
    for start in range(0, tests, TILE):
        size = min(TILE, tests - start)
        y, v, inverse_df, k, centre, unit = standardised(estimate, se, df, cohorts, start, size)
        if classic:
            inverse_df[:] = 0.0
        samples, columns = np.zeros(size), shared_columns(estimate, n, start, size)
        for i, cohort in enumerate(cohorts):
            for j in range(size):
                samples[j] += n[cohort, columns[j]] if v[i, j] < NO_WEIGHT else 0.0
        tile = out[:, start : start + size]
        _pool_tile(y, v, inverse_df, k, model, classic, knapp, tile)
        for j in range(size):
            tile[0, j], tile[1, j], tile[3, j] = (
                centre[j] + tile[0, j] * unit[j],
                tile[1, j] * unit[j],
                tile[3, j] * unit[j] ** 2,
            )
            tile[6, j], tile[8, j] = k[j], samples[j]


@_compiled
def _pool_tile(
    y: Floats, v: Floats, inverse_df: Floats, k: Floats, model: int, classic: bool, knapp: bool, out: Floats
) -> None:
    size = len(k)
    tau2, i2, welch, excess, spread = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    w, total, mean, q = weigh(y, v, tau2)
    squares, left = np.zeros(size), q
    for i in range(len(y)):
        for j in range(size):
            squares[j] += w[i, j] * w[i, j]
            welch[j] += (1 - w[i, j] / total[j]) ** 2 * inverse_df[i, j]
    if model == _REML:
        tau2 = _reml(y, v, k > 1)
    for j in range(size):
        if k[j] > 1:
            typical, beyond = (k[j] - 1) / max(total[j] - squares[j] / total[j], 1e-300), max(q[j] - k[j] + 1, 0.0)
            tau2[j] = beyond / (k[j] - 1) * typical if model == _DL else tau2[j]
            i2[j] = tau2[j] / (tau2[j] + typical) if model == _REML else beyond / max(q[j], 1e-300)
    if model != _FIXED:
        w, total, mean, left = weigh(y, v, tau2)
    for i in range(len(y)):
        for j in range(size):
            share, estimated = w[i, j] / total[j], (v[i, j] * w[i, j]) ** 2 * inverse_df[i, j]
            # Chance gives some cohorts too much weight, which widens the estimate's spread and its tails.
            luck = (1 - share) * estimated * 4 / (1 - 4 * inverse_df[i, j] if inverse_df[i, j] < 0.2 else 0.2)
            excess[j] += share * luck
            spread[j] += share * share * estimated * (1 + 4 * luck)
    for j in range(size):
        if k[j] > 0:
            factor, df = 1 + excess[j], _rounded_down(1 / spread[j])
            if knapp and k[j] > 1:
                factor, df = max(left[j] / (k[j] - 1), 0.0 if classic else factor), min(k[j] - 1, df)
            out[0, j], out[1, j], out[2, j] = mean[j], np.sqrt(factor / total[j]) if factor > 0 else np.nan, df
            out[3, j], out[4, j], out[5, j], out[7, j] = tau2[j], q[j], i2[j], welch[j]


@_compiled
def _rounded_down(df: float) -> float:
    """To a whole number of three digits at most, since it is an approximation."""
    if df == np.inf or df < 20:
        return df
    step = 1.0
    while df >= 1000 * step:
        step *= 10
    return np.floor(df / step + 1e-9) * step


@_compiled
def _score(y: Floats, v: Floats, tau2: Floats) -> tuple[Floats, Floats, Mask]:
    """Twice the first and second derivatives of the restricted log-likelihood, and whether it only falls from here."""
    w, total, mean, q = weigh(y, v, tau2)
    size = len(tau2)
    w2, w3, w2r, w2r2, w3r2 = np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(len(y)):
        for j in range(size):
            weight = w[i, j]
            w2[j] += weight * weight
            w3[j] += weight * weight * weight
        for j in range(size):
            weight = w[i, j]
            wr = weight * (y[i, j] - mean[j])
            w2r[j] += weight * wr
            w2r2[j] += wr * wr
            w3r2[j] += weight * wr * wr
    score, slope, falling = np.empty(size), np.empty(size), np.empty(size, np.bool_)
    for j in range(size):
        trace = total[j] - w2[j] / total[j]
        score[j] = w2r2[j] - trace
        slope[j] = w2[j] - 2 * w3[j] / total[j] + (w2[j] / total[j]) ** 2 - 2 * (w3r2[j] - w2r[j] ** 2 / total[j])
        # (τ² + 1) times the score is at most q − (τ² + 1) · trace, which never rises with τ².
        falling[j] = q[j] < (tau2[j] + 1) * trace
    return score, slope, falling


@_compiled
def _columns(array: Floats, chosen: Positions) -> Floats:
    taken = np.empty((len(array), len(chosen)))
    for i in range(len(array)):
        for j in range(len(chosen)):
            taken[i, j] = array[i, np.uintp(chosen[j])]
    return taken


@_compiled
def _reml(y: Floats, v: Floats, wanted: Mask) -> Floats:
    """The best of each likelihood's optima, of which there can be several. The least of each test's ``v`` is 1."""
    size = len(wanted)
    at_low, _, falling = _score(y, v, np.zeros(size))
    best = np.zeros(size)
    found = at_low <= 0
    # The score is scanned on a grid, for as long as it can still be positive.
    tests, own_y, own_v, low = np.arange(size), y, v, 0.0
    brackets = [(0, 0.0, 0.0)][:0]
    going = wanted & ~falling
    while going.any() and low < _LARGEST_TAU2:
        if 2 * going.sum() <= len(going):
            kept = np.flatnonzero(going)
            tests, own_y, own_v, going = tests[kept], _columns(own_y, kept), _columns(own_v, kept), going[kept]
        high = (low + 1) * _GRID - 1
        at_high, _, falling = _score(own_y, own_v, np.full(len(tests), high))
        for j, test in enumerate(tests):
            if going[j] and at_low[test] > 0 >= at_high[j]:
                brackets.append((int(test), low, low + (high - low) * at_low[test] / (at_low[test] - at_high[j])))
            at_low[test], going[j] = at_high[j], going[j] and not falling[j]
        low = high

    tests, lows, roots = np.empty(len(brackets), np.intp), np.empty(len(brackets)), np.empty(len(brackets))
    for j, bracket in enumerate(brackets):
        tests[j], lows[j], roots[j] = bracket
    _refine(_columns(y, tests), _columns(v, tests), lows, (lows + 1) * _GRID - 1, roots)
    for j, test in enumerate(tests):
        if not found[test] or _deviance(y, v, int(test), roots[j]) < _deviance(y, v, int(test), best[test]):
            best[test], found[test] = roots[j], True
    return best


@_compiled
def _refine(y: Floats, v: Floats, low: Floats, high: Floats, tau2: Floats) -> None:
    """Newton's method on ``tau2``, which halves the bracket where a step would leave it."""
    going = np.ones(len(tau2), np.bool_)
    for _step in range(100):
        if not going.any():
            break
        score, slope, _ = _score(y, v, tau2)
        for j in range(len(tau2)):
            if going[j]:
                low[j], high[j] = (tau2[j], high[j]) if score[j] > 0 else (low[j], tau2[j])
                step = tau2[j] - score[j] / slope[j]
                inside = slope[j] < 0 and low[j] <= step <= high[j]
                going[j] = not (inside and abs(step - tau2[j]) <= 1e-6 * (1 + step))  # What is left is its square.
                tau2[j] = step if inside else (low[j] + high[j]) / 2


@_compiled
def _deviance(y: Floats, v: Floats, test: int, tau2: float) -> float:
    one = np.full(1, test)
    w, total, _, squares = weigh(_columns(y, one), _columns(v, one), np.full(1, tau2))
    return squares[0] + np.log(total[0]) - np.log(w).sum()
