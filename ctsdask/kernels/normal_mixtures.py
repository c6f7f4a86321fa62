"""The t distribution that stands for a mixture of centred normals, so that an error, an interval and p agree.

It has the mixture's two-sided tail at two points: the observed value, and about the limit of a 95% interval.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ctsdask.core.arrays import Floats
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.tails import t_margin

_LEAST_Z, _MOST_Z = 0.05, 20.0  # Outside these the t distribution's own tail takes over; at 20, p is 1e-88.
_NODES = 192  # of the table of quantiles, along each side
_NEGLIGIBLE = 1e-8

_compiled = compiled(error_model="numpy", fastmath={"contract"})


def matched_t(
    observed: Floats, weights: Floats, variances: Floats, least: Floats, rounds: int = 1
) -> tuple[Floats, Floats]:
    """The scale and 1 / df, which is at most 1. ``weights`` and ``variances`` are component × test, the widest last.

    Where the scale would be under ``least`` it is that, and only the outer point is met. Each further round moves
    the second point nearer to the interval's limit.
    """
    precisions = 1 / np.sqrt(variances)
    central = 1 / np.einsum("gt,gt->t", weights, precisions)
    at_observed = np.clip(np.abs(observed), _LEAST_Z * central, _MOST_Z * central)
    # A wide component can keep the tail above that of _MOST_Z much further out.
    far = np.flatnonzero(np.abs(observed) > at_observed)
    reach = 12 * np.sqrt(np.where(weights[:, far] > 1e-30, variances[:, far], 0).max(axis=0))
    at_observed[far] = np.maximum(at_observed[far], np.minimum(np.abs(observed[far]), reach))
    z_observed, limit = -ndtri(_tail(at_observed, weights, precisions) / 2), 2 * central
    for more in reversed(range(rounds)):
        limit = np.where(np.abs(limit / at_observed - 1) < 0.01, 1.01 * at_observed, limit)
        z_limit = -ndtri(_tail(limit, weights, precisions) / 2)
        scale, inverse_df = _through(at_observed, z_observed, limit, z_limit, _stretches())
        if more:
            limit = scale * t_margin(1 / np.maximum(inverse_df, 1e-9))
    narrow = np.flatnonzero(scale < least)
    outer, z_outer = np.maximum(at_observed, limit)[narrow], np.maximum(z_observed, z_limit)[narrow]
    scale[narrow], inverse_df[narrow] = least[narrow], _inverse_df(outer / least[narrow], z_outer, _stretches())
    return scale, inverse_df


@_compiled
def _tail(x: Floats, weights: Floats, precisions: Floats) -> Floats:
    p = np.zeros(len(x))
    for component in range(len(weights) - 1, -1, -1):
        for j in range(len(x)):
            if weights[component, j] > _NEGLIGIBLE * p[j]:
                p[j] += weights[component, j] * math.erfc(x[j] * precisions[component, j] * 0.5**0.5)
    return p


@cache
def _stretches() -> Floats:
    """log(t / z) · df / (z² + 1), where t has the tail of z: by √z and √(1 / df). It lies between ¼ and ½."""
    steps = np.maximum(np.linspace(0, 1, _NODES), 1 / _NODES**1.25) ** 2
    z, inverse_df = _MOST_Z * np.maximum(steps, 1e-3)[:, None], steps
    return np.log(-stdtrit(1 / inverse_df, ndtr(-z)) / z) / (inverse_df * (z * z + 1))


@_compiled
def _stretch(z: float, inverse_df: float, table: Floats) -> float:
    """log(t / z) · df."""
    row, column = math.sqrt(min(z / _MOST_Z, 1.0)) * (_NODES - 1), math.sqrt(inverse_df) * (_NODES - 1)
    i, j = min(int(row), _NODES - 2), min(int(column), _NODES - 2)
    low = table[i, j] + (column - j) * (table[i, j + 1] - table[i, j])
    high = table[i + 1, j] + (column - j) * (table[i + 1, j + 1] - table[i + 1, j])
    return (low + (row - i) * (high - low)) * (z * z + 1)


@_compiled
def _through(x: Floats, z: Floats, other_x: Floats, other_z: Floats, table: Floats) -> tuple[Floats, Floats]:
    """The t distribution in which each x has the tail of its z. The first is met exactly."""
    scale, inverse_df = np.full(len(x), np.nan), np.zeros(len(x))
    gap = np.log(x * other_z / (z * other_x))
    for _step in range(5):
        for j in range(len(x)):
            if np.isfinite(gap[j]):
                step = gap[j] / (_stretch(z[j], inverse_df[j], table) - _stretch(other_z[j], inverse_df[j], table))
                inverse_df[j] = min(step, 1.0) if step > 0 else 0.0
    for j in range(len(x)):
        if np.isfinite(gap[j]):
            scale[j] = x[j] / z[j] * math.exp(-inverse_df[j] * _stretch(z[j], inverse_df[j], table))
    return scale, inverse_df


@_compiled
def _inverse_df(t: Floats, z: Floats, table: Floats) -> Floats:
    """At which each t has the tail of its z."""
    inverse_df, gap = np.zeros(len(t)), np.maximum(np.log(t / z), 0)
    for _step in range(6):
        for j in range(len(t)):
            inverse_df[j] = min(gap[j] / _stretch(z[j], inverse_df[j], table), 1.0)
    return inverse_df
