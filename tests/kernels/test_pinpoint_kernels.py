import numpy as np
import pytest
from scipy import stats

from ctsdask.kernels import pinpoint
from ctsdask.kernels.pinpoint.noise import Noise, Scaled
from ctsdask.kernels.pinpoint.patterns import Components, Shapes, first_patterns


def design(rng, types=3, samples=400):
    fractions = rng.dirichlet(np.linspace(12, 3, types), samples)
    covariance = np.linalg.inv(fractions.T @ fractions)
    se = np.sqrt(np.diag(covariance))
    return fractions, se, covariance / np.outer(se, se)


def drawn(rng, truth, se, correlation):
    scale = rng.lognormal(np.log(0.04), 0.4, (len(truth), 1))
    noise = rng.multivariate_normal(np.zeros(len(se)), correlation, len(truth))
    return pinpoint.Tests(truth + noise * se * scale, se * scale, np.full(truth.shape, 400.0))


@pytest.mark.parametrize("widening", [1.0, 9.0])
def test_a_likelihood_is_scipys_multivariate_t(widening):
    rng = np.random.default_rng(0)
    _, se, correlation = design(rng)
    noise = Noise.of(se[None], correlation)
    covariance = noise.covariance_at(widening)
    components = Components.of(Shapes.of(np.array([[False, True, False]])), np.array([20.0]), covariance, np.eye(3))
    rows = Scaled(rng.normal(0, 8, (5, 3)), np.ones(5), np.full(5, 30.0), np.full(5, widening))
    parts, null, _ = components.likelihoods(rows, noise)
    spread = covariance + np.diag([1, 40, 1])  # a twentieth of the size leaks; its own variance is a tenth of 20²
    up, down = (stats.multivariate_t([0, mean, 0], spread, df=30).pdf(rows.values) for mean in (20, -20))
    none = stats.multivariate_t(np.zeros(3), covariance, df=30).pdf(rows.values)
    np.testing.assert_allclose(parts / null[:, None], np.column_stack([up, down]) / none[:, None], rtol=1e-4)


def test_the_blur_is_what_a_regression_on_noisy_fractions_gives():
    rng = np.random.default_rng(1)
    fractions = design(rng, samples=400_000)[0]
    estimated = fractions + rng.normal(0, 0.04, fractions.shape)
    estimated /= estimated.sum(axis=1, keepdims=True)
    covariance = np.linalg.inv(estimated.T @ estimated)
    se = np.sqrt(np.diag(covariance))
    diluted = np.linalg.lstsq(estimated, fractions)[0]
    assert np.abs(diluted - np.eye(3)).max() > 0.12
    np.testing.assert_allclose(Noise.of(se[None], covariance / np.outer(se, se)).blur(0.04), diluted, atol=0.01)


def test_the_running_mean_gives_ties_one_value_and_skips_gaps():
    found = pinpoint.running_mean(np.array([0.3, np.nan, 0.0, 0.3, 0.6]))
    np.testing.assert_allclose(found, [0.2, np.nan, 0, 0.2, 0.3])


def test_many_types_have_every_single_pair_and_whole_pattern():
    counts = first_patterns(12).sum(axis=1)
    assert [(counts == count).sum() for count in (1, 2, 11, 12)] == [12, 66, 12, 1]


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(2)
    _, se, correlation = design(rng, 4)
    truth = np.zeros((10_000, 4))
    truth[:500, 1], truth[500:750] = 1, 1
    truth *= rng.lognormal(np.log(0.1), 0.3, (10_000, 1)) * rng.choice([-1, 1], (10_000, 1))
    tests = drawn(rng, truth, se, correlation)
    return truth, tests, correlation, pinpoint.learn(tests, correlation)


def test_the_planted_patterns_are_learned(planted):
    learned = planted[3]
    shares = {tuple(map(int, pattern)): share for pattern, share in zip(learned.patterns, learned.shares, strict=True)}
    assert shares[0, 1, 0, 0] == pytest.approx(0.05, rel=0.15)
    assert shares[1, 1, 1, 1] == pytest.approx(0.025, rel=0.15)


def test_the_posterior_is_nearer_the_truth_and_its_sd_covers_it(planted):
    truth, tests, _, learned = planted
    found, changed = pinpoint.posterior(learned, tests), truth != 0
    assert np.abs(found.estimate - truth)[changed].mean() < 0.6 * np.abs(tests.estimate - truth)[changed].mean()
    assert (np.abs(found.estimate - truth) < 2 * found.se)[changed].mean() > 0.92


def test_no_result_depends_on_the_order_of_cpgs_or_types_or_on_the_blocks(planted):
    _, tests, correlation, learned = planted
    rows, types = np.random.default_rng(3).permutation(10_000), np.array([2, 0, 3, 1])
    shuffled = tests.of(rows, types)
    again = pinpoint.learn(shuffled, correlation[np.ix_(types, types)])
    whole, part = pinpoint.posterior(learned, tests), pinpoint.posterior(again, shuffled.of(np.s_[:777]))
    for name, array in vars(part).items():
        np.testing.assert_allclose(array, getattr(whole, name)[rows[:777]][:, types], atol=1e-5)


def test_noise_that_is_wider_than_its_errors_say_gives_no_hits():
    rng = np.random.default_rng(4)
    _, se, correlation = design(rng)
    tests = drawn(rng, np.zeros((10_000, 3)), se, correlation)
    tests = tests._replace(estimate=1.5 * tests.estimate)
    assert (np.abs(tests.estimate / tests.se) > 4.5).sum() > 50
    assert pinpoint.posterior(pinpoint.learn(tests, correlation), tests).lfsr.min() > 0.05
