"""Fitting samples to each of a reference's tables of profiles, on the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from ctsdask.catalog.references import Reference
from ctsdask.core.arrays import Float32, Floats, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing
from ctsdask.engine.blocks import batches, map_over_rows
from ctsdask.kernels import mixtures
from ctsdask.kernels.least_squares import dependent_columns
from ctsdask.kinds.cohort import beta_of
from ctsdask.methods.cell_types.markers import Markers

_SAMPLES_A_TASK = {"rpc": 256, "cp": 1024, "cbs": 8}


@dataclass(frozen=True)
class Layer:
    """The fit of one table, by sample."""

    fractions: pd.DataFrame
    coverage: Floats
    error: Floats
    explained: Floats
    reason: np.ndarray


@dataclass(frozen=True)
class _Problem:
    """One table, on those of its markers that any sample has."""

    values: np.ndarray
    """marker × sample."""
    matrix: Floats
    markers: int
    """Of the whole table."""
    needed: int
    unit: str
    fitter: Callable[[Floats, Floats], Floats]


def fit_layers(
    cohort: xr.Dataset, samples: Positions, kept: Positions | None, reference: Reference, method: str, sum_to_one: bool
) -> list[Layer]:
    """One for each of ``reference.tables``."""
    markers = Markers.of(cohort, reference, kept)
    prepare = partial(_problems, markers, samples, reference, method, sum_to_one)
    spans = batches(len(samples), _SAMPLES_A_TASK[method])
    parts = map_over_rows(_fit_batch, spans, beta_of(cohort), markers.rows, prepare=prepare, label="deconvolve")
    layers = []
    for table, own in zip(reference.tables, zip(*parts, strict=True), strict=True):
        fractions, *rest = map(np.concatenate, zip(*own, strict=True))
        layers.append(Layer(pd.DataFrame(fractions, columns=table.columns), *rest))
    return layers


def _problems(
    markers: Markers, samples: Positions, reference: Reference, method: str, sum_to_one: bool, rows: Float32
) -> list[_Problem]:
    values = markers.values(rows)
    values = values if len(samples) == values.shape[1] else values[:, samples]
    return [
        _problem(values[markers.ids.get_indexer(table.index)], table, reference, method, sum_to_one)
        for table in reference.tables
    ]


def _problem(
    values: np.ndarray, profiles: pd.DataFrame, reference: Reference, method: str, sum_to_one: bool
) -> _Problem:
    observed, types = np.isfinite(values), profiles.shape[1]
    most, needed = observed.sum(axis=0).max(), min(len(profiles), max(10, 2 * types))
    unit = "marker genes" if reference.by_gene else "markers"
    if most < needed:
        raise InputError(
            f"No sample has more than {most} of the {len(profiles):,} {unit} of the reference {reference.name}"
            f", and {types} cell types need at least {needed}. Use a reference for this array, or all its probes."
        )
    present = observed.any(axis=1)
    values, matrix = values[present], profiles.to_numpy(dtype=float)[present]
    if reference.weights is not None:
        root = np.sqrt(reference.weights.to_numpy()[present])[:, None]
        values, matrix = values * root, matrix * root
    if not mixtures.identifiable(matrix, np.ones((1, len(matrix)), dtype=bool))[0]:
        alike = profiles.columns[dependent_columns(matrix)]
        raise InputError(
            f"The fit is singular: on the {len(matrix)} {unit} that the cohort has, the reference {reference.name} "
            f"cannot tell {listing(alike if len(alike) else profiles.columns, 12)} apart. "
            "Use a reference with fewer types, or data with more of its markers."
        )
    steps = 100 if reference.by_gene else 50
    fitter = {
        "rpc": partial(mixtures.robust_fractions, intercept=mixtures.takes_intercept(matrix), steps=steps),
        "cp": partial(mixtures.constrained_fractions, sum_to_one=sum_to_one),
        "cbs": partial(mixtures.support_vector_fractions),
    }[method]
    return _Problem(values, matrix, len(profiles), needed, unit, fitter)


def _fit_batch(span: slice, problems: list[_Problem]) -> list[tuple[np.ndarray, ...]]:
    return [_fit(np.ascontiguousarray(problem.values[:, span].T, dtype=float), problem) for problem in problems]


def _fit(values: Floats, problem: _Problem) -> tuple[np.ndarray, ...]:
    """The fields of a ``Layer``, for ``values`` (sample × marker)."""
    matrix, unit, observed = problem.matrix, problem.unit, np.isfinite(values)
    counts, reason = observed.sum(axis=1), np.full(len(values), "", dtype=object)
    reason[~mixtures.identifiable(matrix, observed)] = f"its {unit} cannot tell the cell types apart"
    reason[np.fmin.reduce(values, axis=1) == np.fmax.reduce(values, axis=1)] = f"all its {unit} have one value"
    reason[counts < problem.needed] = f"has fewer than {problem.needed} of the reference's {unit}"
    fractions, error, explained = np.full((len(values), matrix.shape[1]), np.nan), *np.full((2, len(values)), np.nan)
    if (usable := reason == "").any():
        fractions[usable] = problem.fitter(values[usable], matrix)
        error[usable], explained[usable] = mixtures.fit_quality(values[usable], fractions[usable] @ matrix.T)
    return fractions, counts / problem.markers, error, explained, reason
