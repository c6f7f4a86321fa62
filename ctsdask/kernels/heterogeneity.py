"""Random-effects tests that average over every τ² which the data leave open. docs/meta-analysis.md has the method.

Arrays are cohort × test. τ² is handled as a ratio to the test's typical variance, on a grid.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ctsdask.core.arrays import Floats, Positions
from ctsdask.kernels.compiling import compiled
from ctsdask.kernels.normal_mixtures import matched_t
from ctsdask.kernels.weighing import AT_ONCE, NO_WEIGHT, Tests

LEAST_TESTS = 100
"""Fewer say too little about τ², and may all be of one region, so each of them stands alone."""

_TILE = 128  # tests
_PRIOR_TESTS = 0.2  # Each point of the grid gets so many made-up tests, so that none is ruled out.
_WIDEST_TESTS, _OTHER_TESTS = 4096, 8192  # about so many are fitted
_OWN_RATIOS = 2.0**-10 * np.expm1(np.arange(0, 45, 0.15))  # the grid of a test that stands alone
_FACTORS = 32  # so many multiply without underflow

_compiled = compiled(error_model="numpy", fastmath={"contract"})


class Prior(NamedTuple):
    """How τ² is distributed over a family of tests."""

    ratios: Floats
    weights: Floats

    @classmethod
    def side_by_side(cls, priors: Sequence["Prior | None"], tests: int) -> "Prior":
        """grid × test, where the families take turns along the tests. One without a prior has no weights."""
        ratios, weights = np.zeros((2, max(len(each.ratios) if each else 1 for each in priors), len(priors)))
        for family, prior in enumerate(priors):
            if prior:
                ratios[:, family] = prior.ratios[-1]
                ratios[: len(prior.ratios), family], weights[: len(prior.ratios), family] = prior
        return cls(*(np.tile(each, -(-tests // len(priors))) for each in (ratios, weights)))


def of_family(estimate: Floats, se: Floats, df: Floats, family: int, families: int) -> tuple[Floats, Floats, Floats]:
    """The families take turns along the tests; ``df`` is by test, or has one column for each turn."""
    own = slice(family, None, families)
    return estimate[:, own], se[:, own], df[:, own] if df.shape == se.shape else df


def fit_prior(estimate: Floats, se: Floats, df: Floats, cohorts: Positions, share: float = 1.0) -> Prior | None:
    """By the restricted likelihood, which true effects do not enter. The tests are that ``share`` of one family."""
    tests = Tests.of(estimate, se, df, df, cohorts)
    usable = np.flatnonzero(tests.k > 1)
    if len(usable) < LEAST_TESTS:
        return None
    typical = _widened(tests)
    kept, counts = _thinned(_scatter(tests)[usable])
    tests, typical = tests.only(usable[kept]), typical[usable[kept]]
    # The grid is even in log(τ² + the least variance), about as fine as one test can tell, and reaches past all.
    least, step = np.median(1 / typical), np.clip(1.25 * np.sqrt(2 / (tests.k.max() - 1)), 0.15, 0.4)
    widest = min(16 * ((tests.y**2).sum(axis=0) / (tests.k - 1) / typical).max(), 2**14)
    ratios = least * np.expm1(np.arange(0, np.log1p(max(widest, 64) / least) + step, step))
    likelihoods = _likelihoods(*_profile(tests, ratios[:, None] * typical)[2:])
    return Prior(ratios, _mixing_weights(likelihoods, counts, _PRIOR_TESTS * share))


def _thinned(scatter: Floats) -> tuple[Positions, Floats]:
    """Which tests to fit, and how many each stands for. All that scatter most are kept, as the far tail needs them."""
    order = np.argsort(scatter)
    rest, step = order[:-_WIDEST_TESTS], max(1, len(order) // _OTHER_TESTS)
    some = rest[step // 2 :: step]
    counts = np.append(np.full(len(some), len(rest) / max(len(some), 1)), np.ones(len(order) - len(rest)))
    return np.append(some, order[-_WIDEST_TESTS:]), counts


def _likelihoods(q: Floats, products: Floats) -> Floats:
    """grid × test, relative to each test's greatest. It overwrites ``products``."""
    twice_log = np.log(products, out=products)[0]
    for more in products[1:]:
        twice_log += more
    twice_log -= q
    twice_log -= twice_log.max(axis=0)
    twice_log *= 0.5
    return np.exp(np.maximum(twice_log, -600, out=twice_log), out=twice_log)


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


