"""p-values of t and F tests by the million, and the adjustments for making many.

SciPy's distributions take longer than the regressions themselves. With w² = df · log(1 + t² / df), log p is −w²/2
plus a remainder that is very smooth in w and in 1 / df. So one polynomial in both is fitted to SciPy's remainder,
and SciPy does whatever that does not cover: the far tail, and small df.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy.special import betaln, fdtrc, ndtri, stdtr, stdtrit

from ctsdask.core.arrays import Floats

_DEGREE, _DF_DEGREE = 20, 12
_REACH = 10.0  # of w; there p is about 1e-23
_BEND = 8.0  # the polynomial is in w / (w + _BEND), which spreads its nodes where the remainder curves
_STRETCH = 2 * (_REACH + _BEND) / _REACH
_LEAST_DF = 20  # from here on the relative error of p is under 1e-9
_LEAST_MARGIN_DF = 2
_TILE = 2**13  # tests whose temporary arrays stay in cache
_MOST_TERMS, _LEAST_SUM = 100, 1e-20  # of an F test's series


def t_test_p(t: Floats, df: Floats) -> Floats:
    """Two-sided. ``df`` runs along the last axis of ``t``, and may be infinite. NaN gives NaN."""
    p, step = np.empty(t.shape), max(1, _TILE * t.shape[-1] // max(t.size, 1))
    for start in range(0, t.shape[-1], step):
        p[..., start : start + step] = _t_tile(t[..., start : start + step], df[start : start + step])
    return p


def _t_tile(t: Floats, df: Floats) -> Floats:
    covered = df >= _LEAST_DF
    if not covered.any():
        return 2 * stdtr(df, -np.abs(t))
    usable = np.minimum(np.where(covered, df, df[covered][0]), 1e30)
    usable = usable[:1] if (usable == usable[0]).all() else usable
    square = np.log1p(t * t / usable) * usable
    w = np.minimum(np.sqrt(square), _REACH)
    x = w / (w + _BEND) * _STRETCH - 1
    log_p = np.zeros_like(x)
    for coefficient in (_remainder() @ polynomial.polyvander(2 * _LEAST_DF / usable - 1, _DF_DEGREE).T)[::-1]:
        log_p *= x
        log_p += coefficient
    p = np.minimum(np.exp(log_p - square / 2), 1)
    rest = (w == _REACH) | ~covered
    if rest.any():
        p[rest] = 2 * stdtr(np.broadcast_to(df, t.shape)[rest], -np.abs(t[rest]))
    return p


@cache
def _remainder() -> Floats:
    """The polynomial's coefficients, in rising powers of x and of 2 · _LEAST_DF / df − 1."""
    x, y = chebyshev.chebpts1(_DEGREE + 1), chebyshev.chebpts1(_DF_DEGREE + 1)
    share, df = (x[:, None] + 1) / _STRETCH, 2 * _LEAST_DF / (y + 1)
    square = (_BEND * share / (1 - share)) ** 2
    values = np.log(2 * stdtr(df, -np.sqrt(df * np.expm1(square / df)))) + square / 2
    in_x = np.linalg.solve(polynomial.polyvander(x, _DEGREE), values)
    return np.linalg.solve(polynomial.polyvander(y, _DF_DEGREE), in_x.T).T.astype(float)


def t_margin(df: Floats) -> Floats:
    """The multiple of a standard error on each side of a 95% interval."""
    margin = _margin()(1 / np.maximum(df, _LEAST_MARGIN_DF))
    few = df < _LEAST_MARGIN_DF
    margin[few] = stdtrit(df[few], 0.975)
    return margin


@cache
def _margin() -> Callable[[Floats], Floats]:
    """It too is smooth in 1 / df."""
    return chebyshev.Chebyshev.interpolate(lambda x: stdtrit(1 / x, 0.975), 16, (0, 1 / _LEAST_MARGIN_DF)).convert(
        kind=polynomial.Polynomial, domain=(0, 1 / _LEAST_MARGIN_DF)
    )


def f_test_p(f: Floats, terms: Floats, df: Floats) -> Floats:
    """Of F on a whole number of ``terms``, and a finite ``df``. NaN gives NaN."""
    p = np.full(len(f), np.nan)
    for count in np.unique(terms[terms <= _MOST_TERMS]):
        rows = np.flatnonzero((terms == count) & (df >= _LEAST_DF))
        for start in range(0, len(rows), _TILE):
            own = rows[start : start + _TILE]
            p[own] = _f_series(f[own], int(count), df[own])
    rest = ~(p > _LEAST_SUM)
    p[rest] = fdtrc(terms[rest], df[rest], f[rest])
    return p


def _f_series(f: Floats, terms: int, df: Floats) -> Floats:
    """p is the incomplete beta function Iₓ(a, b), which gains xᵃ(1 − x)ᵇ / b·B(a, b) as b rises by 1.

    At b = ½ it is the p of a t test, and at b = 1 it is xᵃ.
    """
    with np.errstate(invalid="ignore"):
        a, odds = df / 2, f * terms / df
        power, rest = np.exp(-a * np.log1p(odds)), odds / (1 + odds)
        if terms % 2:
            first, p = 0.5, t_test_p(np.sqrt(f * terms), df)
            gain = 2 * power * np.sqrt(rest) * np.exp(-betaln(a[:1] if np.ptp(a) == 0 else a, 0.5))
        else:
            first, p, gain = 1.0, power, power * rest * a
    for b in np.arange(first, terms / 2):
        p += gain
        gain *= rest * (a + b) / (b + 1)
    return np.minimum(p, 1)


def median_inflation(p: Floats) -> float:
    """Genomic control's λ: the median χ² over its expectation."""
    tested = p[~np.isnan(p)]
    return float((ndtri(np.median(tested) / 2) / ndtri(0.25)) ** 2) if tested.size else np.nan


def benjamini_hochberg(p: Floats) -> Floats:
    """Adjusted p-values of one family of tests. A NaN is no test: it stays NaN, and does not count.

    As ``scipy.stats.false_discovery_control``, which refuses NaN and takes half a second to import.
    """
    untested = np.isnan(p)
    tests = len(p) - int(untested.sum())
    order = np.argsort(np.where(untested, 2.0, p))[:tests][::-1]  # NaN would keep the sort off its fast path
    fdr = np.full(len(p), np.nan)
    fdr[order] = np.minimum.accumulate(p[order] * (tests / np.arange(tests, 0, -1)))
    return fdr


def fdr_by_column(p: Floats) -> Floats:
    """``p`` is test × family."""
    return np.column_stack([benjamini_hochberg(np.ascontiguousarray(column)) for column in p.T])


def count_hits(small: Floats, tests: int, fdr: float) -> int:
    """How many of so many ``tests`` have an FDR under ``fdr``, from just their p-values that are under it."""
    return int(np.count_nonzero(benjamini_hochberg(small) * tests < fdr * len(small)))


def simes(p: Floats) -> Floats:
    """For each column, Simes' p that none of its tests has an effect. A NaN is no test."""
    if len(p) == 1:
        return p[0]
    tests = np.count_nonzero(~np.isnan(p), axis=0)
    if len(p) == 2:  # Sorting so few would take longer than all the rest.
        return np.fmin(tests * np.fmin(*p), np.maximum(*p))
    return np.fmin.reduce(np.sort(p.T, axis=1) / np.arange(1, len(p) + 1), axis=1) * tests
