"""What the elastic net is asked, glmnet's sequence of penalties, and the answer."""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.kernels.features import Scaling, learn_scaling
from ctsdask.kernels.folds import Folds
from ctsdask.kernels.screening import Screen
from ctsdask.methods.training.matrix import Matrix

_PENALTIES = 100
# glmnet's rules: its path spans this range, and from the fifth λ on ends once the fit is full or no longer gains.
_RANGE_WIDE, _RANGE_TALL = 1e-2, 1e-4
_LEAST_PENALTIES, _FULL, _LEAST_GAIN = 5, 0.999, 1e-5
_LEAST_ALPHA = 1e-3  # for the first λ, which for a ridge would be infinite


@dataclass(frozen=True)
class Path:
    """The fits at each λ, from the greatest."""

    lambdas: Floats
    rows: list[Positions]
    """Those with a weight in the fit to all the samples."""
    weights: list[np.ndarray]
    """Of those rows' residuals, which are not standardised."""
    held_out: Floats
    """λ × sample: the prediction by the fit that did not see the sample; NaN without folds."""
    converged: bool = True


class Problem:
    """The regression of ``y`` on the rows of ``matrix``, in each part of ``folds``, each with its own scaling.

    ``allowed`` (row × part) says which rows each part may use.
    """

    def __init__(self, matrix: Matrix, y: Floats, folds: Folds, alpha: float, allowed: Mask | None = None) -> None:
        self.matrix, self.y, self.parts, self.alpha = matrix, y, folds.parts, alpha
        self.means = np.array([y[part.training].mean() for part in self.parts])
        # glmnet scales the response too, which sets what the ridge penalty means.
        self.sds = np.array([y[part.training].std() or 1.0 for part in self.parts])
        matrix.hold()
        responses = {number: self.response(number)[None] for number in range(len(self.parts))}
        scalings, gradients = zip(*matrix.scan(partial(_first_scan, folds, responses), "scaling"), strict=True)
        self.scaling = _joined(scalings)
        self.gradients: Float32 = np.concatenate(gradients)
        """row × part: the size of each row's correlation with the response."""
        if allowed is not None:
            self.scaling.factor[~allowed] = self.gradients[~allowed] = 0
        self.usable = np.count_nonzero(self.scaling.factor, axis=0)
        if not self.usable[-1]:
            raise InputError("No CpG can be used: each is constant, or missing in over half of the samples.")

    def response(self, number: int) -> Floats:
        return (self.y[self.parts[number].training] - self.means[number]) / self.sds[number]

    def null_predictions(self) -> Floats:
        """Each sample's prediction without any CpG: the mean of the part that did not see it."""
        predictions = np.full(len(self.y), np.nan)
        for part, mean in zip(self.parts, self.means, strict=True):
            predictions[part.held_out] = mean
        return predictions

    def screen(self, residuals: dict[int, Floats], solved: dict[int, Positions]) -> tuple[Float32, Positions]:
        """One scan of ``Screen``, for the parts in ``residuals`` (penalty × training sample, over l1)."""
        blocks = self.matrix.scan(Screen.of(self.scaling, self.parts, residuals, solved))
        priorities, holding = zip(*blocks, strict=True)
        return np.concatenate(priorities), np.min(holding, axis=0)

    def lambdas(self) -> Floats:
        """Down from the least λ at which the fit to all the samples has no weight."""
        first = float(self.gradients[:, -1].max()) * self.sds[-1] / max(self.alpha, _LEAST_ALPHA)
        # The margin covers the rounding of float32 gradients, so that the first fit is empty.
        first = max(first * (1 + 2e-6), np.finfo(np.float32).tiny)
        return first * np.geomspace(1, _RANGE_WIDE if len(self.y) < self.usable[-1] else _RANGE_TALL, _PENALTIES)


def path_length(explained: Floats) -> int | None:
    """Where glmnet ends a path whose first fits explain these shares of the variance; None if it goes on."""
    ended = (explained > _FULL) | (np.diff(explained, prepend=0) < _LEAST_GAIN * explained)
    ended[: _LEAST_PENALTIES - 1] = False
    return int(ended.argmax()) + 1 if ended.any() else None


def _first_scan(folds: Folds, responses: dict[int, Floats], block: np.ndarray, span: slice) -> tuple[Scaling, Float32]:
    scaling = learn_scaling(block, folds)
    return scaling, Screen.of(scaling, folds.parts, responses, {})(block, slice(0, len(block)))[0]


def _joined(blocks: tuple[Scaling, ...]) -> Scaling:
    return Scaling(*(np.concatenate([getattr(block, each.name) for block in blocks]) for each in fields(Scaling)))
