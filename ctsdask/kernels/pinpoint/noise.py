"""The noise of the cell types' estimates: one covariance for all CpGs, times a scale for each."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtr, chdtrc, chdtri, ndtr

from ctsdask.core.arrays import Floats

_MOST_DF = 100.0  # Real noise has heavier tails than any count of samples says.
_CENTRAL = 0.75  # the share of CpGs, nearest to 0, from which the null's spread is taken
_MOST_INFLATION = 3.0
_MOST_ATTENUATION = 0.75


@dataclass(frozen=True)
class Scaled:
    """Some CpGs' estimates, each in units of its ``scale``: the standard error of an effect that all types share."""

    values: Floats
    """cpg × type."""
    scale: Floats
    df: Floats

    def __getitem__(self, rows: slice | np.ndarray) -> "Scaled":
        return Scaled(self.values[rows], self.scale[rows], self.df[rows])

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
    """That, widened where most CpGs vary more."""
    inflation: float = 1.0
    """The most by which it was widened in any direction."""

    @classmethod
    def of(cls, se: Floats, correlation: Floats) -> "Noise":
        """``se`` is cpg × type, with none missing."""
        typical = np.median(se, axis=0)
        for _ in range(2):  # Sandwich variances are right in their mean, not in their median.
            typical = np.sqrt((se**2 / ((se / typical) ** 2).mean(axis=1, keepdims=True)).mean(axis=0))
        covariance = correlation * np.outer(typical, typical)
        shared = 1 / np.linalg.inv(covariance).sum()
        return cls(typical, float(np.sqrt(shared)), covariance / shared, covariance / shared)

    def scaled(self, estimate: Floats, se: Floats, df: Floats) -> Scaled:
        """All are cpg × type."""
        scale = self.shared_se * np.sqrt(((se / self.typical_se) ** 2).mean(axis=1))
        return Scaled(estimate / scale[:, None], scale, np.minimum(df, _MOST_DF).mean(axis=1))

    def widened(self, values: Floats) -> "Noise":
        """CpGs are correlated, so in any one study their null estimates spread more in some directions, by chance.

        A prior that is learned from the CpGs would take that for many small effects. So it counts as noise.
        """
        types, root = len(self.designed), np.linalg.cholesky(self.designed)
        white, spread = values @ np.linalg.inv(root).T, np.eye(types)
        limit = chdtri(types, 1 - _CENTRAL)
        kept_variance = chdtr(types + 2, limit) / _CENTRAL
        for _ in range(10):
            central = white[np.vecdot(white @ np.linalg.inv(spread), white) < limit]
            variances, directions = np.linalg.eigh(central.T @ central / max(len(central), 1) / kept_variance)
            variances = variances.clip(1, _MOST_INFLATION)
            spread = directions * variances @ directions.T
        return replace(self, covariance=root @ spread @ root.T, inflation=float(variances.max()))

    def distance(self, values: Floats) -> Floats:
        """The squared Mahalanobis distance of each row from no effect."""
        return np.asarray(np.vecdot(values @ np.linalg.inv(self.covariance), values))

    def surprise(self, values: Floats) -> Floats:
        """A rough p-value of any change, by which rows are sorted into those that need more care and less."""
        weights = np.linalg.inv(self.covariance).sum(axis=0)
        shared = 2 * ndtr(-np.abs(values @ weights) / np.sqrt(weights.sum()))
        return np.asarray(np.minimum(shared, chdtrc(len(weights), self.distance(values))))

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
