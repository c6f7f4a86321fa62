import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet
from sklearn.utils.estimator_checks import parametrize_with_checks

import ctsdask as cts


@parametrize_with_checks([cts.ClockRegressor(cv=3, n_jobs=1), cts.ClockClassifier(cv=3, n_jobs=1)])
def test_it_keeps_scikit_learns_conventions(estimator, check):
    check(estimator)


def test_a_given_penalty_is_glmnets_even_for_features_far_from_zero():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 900))
    y = 10 * x[:, :5].sum(axis=1) + random.normal(size=60)
    ours = cts.ClockRegressor(0.3, penalty=2.0).fit(x * 1e-3 + 1e5, y)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    theirs = ElasticNet(2.0 / y.std(), l1_ratio=0.3, tol=1e-10, max_iter=10**5).fit(z, y / y.std())
    np.testing.assert_allclose(ours.coef_ * 1e-3 * x.std(axis=0), theirs.coef_ * y.std(), atol=2e-3)
    np.testing.assert_allclose(ours.predict(x * 1e-3 + 1e5), theirs.predict(z) * y.std(), atol=2e-3)


def test_it_fits_what_train_fits():
    cohort = cts.simulate(300, 60, missing=0.05, dmct_share=0.1).compute()
    clock, x = cts.train(cohort, features="all"), cohort["beta"].to_pandas().T
    fitted = cts.ClockRegressor(penalty=clock.accuracy["lambda"]).fit(x, cohort["age"].values)
    expected = cts.predict(cohort, clocks=clock, min_coverage=0)["dnam_age"][:, 0]
    np.testing.assert_allclose(fitted.predict(x), expected, atol=2e-3)


def test_groups_keep_copies_of_a_sample_from_flattering_the_error():
    random = np.random.default_rng(0)
    x, y, groups = np.tile(random.random((30, 200)), (3, 1)), np.tile(random.normal(size=30), 3), np.arange(90) % 30
    assert cts.ClockRegressor().fit(x, y).cv_rmse_.min() < 0.5 * y.std()
    assert cts.ClockRegressor().fit(x, y, groups=groups).cv_rmse_.min() > 0.85 * y.std()


def test_the_classifier_and_the_log_linear_fit_are_those_of_train():
    cohort = cts.simulate(300, 60, dmct_share=0.1).compute()
    x, is_case = cohort["beta"].values.T, cohort["diagnosis"].values == "case"
    score, clock = (
        cts.train(cohort, features="all", **o) for o in ({"target": "diagnosis"}, {"transform": "log-linear"})
    )
    expected = cts.predict(cohort, clocks=[score, clock])
    classifier = cts.ClockClassifier(penalty=score.accuracy["lambda"]).fit(x, is_case)
    np.testing.assert_allclose(classifier.decision_function(x) + 0.5, expected["score"][:, 0], atol=1e-4)
    regressor = cts.ClockRegressor(penalty=clock.accuracy["lambda"], log_linear=True).fit(x, cohort["age"].values)
    np.testing.assert_allclose(regressor.predict(x), expected["dnam_age"][:, 1], atol=2e-3)


def test_a_wrong_parameter_is_refused():
    with pytest.raises(ValueError, match="l1_ratio must be"):
        cts.ClockRegressor(2).fit(np.eye(20), np.arange(20))


def test_train_does_not_import_scikit_learn():
    subprocess.run(
        [sys.executable, "-c", "import sys, ctsdask as c; c.train; assert 'sklearn' not in sys.modules"], check=True
    )
