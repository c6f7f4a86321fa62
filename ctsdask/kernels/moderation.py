"""From each CpG's two variances to one test, borrowing from all the CpGs. docs/calibration.md has the formulas."""

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.kernels.tails import simes

LEAST_TESTS = 100
"""With fewer there is too little to borrow from, and each sandwich variance stands alone."""

_NEUTRAL_WEIGHT = 1 / 3  # of the sandwich: there skewed noise leaves t symmetric
_HARMLESS_SKEWNESS = 0.01
_MOST_GAIN = 1.25  # of degrees of freedom; with more, designs of very few donors lose their level


def moderated(ratio: Floats, df: Floats, residual_df: Floats, skewness: float) -> tuple[Floats, Floats]:
    """What to multiply each classic variance of one effect by, and the degrees of freedom of the product.

    The arguments are those of ``Spread`` and ``Sandwich``. Where the ratios vary no more than chance allows, their mean
    serves for all, and no power is lost. The more they vary, the more each CpG's own counts.
    """
    tested = np.isfinite(ratio)
    count = int(tested.sum())
    if count < LEAST_TESTS:
        return ratio, df
    own = slice(None) if count == len(ratio) else tested
    mean, typical_df = ratio[own].mean(), 1 / (1 / df[own]).mean()
    left = residual_df[own].mean()
    observed, chance = ratio[own].var() / mean**2, 2 * (left / typical_df - 1) / (left + 2)
    # The second term is the uncertainty of the first.
    prior_df = 2 / (max(observed - chance, 0) + 2 * observed / np.sqrt(count) + 1e-9)
    total_df = df + prior_df * np.minimum(df / typical_df, 1)  # Outliers count for more where fewer samples do.

    # Under skewed noise, a small group that happens to lack outliers has both a shifted mean and a small sandwich. So a
    # ratio below the mean is believed only in part, unless the design is balanced.
    most = _NEUTRAL_WEIGHT + (1 - _NEUTRAL_WEIGHT) * _HARMLESS_SKEWNESS / max(skewness, _HARMLESS_SKEWNESS)
    weight, excess = df / total_df, ratio - mean
    factor = mean + np.maximum(weight * excess, np.minimum(weight, most) * excess)
    # Where the result lies above the CpG's own sandwich, less of that one's uncertainty is left in it.
    with np.errstate(divide="ignore"):
        total_df *= np.clip(factor / ratio, 1, _MOST_GAIN)
    # A mean over 1 says that the noise lies in some of the samples, so that the classic variance rests on fewer.
    return factor, np.minimum(total_df, np.maximum(residual_df / max(mean, 1), df))


def joint_p(by_type: Floats, overall: Floats) -> Floats:
    """That no cell type has an effect: Simes' combination of the types' p (type × row), and of that with ``overall``.

    With several levels ``by_type`` has each comparison in each type, and ``overall`` each comparison's mean; without
    cell types that has no rows.

    It holds its level although the types' estimates are correlated. The test of their mean effect has half the weight,
    since that is often precise where no single type's is. A row that lacks any of the tests has no joint one.
    """
    some = simes(by_type)
    joint = simes(np.stack([some, simes(overall)])) if len(overall) else some
    return np.where(np.isnan(by_type).any(axis=0) | np.isnan(overall).any(axis=0), np.nan, joint)
