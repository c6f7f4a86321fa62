"""The elastic net of ``train``, for scikit-learn. Only this module imports it."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.engine.scheduler import running
from ctsdask.kernels.folds import factor_folds
from ctsdask.methods.training.matrix import Matrix
from ctsdask.methods.training.path import solve_path
from ctsdask.methods.training.problem import Problem
from ctsdask.methods.training.splitting import LEAST_TRAINING, assign_folds

_VALUES: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


class ClockRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """glmnet's elastic net on standardised features, for X (sample × CpG) that may have missing values.

    Parameters
    ----------
    l1_ratio
        glmnet's α, from 0 (ridge) to 1 (lasso).
    penalty
        glmnet's λ. By default, that of least cross-validated error on glmnet's path.
    cv
        The number of folds, which are stratified by y and keep each of ``fit``'s ``groups`` together.
    random_state, n_jobs
        The seed of the folds, and the number of threads; by default one a core.

    Attributes
    ----------
    coef_, intercept_
        On the scale of X.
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
        cv: int = 10,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.penalty = penalty
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=LEAST_TRAINING, **_VALUES)
        check_consistent_length(y, groups)
        if not (0 <= self.l1_ratio <= 1 and (self.penalty is None or 0 < self.penalty < np.inf)):
            raise InputError(f"l1_ratio must be from 0 to 1, and penalty over 0: {self!r}.")
        y = y.astype(float)
        observed = ~np.isnan(X)
        self.fill_ = X.sum(axis=0, where=observed, dtype=float) / np.maximum(observed.sum(axis=0), 1)
        # Unlike β, a feature may lie far from 0, where the solver's float32 would lose its variation.
        centred = np.subtract(X.T, self.fill_[:, None], out=np.empty(X.shape[::-1], np.float32), casting="same_kind")
        with running(workers=self.n_jobs if self.n_jobs != -1 else None, quiet=True):
            fold = None
            if self.penalty is None:
                sheet = pd.DataFrame({"groups": None if groups is None else list(groups)}, pd.RangeIndex(len(y)))
                seed = check_random_state(self.random_state).randint(2**31 - 1)
                fold = assign_folds(sheet, y, self.cv, None if groups is None else "groups", seed)
            problem = Problem(Matrix(xr.DataArray(centred)), y, factor_folds(np.ones((len(y), 1)), fold), self.l1_ratio)
            path = solve_path(problem, self.penalty)
        if not path.converged:
            warnings.warn("The solver stopped short of its tolerance at some λ.", ConvergenceWarning, stacklevel=2)
        self.penalties_, self.cv_rmse_ = path.lambdas, np.sqrt(((path.held_out - y) ** 2).mean(axis=1))
        step = int(self.cv_rmse_.argmin()) if self.penalty is None else -1
        self.penalty_, self.coef_ = float(path.lambdas[step]), np.zeros(X.shape[1])
        self.coef_[path.rows[step]] = path.weights[step]
        self.intercept_ = float(y.mean() - self.coef_ @ self.fill_)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        used = np.flatnonzero(self.coef_)
        X = validate_data(self, X, reset=False, **_VALUES)[:, used]
        return np.where(np.isnan(X), self.fill_[used], X) @ self.coef_[used] + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
