"""How heterogeneous the CpGs are, which is learnt from a sample of them before any is tested."""

from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ctsdask.core.arrays import Mask, Positions
from ctsdask.engine.blocks import batches
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.heterogeneity import LEAST_TESTS, Prior, fit_prior, of_family
from ctsdask.methods.pooling.reading import Block, Reader

Priors: TypeAlias = dict[bytes, list[Prior | None]]
"""By the bytes of a mask of cohorts: one for each cell type."""

_RUN = 1024  # neighbouring rows, which cost about as much to read as one
_LEAST_RUN, _LEAST_RUNS = 64, 8
_MOST_VALUES = 2**21  # of each array of the sample; the fewer the cohorts, the more CpGs it takes to tell


class Sample(NamedTuple):
    block: Block
    share: float
    """Of all the CpGs."""


def read_sample(reader: Reader, rows: Positions) -> Sample:
    """Which CpGs are in it depends only on the sorted ids."""
    # With many cohorts each test tells much, so shorter runs will do, and the sample stays small.
    run = min(_RUN, max(_LEAST_RUN, 2 * _MOST_VALUES // (_LEAST_RUNS * reader.factors.size)))
    runs = -(-len(rows) // run)
    wanted = min(runs, max(_LEAST_RUNS, _MOST_VALUES // (run * reader.factors.size)))
    chosen = np.concatenate([rows[at * run :][:run] for at in np.linspace(0, runs - 1, wanted).round().astype(int)])
    parts = [chosen[part] for part in batches(len(chosen), run * -(-wanted // _LEAST_RUNS))]
    return Sample(Block.joined(reader.work(Block._make, parts).results()), len(chosen) / len(rows))


def fit_priors(sample: Sample, selections: list[Mask]) -> Priors:
    """Priors of τ² for each selection of cohorts."""
    if sample.block.cpgs < LEAST_TESTS:
        return {}
    families = sample.block.labels

    def fit(cohorts: Mask, family: int) -> Prior | None:
        estimate, se, df = of_family(*sample.block[:3], family, families)
        return fit_prior(estimate, se, df, np.flatnonzero(cohorts), sample.share)

    fitted = iter(on_threads([partial(fit, cohorts, family) for cohorts in selections for family in range(families)]))
    return {cohorts.tobytes(): [next(fitted) for _ in range(families)] for cohorts in selections}


def heterogeneity_source(priors: Priors, cohorts: Mask) -> str:
    """Where the tests of these cohorts take the distribution of τ² from."""
    return "all tests" if any(prior is not None for prior in priors.get(cohorts.tobytes(), ())) else "each test"
