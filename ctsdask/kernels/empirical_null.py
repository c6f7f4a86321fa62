"""bacon's empirical null (van Iterson et al. 2017): the middle one of three normal distributions of z.

The priors are the documented defaults of the R package. The posterior is sharp, so EM on a histogram
stands in for Gibbs sampling. Arrays are histogram × component × bin.
"""

import numpy as np

from ctsdask.core.arrays import Floats

# The priors of the null and of the effects on each side. Their weights are in made-up tests.
_MEANS, _MEAN_WEIGHTS = np.array([0.0, 3.0, -3.0]), np.array([1000.0, 100.0, 100.0])
_SHARE_WEIGHTS = np.array([90.0, 5.0, 5.0])
_VARIANCE_SHAPE, _VARIANCE_SCALE = 1.28, 0.36
_MOST_ROUNDS, _TOLERANCE = 200, 2e-4


def empirical_null(counts: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The mean and sd of the null in each row of ``counts``, whose bins lie at ``z``. No row is empty."""
    powers = np.vander(z, 3, increasing=True)
    running = np.cumsum(counts, axis=1) / counts.sum(axis=1, keepdims=True)
    low, middle, high = (z[(running < share).sum(axis=1), None] for share in (0.1587, 0.5, 0.8413))
    sd = np.maximum(high - low, 0.1) / 2
    # Each fit is its components' log shares, means and log variances.
    fits = np.stack(np.broadcast_arrays(np.log([0.9, 0.05, 0.05]), middle + sd * _MEANS, 2 * np.log(sd)), axis=1)
    going = np.arange(len(counts))
    for number in range(_MOST_ROUNDS):
        # Two steps show where EM is heading, and SQUAREM (Varadhan and Roland 2008) leaps along that path.
        start, own = fits[going], counts[going]
        first = _step(start, own, powers)
        change = first - start
        bend = _step(first, own, powers) - first - change
        leap = np.sqrt((change**2).sum(axis=(1, 2)) / np.maximum((bend**2).sum(axis=(1, 2)), 1e-300))
        leap = np.clip(leap, 1, min(2.0**number, 64))[:, None, None]
        fits[going] = _step(start + 2 * leap * change + leap**2 * bend, own, powers)
        if not len(going := going[np.abs(fits[going] - start)[:, :, 0].max(axis=1) > _TOLERANCE]) and number:
            break
    return fits[:, 1, 0], np.exp(fits[:, 2, 0] / 2)


def _step(fits: Floats, counts: Floats, powers: Floats) -> Floats:
    log_shares, means, log_variances = fits.swapaxes(0, 1)
    precisions = np.exp(-log_variances)
    quadratic = [log_shares - (log_variances + precisions * means**2) / 2, precisions * means, -precisions / 2]
    log_density = np.stack(quadratic, axis=2) @ powers.T
    density = np.exp(log_density - log_density.max(axis=1, keepdims=True))
    tests, first, second = np.moveaxis((density * (counts / density.sum(axis=1))[:, None]) @ powers, 2, 0)
    shares, means = tests + _SHARE_WEIGHTS, (first + _MEAN_WEIGHTS * _MEANS) / (tests + _MEAN_WEIGHTS)
    squares = second + _MEAN_WEIGHTS * _MEANS**2 - (tests + _MEAN_WEIGHTS) * means**2
    variances = (_VARIANCE_SCALE + squares / 2) / (_VARIANCE_SHAPE + tests / 2)
    return np.stack([np.log(shares / shares.sum(axis=1, keepdims=True)), means, np.log(variances)], axis=1)
