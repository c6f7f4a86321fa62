"""A clock's inputs in each fold, and their products with residuals, straight from β.

In a part of the samples, a row's input is its residual on the design (an intercept alone for plain β) over that
residual's root mean square, and 0 where β is missing. The inputs of all the rows are never formed: they are
orthogonal to the design, so their product with residuals that are too is the product with β itself.
"""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.folds import Folds, Part, project_folds

_LEAST_OBSERVED = 0.5  # of a part's samples; a CpG with fewer values is mostly its fill value
_LEAST_DF = 3
_TILE_VALUES = 2**18

# Sums may be reordered, so that they vectorise; NaN keeps its meaning.
_compiled = compiled(fastmath={"reassoc", "contract"}, error_model="numpy")


@dataclass(frozen=True)
class Scaling:
    """What each part has learned of each row."""

    coordinates: Float32
    """row × part × column: its fit, in the part's basis."""
    factor: Float32
    """row × part: 1 / the root mean square of its residuals; 0 where the part does not use the row."""
    observed: Floats
    """By row: its count of values among all the samples."""


def learn_scaling(values: np.ndarray, folds: Folds) -> Scaling:
    coordinates = np.zeros((len(values), len(folds.parts), len(folds.parts[-1].columns)), dtype=np.float32)
    factor = np.zeros(coordinates.shape[:2], dtype=np.float32)
    for number, (part, fit) in enumerate(zip(folds.parts, project_folds(values, folds), strict=True)):
        samples = len(part.training)
        usable = ~fit.constant & (fit.n >= _LEAST_OBSERVED * samples) & (fit.n - fit.rank >= _LEAST_DF)
        coordinates[:, number, : len(part.columns)] = fit.coordinates
        factor[usable, number] = np.sqrt(samples / fit.rss[usable])
    return Scaling(coordinates, factor, fit.n.copy())


def inputs(
    values: np.ndarray, rows: Positions, coordinates: Float32, factor: Float32, part: Part, samples: Positions
) -> Float32:
    """The inputs of these ``rows`` of ``values``, whose scaling in ``part`` is given, for ``samples``."""
    out = np.empty((len(rows), len(samples)), dtype=np.float32)
    _fill_inputs(values, rows, samples, np.ascontiguousarray(part.extended[samples].T), coordinates, factor, out)
    return out


@_compiled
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


@dataclass(frozen=True)
class Screen:
    """Checks some parts' solutions, at several penalties each, against the rows that they were solved without.

    A row's score is its gradient over the penalty. Above 1 it should have had a weight.
    """

    residuals: Float32
    """sample × part × penalty: over n·l1, orthogonal to the part's design, and 0 for its held-out samples."""
    factor: Float32
    """row × part."""
    solved: Mask
    """row × part: those that the solution could use."""
    bases: Float32
    """sample × part × column."""
    gap_rows: Positions
    """The rows that have missing values, ascending."""
    gap_coordinates: Float32
    """gap row × part × column."""

    def __call__(self, block: np.ndarray, span: slice) -> tuple[Float32, Float32]:
        """How soon each row will need a weight (row × part), and the worst score of the others (part × penalty)."""
        samples, parts, penalties = self.residuals.shape
        priority, worst = np.empty((len(block), parts), np.float32), np.zeros((parts, penalties), np.float32)
        buffer = np.empty((max(64, _TILE_VALUES // samples), samples), dtype=np.float32)
        for start in range(0, len(block), len(buffer)):
            tile = block[start : start + len(buffer)]
            rows = slice(span.start + start, span.start + start + len(tile))
            centres = _centre(tile, buffer)
            products = (buffer[: len(tile)] @ self.residuals.reshape(samples, -1)).reshape(-1, parts, penalties)
            gaps = slice(*np.searchsorted(self.gap_rows, [rows.start, rows.stop]))
            if gaps.stop > gaps.start:
                within, coordinates = self.gap_rows[gaps] - rows.start, self.gap_coordinates[gaps]
                _fill_gaps(tile, within, centres, coordinates, self.bases, self.residuals, products)
            _score(products, self.factor[rows], self.solved[rows], priority[start:], worst)
        return priority, worst


@_compiled
def _centre(tile: np.ndarray, out: Float32) -> Float32:
    """Take from each row a value near its mean, without which float32 would lose the product's digits."""
    centres = np.zeros(len(tile), dtype=np.float32)
    for j in range(len(tile)):
        total, count = 0.0, 0
        for i in range(min(tile.shape[1], 32)):
            known = abs(tile[j, i]) < np.inf
            total += tile[j, i] if known else 0.0
            count += known
        centre = centres[j] = np.float32(total / max(count, 1))
        for i in range(tile.shape[1]):
            out[j, i] = tile[j, i] - centre if abs(tile[j, i]) < np.inf else np.float32(0)
    return centres


@_compiled
def _fill_gaps(
    tile: np.ndarray,
    rows: Positions,
    centres: Float32,
    coordinates: Float32,
    bases: Float32,
    residuals: Float32,
    products: Float32,
) -> None:
    """Add to ``products`` what the missing values would have, had each been its fit in that part."""
    samples, parts, penalties = residuals.shape
    missing = np.empty(samples + 1, dtype=np.uintp)
    for gap in range(len(rows)):
        j, count = rows[gap], 0
        for i in range(samples):  # without a branch, which would be mispredicted
            missing[count] = i
            count += not abs(tile[j, i]) < np.inf
        for i in missing[:count]:
            for part in range(parts):
                fit = -centres[j]
                for k in range(bases.shape[2]):
                    fit += coordinates[gap, part, k] * bases[i, part, k]
                for k in range(penalties):
                    products[j, part, k] += fit * residuals[i, part, k]


@_compiled
def _score(products: Float32, factor: Float32, solved: Mask, priority: Float32, worst: Float32) -> None:
    rows, parts, penalties = products.shape
    for j in range(rows):
        for part in range(parts):
            first, last = products[j, part, 0], products[j, part, penalties - 1]
            highest = abs(last + (last - first) * np.float32(0.5))  # where it is heading
            counted = np.float32(0) if solved[j, part] else factor[j, part]
            for k in range(penalties):
                size = abs(products[j, part, k])
                highest = max(highest, size)
                worst[part, k] = max(worst[part, k], size * counted)
            priority[j, part] = highest * factor[j, part]
