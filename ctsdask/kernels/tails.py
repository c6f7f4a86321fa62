"""p-values of t tests by the million, and their false discovery rates.

SciPy's t distribution takes longer than the regressions themselves. With w² = df · log(1 + t² / df), log p
is −w²/2 plus a remainder that is very smooth in w. So a polynomial is fitted to SciPy's remainder once for
each df, and SciPy does whatever that does not cover: the far tail, and small or fractional df.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ndtri, stdtr

from ctsdask.model.arrays import Floats

_DEGREE = 20
_REACH = 10.0  # of w; there p is about 1e-23
_BEND = 8.0  # the polynomial is in w / (w + _BEND), which spreads its nodes where the remainder curves
_STRETCH = 2 * (_REACH + _BEND) / _REACH
_LEAST_DF = 20  # from here on the relative error of p is under 1e-9


def t_test_p(t: Floats, df: Floats) -> Floats:
    """Two-sided. ``df`` runs along the last axis of ``t``. NaN gives NaN."""
    covered = (df >= _LEAST_DF) & (df == np.floor(df)) & np.isfinite(df)
    if not covered.any():
        return 2 * stdtr(df, -np.abs(t))
    usable = np.where(covered, df, df[covered][0])
    distinct, which = np.unique(usable, return_inverse=True)
    table = np.array([_remainder(value) for value in distinct.tolist()]).T

    square = np.log1p(t * t / usable) * usable
    w = np.minimum(np.sqrt(square), _REACH)
    x = w / (w + _BEND) * _STRETCH - 1
    log_p = np.zeros_like(x)
    for coefficient in (table if len(distinct) == 1 else table[:, which])[::-1]:
        log_p *= x
        log_p += coefficient
    p = np.minimum(np.exp(log_p - square / 2), 1)

    rest = (w == _REACH) | ~covered
    if rest.any():
        p[rest] = 2 * stdtr(np.broadcast_to(df, t.shape)[rest], -np.abs(t[rest]))
    return p


@lru_cache(maxsize=2**14)
def _remainder(df: float) -> Floats:
    """The polynomial's coefficients, in rising powers."""

    def remainder(x: Any) -> Any:
        share = (x + 1) / _STRETCH
        square = (_BEND * share / (1 - share)) ** 2
        return np.log(2 * stdtr(df, -np.sqrt(df * np.expm1(square / df)))) + square / 2

    return _to_powers() @ chebyshev.chebinterpolate(remainder, _DEGREE)


@lru_cache
def _to_powers() -> Floats:
    columns = [chebyshev.cheb2poly(unit) for unit in np.eye(_DEGREE + 1)]
    return np.column_stack([np.pad(column, (0, _DEGREE + 1 - len(column))) for column in columns])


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
