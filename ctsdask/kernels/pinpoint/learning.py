"""Learning from all the CpGs which patterns of cell types occur."""

from dataclasses import dataclass

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.pinpoint.noise import Noise, Scaled
from ctsdask.kernels.pinpoint.patterns import MOST_TYPES_IN_FULL, Components, Shapes, first_patterns, with_neighbours
from ctsdask.kernels.pinpoint.weights import Weights, refit, size_classes

QUIET = 0.01
"""A CpG whose rough p-value is above this shows no sign of a change."""
TILE_VALUES = 2**18

_BANDS = np.array([1e-5, 1e-4, 1e-3, QUIET, 0.1])  # of rough p-values, from each of which some CpGs are taken
_TAKEN = (3000, 400, 400, 400, 400, 400)
_FRACTION_ERRORS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04)
_AS_LIKELY = 1.0  # in log likelihood
_MOST_SIZES, _QUIET_COMPONENTS = 14, 64
_GROWTHS, _GROWN_FROM = 4, 5


@dataclass(frozen=True)
class Prior:
    """Some components, with all that it takes to weigh them for a CpG."""

    noise: Noise
    typical_scale: float
    shapes: Shapes
    weights: Weights
    components: Components
    stands_for: Floats
    """By component: 1, or more where these are a sample of all."""

    def probabilities(self, rows: Scaled) -> np.ndarray:
        """row × component. What is left of 1 is the probability of no change."""
        parts, null, _ = self.components.likelihoods(rows, self.noise)
        weights, shape, sizes = self.weights, self.components.shape, self.weights.sizes.shape[1] // 2
        by_size = weights.sizes.astype(np.float32) @ size_classes(np.log2(rows.scale / self.typical_scale), sizes)
        parts *= by_size.reshape(len(rows), -1).take(self.shapes.breadth[shape] * sizes + self.components.size, axis=1)
        parts *= (weights.changed / 2 * weights.shapes[shape] * self.stands_for).astype(np.float32)
        parts /= (parts.sum(axis=1) + (1 - weights.changed) * null).astype(np.float32)[:, None]
        return parts


@dataclass(frozen=True)
class Learned:
    order: Positions
    """The types from the most precise to the least, in which the priors have them."""
    full: Prior
    quiet: Prior
    """A sample of its components, which is enough for the CpGs that show no sign of a change."""
    fraction_error: float
    """The sd of the fractions' errors that fits best."""

    @property
    def patterns(self) -> Mask:
        """pattern × type, in the order in which the types were given."""
        return self.full.shapes.patterns[:, np.argsort(self.order)]

    @property
    def shares(self) -> Floats:
        """Of all the CpGs, the share that has each pattern."""
        return self.full.weights.changed * np.bincount(self.full.shapes.pattern, self.full.weights.shapes)


def complete(estimate: Floats, se: Floats) -> Mask:
    """The CpGs that have a test in every type."""
    return np.asarray((np.isfinite(estimate + se) & (se > 0)).all(axis=1))


def learn(estimate: Floats, se: Floats, df: Floats, correlation: Floats) -> Learned:
    """The first three are cpg × type, and ``correlation`` is that of a CpG's estimates."""
    known = complete(estimate, se)
    order = np.argsort(np.median(se[known], axis=0), kind="stable")
    estimate, se, df = (each[np.ix_(known, order)] for each in (estimate, se, df))
    noise = Noise.of(se, correlation[np.ix_(order, order)])
    rows = noise.scaled(estimate, se, df)
    noise = noise.widened(rows.values)
    taken, counts = _stratified(noise.surprise(rows.values), noise.distance(rows.values))
    steps = int(np.clip(np.log2(np.abs(rows.values).max() + 1), 4, _MOST_SIZES))
    sample = _Sample(rows[taken], counts, noise, float(np.median(rows.scale)), 2.0 ** np.arange(1, steps + 1))

    patterns = first_patterns(len(order))
    prior, _ = sample.fit(Shapes.of(patterns), 0.01)
    grown_from: set[bytes] = set()
    for _ in range(_GROWTHS if len(order) > MOST_TYPES_IN_FULL else 0):
        common = patterns[np.argsort(-np.bincount(prior.shapes.pattern, prior.weights.shapes))]
        fresh = [each for each in common if 1 < each.sum() < len(each) and each.tobytes() not in grown_from]
        grown_from.update(each.tobytes() for each in fresh[:_GROWN_FROM])
        patterns = with_neighbours(patterns, np.array(fresh[:_GROWN_FROM]))
        prior, _ = sample.fit(Shapes.of(patterns), 0.01)

    # Taking the fractions to be better than they are makes false hits, so of errors that fit alike the greater is taken.
    best, start = -np.inf, prior.weights
    for error in _FRACTION_ERRORS:
        tried, evidence = sample.fit(prior.shapes, error, start)
        if evidence < best - _AS_LIKELY:
            break
        prior, fraction_error, best = tried, error, max(best, evidence)
    return Learned(order, prior, sample.thinned(prior), fraction_error)


