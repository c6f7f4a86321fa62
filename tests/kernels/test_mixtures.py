from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm

from ctsdask.kernels import mixtures


def mixed(types=5, samples=25, noise=0.03, missing=0.1):
    random = np.random.default_rng(types)
    reference = random.beta(0.6, 0.6, (120, types))
    fractions = random.dirichlet(np.full(types, 0.4), samples) * random.uniform(0.8, 1.2, (samples, 1))
    values = fractions @ reference.T + noise * random.standard_t(3, (samples, 120))
    values[random.random(values.shape) < missing] = np.nan
    return reference, fractions, values


def test_huber_fractions_are_statsmodels_on_each_samples_own_markers():
    reference, _, values = mixed()
    for y, ours in zip(values, mixtures.robust_fractions(values, reference), strict=True):
        slopes = sm.RLM(y, sm.add_constant(reference), sm.robust.norms.HuberT(), missing="drop").fit().params[1:]
        # rlm stops once the residuals move by less than 1e-4; statsmodels goes on.
        np.testing.assert_allclose(ours, np.maximum(slopes, 0) / np.maximum(slopes, 0).sum(), atol=1e-4)


def best_on_any_face(y, x, sum_to_one):
    """By brute force: the best feasible solution over every support, with the sum free or held at 1."""
    candidates = []
    for size in range(1, x.shape[1] + 1):
        for support in map(list, combinations(range(x.shape[1]), size)):
            part = x[:, support]
            held = np.linalg.lstsq(part[:, 1:] - part[:, :1], y - part[:, 0])[0]
            for weights in [np.r_[1 - held.sum(), held]] + [np.linalg.lstsq(part, y)[0]] * (not sum_to_one):
                if weights.min() >= 0 and weights.sum() <= 1 + 1e-12:
                    candidates.append(np.bincount(support, weights, x.shape[1]))
    return min(candidates, key=lambda f: ((x @ f - y) ** 2).sum())


@pytest.mark.parametrize("sum_to_one", [False, True])
@pytest.mark.parametrize("types", [2, 6])
def test_constrained_fractions_are_the_true_optimum(types, sum_to_one):
    reference, _, values = mixed(types)
    for y, ours in zip(values, mixtures.constrained_fractions(values, reference, sum_to_one), strict=True):
        known = np.isfinite(y)
        np.testing.assert_allclose(ours, best_on_any_face(y[known], reference[known], sum_to_one), atol=1e-9)


@pytest.mark.parametrize("fit", [mixtures.robust_fractions, mixtures.constrained_fractions])
def test_pure_samples_without_noise_are_recovered(fit):
    reference, _, _ = mixed()
    np.testing.assert_allclose(fit(reference.T.copy(), reference), np.eye(5), atol=1e-9)


def test_support_vectors_recover_planted_fractions():
    reference, fractions, values = mixed(samples=5, noise=0.01)
    found = mixtures.support_vector_fractions(values, reference)
    np.testing.assert_allclose(found, fractions / fractions.sum(axis=1, keepdims=True), atol=0.04)


def test_the_intercept_is_left_out_where_all_markers_have_the_same_sum():
    random = np.random.default_rng(0)
    own = np.repeat(np.eye(3, dtype=bool), 300, axis=0)
    assert not mixtures.takes_intercept(np.where(own, 0.2, 0.8))
    assert not mixtures.takes_intercept(np.where(own, random.beta(10, 40, own.shape), random.beta(40, 10, own.shape)))
    assert mixtures.takes_intercept(mixed()[0])
