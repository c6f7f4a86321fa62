"""Pooling the cell types of a CpG together. docs/meta-analysis.md has the method.

A cohort's estimates of the K types are first turned into K independent ones, along its ``Axes``. The first is the bulk
effect, which is precise; the others are contrasts between the types. Every array ends in the CpGs.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import chdtri, ndtri

from ctsdask.core.arrays import Floats, Mask
from ctsdask.kernels.heterogeneity import LEAST_TESTS, Prior, fit_prior
from ctsdask.kernels.pooling import averages_over_tau2, pool

_CHUNK = 1024  # CpGs whose matrices stay in cache
_FITTED = 4096  # CpGs that say what is typical
_NORMAL_TO = 4.75  # Up to this z, the widened error gives the bulk effect its own p.
_NEAR = 2.5  # errors
_CLEAR_CONTRASTS, _WIDE_SCATTER = 0.01, 0.1  # p-values


class Axes(NamedTuple):
    """The directions along which each cohort's estimates of the cell types are independent."""

    weights: Floats
    """cohort × axis × type. The first axis sums to 1, and is about the cohort's mean fractions; the others sum to 0."""
    errors: Floats
    """cohort × axis: the typical standard error along each."""
    type_errors: Floats
    """cohort × type: the typical standard error of each type."""

    @classmethod
    def of(cls, correlation: Floats, type_errors: Floats) -> Self:
        """``correlation`` is cohort × type × type."""
        covariance = correlation * type_errors[:, :, None] * type_errors[:, None, :]
        bulk = np.linalg.solve(covariance, np.ones(type_errors.shape[1]))
        contrasts = helmert(type_errors.shape[1])
        turned = np.linalg.eigh(contrasts @ covariance @ contrasts.T).eigenvectors.mT @ contrasts
        weights = np.concatenate([(bulk / bulk.sum(axis=1, keepdims=True))[:, None], turned], axis=1)
        return cls(weights, np.sqrt(np.vecdot(weights @ covariance, weights)), type_errors)

    def turn(self, estimate: Floats, se: Floats, df: Floats) -> "Turned":
        """Each is cohort × CpG × type; ``df`` may have one column. A cohort that lacks one type lacks the CpG."""
        scale = np.sqrt((se * se) @ (self.type_errors[:, :, None] ** -2.0 / se.shape[2])).mT
        return Turned(
            self.weights @ estimate.mT, self.errors[:, :, None] * scale, df @ np.full(df.shape[2], 1 / df.shape[2])
        )


class Turned(NamedTuple):
    """Effects along the cohorts' axes."""

    estimate: Floats
    """cohort × axis × CpG, as is ``se``."""
    se: Floats
    df: Floats
    """cohort × CpG."""

    def of(self, cohorts: Mask | slice, cpgs: Any) -> "Turned":
        return Turned(*(array[..., cpgs][cohorts] for array in self))

    @property
    def usable(self) -> Mask:
        """cohort × CpG."""
        return np.isfinite(self.estimate[:, 0] + self.se[:, 0]) & (self.se[:, 0] > 0)


class Summed(NamedTuple):
    """What is left of the cohorts' effects once their contrasts are summed."""

    precision: Floats
    """This and ``score`` are of the contrasts, with their heterogeneity."""
    score: Floats
    bulk: Floats
    """cohort × CpG, as are the next three."""
    bulk_at_mean: Floats
    """As it would be at the cohorts' mean fractions."""
    se: Floats
    df: Floats
    k: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


class _Contrasts(NamedTuple):
    """What the cohorts say of the differences between the types, each from its own samples alone."""

    precision: Floats
    score: Floats
    estimate: Floats
    """With a bulk effect of 0."""
    chi_square: Floats
    q: Floats
    """How much the cohorts disagree; it is χ² on (k − 1)(K − 1) degrees of freedom if they have one effect."""
    k: np.ndarray