def _stratified(surprise: Floats, distance: Floats) -> tuple[Positions, Floats]:
    """Rows at even steps within each band of ``surprise``, and how many CpGs each stands for."""
    ranked = np.lexsort((-distance, surprise))
    taken, counts = [], []
    for band, most in zip(np.split(ranked, np.searchsorted(surprise[ranked], _BANDS)), _TAKEN, strict=True):
        if size := min(len(band), most):
            taken.append(band[(2 * np.arange(size) + 1) * len(band) // (2 * size)])
            counts.append(np.full(size, len(band) / size))
    return np.concatenate(taken), np.concatenate(counts)


def tiles(rows: int, components: Components) -> list[slice]:
    """Spans of rows whose likelihoods stay in the processor's cache."""
    step = max(16, TILE_VALUES // len(components.shape))
    return [slice(start, start + step) for start in range(0, rows, step)]


@dataclass(frozen=True)
class _Sample:
    """The CpGs from which the prior is learned."""

    rows: Scaled
    counts: Floats
    noise: Noise
    typical_scale: float
    sizes: Floats

    def fit(self, shapes: Shapes, fraction_error: float, start: Weights | None = None) -> tuple[Prior, float]:
        """The prior with these shapes, and its log likelihood."""
        components, count = Components.of(shapes, self.sizes, self.noise, fraction_error), len(self.rows)
        likelihood = np.empty((count, len(shapes.kind), len(self.sizes)), np.float32)
        null, logs = np.empty((2, count))
        for span in tiles(count, components):
            parts, null[span], logs[span] = components.likelihoods(self.rows[span], self.noise)
            up, down = np.split(parts, 2, axis=1)
            likelihood[span] = ((up + down) / 2).reshape(-1, *likelihood.shape[1:])
        classes = size_classes(np.log2(self.rows.scale / self.typical_scale), len(self.sizes))
        first, rounds = start or Weights.first(shapes, len(self.sizes)), 2 if start else 4
        weights, total = refit(first, shapes, likelihood, null, classes, self.counts, rounds)
        prior = Prior(self.noise, self.typical_scale, shapes, weights, components, np.ones(len(components.shape)))
        return prior, float(self.counts @ (np.log(total) + logs) / self.counts.min())

    def thinned(self, prior: Prior) -> Prior:
        """A few components, drawn at even steps in proportion to their probability in the quiet CpGs."""
        weight = self.counts * np.where(self.noise.surprise(self.rows.values) > QUIET, 1, 1e-6)
        spans = tiles(len(self.rows), prior.components)
        mass = np.sum([weight[span] @ prior.probabilities(self.rows[span]) for span in spans], axis=0)
        mass = mass.reshape(2, -1).sum(axis=0) / mass.sum()  # Each goes with the one of the other sign.
        draws = _QUIET_COMPONENTS // 2
        chosen, times = np.unique(np.searchsorted(mass.cumsum(), (np.arange(draws) + 0.5) / draws), return_counts=True)
        components = prior.components[np.r_[chosen, chosen + len(mass)]]
        stands_for = np.tile(times / draws / mass[chosen], 2)
        return Prior(self.noise, self.typical_scale, prior.shapes, prior.weights, components, stands_for)
