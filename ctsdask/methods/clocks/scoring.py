"""Scoring clocks as partial sums, on the workers, over just the blocks that hold their CpGs."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Floats, Positions
from ctsdask.core.cpgs import locate
from ctsdask.engine.blocks import map_blocks
from ctsdask.kernels.clock_sums import Sums, standardised, weighted_sums
from ctsdask.kernels.least_squares import Factored
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import ScaleSample
from ctsdask.kinds.cohort import beta_of, check_beta
from ctsdask.methods.clocks.whole_samples import WholeSamples, score_whole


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
    whole: WholeSamples | None = None
    """For a clock that is no sum over CpGs."""


@dataclass(frozen=True)
class Scored:
    sums: Sums
    means: Floats | None = None
    """Of each CpG's input; NaN where none of the samples has it."""
    background: Floats | None = None
    """Each sample's share of the probes that it is normalised on."""


@dataclass(frozen=True)
class _Task:
    """What a worker needs of the jobs that share their inputs: arrays by CpG, without their names."""

    order: Positions
    """The CpGs that the cohort has, in the order of its rows."""
    places: Positions
    """Where each of those is among the rows read."""
    weights: Floats
    """clock × cpg."""
    fill: bool
    samples: Positions | None
    design: Factored | None
    training: tuple[Floats, Floats, Floats] | None

    def sums(self, values: np.ndarray, which: Positions) -> tuple[Floats, Floats]:
        """``values`` holds the CpGs numbered ``which``, for all of the cohort's samples."""
        inputs = values if self.samples is None else values.take(self.samples, axis=1)
        if self.design is not None:
            inputs = standardised(inputs, self.design) if np.isfinite(inputs).any() else inputs
        elif self.training is not None:
            means, fractions, sd = self.training
            inputs = (inputs - means[which] @ fractions.T) / sd[which, None]
        return weighted_sums(inputs, self.weights[:, which], self.fill)


def score(cohort: xr.Dataset, jobs: list[Scoring], kept: Positions | None = None) -> list[Scored]:
    """Each job's sums. Rows not ``kept`` count as missing, and a CpG that none of a job's samples has adds nothing."""
    results = _summed(cohort, {number: job for number, job in enumerate(jobs) if not job.whole}, kept)
    for number, job in enumerate(jobs):
        if job.whole and number not in results:
            groups = {place: other.samples for place, other in enumerate(jobs) if other.clock is job.clock}
            scored = score_whole(cohort, job.whole, np.array(job.clock.weights), list(groups.values()), kept)
            for place, (sums, present) in zip(groups, scored, strict=True):
                results[place] = Scored(sums, background=None if job.whole.fill is None else present)
    return [results[number] for number in range(len(jobs))]


def _summed(cohort: xr.Dataset, jobs: dict[int, Scoring], kept: Positions | None) -> dict[int, Scored]:
    """From one read of the rows that any of the jobs needs."""
    if not jobs:
        return {}
    beta, teams = beta_of(cohort), _sharing_inputs(jobs)
    lists = [jobs[team[0]].clock.cpgs for team in teams]
    codes, cpgs = pd.factorize(pd.Index(list(chain.from_iterable(lists))))
    rows = locate(cohort, cpgs, kept)
    read = np.sort(rows[rows >= 0])
    places = np.where(rows >= 0, np.searchsorted(read, rows), -1)[codes]
    by_team = np.split(places, np.cumsum(list(map(len, lists)))[:-1])
    tasks = [_task([jobs[n] for n in team], own, beta.shape[1]) for team, own in zip(teams, by_team, strict=True)]
    parts = map_blocks(partial(_block_sums, tasks), beta, rows=read, label="predict") if read.size else []
    results: dict[int, Scored] = {}
    for number, team in enumerate(teams):
        total, means = np.zeros((4, len(team), len(jobs[team[0]].samples))), np.full(len(lists[number]), np.nan)
        for which, sums, own_means in (part[number] for part in parts if number in part):
            total += sums
            means[which] = own_means
        results |= {job: Scored(Sums(*total[:, place]), means) for place, job in enumerate(team)}
    return results


def _sharing_inputs(jobs: dict[int, Scoring]) -> list[list[int]]:
    """The jobs' numbers. Those that weigh the same β, as the PC clocks do, go together and take one product."""
    teams: dict[Any, list[int]] = {}
    for number, job in jobs.items():
        plain = job.design is None and job.training is None
        key = (tuple(job.clock.cpgs), job.samples.tobytes(), job.fill) if plain else number
        teams.setdefault(key, []).append(number)
    return list(teams.values())


def _task(team: list[Scoring], places: Positions, samples: int) -> _Task:
    job, order = team[0], np.argsort(places)[np.count_nonzero(places < 0) :]
    chosen = None if len(job.samples) == samples else job.samples
    weights = np.array([each.clock.weights for each in team])
    return _Task(order, places[order], weights, job.fill, chosen, job.design, job.training)


def _block_sums(tasks: list[_Task], block: np.ndarray, span: slice) -> dict[int, tuple[Positions, Floats, Floats]]:
    check_beta(block[::8])
    sums = {}
    for number, task in enumerate(tasks):
        start, stop = task.places.searchsorted([span.start, span.stop])
        if stop > start:
            values = block if stop - start == len(block) else block[task.places[start:stop] - span.start]
            sums[number] = task.order[start:stop], *task.sums(values, task.order[start:stop])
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
