"""The ways in which a CpG can change, as the components of a mixture, and the likelihood of each."""

from dataclasses import dataclass, fields
from itertools import product

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.pinpoint.noise import Noise, Scaled

MOST_TYPES_IN_FULL = 8
"""With more types there are too many patterns to try them all."""

SAME, ALIKE, FREE = range(3)
"""How the effects in a pattern's types go together: one size; one sign; or neither."""
_OWN_VARIANCE = np.array([0.01, 0.2, 1.0])  # of a type's effect, relative to the size, in each of those
_SIZE_VARIANCE = 0.09  # It fills the gap between one size and the next, which is twice as large.
_LEAK = 0.05  # Types outside the pattern may seem to change by this share of the size.
_NEGLIGIBLE = 0.4  # of the size. A FREE effect below this, and below its standard error, cannot be told from none.
_PATTERNS_BY_COUNT = 24


def first_patterns(types: int) -> Mask:
    """pattern × type: all there are; or with many types, the smallest, the largest and some of each count between."""
    every = np.array(list(product([False, True], repeat=types))[1:])
    if types <= MOST_TYPES_IN_FULL:
        return every
    counts, rng = every.sum(axis=1), np.random.default_rng(0)
    between = [rng.permutation(every[counts == count])[:_PATTERNS_BY_COUNT] for count in range(3, types - 1)]
    return np.vstack([every[(counts < 3) | (counts >= types - 1)], *between])


def with_neighbours(patterns: Mask, of: Mask) -> Mask:
    """``patterns``, and those that differ from any ``of`` them in one type."""
    types = patterns.shape[1]
    grown = np.vstack([patterns, (of[:, None] ^ np.eye(types, dtype=bool)).reshape(-1, types)])
    return np.unique(grown[grown.any(axis=1)], axis=0)


@dataclass(frozen=True)
class Shapes:
    """Each pattern of several types has three shapes, and each of one type has one."""

    patterns: Mask
    pattern: Positions
    """By shape, as the others are."""
    kind: Positions
    count: Positions
    """Of the types that change."""
    breadth: Positions
    """0 for one type, 1 for several and 2 for all. Each has its own distribution of sizes."""

    @classmethod
    def of(cls, patterns: Mask) -> "Shapes":
        counts = patterns.sum(axis=1)
        pattern, kind = np.nonzero((counts[:, None] > 1) | (np.arange(3) == SAME))
        count = counts[pattern]
        return cls(patterns, pattern, kind, count, (count > 1).astype(int) + (count == patterns.shape[1]))

    @property
    def unopposed(self) -> Mask:
        """shape × type: the same pattern without this type was not tried, so its being there is no evidence."""
        bits = 1 << np.arange(self.patterns.shape[1])
        codes = self.patterns @ bits
        return ~np.isin(codes[:, None] & ~bits, np.r_[0, codes])[self.pattern]


@dataclass(frozen=True)
class Components:
    """One for each sign, shape and size, in that order, along the first axis of every array."""

    shape: Positions
    size: Positions
    alone: Mask
    """One type changes."""
    changes: Mask
    """component × type."""
    distance: Floats
    """What takes a CpG's ``_products`` to its squared Mahalanobis distance from the component."""
    log_spread: np.ndarray
    gain: Floats
    """component × type × type. With ``offset``, it takes the estimates to the posterior mean."""
    offset: Floats
    sd: Floats
    """Of the posterior."""
    negligible: Floats

    @classmethod
    def of(cls, shapes: Shapes, sizes: Floats, covariance: Floats, blur: Floats) -> "Components":
        """``covariance`` is that of the noise, and ``blur`` as ``Noise.blur`` gives it."""
        changes = shapes.patterns[shapes.pattern]
        diagonal, size = np.eye(len(blur)), sizes[:, None]
        centre = changes * (shapes.kind != FREE)[:, None]
        own = (changes * _OWN_VARIANCE[shapes.kind, None])[:, None] * diagonal
        # From here on, arrays are shape × size × ...
        prior = (_SIZE_VARIANCE * centre[:, None] * centre[..., None] + own)[:, None] * size[..., None] ** 2
        leak = ((_LEAK * ~changes[:, None] * size) ** 2)[..., None] * diagonal
        total = covariance + blur @ prior @ blur.T + leak
        precision, mean = np.linalg.inv(total), centre[:, None] * size
        seen, gain = mean @ blur.T, prior @ blur.T @ precision
        pull, offset = np.vecdot(precision, seen[:, :, None]), mean - np.vecdot(gain, seen[:, :, None])
        first, second = np.triu_indices(len(blur))
        squares, at_zero = precision[..., first, second] * (1 + (first < second)), np.vecdot(pull, seen)[..., None]
        log_spread = (np.linalg.slogdet(total)[1] - np.linalg.slogdet(covariance)[1]) / 2
        variance = np.diagonal(prior - gain @ blur @ prior, axis1=2, axis2=3)
        se = np.sqrt(np.diag(covariance))
        negligible = np.minimum(_NEGLIGIBLE * size, se) * (shapes.kind == FREE)[:, None, None]

        def signed(up: np.ndarray, down: np.ndarray | None = None) -> np.ndarray:
            return np.stack([up, up if down is None else down]).reshape(-1, *up.shape[2:])

        shape, place = np.indices(log_spread.shape)
        return cls(
            signed(shape),
            signed(place),
            signed(shapes.count[shape] == 1),
            signed(changes[shape]),
            signed(*(np.concatenate([squares, -2 * sign * pull, at_zero], axis=2) for sign in (1, -1))),
            signed(log_spread.astype(np.float32)),
            signed(gain),
            signed(offset, -offset),
            signed(np.sqrt(variance.clip(1e-12))),
            signed(np.where(shapes.unopposed[:, None], se, negligible)),
        )

    def __getitem__(self, chosen: Positions) -> "Components":
        return Components(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def likelihoods(self, rows: Scaled, noise: Noise) -> tuple[np.ndarray, Floats, Floats]:
        """Under Student's t: row × component, and by row that of no change; both over the exp of the third."""
        power = -(rows.df + rows.values.shape[1]) / 2
        logs = (_products(rows.values) / rows.df[:, None] @ self.distance.T).astype(np.float32)
        np.log1p(logs, out=logs)
        logs *= power.astype(np.float32)[:, None]
        logs -= self.log_spread
        null = power * np.log1p(noise.distance(rows) / rows.df)
        most = np.maximum(logs.max(axis=1), null).astype(np.float32)
        logs -= most[:, None]
        # Denormal numbers would make all that follows slow.
        return np.exp(np.maximum(logs, -40, out=logs), out=logs), np.exp(null - most), most.astype(float)


def _products(values: Floats) -> Floats:
    first, second = np.triu_indices(values.shape[1])
    return np.column_stack([values[:, first] * values[:, second], values, np.ones(len(values))])
