"""One part's elastic net along a segment of the path, on rows that are in memory. It runs on a worker."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Positions
from ctsdask.kernels.descent import condensed, descend
from ctsdask.kernels.features import inputs
from ctsdask.kernels.folds import Part
from ctsdask.methods.training.problem import path_length

ROUND = 10  # values of λ
COSTLY = 2**18  # weights × samples, from which a fit takes noticeable time

_TALL = 1.5  # samples a row, from which the descent is on condensed samples


@dataclass(frozen=True)
class Segment:
    part: Part
    coordinates: Float32
    factor: Float32
    """These two are the part's scaling of the rows."""
    y: Floats
    start: Floats
    l1: Floats
    l2: Floats
    planned: int
    """So many λ are solved, and more only while that is cheap."""
    checked: bool
    """Its residuals are wanted, to check the rows that it leaves out."""
    explained: list[float] | None
    """By the fits before this segment, if it is to stop where glmnet would end its path."""


@dataclass(frozen=True)
class Trial:
    """The solutions by λ, which are exact unless a left-out row says otherwise."""

    weights: Floats
    explained: Floats
    residuals: Floats
    predictions: Floats
    """Of the held-out samples."""
    converged: bool


def solve(segment: Segment, places: Positions, values: np.ndarray) -> Trial:
    """``values[places]`` is β of the segment's rows."""
    made = partial(inputs, values, places, segment.coordinates, segment.factor, segment.part)
    x = made(segment.part.training)
    rows, samples = x.shape
    own_x, own_y = condensed(x, segment.y) if samples > _TALL * rows else (x, segment.y)
    weights, explained, start, converged = np.empty((0, rows)), np.empty(0), segment.start, True
    edges = [*range(0, segment.planned, ROUND), *range(segment.planned, len(segment.l1), ROUND), len(segment.l1)]
    for span in starmap(slice, pairwise(edges)):
        found, left, settled = descend(own_x, own_y, start, segment.l1[span], segment.l2[span], samples)
        weights, explained = np.vstack([weights, found]), np.r_[explained, 1 - (left**2).mean(axis=1)]
        start, converged = found[-1], converged and settled
        ended = segment.explained is not None and path_length(np.r_[segment.explained, explained])
        # The folds together may end the path before it gets slower, but condensing again would cost more.
        costly = own_x is x and np.count_nonzero(start) * samples > COSTLY
        if (ended and not segment.checked) or (costly and span.stop >= segment.planned):
            break
    residuals = segment.y - weights.astype(np.float32) @ x if segment.checked else np.empty((0, samples))
    return Trial(weights, explained, residuals, weights @ made(segment.part.held_out), converged)