@dataclass(frozen=True)
class JointModel:
    """How one selection of cohorts is pooled."""

    options: dict[str, Any]
    """Of ``pool``."""
    cohorts: Mask
    axes: Axes
    """Of the selected cohorts."""
    borrows: bool = False
    """Whether there were enough CpGs to learn the typical heterogeneity from."""
    contrast_tau2: float = 0.0
    """The variance between cohorts of each contrast, at a CpG of typical noise."""
    bulk_prior: Prior | None = None
    typical_precision: Floats | None = None

    @classmethod
    def fit(cls, sample: Turned, axes: Axes, cohorts: Mask, options: dict[str, Any], share: float) -> Self:
        """``sample`` is that ``share`` of all the CpGs."""
        model, sample = cls(options, cohorts, Axes(*(each[cohorts] for each in axes))), sample.of(cohorts, slice(None))
        k = sample.usable.sum(axis=0)
        several = np.flatnonzero(k >= min(2, k.max()))
        few = sample.of(slice(None), several[:: -(-len(several) // _FITTED)])
        if averages_over_tau2(**options) and k.max() > 1 and len(several) >= LEAST_TESTS:
            model = replace(model, borrows=True, contrast_tau2=model._typical_contrast_tau2(few))
            bulk = model._bulk(sample, model._contrasts(sample))
            prior = fit_prior(bulk, sample.se[:, 0], sample.df, np.arange(len(bulk)), share)
            model = replace(model, bulk_prior=prior)
        summed = model._summed(few)
        precision = model._pooled(summed, model._bulk_test(summed.bulk_at_mean, summed.se, summed.df)[0])[0]
        precision = precision[..., np.isfinite(precision).all(axis=(0, 1))]
        return replace(model, typical_precision=(precision / np.trace(_centred(precision))).mean(axis=2))

    @property
    def covariance(self) -> Floats:
        """Of the pooled estimates at a typical CpG, but for a factor."""
        return np.linalg.inv(self._typical).astype(float)

    @property
    def _typical(self) -> Floats:
        assert self.typical_precision is not None
        return self.typical_precision

    def summed(self, turned: Turned) -> Summed:
        """The first step, on all the cohorts' effects at a few CpGs."""
        return self._summed(turned if self.cohorts.all() else turned.of(self.cohorts, slice(None)))

    def _summed(self, turned: Turned) -> Summed:
        contrasts = self._contrasts(turned)
        scatter, bulk = self._scatter(contrasts), turned.estimate[:, 0]
        se = np.where(turned.usable, turned.se[:, 0], np.inf)
        parts = contrasts.precision / scatter, contrasts.score / scatter, np.where(se < np.inf, bulk, 0)
        return Summed(*parts, self._bulk(turned, contrasts), se, turned.df, contrasts.k)

    def tested(self, summed: Summed) -> dict[str, Floats]:
        """The second step: ``estimate`` and ``se`` (type × CpG); ``widening``, ``bulk_p`` and Wald's ``chi_square``."""
        error, bulk_p = self._bulk_test(summed.bulk_at_mean, summed.se, summed.df)
        spans = [slice(start, start + _CHUNK) for start in range(0, len(error), _CHUNK)]
        parts = [
            self._solved(*self._pooled(Summed(*(each[..., span] for each in summed)), error[span])) for span in spans
        ]
        return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]} | {"bulk_p": bulk_p}

    def _solved(self, precision: Floats, score: Floats) -> dict[str, Floats]:
        covariance, types = _inverse(precision), len(score)
        estimate = np.einsum("abc,bc->ac", covariance, score)
        # The CpG's covariance over the typical one: for the bulk effect, and on average for the contrasts.
        fractions, flat = self._typical.sum(axis=0), covariance.reshape(types * types, -1)
        in_bulk = np.outer(fractions, fractions).ravel() @ flat / fractions.sum()
        in_contrasts = (self._typical.ravel() @ flat - in_bulk) / (types - 1)
        scale = np.maximum(in_bulk, in_contrasts)
        return {
            "estimate": estimate,
            "se": np.sqrt(np.diag(self.covariance)[:, None] * scale),
            "widening": scale / in_contrasts,
            "chi_square": np.einsum("ac,ac->c", estimate, score),
        }

    def _pooled(self, summed: Summed, error: Floats) -> tuple[Floats, Floats]:
        """The precision and the score of generalised least squares, where the bulk effect has this ``error``."""
        weights = _weights_that_give(error**2, summed.se**2)
        precision, score = _information(self.axes.weights[:, 0], weights, summed.bulk)
        return precision + summed.precision, score + summed.score

    def _bulk_test(self, estimate: Floats, se: Floats, df: Floats) -> tuple[Floats, Floats]:
        """The standard error that a normal distribution may be used with, and p."""
        options: dict[str, Any] = self.options | {"priors": [self.bulk_prior]}
        bulk = pool(estimate, se, df, **options)
        if self.options["classic"]:
            return bulk["se"], bulk["p"]
        z, error = _normal_error(bulk)
        # An effect that is beyond doubt need not widen its own error, so it takes that of a smaller one.
        if len(far := np.flatnonzero(z > _NORMAL_TO)):
            smaller = estimate[:, far] - (bulk["estimate"] - _NEAR * bulk["se"])[far]
            near = _normal_error(pool(smaller, se[:, far], df[:, far], **options))[1]
            error[far] *= (near / error[far]) ** np.minimum(2 * (z[far] - _NORMAL_TO), 1)
        return error, bulk["p"]

    def _contrasts(self, turned: Turned) -> _Contrasts:
        usable, axes = turned.usable, self.axes
        types, cpgs = turned.se.shape[1:]
        # Estimated errors are too small as often as too large, and then count for more.
        luck = 1 if self.options["classic"] else 1 + 2 / np.maximum(turned.df - 2, 1)
        weights = (usable / luck)[:, None] / (1 + self.contrast_tau2 / axes.errors[:, 1:, None] ** 2)
        estimate, se = turned.estimate[:, 1:], turned.se[:, 1:]
        if not usable.all():
            estimate, se = np.where(usable[:, None], estimate, 0), np.where(usable[:, None], se, 1)
        weights /= se * se
        weights, estimate = weights.reshape(-1, cpgs), estimate.reshape(-1, cpgs)
        precision, score = _information(axes.weights[:, 1:].reshape(-1, types), weights, estimate)
        fractions = np.average(axes.weights[:, 0], axis=0, weights=axes.errors[:, 0] ** -2.0)
        held = np.outer(fractions, fractions)[:, :, None] * np.trace(precision)
        found = np.einsum("abc,bc->ac", _inverse(precision + held), score)
        chi_square = np.einsum("ac,ac->c", found, score)
        q = np.einsum("ic,ic,ic->c", weights, estimate, estimate) - chi_square
        return _Contrasts(precision, score, found, chi_square, q, usable.sum(axis=0))

    def _bulk(self, turned: Turned, contrasts: _Contrasts) -> Floats:
        """cohort × CpG. Where the types clearly differ, so do cohorts of other fractions, and that is taken off."""
        clear = chdtri(len(contrasts.score) - 1, _CLEAR_CONTRASTS)
        believed = contrasts.estimate * (1 - clear / np.maximum(contrasts.chi_square, clear))
        return turned.estimate[:, 0] - self.axes.weights[:, 0] @ believed

    def _chance(self, contrasts: _Contrasts, p: float) -> Floats:
        """The Q that has this p at each CpG."""
        df = np.arange(len(self.axes.errors)) * (len(contrasts.score) - 1)
        return np.where(df > 0, chdtri(np.maximum(df, 1), p), np.inf)[np.maximum(contrasts.k - 1, 0)]

    def _scatter(self, contrasts: _Contrasts) -> Floats | float:
        """What to multiply the variance of the contrasts by, where the cohorts disagree more than is typical."""
        if self.options["model"] == "fixed":
            return 1.0
        return np.maximum(contrasts.q / self._chance(contrasts, _WIDE_SCATTER if self.borrows else 0.5), 1)

    def _typical_contrast_tau2(self, sample: Turned) -> float:
        """At which half of the CpGs have a Q above its median. It is found by the rule of false position."""

        def excess(tau2: float) -> float:
            contrasts = replace(self, contrast_tau2=tau2)._contrasts(sample)
            return float(np.median(contrasts.q / self._chance(contrasts, 0.5)))

        first = excess(0.0)
        if not first > 1:
            return 0.0
        tau2 = (first - 1) / np.mean(self.axes.errors[:, 1:] ** -2.0)
        for _ in range(4):  # 1 / Q is nearly linear in τ².
            tau2 *= (1 - 1 / first) / max(1 / excess(tau2) - 1 / first, 1e-9)
        return float(tau2)


def _information(axes: Floats, weights: Floats, estimate: Floats) -> tuple[Floats, Floats]:
    """The precision and the score that independent estimates along ``axes`` (estimate × type) give."""
    types = axes.shape[1]
    products = (axes[:, :, None] * axes[:, None, :]).reshape(len(axes), -1)
    return (products.T @ weights).reshape(types, types, -1), axes.T @ (weights * estimate)


def _centred(matrices: Floats) -> Floats:
    """The part of each precision matrix that is about contrasts."""
    sums = matrices.sum(axis=0)
    return matrices - sums[:, None] * sums / sums.sum(axis=0)


def _inverse(matrices: Floats) -> Floats:
    """Of positive definite matrices, by Gauss and Jordan on all at once. That of zeros is NaN."""
    swept = matrices.copy()
    for at in range(len(swept)):
        pivot = 1 / np.where(swept[at, at] > 0, swept[at, at], np.nan)
        row = swept[at] * pivot
        swept -= swept[at][:, None] * row
        swept[at], swept[:, at], swept[at, at] = row, row, -pivot
    return -swept


def _normal_error(test: dict[str, Floats]) -> tuple[Floats, Floats]:
    """The z that has the p of this t test, and the error with which the estimate has that z."""
    z = -ndtri(np.maximum(test["p"], 1e-300) / 2)
    return z, test["se"] * np.maximum(np.abs(test["t"]) / np.maximum(z, 1e-3), 1)


def _weights_that_give(variance: Floats, own: Floats) -> Floats:
    """1 / (own + τ²), cohort × CpG, at the τ² ≥ 0 with which the weighted mean has this variance. Newton's method."""
    tau2 = np.zeros(len(variance))
    for _ in range(5):
        weights = 1 / (own + tau2)
        total = weights.sum(axis=0)
        tau2 = np.maximum(tau2 + (variance * total - 1) * total / np.einsum("ic,ic->c", weights, weights), 0)
    return 1 / (own + tau2)
