"""Random-effects tests that average over every τ² which the data leave open. docs/meta-analysis.md has the method.

Arrays are cohort × test. τ² is handled as a ratio to the test's typical variance, on a grid.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.normal_mixtures import matched_t
from ctsdask.kernels.weighing import NO_WEIGHT, TILE, standardised, weigh

LEAST_TESTS = 100
"""Fewer say too little about τ², and may all be of one region, so each of them stands alone."""

_CHUNK = 2048  # tests
_PRIOR_TESTS = 0.2  # Each point of the grid gets so many made-up tests, so that none is ruled out.
_WIDEST_TESTS, _OTHER_TESTS = 4096, 8192  # about so many are fitted
_OWN_RATIOS = 2.0**-10 * np.expm1(np.arange(0, 45, 0.15))  # the grid of a test that stands alone
_FACTORS = 16  # so many multiply without underflow

_compiled = compiled(error_model="numpy", fastmath={"contract"})


class Prior(NamedTuple):
    """How τ² is distributed over a family of tests."""

    ratios: Floats
    weights: Floats


class _Tests(NamedTuple):
    y: Floats
    v: Floats
    inverse_df: Floats
    k: Floats
    centre: Floats
    unit: Floats

    def only(self, columns: Positions) -> "_Tests":
        return _Tests(*(array.take(columns, axis=-1) for array in self))


def of_family(estimate: Floats, se: Floats, df: Floats, family: int, families: int) -> tuple[Floats, Floats, Floats]:
    """The families take turns along the tests; ``df`` is by test, or has one column for each turn."""
    own = slice(family, None, families)
    return estimate[:, own], se[:, own], df[:, own] if df.shape == se.shape else df


def _load(estimate: Floats, se: Floats, df: Floats, cohorts: Positions, start: int, size: int) -> _Tests:
    tests = _Tests(*standardised(estimate, se, df, cohorts, start, size))
    _widen_small_cohorts(tests.v, tests.inverse_df)
    return tests


@_compiled
def _widen_small_cohorts(v: Floats, inverse_df: Floats) -> None:
    """Their estimates scatter more than their errors say. Taken for τ², that would cost a large cohort its weight."""
    least = np.full(v.shape[1], np.inf)
    for i in range(len(v)):
        for j in range(len(least)):
            least[j] = inverse_df[i, j] if (v[i, j] < NO_WEIGHT) & (inverse_df[i, j] < least[j]) else least[j]
    for i in range(len(v)):
        for j in range(len(least)):
            v[i, j] *= 1 + min(4 * (inverse_df[i, j] - least[j]), 0.25) if v[i, j] < NO_WEIGHT else 1.0


def fit_prior(estimate: Floats, se: Floats, df: Floats, cohorts: Positions, share: float = 1.0) -> Prior | None:
    """By the restricted likelihood, which true effects do not enter. The tests are that ``share`` of one family."""
    tests = _load(estimate, se, df, cohorts, 0, estimate.shape[1])
    usable = np.flatnonzero(tests.k > 1)
    if len(usable) < LEAST_TESTS:
        return None
    q = weigh(tests.y, tests.v, np.zeros(len(tests.k)))[3]
    kept, counts = _thinned(q[usable] / (tests.k[usable] - 1))
    tests = tests.only(usable[kept])
    typical = _typical_variance(tests.v, tests.inverse_df)
    # The grid is even in log(τ² + the least variance), about as fine as one test can tell, and reaches past all.
    least, step = np.median(1 / typical), np.clip(1.25 * np.sqrt(2 / (tests.k.max() - 1)), 0.15, 0.4)
    widest = min(16 * ((tests.y**2).sum(axis=0) / (tests.k - 1) / typical).max(), 2**14)
    ratios = least * np.expm1(np.arange(0, np.log1p(max(widest, 64) / least) + step, step))
    likelihoods = _likelihoods(*_profile(tests.y, tests.v, typical, ratios)[2:])
    return Prior(ratios, _mixing_weights(likelihoods, counts, _PRIOR_TESTS * share))


def _thinned(scatter: Floats) -> tuple[Positions, Floats]:
    """Which tests to fit, and how many each stands for. All that scatter most are kept, as the far tail needs them."""
    order = np.argsort(scatter)
    rest, step = order[:-_WIDEST_TESTS], max(1, len(order) // _OTHER_TESTS)
    some = rest[step // 2 :: step]
    counts = np.append(np.full(len(some), len(rest) / max(len(some), 1)), np.ones(len(order) - len(rest)))
    return np.append(some, order[-_WIDEST_TESTS:]), counts


def _likelihoods(q: Floats, log_determinant: Floats) -> Floats:
    """grid × test, relative to each test's greatest."""
    deviance = q + log_determinant
    return np.exp(np.maximum((deviance.min(axis=0) - deviance) / 2, -600))


