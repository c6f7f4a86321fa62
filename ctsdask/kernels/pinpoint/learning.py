"""Learning from all the CpGs which patterns of cell types occur."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.pinpoint.noise import Noise, Scaled, Tests
from ctsdask.kernels.pinpoint.patterns import MOST_TYPES_IN_FULL, Components, Shapes, first_patterns, with_neighbours
from ctsdask.kernels.pinpoint.weights import Weights, refit, size_classes

QUIET = 0.01
"""A CpG whose rough p-value is above this shows no sign of a change."""

_TILE_VALUES = 2**18
_BANDS = np.array([1e-5, 1e-4, 1e-3, QUIET, 0.1])  # of rough p-values, from each of which some CpGs are taken
_TAKEN = (3000, 400, 400, 400, 400, 400)
_FRACTION_ERRORS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04)
_AS_LIKELY = 1.0  # in log likelihood
_MOST_SIZES, _QUIET_COMPONENTS = 14, 64
_GROWTHS, _GROWN_FROM = 4, 5
_COMMON = 0.02  # With many types, the neighbours of a pattern that has this share of the changes are tried too.


@dataclass(frozen=True)
class Prior:
    """Some components, with all that it takes to weigh them for a CpG."""

    noise: Noise
    typical_scale: float
    shapes: Shapes
    weights: Weights
    components: dict[float, Components]
    """For each widening that occurs."""
    stands_for: Floats | float = 1.0
    """By component: 1, or more where these are a sample of all."""

    def tiles(self, rows: Scaled) -> Iterator[tuple[Positions, Components]]:
        """Rows of one widening, so few that their likelihoods stay in the processor's cache, and their components."""
        for widening, components in self.components.items():
            alike, step = np.flatnonzero(rows.widening == widening), max(16, _TILE_VALUES // len(components.shape))
            yield from ((alike[start : start + step], components) for start in range(0, len(alike), step))

    def probabilities(self, rows: Scaled, components: Components) -> np.ndarray:
        """Of a tile: row × component. What is left of 1 is the probability of no change."""
        parts, null, _ = components.likelihoods(rows, self.noise)
        weights, shape, sizes = self.weights, components.shape, self.weights.sizes.shape[1] // 2
        by_size = weights.sizes.astype(np.float32) @ size_classes(np.log2(rows.scale / self.typical_scale), sizes)
        parts *= by_size.reshape(len(rows), -1).take(self.shapes.breadth[shape] * sizes + components.size, axis=1)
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
        return np.bincount(self.full.shapes.pattern, self.full.weights.changed * self.full.weights.shapes).astype(float)


def learn(tests: Tests, correlation: Floats) -> Learned:
    """From all the CpGs that were tested. ``correlation`` is that of a CpG's estimates."""
    known = tests.complete
    order = np.argsort(np.median(tests.se[known], axis=0), kind="stable")
    tests = tests.of(known, order)
    noise = Noise.of(tests.se, correlation[np.ix_(order, order)])
    rows = noise.scaled(tests)
    noise = noise.inflated(rows)
    taken, counts = _stratified(noise.surprise(rows), noise.distance(rows))
    doublings = int(np.clip(np.log2(np.abs(rows.values).max() + 1), 4, _MOST_SIZES))
    sizes = np.logspace(1, doublings, doublings, base=2)
    sample = _Sample(rows[taken], counts, noise, float(np.median(rows.scale)), sizes, np.unique(rows.widening))

    patterns = first_patterns(len(order))
    prior, _ = sample.fit(Shapes.of(patterns), 0.01)
    grown_from: set[bytes] = set()
    for _ in range(_GROWTHS if len(order) > MOST_TYPES_IN_FULL else 0):
        shares = np.bincount(prior.shapes.pattern, prior.weights.shapes)
        common = patterns[np.argsort(-shares)[: (shares > _COMMON).sum()]]
        fresh = [each for each in common if 1 < each.sum() < len(each) and each.tobytes() not in grown_from]
        if not fresh:
            break
        grown_from.update(each.tobytes() for each in fresh[:_GROWN_FROM])
        patterns = with_neighbours(patterns, np.array(fresh[:_GROWN_FROM]))
        prior, _ = sample.fit(Shapes.of(patterns), 0.01)

    # Trusting the fractions too much makes false hits, so of two errors that fit alike the greater is taken.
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


@dataclass(frozen=True)
class _Sample:
    """The CpGs from which the prior is learned."""

    rows: Scaled
    counts: Floats
    noise: Noise
    typical_scale: float
    sizes: Floats
    widenings: Floats

    def fit(self, shapes: Shapes, fraction_error: float, start: Weights | None = None) -> tuple[Prior, float]:
        """The prior with these shapes, and its log likelihood."""
        rows, noise, sizes, blur = self.rows, self.noise, self.sizes, self.noise.blur(fraction_error)
        components = {each: Components.of(shapes, sizes, noise.covariance_at(each), blur) for each in self.widenings}
        prior = Prior(noise, self.typical_scale, shapes, start or Weights.first(shapes, len(sizes)), components)
        likelihood = np.empty((len(rows), len(shapes.kind), len(sizes)), np.float32)
        null, logs = np.empty((2, len(rows)))
        for tile, its in prior.tiles(rows):
            parts, null[tile], logs[tile] = its.likelihoods(rows[tile], noise)
            up, down = np.split(parts, 2, axis=1)
            likelihood[tile] = ((up + down) / 2).reshape(-1, *likelihood.shape[1:])
        classes = size_classes(np.log2(rows.scale / self.typical_scale), len(sizes))
        weights, total = refit(prior.weights, shapes, likelihood, null, classes, self.counts, 2 if start else 4)
        return replace(prior, weights=weights), float(self.counts @ (np.log(total) + logs) / self.counts.min())

    def thinned(self, prior: Prior) -> Prior:
        """A few components, drawn at even steps in proportion to their probability in the quiet CpGs."""
        rows = self.rows
        weight = self.counts * np.where(self.noise.surprise(rows) > QUIET, 1, 1e-6)
        mass = np.sum([weight[tile] @ prior.probabilities(rows[tile], its) for tile, its in prior.tiles(rows)], axis=0)
        mass = mass.reshape(2, -1).sum(axis=0) / mass.sum()  # Each goes with the one of the other sign.
        draws = _QUIET_COMPONENTS // 2
        chosen, times = np.unique(np.searchsorted(mass.cumsum(), (np.arange(draws) + 0.5) / draws), return_counts=True)
        components = {each: its[np.r_[chosen, chosen + len(mass)]] for each, its in prior.components.items()}
        return replace(prior, components=components, stands_for=np.tile(times / draws / mass[chosen], 2))
