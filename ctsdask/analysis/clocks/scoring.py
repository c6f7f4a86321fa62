"""Scoring clocks as partial sums, on the workers, over just the blocks that hold their CpGs."""

import operator
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.engine.blocks import map_blocks
from ctsdask.kernels.clock_sums import Sums, standardised, weighted_sums
from ctsdask.kernels.least_squares import Design
from ctsdask.model.arrays import Floats, Positions
from ctsdask.model.clock import Clock
from ctsdask.model.cohort import beta_of, check_beta
from ctsdask.model.cpgs import locate


@dataclass(frozen=True)
class Job:
    """One clock on samples that are filled and standardised together."""

    clock: Clock
    samples: Positions
    fill: bool
    """Whether missing β takes a typical value, instead of 0."""
    design: Design | None = None
    """To standardise within these samples."""
    training: tuple[Floats, Floats, Floats] | None = None
    """To standardise as in training: means (cpg × type), fractions (sample × type) and sd by CpG."""


@dataclass(frozen=True)
class _Task:
    """What a worker needs of a job: arrays by the clock's CpGs, without their names."""

    places: Positions
    """Where each CpG is among the rows read; −1 where the cohort lacks it."""
    weights: Floats
    fill: Floats | None
    samples: Positions | None
    design: Design | None
    training: tuple[Floats, Floats, Floats] | None

    def sums(self, values: np.ndarray, which: Positions) -> Sums:
        """``values`` holds the clock's CpGs numbered ``which``, for all of the cohort's samples."""
        inputs = values if self.samples is None else values.take(self.samples, axis=1)
        if self.design is not None:
            inputs = standardised(inputs, self.design) if np.isfinite(inputs).any() else inputs
        elif self.training is not None:
            means, fractions, sd = self.training
            inputs = (inputs - means[which] @ fractions.T) / sd[which, None]
        return weighted_sums(inputs, self.weights[which], None if self.fill is None else self.fill[which])


def score(cohort: xr.Dataset, jobs: list[Job], kept: Positions | None = None) -> list[Sums]:
    """Each job's sums, from one read of the rows that any of them needs. Rows not ``kept`` count as missing."""
    beta = beta_of(cohort)
    cpgs = pd.Index(list(dict.fromkeys(cpg for job in jobs for cpg in job.clock.cpgs)), dtype=object)
    rows = locate(cohort, cpgs, kept)
    read = np.sort(rows[rows >= 0])
    places = np.where(rows >= 0, np.searchsorted(read, rows), -1)
    tasks = [_task(job, places[cpgs.get_indexer(job.clock.cpgs)], beta.shape[1]) for job in jobs]
    parts = map_blocks(partial(_block_sums, tasks), beta, rows=read, label="predict") if read.size else []
    results = []
    for number, task in enumerate(tasks):
        absent = np.flatnonzero(task.places < 0)
        lacking = task.sums(np.full((len(absent), beta.shape[1]), np.nan, dtype=np.float32), absent)
        results.append(reduce(operator.add, (part[number] for part in parts if number in part), lacking))
    return results


def _task(job: Job, places: Positions, samples: int) -> _Task:
    fill = None
    if job.fill and job.design is None and job.training is None:  # a standardised input's mean is 0
        fill = np.array(job.clock.fill or [None] * len(places), dtype=float)
    chosen = None if len(job.samples) == samples else job.samples
    return _Task(places, np.array(job.clock.weights), fill, chosen, job.design, job.training)


def _block_sums(tasks: list[_Task], block: np.ndarray, span: slice) -> dict[int, Sums]:
    check_beta(block[::8])
    sums = {}
    for number, task in enumerate(tasks):
        which = np.flatnonzero((task.places >= span.start) & (task.places < span.stop))
        if which.size:
            sums[number] = task.sums(block[task.places[which] - span.start], which)
    return sums
