"""The elastic net of ``train``, for scikit-learn. Only this module imports it."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.engine.scheduler import running
from ctsdask.kernels.folds import factor_folds
from ctsdask.methods.training.accuracy import Truth
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.path import solve_path
from ctsdask.methods.training.problem import Problem
from ctsdask.methods.training.splitting import LEAST_TRAINING, assign_folds
from ctsdask.methods.training.target import Target

_VALUES: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class _ElasticNet(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        l1_ratio: float = 0.5,
        *,
        penalty: float | None = None,
        cv: int = 10,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.penalty = penalty
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, X: np.ndarray, y: Floats, groups: Any, target: Target) -> tuple[Truth, Floats]:
        """Returns what the held-out predictions are held against, and those at the chosen λ."""
        check_consistent_length(y, groups)
        if not (0 <= self.l1_ratio <= 1 and (self.penalty is None or 0 < self.penalty < np.inf)):
            raise InputError(f"l1_ratio must be from 0 to 1, and penalty over 0: {self!r}.")
        response = target.transformed(y)
        observed = ~np.isnan(X)
        self.fill_ = X.sum(axis=0, where=observed, dtype=float) / np.maximum(observed.sum(axis=0), 1)
        # Unlike β, a feature may lie far from 0, where the solver's float32 would lose its variation.
        centred = np.subtract(X.T, self.fill_[:, None], out=np.empty(X.shape[::-1], np.float32), casting="same_kind")
        with running(workers=self.n_jobs if self.n_jobs != -1 else None, quiet=True):
            fold = None
            if self.penalty is None:
                sheet = pd.DataFrame({"groups": None if groups is None else list(groups)}, pd.RangeIndex(len(y)))
                seed = check_random_state(self.random_state).randint(2**31 - 1)
                fold = assign_folds(sheet, response, self.cv, None if groups is None else "groups", seed)
            problem = Problem(
                Matrix(xr.DataArray(centred)), response, factor_folds(np.ones((len(y), 1)), fold), self.l1_ratio
            )
            path = solve_path(problem, self.penalty)
        if not path.converged:
            warnings.warn("The solver stopped short of its tolerance at some λ.", ConvergenceWarning, stacklevel=3)
        truth = Truth(target, y, problem.null_predictions(), np.zeros(len(y), np.intp), np.arange(len(y)))
        step = int(truth.loss(path.held_out).argmin()) if self.penalty is None else -1
        self.penalties_, self.cv_rmse_ = path.lambdas, truth.rmse(path.held_out)
        self.penalty_, self.coef_ = float(path.lambdas[step]), np.zeros(X.shape[1])
        self.coef_[path.rows[step]] = path.weights[step]
        self.intercept_ = float(response.mean() - self.coef_ @ self.fill_)
        return truth, path.held_out[step]

    def _weighted_sum(self, X: Any) -> Floats:
        check_is_fitted(self)
        used = np.flatnonzero(self.coef_)
        X = validate_data(self, X, reset=False, **_VALUES)[:, used]
        return np.where(np.isnan(X), self.fill_[used], X) @ self.coef_[used] + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ClockRegressor(RegressorMixin, _ElasticNet):  # type: ignore[misc]
    """glmnet's elastic net on standardised features, for X (sample × CpG) that may have missing values.

    Parameters
    ----------
    l1_ratio
        glmnet's α, from 0 (ridge) to 1 (lasso).
    penalty
        glmnet's λ. By default, that of least cross-validated error on glmnet's path.
    log_linear
        Fit Horvath's transform of y, which is age in years. ``predict`` and ``cv_rmse_`` are still in years.
    cv
        The number of folds, which are stratified by y and keep each of ``fit``'s ``groups`` together.
    random_state, n_jobs
        The seed of the folds, and the number of threads; by default one a core.

    Attributes
    ----------
    coef_, intercept_
        On the scale of X, and of y as it is fitted.
    fill_
        Each feature's training mean, which stands in for a missing value.
    penalty_, penalties_, cv_rmse_
        The λ of the fit, those of the path, and the held-out error at each (NaN with a given ``penalty``).

    Examples
    --------
    >>> cohort = cts.simulate(200, 60, dmct_share=0.2)
    >>> beta = cohort["beta"].values.T
    >>> cts.ClockRegressor(cv=3).fit(beta, cohort["age"].values).predict(beta).shape
    (60,)
    """

    def __init__(
        self,
        l1_ratio: float = 0.5,
        *,
        penalty: float | None = None,
        log_linear: bool = False,
        cv: int = 10,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(l1_ratio, penalty=penalty, cv=cv, random_state=random_state, n_jobs=n_jobs)
        self.log_linear = log_linear

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=LEAST_TRAINING, **_VALUES)
        if self.log_linear and y.min() <= -1:
            raise InputError(f"log_linear needs ages above -1 year, and y has {y.min():g}.")
        self._fit(X, y.astype(float), groups, self._target)
        return self

    def predict(self, X: Any) -> Floats:
        return self._target.restored(self._weighted_sum(X))

    @property
    def _target(self) -> Target:
        return Target("y", log_linear=self.log_linear)


class ClockClassifier(ClassifierMixin, _ElasticNet):  # type: ignore[misc]
    """A score of two classes, as ``train`` makes it: the elastic net of ``ClockRegressor``, on the codes 0 and 1.

    ``decision_function`` is the score less ½, so ``predict`` gives the class whose code is nearer.

    Parameters
    ----------
    l1_ratio, penalty, cv, random_state, n_jobs
        As for ``ClockRegressor``, whose attributes it has too.

    Attributes
    ----------
    classes_
        The two classes, sorted. The second scores high.
    cv_auc_
        The held-out AUC at ``penalty_``; NaN with a given ``penalty``.

    Examples
    --------
    >>> cohort = cts.simulate(200, 60, dmct_share=0.2)
    >>> cts.ClockClassifier(cv=3).fit(cohort["beta"].values.T, cohort["diagnosis"].values).cv_auc_ > 0.9
    True
    """

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, ensure_min_samples=LEAST_TRAINING, **_VALUES)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(f"Only binary classification is supported. y has {len(self.classes_)} class(es).")
        truth, held_out = self._fit(X, codes.astype(float), groups, Target("y", "1", "0"))
        self.cv_auc_ = truth.measures(held_out)["auc"] if self.penalty is None else np.nan
        return self

    def decision_function(self, X: Any) -> Floats:
        return self._weighted_sum(X) - 0.5

    def predict(self, X: Any) -> np.ndarray:
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