def _mixing_weights(likelihoods: Floats, counts: Floats, least: float) -> Floats:
    """Newton's method on Σ counts · log(weights · likelihoods) + least · Σ log(weights), which is strictly concave."""
    points, tests = len(likelihoods), counts.sum()
    weights, made_up = np.full(points, 1 / points), tests / points
    for _ in range(200):
        # Coming down from a flat prior keeps the steps from running into a weight of 0.
        made_up = max(made_up / 3, least)
        shares = likelihoods * weights[:, None]
        shares /= shares.sum(axis=0)
        shares[shares < 1e-100] = 0  # Their products would be subnormal, which is slow.
        slope = shares @ counts + made_up - (tests + made_up * points) * weights
        step = np.linalg.solve((shares * counts) @ shares.T + made_up * np.eye(points), slope)
        weights *= 1 + step / max(1, -step.min() / 0.8)
        if made_up == least and np.abs(step).max() < 1e-5:
            break
    return weights / weights.sum()


def averaged(estimate: Floats, se: Floats, df: Floats, cohorts: Positions, priors: Sequence[Prior | None]) -> Floats:
    """The estimate, its error and its degrees of freedom, each by test; NaN where fewer than two cohorts have it.

    ``priors`` has one for each family. The tests of a family without one stand alone.
    """
    families, values = len(priors), np.full((3, estimate.shape[1]), np.nan)
    for family, prior in enumerate(priors):
        arrays, found = of_family(estimate, se, df, family, families), values[:, family::families]
        for start in range(0, found.shape[1], _CHUNK):
            tests = _load(*arrays, cohorts, start, min(_CHUNK, found.shape[1] - start))
            left = np.flatnonzero(tests.k > 1)
            if prior is not None and len(left):
                shared, beyond = _with_prior(tests if len(left) == len(tests.k) else tests.only(left), prior)
                found[:, start + left], left = shared, left[beyond]
            if len(left):
                found[:, start + left] = _alone(tests.only(left))
    return values


def _with_prior(tests: _Tests, prior: Prior) -> tuple[Floats, np.ndarray]:
    """Also says which tests are more heterogeneous than the prior's grid allows for."""
    typical = _typical_variance(tests.v, tests.inverse_df)
    means, variances, q, log_determinant = _profile(tests.y, tests.v, typical, prior.ratios)
    posterior = _likelihoods(q, log_determinant) * prior.weights[:, None]
    posterior /= posterior.sum(axis=0)
    precision = np.einsum("g,gt->t", 1 / (1 + prior.ratios), posterior)
    return _summary(tests, posterior, means, variances, typical / precision - typical, 1), q[-1] > (tests.k - 1) / 4


def _alone(tests: _Tests) -> Floats:
    """At the true τ², Q is χ² on k − 1 degrees of freedom. That gives each τ² its confidence, and needs no prior."""
    # The grid is about where τ² starts to matter to the two best cohorts, or further out if the cohorts disagree.
    scatter = weigh(tests.y, tests.v, np.zeros(len(tests.k)))[3] / (tests.k - 1)
    unit = np.partition(tests.v, 1, axis=0)[1] * np.maximum(scatter, 1)
    means, variances, q, _ = _sums(tests.y, tests.v, unit, _OWN_RATIOS)
    below = chdtrc(tests.k - 1, np.sqrt(q[1:] * q[:-1]))
    confidence = np.maximum(np.diff(below, axis=0, prepend=0, append=1), 0)
    typical = _typical_variance(tests.v, tests.inverse_df)
    precision = (confidence / (1 + _OWN_RATIOS[:, None] * (unit / typical))).sum(axis=0)
    return _summary(tests, confidence, means, variances, typical / precision - typical, 3)


