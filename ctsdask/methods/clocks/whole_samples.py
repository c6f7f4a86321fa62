"""Scoring the clocks that are no sum over CpGs, and so need all of a sample's values at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.core.arrays import Float32, Floats, Positions
from ctsdask.core.cpgs import locate
from ctsdask.engine.blocks import batches, map_blocks, map_over_rows
from ctsdask.kernels.clock_sums import Sums
from ctsdask.kinds.cohort import beta_of, check_beta

_VALUES_A_READ = 2**25  # Wide cohorts are read in strips of samples.
_VALUES_A_TASK = 2**20


@dataclass(frozen=True)
class WholeSamples:
    cpgs: pd.Index
    """Those that are read."""
    own: Positions
    """Where the clock's CpGs are among them."""
    total: Callable[[np.ndarray], Floats]
    """From sample × cpg, what takes the place of Σ weight · input."""
    fill: Floats | None = None
    """For a CpG that a whole group lacks; other gaps take the group's mean. Without it, gaps stay NaN."""


def score_whole(
    cohort: xr.Dataset, rule: WholeSamples, weights: Floats, groups: list[Positions], kept: Positions | None
) -> list[tuple[Sums, Floats]]:
    """For each group: its sums, and each sample's share of the CpGs that are read."""
    beta, rows = beta_of(cohort), locate(cohort, rule.cpgs, kept)
    if (rows < 0).all():
        return [(Sums(*np.zeros((4, len(group)))), np.zeros(len(group))) for group in groups]
    columns, member = np.concatenate(groups), np.repeat(np.arange(len(groups)), list(map(len, groups)))
    strips = batches(len(columns), max(1, _VALUES_A_READ // len(rows)))
    means = _means_by_scan(beta, rows, groups) if rule.fill is not None and len(strips) > 1 else None
    parts = []
    for strip in strips:
        own = columns[strip]
        read = slice(int(own[0]), int(own[-1]) + 1) if (np.diff(own) == 1).all() else own
        prepare = partial(_with_fill_values, rule.fill, means, member[strip])
        work = partial(_score, rule.total, rule.own, weights, member[strip])
        spans = batches(len(own), max(1, _VALUES_A_TASK // len(rows)))
        parts += map_over_rows(work, spans, beta, rows, columns=read, prepare=prepare, label="predict")
    found = np.concatenate(parts, axis=1)
    return [(Sums(*found[:4, member == number]), found[4, member == number]) for number in range(len(groups))]


def _group_means(groups: list[Positions], values: np.ndarray, span: slice | None = None) -> Floats:
    """cpg × group; NaN where a group has no value."""
    means = np.empty((len(values), len(groups)))
    for number, group in enumerate(groups):
        own = values.take(group, axis=1)
        observed = np.isfinite(own)
        with np.errstate(invalid="ignore"):
            means[:, number] = own.sum(axis=1, dtype=float, where=observed) / observed.sum(axis=1)
    return means


def _means_by_scan(beta: xr.DataArray, rows: Positions, groups: list[Positions]) -> Floats:
    present = np.flatnonzero(rows >= 0)
    present = present[np.argsort(rows[present])]
    means = np.full((len(rows), len(groups)), np.nan)
    means[present] = np.concatenate(map_blocks(partial(_group_means, groups), beta, rows=rows[present], label="means"))
    return means


def _with_fill_values(
    fill: Floats | None, means: Floats | None, member: Positions, values: Float32
) -> tuple[Float32, Float32 | None]:
    """``values`` (cpg × sample), and what fills their gaps (group × cpg). A strip of samples needs ``means``."""
    check_beta(values[::64])
    if fill is None:
        return values, None
    if means is None:
        groups = [np.flatnonzero(member == number) for number in range(member.max() + 1)]
        means, gaps = np.full((len(values), len(groups)), np.nan), ~np.isfinite(values.sum(axis=1))
        means[gaps] = _group_means(groups, values[gaps])
    return values, np.where(np.isnan(means.T), fill, means.T).astype(np.float32)


def _score(
    total: Callable[[np.ndarray], Floats],
    own: Positions,
    weights: Floats,
    member: Positions,
    span: slice,
    prepared: tuple[Float32, Float32 | None],
) -> Floats:
    """The fields of ``Sums``, and then the share of values present, by sample."""
    values, fills = prepared
    samples = np.ascontiguousarray(np.ascontiguousarray(values[:, span]).T)
    observed = np.isfinite(samples)
    seen, totals = observed[:, own], np.full(len(samples), np.nan)
    if not observed.all():
        samples = np.where(observed, samples, np.nan if fills is None else fills[member[span]])
    if (usable := seen.any(axis=1)).any():
        totals[usable] = total(samples if usable.all() else samples[usable])
    present = np.count_nonzero(observed, axis=1) / observed.shape[1]
    return np.array([totals, seen @ weights, seen @ np.abs(weights), seen.sum(axis=1), present])
