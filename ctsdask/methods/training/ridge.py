"""The path for α = 0, where every row has a weight, from the samples' matrix of inner products.

With K = xᵀx, the weights are x(K + nλI)⁻¹y, so one eigendecomposition serves every λ.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ctsdask.core.arrays import Float32, Floats
from ctsdask.engine.blocks import map_each
from ctsdask.kernels.features import inputs
from ctsdask.kernels.folds import Part
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.problem import Path, Problem, path_length


@dataclass(frozen=True)
class _Job:
    part: Part
    coordinates: Float32
    factor: Float32
    y: Floats
    penalties: Floats


def ridge_path(problem: Problem, lambdas: Floats, ends_early: bool) -> Path:
    scaling, held_out = problem.scaling, np.full((len(lambdas), len(problem.y)), np.nan)
    jobs = [
        _Job(part, scaling.coordinates[:, at], scaling.factor[:, at], problem.response(at), lambdas / problem.sds[at])
        for at, part in enumerate(problem.parts)
    ]
    solved = map_each(partial(_solve, problem.matrix), jobs, label="ridge")
    for part, mean, sd, (_, predictions) in zip(problem.parts, problem.means, problem.sds, solved, strict=True):
        held_out[:, part.held_out] = mean + sd * predictions.T
    whole, duals = jobs[-1], solved[-1][0]
    residuals = duals * len(duals) * whole.penalties
    length = (path_length(1 - (residuals**2).mean(axis=0)) if ends_early else None) or len(lambdas)
    weights = np.concatenate(problem.matrix.scan(partial(_weights, whole, duals[:, :length])))
    weights *= whole.factor[:, None] * np.float32(problem.sds[-1])
    rows = np.flatnonzero(whole.factor)
    return Path(lambdas[:length], [rows] * length, list(weights[rows].T), held_out[:length])


def _solve(matrix: Matrix, job: _Job) -> tuple[Floats, Floats]:
    """(K + nλI)⁻¹y and the held-out predictions, each as sample × λ."""
    part, products, start = job.part, np.zeros((matrix.shape[1],) * 2), 0
    for block in matrix.blocks():
        x, start = _inputs(job, block, slice(start, start + len(block))), start + len(block)
        products += x.T @ x
    values, vectors = np.linalg.eigh(products[np.ix_(part.training, part.training)])
    duals = vectors @ ((job.y @ vectors)[:, None] / (values[:, None] + len(job.y) * job.penalties))
    return duals, products[np.ix_(part.held_out, part.training)] @ duals


def _weights(job: _Job, duals: Floats, block: np.ndarray, span: slice) -> Float32:
    return (_inputs(job, block, span) @ duals).astype(np.float32)


def _inputs(job: _Job, block: np.ndarray, span: slice) -> Floats:
    """For all the samples."""
    rows, samples = map(np.arange, block.shape)
    coordinates, factor = job.coordinates[span].copy(), job.factor[span].copy()
    return inputs(block, rows, coordinates, factor, job.part, samples).astype(float)
