"""Cohorts' estimates as the kernels of meta-analysis take them, and their weighted means.

Arrays are cohort × test. Every inner loop runs along the tests, so that it vectorises.
"""

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled

TILE = 128
"""Tests whose arrays stay in cache."""
NO_WEIGHT = 1e200
"""The variance of a cohort that lacks the test."""

_compiled = compiled(error_model="numpy", fastmath={"contract"})


@_compiled
def standardised(
    estimate: Floats, se: Floats, df: Floats, cohorts: Positions, start: int, size: int
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    """``size`` tests in units of their least error, about its estimate: no tolerance then depends on their scale.

    Returns the estimates, the variances and 1 / df; and by test the number of cohorts, the centre and the unit.
    """
    shape = len(cohorts), size
    y, v, inverse_df = np.empty(shape), np.empty(shape), np.empty(shape)
    k, centre, unit = np.zeros(size), np.zeros(size), np.full(size, np.inf)
    columns = shared_columns(estimate, df, start, size)
    for i, cohort in enumerate(cohorts):
        values, errors, own_df = estimate[cohort, start:], se[cohort, start:], inverse_df[i]
        for j in range(size):
            y[i, j], v[i, j], own_df[j] = values[j], errors[j], df[cohort, columns[j]]
        for j in range(size):
            usable = (abs(y[i, j]) < np.inf) & (v[i, j] > 0) & (v[i, j] < np.inf)
            v[i, j] = v[i, j] if usable else np.inf
            own_df[j] = 1 / own_df[j] if usable else 0.0
            k[j] += 1.0 if usable else 0.0
        for j in range(size):
            least = v[i, j] < unit[j]
            centre[j] = y[i, j] if least else centre[j]
            unit[j] = v[i, j] if least else unit[j]
    scale = 1 / unit
    for i in range(len(cohorts)):
        for j in range(size):
            y[i, j] = (y[i, j] - centre[j]) * scale[j] if v[i, j] < np.inf else 0.0
            v[i, j] = (v[i, j] * scale[j]) ** 2 if v[i, j] < np.inf else NO_WEIGHT
    return y, v, inverse_df, k, centre, unit


@_compiled
def shared_columns(by_test: Floats, shared: Floats, start: int, size: int) -> np.ndarray:
    """Each test's column in an array that has one for every few neighbouring tests."""
    repeat, columns = by_test.shape[1] // max(shared.shape[1], 1), np.empty(size, np.uintp)
    for j in range(size):
        columns[j] = (start + j) // repeat
    return columns


@_compiled
def weigh(y: Floats, v: Floats, tau2: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The weights; and by test their sum, the weighted mean and the weighted sum of squares about it."""
    size = len(tau2)
    w, total, mean, squares = np.empty(y.shape), np.zeros(size), np.zeros(size), np.zeros(size)
    for i in range(len(y)):
        for j in range(size):
            weight = 1 / (v[i, j] + tau2[j])
            w[i, j] = weight
            total[j] += weight
            mean[j] += weight * y[i, j]
    for j in range(size):
        mean[j] /= total[j]
    for i in range(len(y)):
        for j in range(size):
            squares[j] += w[i, j] * (y[i, j] - mean[j]) ** 2
    return w, total, mean, squares
