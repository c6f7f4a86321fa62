"""Cholesky's method on small matrices that may be singular, for the inner loops of other kernels.

Each function works on the leading ``size`` rows of its arrays, and allocates nothing. A factor's diagonal holds the
reciprocals of the pivots, and 0 for a column that the ones before it make redundant.

Numba notices a change only in the file of the kernel that is called. After one here, delete its cache in __pycache__.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.kernels.compiling import compiled_reordering

REDUNDANT = 1e-10
"""A pivot of a row's Gram matrix, in an orthonormal basis, under which its column is left out of that row's fit."""
DOUBTFUL = 1e-5
"""A pivot of Woodbury's smaller matrix under which a column may be redundant."""


def _compiled(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """With its types stated, each is compiled only once. Unsigned sizes spare Numba its tests for negative indices."""

    def compile_once(function: Callable[..., Any]) -> Any:
        kernel = compiled_reordering(function)
        kernel.compile(signature)
        kernel.disable_compile()
        return kernel

    return compile_once


@_compiled("intp(f8[:, ::1], intp, f8)")
def cholesky(lower: Floats, size: int, least: float) -> int:
    """Factor the lower triangle in place, and return its rank: the number of pivots over ``least``."""
    rank = 0
    for j in range(np.uintp(size)):
        for i in range(j, np.uintp(size)):
            rest = lower[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if i > j:
                lower[i, j] = rest * lower[j, j]
            else:
                lower[j, j] = 1 / np.sqrt(rest) if rest > least else 0.0
                rank += rest > least
    return rank


@_compiled("f8(f8[:, ::1], f8[::1], intp, intp)")
def forward(lower: Floats, x: Floats, start: int, size: int) -> float:
    """x ← L⁻¹x, where x is 0 before ``start``. Returns the sum of squares left on redundant columns."""
    left = 0.0
    for j in range(np.uintp(start), np.uintp(size)):
        rest = x[j]
        for k in range(np.uintp(start), j):
            rest -= lower[j, k] * x[k]
        x[j] = rest * lower[j, j]
        if lower[j, j] == 0:
            left += rest * rest
    return left


@_compiled("void(f8[:, ::1], f8[::1], intp)")
def backward(lower: Floats, x: Floats, size: int) -> None:
    """x ← L⁻ᵀx."""
    for j in range(size - 1, -1, -1):
        own = x[j] = x[j] * lower[j, j]
        for k in range(np.uintp(j)):
            x[k] -= lower[np.uintp(j), k] * own


@_compiled("f8(f8[::1], f8[::1], intp, intp)")
def dot(a: Floats, b: Floats, start: int, size: int) -> float:
    total = 0.0
    for j in range(np.uintp(start), np.uintp(size)):
        total += a[j] * b[j]
    return total
