"""The prior's weights: how many CpGs change, in which shapes, and by how much. They are fitted by EM."""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.kernels.pinpoint.patterns import Shapes

# Made-up CpGs that steady the fit. Plain maximum likelihood puts all the weight on a few of several shapes that the
# data cannot tell apart, and is then far too sure of them.
_UNCHANGED, _BY_SHAPE, _BY_COUNT_AND_KIND, _BY_BREADTH_AND_SIZE, _BY_SIZE = 10, 50, 10, 10, 2
_STEPS = 30


@dataclass(frozen=True)
class Weights:
    changed: float
    """The share of CpGs that change."""
    shapes: Floats
    sizes: Floats
    """breadth × size class."""

    @classmethod
    def first(cls, shapes: Shapes, sizes: int) -> "Weights":
        return cls(0.05, _even(shapes), np.full((3, 2 * sizes), 0.5 / sizes))


def size_classes(log_scale: Floats, sizes: int) -> np.ndarray:
    """row × class × size: the share of each class that has each size, which is in units of the row's own noise.

    In the first classes effects grow with the noise. In the others they do not, so a noisy CpG's size is less.
    ``log_scale`` is the log₂ of each row's noise, over the typical one.
    """
    grid = np.arange(sizes, dtype=np.float32)
    places = np.hstack([np.tile(grid, (len(log_scale), 1)), grid - log_scale.astype(np.float32)[:, None]])
    return np.asarray(np.maximum(1 - np.abs(places.clip(0, sizes - 1)[..., None] - grid), 0))


def refit(
    weights: Weights,
    shapes: Shapes,
    likelihood: np.ndarray,
    null: Floats,
    classes: np.ndarray,
    counts: Floats,
    rounds: int,
) -> tuple[Weights, Floats]:
    """Better weights, and each row's likelihood under them. ``likelihood`` is row × shape × size.

    A row stands for ``counts`` CpGs. Sizes and shapes take turns, since each is cheap to fit while the other is held.
    """
    changed, by_shape, by_size = weights.changed, weights.shapes, weights.sizes
    even, breadths = _even(shapes), (shapes.breadth == np.arange(3)[:, None]).astype(np.float32)
    family = np.unique(shapes.count * 3 + shapes.kind, return_inverse=True)[1]
    trust = 1 / counts.min()  # of a CpG's evidence, where even the clearest changes are only a sample

    def expected(parts: np.ndarray, prior: Floats) -> Floats:
        """The CpGs that each part accounts for."""
        nonlocal changed
        total = (1 - changed) * null + changed * (parts @ prior)
        found = changed * prior * (counts / total @ parts)
        changed = max(found.sum() / (counts.sum() + _UNCHANGED), 1e-12)
        return np.asarray(found * trust)

    for _ in range(rounds):
        parts = (
            ((breadths * by_shape.astype(np.float32)) @ likelihood @ classes.mT).reshape(len(null), -1).astype(float)
        )
        for _ in range(_STEPS):
            found = expected(parts, by_size.ravel()).reshape(by_size.shape)
            by_size = _shares(found + _BY_BREADTH_AND_SIZE * _shares(found.sum(axis=0) + _BY_SIZE / len(found[0])))
        sizes = (by_size.astype(np.float32) @ classes)[:, shapes.breadth]
        parts = np.einsum("rsg,rsg->rs", likelihood, sizes).astype(float)
        for _ in range(_STEPS):
            found = expected(parts, by_shape)
            # A shape is drawn towards the others of its kind that have as many types.
            usual = _shares(np.bincount(family, found + _BY_COUNT_AND_KIND * even)) / np.bincount(family)
            by_shape = _shares(found + _BY_SHAPE * usual[family])
    return Weights(changed, by_shape, by_size), (1 - changed) * null + changed * (parts @ by_shape)


def _even(shapes: Shapes) -> Floats:
    """One type, several and all are equally likely; so are the counts of several, and then the shapes."""
    counts_between = max(shapes.patterns.shape[1] - 2, 1)
    return _shares(1 / np.bincount(shapes.count)[shapes.count] / np.where(shapes.breadth == 1, counts_between, 1))


def _shares(values: np.ndarray) -> Floats:
    return np.asarray(values / values.sum(axis=-1, keepdims=True))