def averaged(tests: Tests, priors: Prior) -> Floats:
    """The estimate, its error and its degrees of freedom, each by test; NaN where fewer than two cohorts have it.

    ``priors`` are side by side. A test without one stands alone. The variances of ``tests`` are overwritten.
    """
    size, typical = len(tests.k), _widened(tests)
    found, alone = np.full((3, size), np.nan), tests.k > 1
    shared = np.flatnonzero(alone & (priors.weights[0, :size] > 0))
    if len(shared):
        own = slice(size) if len(shared) == size else shared
        prior = Prior(priors.ratios[:, own], priors.weights[:, own])
        found[:, own], alone[own] = _with_prior(
            tests if len(shared) == size else tests.only(shared), typical[own], prior
        )
    if len(left := np.flatnonzero(alone)):
        found[:, left] = _alone(tests.only(left), typical[left])
    return found


def _with_prior(tests: Tests, typical: Floats, prior: Prior) -> tuple[Floats, np.ndarray]:
    """Also says which tests are more heterogeneous than the prior's grid allows for."""
    tau2 = np.multiply(prior.ratios, typical, order="C")
    means, variances, q, products = _profile(tests, tau2)
    posterior = _likelihoods(q, products)
    posterior *= prior.weights
    return _summary(tests, posterior, means, variances, tau2, typical, 1), q[-1] > (tests.k - 1) / 4


def _alone(tests: Tests, typical: Floats) -> Floats:
    """At the true τ², Q is χ² on k − 1 degrees of freedom. That gives each τ² its confidence, and needs no prior."""
    # The grid is about where τ² starts to matter to the two best cohorts, or further out if the cohorts disagree.
    tau2 = _OWN_RATIOS[:, None] * (np.partition(tests.v, 1, axis=0)[1] * np.maximum(_scatter(tests), 1))
    means, variances, q, _ = _profile(tests, tau2)
    below = chdtrc(tests.k - 1, np.sqrt(q[1:] * q[:-1]))
    confidence = np.maximum(np.diff(below, axis=0, prepend=0, append=1), 0)
    return _summary(tests, confidence, means, variances, tau2, typical, 3)


def _scatter(tests: Tests) -> Floats:
    """Cochran's Q over its degrees of freedom."""
    return _profile(tests, np.zeros((1, len(tests.k))))[2][0] / np.maximum(tests.k - 1, 1)


def _summary(
    tests: Tests, weights: Floats, means: Floats, variances: Floats, tau2: Floats, typical: Floats, rounds: int
) -> Floats:
    """Of the average over a grid, whose arrays are overwritten."""
    # The error is never under a fixed effect's, which would mislead whoever reads it without its df.
    least = np.sqrt(variances[0])
    mean, factor, spread, *_ = sums = np.zeros((6, len(typical)))
    _average(weights, means, variances, tau2, typical, tests.v, tests.inverse_df, sums)
    estimate = tests.centre + mean * tests.unit
    scale, inverse_df = matched_t(estimate / tests.unit, weights, variances, least, rounds)
    with np.errstate(divide="ignore"):
        return np.array([estimate, scale * np.sqrt(1 + factor) * tests.unit, 1 / (inverse_df + spread)])


@_compiled
def _average(
    weights: Floats,
    means: Floats,
    variances: Floats,
    tau2: Floats,
    typical: Floats,
    v: Floats,
    inverse_df: Floats,
    sums: Floats,
) -> None:
    """Scale the ``weights`` to a sum of 1, and take the ``variances`` about the mean.

    The first rows of ``sums`` get that mean, and what the cohorts' own degrees of freedom add to the factor of its
    variance and to 1 / df. An error that is too small by chance also shows as disagreement between cohorts, for which
    τ² has allowed, so these are what is left of Meier's and Satterthwaite's terms.
    """
    mean, factor, spread, whole, one_tau2, total = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    points, size = weights.shape
    for point in range(points):
        for j in range(size):
            whole[j] += weights[point, j]
            mean[j] += weights[point, j] * means[point, j]
            one_tau2[j] += weights[point, j] / (typical[j] + tau2[point, j])
    for j in range(size):
        excess = whole[j] / one_tau2[j] - typical[j]
        whole[j], mean[j], one_tau2[j] = 1 / whole[j], mean[j] / whole[j], excess if excess > 0 else 0.0
    for point in range(points):
        for j in range(size):
            weights[point, j] *= whole[j]
            variances[point, j] += (means[point, j] - mean[j]) * (means[point, j] - mean[j])
    for i in range(v.shape[0]):
        for j in range(size):
            total[j] += 1 / (v[i, j] + one_tau2[j])
    for j in range(size):
        total[j] = 1 / total[j]
    for i in range(v.shape[0]):
        for j in range(size):
            weight = 1 / (v[i, j] + one_tau2[j])
            share, estimated = weight * total[j], (v[i, j] * weight) * (v[i, j] * weight) * inverse_df[i, j]
            factor[j] += 2 * share * (1 - share) * estimated
            spread[j] += share * share * share * estimated


