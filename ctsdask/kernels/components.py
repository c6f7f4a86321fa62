"""Principal components of the samples, from sums over blocks of CpGs.

With R the centred rows (cpg × sample), the components are the leading eigenvectors of RᵀR. Products are in float32,
which is twice as fast, and their sums over the blocks in float64.
"""

from collections.abc import Callable

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask

Rows = tuple[Float32, Mask | None]
"""Centred rows with 0 for each missing value, and where those are; None if there are none."""

_CONVERGED = 1e-4  # the length of RᵀRv − λv, over λ
_NEIGHBOURS_AT_A_TIME = 512


def centred(block: np.ndarray) -> Rows:
    """Each row less the mean of the values that it has."""
    block, ones = block.astype(np.float32, copy=False), np.ones(block.shape[1], np.float32)
    with np.errstate(invalid="ignore"):
        means = block @ ones / len(ones)
    if np.isfinite(means).all():
        return block - means[:, None], None
    known = np.isfinite(block)
    values = np.where(known, block, 0)
    values -= (values @ ones / np.maximum(known.sum(axis=1, dtype=np.float32), 1))[:, None]
    values *= known
    return values, ~known


def sample_sums(rows: Rows, squares: Float32 | None = None) -> Floats:
    """2 × sample: its sum of ``squares``, and the sum of squares of the rows that it lacks."""
    values, missing = rows
    squares = np.einsum("ij,ij->j", values, values) if squares is None else squares
    lacking = np.zeros(len(squares)) if missing is None else np.vecdot(values, values) @ missing.astype(np.float32)
    return np.array([squares, lacking], dtype=float)


def leading_eigenvectors(
    multiply: Callable[[Floats], Floats], start: Floats, count: int, passes: int
) -> tuple[Floats, Floats, Mask]:
    """The greatest eigenvalues of a symmetric matrix known by its products, their vectors, and which are exact.

    This is block Lanczos from the columns of ``start``, with one product a pass.
    """
    basis, images, block = np.empty((len(start), 0)), np.empty((len(start), 0)), start
    for _ in range(max(1, min(passes, len(start) // start.shape[1]))):
        for _ in range(2):  # Once leaves rounding errors that grow.
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis, block = np.hstack([basis, block]), multiply(block)
        images = np.hstack([images, block])
        values, turns = (each[..., ::-1][..., :count] for each in np.linalg.eigh(basis.T @ images))
        vectors = basis @ turns
        exact = np.linalg.norm(images @ turns - vectors * values, axis=0) <= _CONVERGED * values
        if exact.all():
            break
    return values, vectors, exact


def isolation(scores: Floats, squares: Floats, neighbour: int) -> Floats:
    """How far each sample lies from the others: from its ``neighbour``-th nearest in ``scores``, and off them.

    ``squares`` is each sample's whole sum of squares. A distance from the centre would mark all of a small batch.
    """
    within, nearest = np.vecdot(scores, scores), np.empty(len(scores))
    for start in range(0, len(scores), _NEIGHBOURS_AT_A_TIME):
        own = slice(start, start + _NEIGHBOURS_AT_A_TIME)
        apart = within[own, None] + within - 2 * scores[own] @ scores.T
        nearest[own] = np.partition(apart, neighbour, axis=1)[:, neighbour]
    return np.sqrt(np.maximum(nearest, 0) + np.maximum(squares - within, 0))
