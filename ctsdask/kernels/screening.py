"""Checking the elastic net's solutions against the rows that they were solved without, straight from β.

A row's score is the product of its inputs with a solution's residuals, over n·l1. Above 1 it should have had a weight.
The inputs of each part are never formed for all rows. Two approximations make the scores one small matrix product:

- A part's residuals at several λ nearly lie in a few directions, so only those are multiplied.
- Inputs and residuals are orthogonal to the design, so any fit may be taken from β in place of the part's own, except
  where β is missing. The fit to all the samples serves every part.

Cauchy's inequality bounds what each leaves out. The few rows that could be above 1 by those bounds are scored exactly.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.kernels.compiling import compiled_reordering
from ctsdask.kernels.features import Scaling
from ctsdask.kernels.folds import Part

_TILE_VALUES = 2**17
_LEAST_DIRECTIONS = 3  # to see where a score is heading
_LEFT_OUT = 0.2  # of a score, at most, by the directions that are not multiplied


@dataclass(frozen=True)
class Screen:
    """A kernel that checks some parts' solutions, at several penalties each."""

    residuals: Float32
    """part × penalty × sample: over n·l1, orthogonal to the part's design, and 0 for its held-out samples."""
    directions: Float32
    """sample × (part, direction)."""
    mixes: Float32
    """part × direction × penalty: the residuals' coordinates."""
    bounds: Float32
    """part × 2 × penalty: on the error of a score from the directions left out; and from a drift of 1."""
    factor: Float32
    drift: Float32
    solved: Mask
    """These three are row × part. The solution could use the ``solved`` rows."""
    gap_of_row: Positions
    """A row's place among those that have missing values, or −1."""
    gap_coordinates: Float32
    bases: Float32
    """gap row × part × column, and part × column × sample: of all the parts, of which ``numbers`` are checked."""
    numbers: Positions

    @classmethod
    def of(
        cls, scaling: Scaling, parts: list[Part], residuals: dict[int, Floats], solved: dict[int, Positions]
    ) -> Self:
        """``residuals`` (penalty × training sample, over l1) and the ``solved`` rows are by the part's number."""
        numbers, samples = list(residuals), len(parts[-1].training)
        stacked = np.zeros((len(numbers), max(map(len, residuals.values())), samples))
        bases = np.zeros((len(parts), scaling.coordinates.shape[2], samples), dtype=np.float32)
        mask = np.zeros((len(scaling.factor), len(numbers)), dtype=bool)
        for place, number in enumerate(numbers):
            part, own = parts[number], residuals[number]
            basis, left = part.basis[part.training], own / len(part.training)
            rows = np.minimum(np.arange(stacked.shape[1]), len(own) - 1)  # The last is repeated.
            stacked[place][:, part.training] = (left - left @ basis @ basis.T)[rows]
            mask[solved.get(number, []), place] = True
        for number, part in enumerate(parts):
            bases[number, : len(part.columns)] = part.basis.T
        mixes, directions, left_out = _few_directions(stacked)
        gaps = scaling.has_gaps
        return cls(
            residuals=stacked.astype(np.float32),
            directions=np.ascontiguousarray(directions.reshape(-1, samples).T, dtype=np.float32),
            mixes=np.ascontiguousarray(mixes.mT, dtype=np.float32),
            bounds=np.stack([left_out, np.linalg.norm(stacked, axis=2)], axis=1).astype(np.float32),
            factor=scaling.factor.take(numbers, axis=1),
            drift=scaling.drift.take(numbers, axis=1),
            solved=mask,
            gap_of_row=np.where(gaps, np.cumsum(gaps) - 1, -1),
            gap_coordinates=scaling.gap_coordinates,
            bases=bases,
            numbers=np.array(numbers),
        )

    def __call__(self, block: np.ndarray, span: slice) -> tuple[Float32, Positions]:
        """How soon each row will need a weight (row × part), and how many of each part's first solutions hold."""
        parts, penalties, samples = self.residuals.shape
        priority = np.empty((len(block), parts), np.float32)
        holding = np.full(parts, penalties)
        buffer, spare = np.empty((max(64, _TILE_VALUES // samples), samples), np.float32), np.empty(samples, np.float32)
        for start in range(0, len(block), len(buffer)):
            tile = block[start : start + len(buffer)]
            rows = slice(span.start + start, span.start + start + len(tile))
            gaps, factor = self.gap_of_row[rows], self.factor[rows]
            _centre(tile, gaps, self.gap_coordinates, self.bases, buffer)
            products = (buffer[: len(tile)] @ self.directions).reshape(len(tile), parts, -1)
            doubtful = np.empty(factor.shape, np.intp)
            bounded = self.mixes, self.bounds, factor, self.drift[rows], self.solved[rows]
            _approximate(products, *bounded, np.empty(penalties, np.float32), priority[start:], doubtful)
            exact = tile, buffer, gaps, self.gap_coordinates, self.bases, self.numbers, self.residuals, factor
            _check(doubtful, *exact, spare, holding)
        return priority, holding


def _few_directions(residuals: Floats) -> tuple[Floats, Floats, Floats]:
    """``residuals`` ≈ mixes @ directions in each part; and by part and penalty, the bound on a score's error."""
    squares, vectors = (each[..., ::-1] for each in np.linalg.eigh(residuals @ residuals.mT))
    beyond = np.cumsum((vectors**2 * np.maximum(squares, 0)[:, None])[..., ::-1], axis=2)[..., ::-1]
    # An input's norm is at most the root of the number of samples.
    left_out = np.sqrt(np.pad(beyond[..., 1:], ((0, 0), (0, 0), (0, 1))) * residuals.shape[2])
    enough = int((left_out.max(axis=(0, 1)) <= _LEFT_OUT).argmax())
    last = min(max(enough, _LEAST_DIRECTIONS - 1), residuals.shape[1] - 1)
    mixes = vectors[..., : last + 1]
    return mixes, mixes.mT @ residuals, left_out[..., last]


@compiled_reordering
def _centre(tile: np.ndarray, gaps: Positions, coordinates: Float32, bases: Float32, out: Float32) -> None:
    """Take from each row its fit, or if it is complete a value near its mean, which keeps float32's digits."""
    for j in range(len(tile)):
        if gaps[j] >= 0:
            _less_fit(tile[j], coordinates[gaps[j], -1], bases[-1], out[j])
            continue
        centre, count = np.float32(0), min(tile.shape[1], 32)
        for i in range(count):
            centre += np.float32(tile[j, i] / count)
        for i in range(tile.shape[1]):
            out[j, i] = tile[j, i] - centre


@compiled_reordering
def _less_fit(row: np.ndarray, coordinates: Float32, basis: Float32, out: Float32) -> None:
    """0 where the row is missing."""
    for i in range(len(row)):
        out[i] = row[i] - coordinates[0] * basis[0, i]
    for k in range(1, len(basis)):
        coordinate = coordinates[k]
        for i in range(len(row)):
            out[i] -= coordinate * basis[k, i]
    for i in range(len(row)):
        out[i] = out[i] if abs(out[i]) < np.float32(np.inf) else np.float32(0)


@compiled_reordering
def _approximate(
    products: Float32,
    mixes: Float32,
    bounds: Float32,
    factor: Float32,
    drift: Float32,
    solved: Mask,
    scores: Float32,
    priority: Float32,
    doubtful: Positions,
) -> None:
    """``doubtful`` gets the first penalty at which a row that was left out could score above 1."""
    parts, directions, penalties = mixes.shape
    for j in range(len(products)):
        for part in range(parts):
            for k in range(penalties):
                scores[k] = 0
            for a in range(directions):
                product = products[j, part, a] * factor[j, part]
                for k in range(penalties):
                    scores[k] += product * mixes[part, a, k]
            last, drifted, safe = scores[penalties - 1], drift[j, part], 0
            # Where it is, or where it is heading.
            priority[j, part] = max(abs(scores[0]), abs(last), abs(last + (last - scores[0]) * np.float32(0.5)))
            for k in range(penalties):
                scores[k] = abs(scores[k]) + bounds[part, 0, k] + bounds[part, 1, k] * drifted
                safe += scores[k] <= 1
            first = penalties
            if safe < penalties and not solved[j, part] and factor[j, part] > 0:
                first = 0
                while scores[first] <= 1:
                    first += 1
            doubtful[j, part] = first


@compiled_reordering
def _check(
    doubtful: Positions,
    tile: np.ndarray,
    centred: Float32,
    gaps: Positions,
    coordinates: Float32,
    bases: Float32,
    numbers: Positions,
    residuals: Float32,
    factor: Float32,
    spare: Float32,
    holding: Positions,
) -> None:
    """Lower ``holding`` to the first penalty at which a row's exact score is above 1."""
    for j in range(len(doubtful)):
        for part in range(len(holding)):
            if doubtful[j, part] >= holding[part]:
                continue
            row = centred[j]
            if gaps[j] >= 0:
                row = spare
                _less_fit(tile[j], coordinates[gaps[j], numbers[part]], bases[numbers[part]], row)
            for k in range(doubtful[j, part], holding[part]):
                total = np.float32(0)
                for i in range(len(row)):
                    total += row[i] * residuals[part, k, i]
                if abs(total) * factor[j, part] > 1:
                    holding[part] = k
                    break