def _widened(tests: Tests) -> Floats:
    """Widen the variances of small cohorts, and return each test's typical variance.

    Their estimates scatter more than their errors say. Taken for τ², that would cost a large cohort its weight. The
    typical variance is a mean that no imprecise cohort can dominate, in which a poorly estimated one counts for less.
    """
    least, total, weights = np.full(len(tests.k), np.inf), np.zeros(len(tests.k)), np.zeros(len(tests.k))
    _widen(tests.v, tests.inverse_df, least, total, weights)
    return np.square(np.square(weights / np.maximum(total, 1e-300)))


@_compiled
def _widen(v: Floats, inverse_df: Floats, least: Floats, total: Floats, weights: Floats) -> None:
    cohorts, size = v.shape
    for i in range(cohorts):
        for j in range(size):
            own, before = inverse_df[i, j], least[j]
            least[j] = own if (v[i, j] < NO_WEIGHT) & (own < before) else before
    for i in range(cohorts):
        for j in range(size):
            present, more = v[i, j] < NO_WEIGHT, 4 * (inverse_df[i, j] - least[j])
            more, weight = more if more < 0.25 else 0.25, 1 / (1 + 8 * inverse_df[i, j])
            v[i, j] *= 1 + more if present else 1.0
            weight = weight if present else 0.0
            total[j] += weight / math.sqrt(math.sqrt(v[i, j]))
            weights[j] += weight


def _profile(tests: Tests, tau2: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """grid × test: the weighted mean, its variance and Q; and the factors of the squared restricted likelihood.

    Those lack exp(−Q), and each is of a few cohorts, so that none underflows.
    """
    sums = np.empty((3 + -(-len(tests.y) // _FACTORS), *tau2.shape))
    _sums(tests.y, tests.v, tau2, np.empty(4 * _TILE), sums)
    return sums[0], sums[1], sums[2], sums[3:]


@_compiled
def _sums(y: Floats, v: Floats, tau2: Floats, running: Floats, out: Floats) -> None:
    """``running`` has four sums for a tile of tests, which stay in cache. Unsigned indices let the loops vectorise."""
    cohorts, tests = y.shape
    total, first, second, product = 0, _TILE, 2 * _TILE, 3 * _TILE
    for start in range(0, tests, _TILE):
        size = _TILE if start + _TILE < tests else tests - start
        for point in range(tau2.shape[0]):
            for j in range(_TILE):
                running[total + j], running[first + j], running[second + j], running[product + j] = 0.0, 0.0, 0.0, 1.0
            for four in range(cohorts // AT_ONCE):
                a, b, c, d = np.uintp(4 * four), np.uintp(4 * four + 1), np.uintp(4 * four + 2), np.uintp(4 * four + 3)
                for j in range(size):
                    at = np.uintp(start + j)
                    own = tau2[point, at]
                    va, vb, vc, vd = v[a, at] + own, v[b, at] + own, v[c, at] + own, v[d, at] + own
                    ab, cd = 1 / (va * vb), 1 / (vc * vd)  # One division gives two weights.
                    wa, wb, wc, wd = vb * ab, va * ab, vd * cd, vc * cd
                    ya, yb, yc, yd = wa * y[a, at], wb * y[b, at], wc * y[c, at], wd * y[d, at]
                    running[total + j] += (wa + wb) + (wc + wd)
                    running[first + j] += (ya + yb) + (yc + yd)
                    running[second + j] += ya * y[a, at] + yb * y[b, at] + yc * y[c, at] + yd * y[d, at]
                    running[product + j] *= (v[a, at] * v[b, at] * ab) * (v[c, at] * v[d, at] * cd)
                done = AT_ONCE * (four + 1)
                if done % _FACTORS == 0 and done < cohorts:
                    for j in range(size):
                        out[2 + done // _FACTORS, point, np.uintp(start + j)] = running[product + j] + 1e-300
                        running[product + j] = 1.0
            for j in range(size):
                at, variance = np.uintp(start + j), 1 / running[total + j]
                mean = running[first + j] * variance
                q = running[second + j] - running[first + j] * mean
                out[0, point, at], out[1, point, at], out[2, point, at] = mean, variance, q if q > 0 else 0.0
                out[out.shape[0] - 1, point, at] = running[product + j] * variance + 1e-300
