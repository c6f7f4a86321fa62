"""Cohorts' estimates as the kernels of meta-analysis take them. Arrays are cohort × test, in C order."""

from typing import NamedTuple, Self

import numpy as np

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled

NO_WEIGHT = 1e120
"""The variance of a cohort that lacks the test. The product of two does not overflow."""
AT_ONCE = 4
"""Cohorts that a kernel may take together. Rows of no weight fill up the last few."""


class Tests(NamedTuple):
    """Each is in units of its least error, about that cohort's estimate: no tolerance then depends on its scale."""

    y: Floats
    v: Floats
    inverse_df: Floats
    k: Floats
    """This and the rest are by test."""
    centre: Floats
    unit: Floats
    n: Floats

    @classmethod
    def of(cls, estimate: Floats, se: Floats, df: Floats, n: Floats, cohorts: Positions) -> Self:
        """``df`` and ``n`` may have fewer columns, each for as many neighbouring tests."""
        count, size = len(cohorts), se.shape[1]
        y, v, inverse_df = np.empty((3, count + -count % AT_ONCE, size))
        rows = slice(None) if count == len(se) else cohorts
        y[:count], v[:count], y[count:], v[count:], inverse_df[count:] = estimate[rows], se[rows], 0, NO_WEIGHT, 0
        tests = cls(y, v, inverse_df, np.zeros(size), np.zeros(size), np.full(size, np.inf), np.zeros(size))
        columns = np.arange(size, dtype=np.uintp) // (size // max(df.shape[1], 1) or 1)
        _standardise(
            *tests, np.divide(1, df[rows], order="C", dtype=float), np.array(n[rows], float, order="C"), columns
        )
        return tests

    def only(self, columns: Positions) -> "Tests":
        return Tests(*(array.take(columns, axis=-1) for array in self))


@compiled(error_model="numpy", fastmath={"contract"})
def _standardise(
    y: Floats,
    v: Floats,
    inverse_df: Floats,
    k: Floats,
    centre: Floats,
    unit: Floats,
    n: Floats,
    given_inverse_df: Floats,
    given_n: Floats,
    columns: np.ndarray,
) -> None:
    """At first ``y`` and ``v`` hold the estimates and their errors."""
    cohorts, size = given_n.shape[0], y.shape[1]
    for i in range(cohorts):
        for j in range(size):
            usable = (abs(y[i, j]) < np.inf) & (v[i, j] > 0) & (v[i, j] < np.inf)
            v[i, j] = v[i, j] if usable else np.inf
            k[j] += 1.0 if usable else 0.0
        for j in range(size):
            estimate, se, best, least = y[i, j], v[i, j], centre[j], unit[j]
            centre[j], unit[j] = estimate if se < least else best, se if se < least else least
        for j in range(size):
            usable, own, samples = v[i, j] < np.inf, given_inverse_df[i, columns[j]], given_n[i, columns[j]]
            inverse_df[i, j] = own if usable else 0.0
            n[j] += samples if usable else 0.0
    for i in range(cohorts):
        for j in range(size):
            scale, usable = 1 / unit[j], v[i, j] < np.inf
            estimate, se = (y[i, j] - centre[j]) * scale, v[i, j] * scale
            y[i, j], v[i, j] = estimate if usable else 0.0, se * se if se * se < NO_WEIGHT else NO_WEIGHT
