import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsdask.kernels.descent import condensed, descend


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([3, 40, 200]), st.sampled_from([0.05, 0.5, 1]), st.floats(0, 5))
def test_solutions_meet_the_conditions_of_optimality(seed, rows, alpha, shared):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 50)) + shared * random.normal(size=50)
    x[-1] = x[0]
    x = (x / np.sqrt((x**2).mean(axis=1, keepdims=True))).astype(np.float32)
    y, lambdas = x[1] + random.normal(size=50), np.geomspace(1, 0.01, 12)
    weights, residuals, converged = descend(x, y, random.normal(size=rows), alpha * lambdas, (1 - alpha) * lambdas, 50)
    assert converged
    np.testing.assert_allclose(residuals, y - weights @ x, atol=1e-7)
    pull = residuals @ x.T / 50 - (1 - alpha) * lambdas[:, None] * weights
    l1 = alpha * lambdas[:, None]
    assert np.where(weights != 0, np.abs(pull - l1 * np.sign(weights)), np.abs(pull) - l1).max() < 2e-5


def test_condensed_samples_give_the_same_weights_even_with_copies():
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 400)) + 3 * random.normal(size=400)
    x[-1] = x[0]
    x = (x / np.sqrt((x**2).mean(axis=1, keepdims=True))).astype(np.float32)
    y, penalties = x[0] + x[1] + random.normal(size=400), np.geomspace(1, 0.001, 12)
    (weights, left, _), (same, few, _) = (
        descend(*each, np.zeros(30), penalties, penalties, 400) for each in ((x, y), condensed(x, y))
    )
    assert few.shape == (12, 31)
    np.testing.assert_allclose(same @ x, weights @ x, atol=1e-4)
    np.testing.assert_allclose((few**2).mean(axis=1), (left**2).mean(axis=1), rtol=1e-5)
