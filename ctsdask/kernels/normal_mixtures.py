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
    z_observed, limit = _z(at_observed, weights, precisions), 2 * central
    for more in reversed(range(rounds)):
        limit = np.where(np.abs(limit / at_observed - 1) < 0.01, 1.01 * at_observed, limit)
        z_limit = _z(limit, weights, precisions)
        scale, inverse_df = _through(at_observed, z_observed, limit, z_limit)
        if more:
            limit = scale * t_margin(1 / np.maximum(inverse_df, 1e-9))
    narrow = np.flatnonzero(scale < least)
    outer, z_outer = np.maximum(at_observed, limit)[narrow], np.maximum(z_observed, z_limit)[narrow]
    scale[narrow], inverse_df[narrow] = (
        least[narrow],
        _solved(np.log(outer / least[narrow] / z_outer), z_outer, None, 6)[0],
    )
    return scale, inverse_df


def _z(x: Floats, weights: Floats, precisions: Floats) -> Floats:
    """The standard normal value that has the mixture's tail at ``x``."""
    p = np.empty(len(x))
    _tail(x, np.ascontiguousarray(weights), np.ascontiguousarray(precisions), p)
    return -ndtri(p / 2)


@_compiled
def _tail(x: Floats, weights: Floats, precisions: Floats, p: Floats) -> None:
    for j in range(len(x)):
        tail = 0.0
        for component in range(weights.shape[0]):
            if weights[component, j] > _NEGLIGIBLE * tail:
                tail += weights[component, j] * math.erfc(x[j] * precisions[component, j] * 0.5**0.5)
        p[j] = tail


@cache
def _stretches() -> Floats:
    """log(t / z) · df / (z² + 1), where t has the tail of z: by √z and √(1 / df). It lies between ¼ and ½."""
    steps = np.maximum(np.linspace(0, 1, _NODES), 1 / _NODES**1.25) ** 2
    z, inverse_df = _MOST_Z * np.maximum(steps, 1e-3)[:, None], steps
    return np.log(-stdtrit(1 / inverse_df, ndtr(-z)) / z) / (inverse_df * (z * z + 1))


@_compiled
def _stretch(z: float, inverse_df: float, table: Floats) -> float:
    """log(t / z) · df."""
    row, column = math.sqrt(z / _MOST_Z if z < _MOST_Z else 1.0) * (_NODES - 1), math.sqrt(inverse_df) * (_NODES - 1)
    i, j = np.intp(row) if row < _NODES - 2 else _NODES - 2, np.intp(column) if column < _NODES - 2 else _NODES - 2
    low = table[i, j] + (column - j) * (table[i, j + 1] - table[i, j])
    high = table[i + 1, j] + (column - j) * (table[i + 1, j + 1] - table[i + 1, j])
    return (low + (row - i) * (high - low)) * (z * z + 1)


def _through(x: Floats, z: Floats, other_x: Floats, other_z: Floats) -> tuple[Floats, Floats]:
    """The t distribution in which each x has the tail of its z. The first is met exactly."""
    gap = np.log(x * other_z / (z * other_x))
    inverse_df, stretch = _solved(gap, z, other_z, 5)
    return np.where(np.isfinite(gap), x / z * np.exp(-inverse_df * stretch), np.nan), inverse_df


def _solved(gap: Floats, z: Floats, other_z: Floats | None, steps: int) -> tuple[Floats, Floats]:
    """The 1 / df at which log(t / z) is ``gap``, or exceeds that at ``other_z`` by it; and the stretch at ``z``."""
    inverse_df, stretch = np.zeros(len(z)), np.zeros(len(z))
    _solve(gap, z, z if other_z is None else other_z, other_z is not None, steps, _stretches(), inverse_df, stretch)
    return inverse_df, stretch


@_compiled
def _solve(
    gap: Floats, z: Floats, other_z: Floats, both: bool, steps: int, table: Floats, inverse_df: Floats, stretch: Floats
) -> None:
    for step in range(steps + 1):
        for j in range(len(z)):
            if abs(gap[j]) < np.inf:
                stretch[j] = _stretch(z[j], inverse_df[j], table)
                if step < steps:
                    found = gap[j] / (stretch[j] - (_stretch(other_z[j], inverse_df[j], table) if both else 0.0))
                    inverse_df[j] = 1.0 if found > 1 else found if found > 0 else 0.0
