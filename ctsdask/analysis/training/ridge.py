"""The path for α = 0, where every row has a weight, from the samples' matrix of inner products.

With K = xᵀx, the weights are x(K + nλI)⁻¹y, so one eigendecomposition serves every λ.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ctsdask.analysis.training.problem import Path, Problem, path_length
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.features import inputs
from ctsdask.model.arrays import Floats


def ridge_path(problem: Problem, lambdas: Floats, ends_early: bool) -> Path:
    count = len(problem.parts)
    held_out = np.full((len(lambdas), len(problem.y)), np.nan)

    def solve(number: int) -> Floats:
        """(K + nλI)⁻¹y, as training sample × λ."""
        part, sd = problem.parts[number], problem.sds[number]
        products = np.zeros((len(problem.y),) * 2)
        for block in _blocks(problem, number):
            products += block.T @ block
        values, vectors = np.linalg.eigh(products[np.ix_(part.training, part.training)])
        shrunk = values[:, None] + len(part.training) * lambdas / sd
        duals = vectors @ ((problem.response(number) @ vectors)[:, None] / shrunk)
        predictions = products[np.ix_(part.held_out, part.training)] @ duals
        held_out[:, part.held_out] = problem.means[number] + sd * predictions.T
        return duals

    duals = on_threads([partial(solve, number) for number in range(count)])[-1]
    residuals = duals * len(duals) * lambdas / problem.sds[-1]
    length = (path_length(1 - (residuals**2).mean(axis=0)) if ends_early else None) or len(lambdas)
    factor = problem.scaling.factor[:, -1]
    rows = np.flatnonzero(factor)
    standardised = np.concatenate([(block @ duals[:, :length]).astype(np.float32) for block in _blocks(problem, -1)])
    standardised *= factor[:, None] * np.float32(problem.sds[-1])
    return Path(lambdas[:length], [rows] * length, list(standardised[rows].T), held_out[:length])


def _blocks(problem: Problem, number: int) -> Iterator[Floats]:
    """A part's inputs, for all the samples."""
    scaling, samples, start = problem.scaling, np.arange(len(problem.y)), 0
    for block in problem.matrix.blocks():
        within = np.arange(len(block))
        coordinates, factor = scaling.coordinates[start + within, number], scaling.factor[start + within, number]
        yield inputs(block, within, coordinates, factor, problem.parts[number], samples).astype(float)
        start += len(block)
