"""How well the fits predict samples that they did not see.

Pooling held-out predictions can show skill where there is none, or hide some. Each fold's intercept is the mean of
the other folds, and so runs against its own samples; and cohorts differ both technically and in their share of
cases. So a score is judged without the intercepts, and only against samples of its own group.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.methods.training.target import Target


@dataclass(frozen=True)
class Truth:
    """What the predictions of some held-out samples are held against. Predictions are on the scale of the fit."""

    target: Target
    values: Floats
    guess: Floats
    """The prediction with no CpG."""
    groups: Positions
    """Only samples of one group are compared with each other."""
    people: Positions

    def of(self, samples: Mask) -> Self:
        by_sample = {name: values[samples] for name, values in vars(self).items() if name != "target"}
        return replace(self, **by_sample)

    def loss(self, predictions: Floats) -> Floats:
        """By λ: the RMSE on the scale of the fit, which chooses λ."""
        return _root_mean_square(self._comparable(predictions - self.target.transformed(self.values)))

    def rmse(self, predictions: Floats) -> Floats:
        return _root_mean_square(self.errors(predictions))

    def errors(self, predictions: Floats) -> Floats:
        return self._comparable(self.target.restored(predictions) - self.values)

    def measures(self, predictions: Floats) -> dict[str, float | None]:
        """Of the predictions at one λ. The AUC is None where no group has both levels."""
        if self.target.is_age:
            r = correlation(self.target.restored(predictions), self.values)
        else:
            r = correlation(*centred(np.array([predictions - self.guess, self.values]), self.groups))
        return {
            "samples": len(self.values),
            "rmse": float(self.rmse(predictions)),
            "mae": float(np.abs(self.errors(predictions)).mean()),
            "r": r,
            **({"auc": self._auc(predictions)} if self.target.has_levels else {}),
            "baseline_rmse": float(self.rmse(self.guess)),
        }

    def chance(self, predictions: Floats, cross_validated: bool) -> float:
        """The one-sided p of the rank correlation within groups, allowing for samples of one person.

        In cross-validation each sample also helps to predict the others, which can double the variance.
        """
        sizes = np.bincount(self.groups)[self.groups]
        x, y = (self._ranks(each) / np.sqrt(sizes) for each in (predictions - self.guess, self.values))
        x_squares, y_squares = (np.bincount(self.groups, each**2)[self.groups] for each in (x, y))
        variance = (x_squares * y_squares / np.maximum(sizes * (sizes - 1), 1)).sum()
        if not variance:
            return 1.0
        counts = np.bincount(self.people)
        x_alike, y_alike = ((np.bincount(self.people, each) ** 2).sum() - each @ each for each in (x, y))
        variance += max(x_alike * y_alike, 0) / max(int(counts @ (counts - 1)), 1)
        return float(ndtr(-(x @ y) / np.sqrt(variance * (1 + cross_validated))))

    def _auc(self, predictions: Floats) -> float | None:
        """The share of the pairs, of one group and of different levels, that are in the right order."""
        pairs = np.bincount(self.groups, self.values) @ np.bincount(self.groups, 1 - self.values)
        return float(0.5 + self._ranks(predictions - self.guess) @ self.values / pairs) if pairs else None

    def _ranks(self, values: Floats) -> Floats:
        """Within each group, less their mean."""
        return centred(pd.Series(values).groupby(self.groups).rank().to_numpy(), self.groups)

    def _comparable(self, errors: Floats) -> Floats:
        return centred(errors, self.groups) if self.groups.any() else errors


def centred(values: Floats, groups: Positions) -> Floats:
    """Less the mean of each group, along the last axis."""
    members = groups[:, None] == np.unique(groups)
    return values - (values @ members / members.sum(axis=0)) @ members.T


def varies_within(values: Floats, groups: Positions) -> Mask:
    """By sample: whether its group has different values."""
    return pd.Series(values).groupby(groups).transform("nunique").to_numpy() > 1


def correlation(predictions: Floats, values: Floats) -> float:
    """Pearson's r, or 0 where either is constant."""
    return float(np.corrcoef(predictions, values)[0, 1]) if np.ptp(predictions) and np.ptp(values) else 0.0


def _root_mean_square(errors: Floats) -> Floats:
    return np.sqrt((errors**2).mean(axis=-1))
