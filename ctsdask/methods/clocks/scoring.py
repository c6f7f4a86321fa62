"""Scoring clocks as partial sums, on the workers, over just the blocks that hold their CpGs."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import locate
from ctsdask.engine.blocks import map_blocks
from ctsdask.kernels.clock_sums import Sums, standardised, weighted_sums
from ctsdask.kernels.least_squares import Factored
from ctsdask.kinds.clock import Clock, ScaleSample
from ctsdask.kinds.cohort import beta_of, check_beta


@dataclass(frozen=True)
class Scoring:
    """One clock on samples that are filled and standardised together."""

    clock: Clock
    samples: Positions
    fill: bool
    """Whether missing β takes a typical value, instead of 0, which is the mean of a standardised input."""
    design: Factored | None = None
    """To standardise within these samples."""
    training: tuple[Floats, Floats, Floats] | None = None
    """To standardise as in training: means (cpg × type), fractions (sample × type) and sd by CpG."""
    fractions: pd.DataFrame | None = None
    """Those that it is standardised on, for all of the cohort's samples."""


@dataclass(frozen=True)
class _Task:
    """What a worker needs of a job: arrays by the clock's CpGs, without their names."""

    places: Positions
    """Where each CpG is among the rows read; −1 where the cohort lacks it."""
    weights: Floats
    fill: bool
    samples: Positions | None
    design: Factored | None
    training: tuple[Floats, Floats, Floats] | None

    def sums(self, values: np.ndarray, which: Positions) -> tuple[Sums, Floats]:
        """``values`` holds the clock's CpGs numbered ``which``, for all of the cohort's samples."""
        inputs = values if self.samples is None else values.take(self.samples, axis=1)
        if self.design is not None:
            inputs = standardised(inputs, self.design) if np.isfinite(inputs).any() else inputs
        elif self.training is not None:
            means, fractions, sd = self.training
            inputs = (inputs - means[which] @ fractions.T) / sd[which, None]
        return weighted_sums(inputs, self.weights[which], self.fill)


def score(cohort: xr.Dataset, jobs: list[Scoring], kept: Positions | None = None) -> list[tuple[Sums, Floats]]:
    """Each job's sums and its CpGs' mean inputs, from one read of the rows that any of them needs.

    Rows not ``kept`` count as missing. A CpG that none of a job's samples has adds nothing, and its mean is NaN.
    """
    beta = beta_of(cohort)
    cpgs = pd.Index(list(dict.fromkeys(cpg for job in jobs for cpg in job.clock.cpgs)), dtype=object)
    rows = locate(cohort, cpgs, kept)
    read = np.sort(rows[rows >= 0])
    places = np.where(rows >= 0, np.searchsorted(read, rows), -1)
    tasks = [_task(job, places[cpgs.get_indexer(job.clock.cpgs)], beta.shape[1]) for job in jobs]
    parts = map_blocks(partial(_block_sums, tasks), beta, rows=read, label="predict") if read.size else []
    results = []
    for number, job in enumerate(jobs):
        total, means = Sums(*np.zeros((4, len(job.samples)))), np.full(len(job.clock.cpgs), np.nan)
        for which, sums, own_means in (part[number] for part in parts if number in part):
            total += sums
            means[which] = own_means
        results.append((total, means))
    return results


def _task(job: Scoring, places: Positions, samples: int) -> _Task:
    chosen = None if len(job.samples) == samples else job.samples
    return _Task(places, np.array(job.clock.weights), job.fill, chosen, job.design, job.training)


def _block_sums(tasks: list[_Task], block: np.ndarray, span: slice) -> dict[int, tuple[Positions, Sums, Floats]]:
    check_beta(block[::8])
    sums = {}
    for number, task in enumerate(tasks):
        which = np.flatnonzero((task.places >= span.start) & (task.places < span.stop))
        if which.size:
            sums[number] = which, *task.sums(block[task.places[which] - span.start], which)
    return sums


def predictions(job: Scoring, sums: Sums, moments: Any, filled: float, doubt: float) -> tuple[Floats, float]:
    """The predictions with ``filled`` added to the sums; and the most that one moves if they are off by ``doubt``."""
    ages = _prediction(job, sums, moments, filled)
    moved = [_prediction(job, sums, moments, filled + sign * doubt) - ages for sign in (-1, 1)]
    return ages, float(np.abs(moved).max(initial=0, where=np.isfinite(moved)))


def _prediction(job: Scoring, sums: Sums, moments: Any, filled: float) -> Floats:
    total = sums.total + filled
    if isinstance(job.clock.input, ScaleSample):
        n, first, second = moments[:, job.samples]
        with np.errstate(divide="ignore", invalid="ignore"):
            weight = sum(job.clock.weights) if job.fill else sums.weight
            total = (total - weight * first / n) / np.sqrt((second - first**2 / n) / (n - 1))
    return job.clock.output_of(total)
