"""A natural cubic spline basis."""

import numpy as np

from ctsdask.core.arrays import Floats

# Five knots at the quantiles of Harrell, Regression Modeling Strategies, section 2.4.
_QUANTILES = (0.05, 0.275, 0.5, 0.725, 0.95)


def natural_spline(x: Floats) -> Floats:
    """Up to four columns, the first linear, which with an intercept span the splines on x's knots.

    Knots are values of x, so where it has few distinct ones there are fewer columns, never collinear ones.
    """
    x = (x - x.mean()) / x.std()
    knots = np.unique(np.quantile(x, _QUANTILES, method="nearest"))
    cubes = np.maximum(x[:, None] - knots, 0) ** 3
    steps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([x, steps[:, :-1] - steps[:, -1:]])
