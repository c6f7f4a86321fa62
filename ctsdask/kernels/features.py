"""A clock's inputs in each fold, from β.

In a part of the samples, a row's input is its residual on the design (an intercept alone for plain β) over that
residual's root mean square, and 0 where β is missing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.kernels.compiling import compiled_reordering
from ctsdask.kernels.folds import Folds, Part, project_folds

_LEAST_OBSERVED = 0.5  # of a part's samples; a CpG with fewer values is mostly its fill value
_LEAST_DF = 3


@dataclass(frozen=True)
class Scaling:
    """What each part has learned of each row."""

    coordinates: Float32
    """row × part × column: its fit, in the part's basis."""
    factor: Float32
    """row × part: 1 / the root mean square of its residuals; 0 where the part does not use the row."""
    observed: Floats
    """By row: its count of values among all the samples."""
    drift: Float32
    """row × part: over its missing values, the norm of the part's fit less the whole's, times ``factor``."""
    has_gaps: Mask

    @cached_property
    def gap_coordinates(self) -> Float32:
        """Those of the rows that have missing values."""
        return self.coordinates if self.has_gaps.all() else self.coordinates[self.has_gaps]


def learn_scaling(values: np.ndarray, folds: Folds) -> Scaling:
    coordinates = np.zeros((len(values), len(folds.parts), len(folds.parts[-1].columns)), dtype=np.float32)
    factor = np.zeros(coordinates.shape[:2], dtype=np.float32)
    for number, (part, fit) in enumerate(zip(folds.parts, project_folds(values, folds), strict=True)):
        samples = len(part.training)
        usable = ~fit.constant & (fit.n >= _LEAST_OBSERVED * samples) & (fit.n - fit.rank >= _LEAST_DF)
        coordinates[:, number, : len(part.columns)] = fit.coordinates
        factor[usable, number] = np.sqrt(samples / fit.rss[usable])
    has_gaps = fit.n < values.shape[1]
    drift, gaps = np.zeros_like(factor), np.flatnonzero(has_gaps)
    if gaps.size:
        whole, own = folds.bases[-1], coordinates[gaps]
        # Each part's fit less the whole's, in the whole's basis: part × row × column.
        changes = np.stack([own[:, at, : len(p.columns)] @ (p.extended.T @ whole) for at, p in enumerate(folds.parts)])
        changes = (changes - own[:, -1]).astype(np.float32)
        _fill_drift(values, gaps, changes, np.ascontiguousarray(whole.T, dtype=np.float32), folds.fold, drift)
    return Scaling(coordinates, factor, fit.n.copy(), drift * factor, has_gaps)


@compiled_reordering
def _fill_drift(
    values: np.ndarray, rows: Positions, changes: Float32, basis: Float32, fold: Positions, out: Float32
) -> None:
    columns, samples = basis.shape
    missing, gathered = np.empty(samples + 1, np.uintp), np.empty((columns + 2, samples), np.float32)
    folds, fit = gathered[columns], gathered[columns + 1]
    for gap in range(len(rows)):
        row, count = values[rows[gap]], 0
        for i in range(samples):  # without a branch, which would be mispredicted
            missing[np.uintp(count)] = i
            count += not abs(row[i]) < np.inf
        for i in range(count):
            folds[i] = fold[missing[i]]
        for k in range(columns):
            for i in range(count):
                gathered[k, i] = basis[k, missing[i]]
        for part in range(len(changes) - 1):
            for i in range(count):
                fit[i] = 0
            for k in range(columns):
                change = changes[part, gap, k]
                for i in range(count):
                    fit[i] += change * gathered[k, i]
            total = np.float32(0)
            for i in range(count):
                total += fit[i] * fit[i] if folds[i] != np.float32(part) else np.float32(0)
            out[rows[gap], part] = np.sqrt(total)


def inputs(
    values: np.ndarray, rows: Positions, coordinates: Float32, factor: Float32, part: Part, samples: Positions
) -> Float32:
    """The inputs of these ``rows`` of ``values``, whose scaling in ``part`` is given, for ``samples``."""
    out = np.empty((len(rows), len(samples)), dtype=np.float32)
    _fill_inputs(values, rows, samples, np.ascontiguousarray(part.extended[samples].T), coordinates, factor, out)
    return out


@compiled_reordering
def _fill_inputs(
    values: np.ndarray,
    rows: Positions,
    samples: Positions,
    basis: Floats,
    coordinates: Float32,
    factor: Float32,
    out: Float32,
) -> None:
    left = np.empty(len(samples))
    for j in range(len(rows)):
        row = values[rows[j]]
        for i in range(len(samples)):
            left[i] = row[np.uintp(samples[i])]
        for k in range(len(basis)):
            coordinate = coordinates[j, k]
            for i in range(len(samples)):
                left[i] -= coordinate * basis[k, i]
        scale = factor[j]
        for i in range(len(samples)):
            out[j, i] = left[i] * scale if abs(left[i]) < np.inf else 0
