"""The noise of the cell types' estimates: one covariance for all CpGs, times a scale for each."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, chdtrc, chdtri, ndtr

from ctsdask.core.arrays import Floats, Mask

_MOST_DF = 100.0  # Real noise has heavier tails than any count of samples says.
_CENTRAL = 0.75  # the share of CpGs, nearest to 0, from which the null's spread is taken
MOST_INFLATION = 3.0
_MOST_ATTENUATION = 0.75
_WIDENINGS = np.array([1.0, 3, 9, 27, 81, 243])


class Tests(NamedTuple):
    """CellDMC's results, each cpg × type."""

    estimate: Floats
    se: Floats
    df: Floats
    widening: Floats | None = None
    """By CpG, with several cohorts or with clusters: the factor in ``se``² that only an effect of all types needs."""

    @property
    def complete(self) -> Mask:
        """The CpGs that have a test in every type."""
        return np.asarray((np.isfinite(self.estimate + self.se) & (self.se > 0)).all(axis=1))

    def of(self, cpgs: slice | Mask, types: slice | np.ndarray = np.s_[:]) -> "Tests":
        estimate, se, df = (each[cpgs][:, types] for each in self[:3])
        return Tests(estimate, se, df, None if self.widening is None else self.widening[cpgs])


@dataclass(frozen=True)
class Scaled:
    """Some CpGs' estimates, each in units of its ``scale``: the standard error of an effect that all types share."""

    values: Floats
    """cpg × type."""
    scale: Floats
    df: Floats
    widening: Floats
    """One of a few factors, by which the variance of that shared effect is greater still."""

    def __getitem__(self, rows: slice | np.ndarray) -> "Scaled":
        return Scaled(self.values[rows], self.scale[rows], self.df[rows], self.widening[rows])

    def __len__(self) -> int:
        return len(self.scale)


@dataclass(frozen=True)
class Noise:
    typical_se: Floats
    """By type."""
    shared_se: float
    """Of an effect that all types share, where the types have their typical standard errors."""
    designed: Floats
    """The covariance of ``Scaled.values`` that the design gives."""
    covariance: Floats
    """That, inflated where most CpGs vary more."""
    inflation: float = 1.0
    """The most by which it was inflated in any direction."""

    @classmethod
    def of(cls, se: Floats, correlation: Floats) -> "Noise":
        """``se`` is cpg × type, with none missing."""
        typical = np.median(se, axis=0)
        for _ in range(2):  # Sandwich variances are right in their mean, not in their median.
            typical = np.sqrt((se**2 / ((se / typical) ** 2).mean(axis=1, keepdims=True)).mean(axis=0))
        covariance = correlation * np.outer(typical, typical)
        shared = 1 / np.linalg.inv(covariance).sum()
        return cls(typical, float(np.sqrt(shared)), covariance / shared, covariance / shared)

    def scaled(self, tests: Tests) -> Scaled:
        given = np.ones(len(tests.se)) if tests.widening is None else np.fmax(tests.widening, 1)
        widening = _WIDENINGS[np.searchsorted(_WIDENINGS, given, side="right") - 1]
        scale = self.shared_se * np.sqrt(((tests.se / self.typical_se) ** 2).mean(axis=1) / widening)
        return Scaled(tests.estimate / scale[:, None], scale, np.fmin(tests.df, _MOST_DF).mean(axis=1), widening)

    def covariance_at(self, widening: float) -> Floats:
        return np.asarray(self.covariance + (widening - 1) / np.linalg.inv(self.covariance).sum())

    def inflated(self, rows: Scaled) -> "Noise":
        """CpGs are correlated, so in any one study their null estimates spread more in some directions, by chance.

        A prior that is learned from the CpGs would take that for many small effects. So it counts as noise.
        """
        types, root = len(self.designed), np.linalg.cholesky(self.designed)
        white, spread = rows.values @ np.linalg.inv(root).T, np.eye(types)
        shared = np.linalg.inv(root).sum(axis=1)  # It has the length 1.
        white -= (white @ shared * (1 - rows.widening**-0.5))[:, None] * shared
        limit = chdtri(types, 1 - _CENTRAL)
        kept_variance = chdtr(types + 2, limit) / _CENTRAL
        for _ in range(10):
            central = white[np.vecdot(white @ np.linalg.inv(spread), white) < limit]
            variances, directions = np.linalg.eigh(central.T @ central / max(len(central), 1) / kept_variance)
            variances = variances.clip(1, MOST_INFLATION)
            spread = directions * variances @ directions.T
        return replace(self, covariance=root @ spread @ root.T, inflation=float(variances.max()))

    def distance(self, rows: Scaled) -> Floats:
        """The squared Mahalanobis distance of each row from no effect."""
        plain = np.vecdot(rows.values @ np.linalg.inv(self.covariance), rows.values)
        return np.asarray(plain - (rows.widening - 1) * self._shared_z(rows) ** 2).clip(0)

    def surprise(self, rows: Scaled) -> Floats:
        """A rough p-value of any change, by which rows are sorted into those that need more care and less."""
        shared = 2 * ndtr(-np.abs(self._shared_z(rows)))
        return np.asarray(np.minimum(shared, chdtrc(len(self.covariance), self.distance(rows))))

    def _shared_z(self, rows: Scaled) -> Floats:
        weights = np.linalg.inv(self.covariance).sum(axis=0)
        return np.asarray(rows.values @ weights / np.sqrt(weights.sum() * rows.widening))

    def blur(self, error: float) -> Floats:
        """What takes true effects to those that CellDMC estimates, if each fraction is in error by that sd.

        The design's precision is the mean of f·fᵀ over the samples, so it says how much of the fractions' spread
        is error. Regression dilution then moves that share of a type's effect to the others.
        """
        types, root = len(self.designed), np.linalg.cholesky(self.designed)
        mean_fractions = np.linalg.inv(self.designed).sum(axis=1)
        errors = root.T @ (np.eye(types) - mean_fractions[:, None]) * error  # They are rescaled to sum to 1.
        lost, directions = np.linalg.eigh(errors @ errors.T)
        return np.asarray(
            root @ (directions * (1 - lost.clip(0, _MOST_ATTENUATION))) @ np.linalg.inv(root @ directions)
        )