def _summary(tests: _Tests, weights: Floats, means: Floats, variances: Floats, tau2: Floats, rounds: int) -> Floats:
    """``tau2`` is one value that stands for the grid, in the allowance for the cohorts' degrees of freedom."""
    mean = np.einsum("gt,gt->t", weights, means)
    estimate = tests.centre + mean * tests.unit
    # The error is never under a fixed effect's, which would mislead whoever reads it without its df.
    about_mean, least = variances + (means - mean) ** 2, np.sqrt(variances[0])
    scale, inverse_df = matched_t(estimate / tests.unit, weights, about_mean, least, rounds)
    factor, spread = _for_estimated_errors(tests.v, tests.inverse_df, np.maximum(tau2, 0))
    with np.errstate(divide="ignore"):
        return np.array([estimate, scale * np.sqrt(factor) * tests.unit, 1 / (inverse_df + spread)])


@_compiled
def _typical_variance(v: Floats, inverse_df: Floats) -> Floats:
    """A mean that no imprecise cohort can dominate, and in which a poorly estimated variance counts for less."""
    total, weights = np.zeros(v.shape[1]), np.zeros(v.shape[1])
    for i in range(len(v)):
        for j in range(v.shape[1]):
            weight = 1 / (1 + 8 * inverse_df[i, j]) if v[i, j] < NO_WEIGHT else 0.0
            total[j] += weight / np.sqrt(np.sqrt(v[i, j]))
            weights[j] += weight
    return (weights / total) ** 4


def _profile(y: Floats, v: Floats, typical: Floats, ratios: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """grid × test: the weighted mean, its variance, Q, and the rest of the restricted deviance."""
    means, variances, q, products = _sums(y, v, typical, ratios)
    products[0] *= variances
    return means, variances, q, -np.log(np.maximum(products, 1e-300, out=products), out=products).sum(axis=0)


@_compiled
def _sums(y: Floats, v: Floats, typical: Floats, ratios: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The last is the product of v / (v + τ²), for every few cohorts."""
    shape = len(ratios), y.shape[1]
    means, variances, q = np.empty(shape), np.empty(shape), np.empty(shape)
    products = np.empty(((len(y) - 1) // _FACTORS + 1, *shape))
    tau2, total, first, second, product = np.empty(TILE), np.empty(TILE), np.empty(TILE), np.empty(TILE), np.ones(TILE)
    for start in range(0, y.shape[1], TILE):
        size = min(TILE, y.shape[1] - start)
        own = slice(start, start + size)
        for point, ratio in enumerate(ratios):
            for j in range(size):
                tau2[j], total[j], first[j], second[j] = ratio * typical[start + j], 0.0, 0.0, 0.0
            for i in range(len(y)):
                own_y, own_v = y[i, own], v[i, own]
                for j in range(size):
                    weight = 1 / (own_v[j] + tau2[j])
                    total[j] += weight
                    first[j] += weight * own_y[j]
                    second[j] += weight * own_y[j] * own_y[j]
                    product[j] *= weight * own_v[j]
                if i % _FACTORS == _FACTORS - 1 or i == len(y) - 1:
                    kept = products[i // _FACTORS, point, own]
                    for j in range(size):
                        kept[j], product[j] = product[j], 1.0
            mean, variance, squares = means[point, own], variances[point, own], q[point, own]
            for j in range(size):
                variance[j] = 1 / total[j]
                mean[j] = first[j] * variance[j]
                squares[j] = max(second[j] - first[j] * mean[j], 0.0)
    return means, variances, q, products


@_compiled
def _for_estimated_errors(v: Floats, inverse_df: Floats, tau2: Floats) -> tuple[Floats, Floats]:
    """The factor of the variance and the 1 / df that the cohorts' own degrees of freedom add.

    An error that is too small by chance also shows as disagreement between cohorts, for which τ² has allowed. These
    are what is left of Meier's and Satterthwaite's terms.
    """
    size = len(tau2)
    total, factor, spread = np.zeros(size), np.ones(size), np.zeros(size)
    for i in range(len(v)):
        for j in range(size):
            total[j] += 1 / (v[i, j] + tau2[j])
    for i in range(len(v)):
        for j in range(size):
            weight = 1 / (v[i, j] + tau2[j])
            share, estimated = weight / total[j], (v[i, j] * weight) ** 2 * inverse_df[i, j]
            factor[j] += 2 * share * (1 - share) * estimated
            spread[j] += share * share * share * estimated
    return factor, spread
