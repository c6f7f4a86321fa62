"""How each kind of input step is scored. A new kind adds one entry to ``_STEPS``."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.kernels.clock_sums import quantile_normalised
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import Mean, Plain, Quantile, QuantileNormalise, ScaleSample, Standardise
from ctsdask.methods.clocks.intrinsic import Standardiser
from ctsdask.methods.clocks.scoring import Scoring
from ctsdask.methods.clocks.whole_samples import WholeSamples

_WHOLE_ARRAY = 20_000  # CpGs; the smallest array has 27,578


@dataclass(frozen=True)
class Group:
    """Samples that are filled and standardised together, with the options of their scoring."""

    samples: Positions
    prefix: str
    """What starts a message about them."""
    standardiser: Standardiser
    fill: bool
    scale: str


def scoring_of(clock: Clock, group: Group) -> Scoring:
    return _STEPS[type(clock.input)](clock, clock.input, group)


def _plain(clock: Clock, step: Plain, group: Group) -> Scoring:
    return Scoring(clock, group.samples, group.fill)


def _standardise(clock: Clock, step: Standardise, group: Group) -> Scoring:
    if group.scale == "training":
        return group.standardiser.as_trained(clock, step, group.samples)
    return group.standardiser.within_cohort(clock, step, group.samples, group.prefix)


def _scale_sample(clock: Clock, step: ScaleSample, group: Group) -> Scoring:
    if (cpgs := group.standardiser.cohort.sizes["cpg"]) < _WHOLE_ARRAY:
        raise InputError(
            f"{clock.name} scales each sample by its mean and sd over the whole array, and this cohort has only "
            f"{counted(cpgs, 'CpG')}. Ingest all the probes."
        )
    return Scoring(clock, group.samples, group.fill)


def _quantile_normalise(clock: Clock, step: QuantileNormalise, group: Group) -> Scoring:
    cpgs, means = pd.Index(step.cpgs), np.array(step.means)
    own = cpgs.get_indexer(clock.cpgs)
    total = partial(_normalised_sum, own, np.sort(means), np.array(clock.weights))
    return Scoring(clock, group.samples, fill=False, whole=WholeSamples(cpgs, own, total, fill=means))


def _normalised_sum(own: Positions, standard: Floats, weights: Floats, samples: np.ndarray) -> Floats:
    return np.vecdot(quantile_normalised(samples, own, standard), weights)


def _mean(clock: Clock, step: Mean, group: Group) -> Scoring:
    return _averaged(clock, group, np.array(step.baseline), np.nanmean)


def _quantile(clock: Clock, step: Quantile, group: Group) -> Scoring:
    return _averaged(clock, group, 0.0, partial(np.nanquantile, q=step.q))


def _averaged(clock: Clock, group: Group, baseline: Floats | float, average: Callable[..., Any]) -> Scoring:
    total = partial(_average_of_terms, average, baseline, np.array(clock.weights))
    whole = WholeSamples(pd.Index(clock.cpgs), np.arange(len(clock.cpgs)), total)
    return Scoring(clock, group.samples, fill=False, whole=whole)


def _average_of_terms(
    average: Callable[..., Any], baseline: Floats | float, weights: Floats, samples: np.ndarray
) -> Floats:
    return average(weights * (samples - baseline), axis=1)


_STEPS: dict[type, Callable[[Clock, Any, Group], Scoring]] = {
    Plain: _plain,
    Standardise: _standardise,
    ScaleSample: _scale_sample,
    QuantileNormalise: _quantile_normalise,
    Mean: _mean,
    Quantile: _quantile,
}
