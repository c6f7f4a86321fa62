"""Horvath's normalisation: a sample's three beta distributions, moved onto those of a gold standard."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import betainc, betaincinv, betaln, digamma, polygamma

from ctsdask.core.arrays import Floats, Positions

_EM_STEPS = 5
_EDGE = 1e-4  # a beta distribution has no density at 0 and 1
_GRID = 2048


@dataclass(frozen=True)
class Mixture:
    """Each array has the low, middle and high class."""

    a: Floats
    b: Floats
    cuts: Floats
    """The largest values of the low and of the middle class."""


@dataclass(frozen=True)
class Standard:
    values: Floats
    mixture: Mixture
    modes: Floats
    """Of the low and the high class."""


def gold_standard(values: Floats) -> Standard:
    mixture = _fit(values, np.array([0.2, 0.75]))
    modes = [_mode(values[values <= mixture.cuts[0]]), _mode(values[values > mixture.cuts[1]])]
    return Standard(values, mixture, np.array(modes))


def calibrated(sample: Floats, standard: Standard, wanted: Positions) -> Floats:
    """The ``wanted`` values of ``sample``, which has the standard's probes. NaN if it has no three classes."""
    x = np.clip(np.where(np.isfinite(sample), sample, standard.values), _EDGE, 1 - _EDGE)
    try:
        with np.errstate(divide="raise", invalid="raise"):
            modes = np.array([_mode(x[x < 0.4]), _mode(x[x > 0.6])])
            own, gold = _fit(x, standard.mixture.cuts + modes - standard.modes), standard.mixture
            low, high = x <= own.cuts[0], x > max(own.cuts[1], own.a[2] / (own.a[2] + own.b[2]))
            middle = x[~(low | high)]
            ends = np.array([x[low].max(), middle.min(), middle.max(), x[high].min()])
    except (FloatingPointError, ValueError):  # a class is empty or has no spread
        return np.full(len(wanted), np.nan)

    def lowered(values: Floats) -> Floats:
        return betaincinv(gold.a[0], gold.b[0], betainc(own.a[0], own.b[0], values))

    def raised(values: Floats) -> Floats:  # from the upper tail, which keeps its digits
        return 1 - betaincinv(gold.b[2], gold.a[2], betainc(own.b[2], own.a[2], 1 - values))

    # The middle is stretched to keep its gap from each mapped class.
    stretched = [lowered(ends[0]) + ends[1] - ends[0], raised(ends[3]) - (ends[3] - ends[2])]
    y = x[wanted]
    result = np.interp(y, ends[1:3], stretched)
    result[low[wanted]], result[high[wanted]] = lowered(y[low[wanted]]), raised(y[high[wanted]])
    return np.where(np.isfinite(sample[wanted]), result, np.nan)


def _fit(x: Floats, cuts: Floats) -> Mixture:
    """A few EM steps, from the classes that ``cuts`` make."""
    statistics = np.stack([np.ones(len(x)), np.log(x), np.log1p(-x), x, x * x])
    shares = (np.searchsorted(np.sort(cuts), x) == np.arange(3)[:, None]).astype(float)
    for _ in range(_EM_STEPS):
        sums = statistics @ shares.T
        a, b = _most_likely(*(sums[1:] / sums[0]))
        log_density = np.column_stack([np.log(sums[0]) - betaln(a, b), a - 1, b - 1]) @ statistics[:3]
        shares = np.exp(log_density - log_density.max(axis=0))
        shares /= shares.sum(axis=0)
    # The middle class is wide, and so the likeliest again in the far tails; those belong to the outer classes.
    means = a / (a + b)
    inner = (x > means[0]) & (x < means[2])
    likeliest = np.where(inner, log_density.argmax(axis=0), np.where(x <= means[0], 0, 2))
    return Mixture(a, b, np.array([x[likeliest == 0].max(), x[likeliest == 1].max()]))


def _most_likely(log_x: Floats, log_rest: Floats, mean: Floats, square: Floats) -> tuple[Floats, Floats]:
    """The shapes of beta distributions, by Newton's method from the moments' estimate."""
    size = mean * (1 - mean) / (square - mean**2) - 1
    a, b = mean * size, (1 - mean) * size
    for _ in range(6):
        slope_a, slope_b = log_x - digamma(a) + digamma(a + b), log_rest - digamma(b) + digamma(a + b)
        curve_a, curve_b, joint = polygamma(1, [a, b, a + b])
        curve_a, curve_b = curve_a - joint, curve_b - joint
        determinant = curve_a * curve_b - joint**2
        a = np.maximum(a + (curve_b * slope_a + joint * slope_b) / determinant, a / 2)
        b = np.maximum(b + (joint * slope_a + curve_a * slope_b) / determinant, b / 2)
    return a, b


def _mode(x: Floats) -> float:
    """Of a Gaussian kernel density with Silverman's bandwidth."""
    if len(x) < 2 or np.ptp(x) == 0:
        raise ValueError("no spread")
    width = 0.9 * min(x.std(), np.ptp(np.quantile(x, [0.25, 0.75])) / 1.34 or x.std()) * len(x) ** -0.2
    counts = np.bincount((x * _GRID).astype(np.intp), minlength=_GRID).astype(float)
    return (int(gaussian_filter1d(counts, width * _GRID, mode="constant").argmax()) + 0.5) / _GRID
