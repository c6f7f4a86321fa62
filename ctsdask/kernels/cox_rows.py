"""Newton's method on Cox's partial likelihood, row by row.

The samples run from the longest time to the shortest, and within one time those with the event come last. So each
risk set is a run from the start, and its total is a running sum. Efron's total for the k-th of d tied events lies
k / d of the way from the running sum after those d back to the one before them.

Everything here is in sample space: a column of the information matrix costs two running sums, whatever the events.
"""

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.kernels.compiling import compiled_reordering
from ctsdask.kernels.triangles import backward, cholesky, dot, forward

_KNOWN, _EVENT, _WEIGHT, _HAZARD, _RUNNING, _SPARE, _SHARE, _INVERSE, _MEAN = range(9)
"""The rows of ``work``, which has a column more than there are samples. The last three are by event."""

_MOST_STEPS = 60
_CONVERGED = 1e-9  # the squared distance from the maximum, in standard errors
_SLOW = 0.02  # where a step leaves more than this share of that, the covariates' information is worked out anew
_LONGEST_STEP = 8.0  # of any sample's log hazard, through the tested column
_FLAT = 1e-9
WEAK = 1e-5
"""Information under this is left only because a coefficient has not yet reached infinity."""


def fit_covariates(ranks: Positions, events: Mask, covariates: Floats) -> tuple[Floats, Floats, Floats]:
    """The coefficients of ``covariates`` (column × sample), their information, and the martingale residuals."""
    size, samples = covariates.shape
    work, ends, square, vectors = _workspace(samples, size + 1)
    work[_KNOWN, :-1], work[_EVENT, :-1] = 1, events
    columns, count = np.ascontiguousarray(np.vstack([covariates, np.zeros(samples)])), _list_events(ranks, work, ends)
    _maximise(np.zeros(samples), columns, size, 0.0, work, ends, count, square, vectors)
    return vectors[0, :size], square[0, :size, :size], (work[_EVENT] - work[_WEIGHT] * work[_HAZARD])[:-1]


def fit_rows(values: Floats, ranks: Positions, events: Mask, offset: Floats, covariates: Floats) -> Floats:
    """Each row's coefficient, and its information given the covariates; NaN where no finite one fits best.

    The rows have a mean of 0 and an sd of 1, with NaN where a value is missing. ``offset`` is the log hazard in the
    fit of the ``covariates`` alone, where their information is I.
    """
    columns, found = np.ascontiguousarray(np.vstack([covariates, offset])), np.empty((2, len(values)))
    _fit_rows(values, ranks, events, offset, columns, *_workspace(len(ranks), len(columns)), found)
    return found


def _workspace(samples: int, columns: int) -> tuple[Floats, np.ndarray, Floats, Floats]:
    """``work``, ``ends``, ``square`` and ``vectors``."""
    ends = np.zeros((2, samples), np.uintp)
    return np.zeros((_MEAN + 1, samples + 1)), ends, np.zeros((2, columns, columns)), np.zeros((3, columns))


@compiled_reordering
def _fit_rows(
    values: Floats,
    ranks: Positions,
    events: Mask,
    offset: Floats,
    columns: Floats,
    work: Floats,
    ends: np.ndarray,
    square: Floats,
    vectors: Floats,
    found: Floats,
) -> None:
    """Each row in turn becomes the last of ``columns``."""
    last, samples = len(columns) - 1, len(ranks)
    information, lower, coefficients = square[0], square[1], vectors[0]
    for row in range(len(values)):
        reach = 0.0
        for i in range(samples):
            known = abs(values[row, i]) < np.inf
            columns[last, i] = values[row, i] if known else 0.0
            work[_KNOWN, i], work[_EVENT, i] = known, known and events[i]
            reach = max(reach, abs(columns[last, i]))
        for j in range(last + 1):
            coefficients[j] = 0
            for k in range(j + 1):
                information[j, k] = j == k
        count = _list_events(ranks, work, ends)
        reached = _maximise(offset, columns, last + 1, reach, work, ends, count, square, vectors)
        variance = lower[last, last] ** 2
        finite = reached and 0 < variance < 1 / WEAK
        found[0, row], found[1, row] = coefficients[last] if finite else np.nan, 1 / variance if finite else np.nan


@compiled_reordering
def _list_events(ranks: Positions, work: Floats, ends: np.ndarray) -> int:
    """For each event, where those that are tied with it start and stop, and its k / d. Returns their number."""
    count = first = 0
    for i in range(len(ranks)):
        if work[_EVENT, i]:
            if count and ranks[i] != ranks[ends[0, first]]:
                first = count
            ends[0, count] = i if first == count else ends[0, first]
            ends[1, count], work[_SHARE, count] = i + 1, count - first
            count += 1
    tied = stop = 0
    for event in range(count - 1, -1, -1):
        if event == count - 1 or not work[_SHARE, event + 1]:
            tied, stop = int(work[_SHARE, event]) + 1, int(ends[1, event])
        ends[1, event] = stop
        work[_SHARE, event] /= tied
    return count


@compiled_reordering
def _maximise(
    offset: Floats,
    columns: Floats,
    size: int,
    reach: float,
    work: Floats,
    ends: np.ndarray,
    count: int,
    square: Floats,
    vectors: Floats,
) -> bool:
    """Move ``vectors[0]`` to the coefficients of the first ``size`` columns. False if they are not reached.

    The covariates' information changes little from step to step, so it is mostly kept until the end. Then
    ``square[0]`` has the exact information, and ``square[1]`` its factor.
    """
    information, lower, coefficients, step = square[0], square[1], vectors[0], vectors[1]
    gradient, spare, last, samples = vectors[2], work[_SPARE], len(columns) - 1, len(offset)
    best, before = -np.inf, np.inf
    for _ in range(_MOST_STEPS):
        likelihood = _likelihood(offset, columns, size, coefficients, work, ends, count)
        if not best - _CONVERGED * (1 - best) < likelihood < np.inf:
            for j in range(size):
                step[j] /= 2
                coefficients[j] -= step[j]
            continue
        for i in range(samples):
            spare[i] = work[_EVENT, i] - work[_WEIGHT, i] * work[_HAZARD, i]
        for j in range(size):
            gradient[j] = dot(columns[j], spare, 0, samples)
        distance = 0.0
        for first, stop in ((last, size), (0, last)):
            for j in range(first, stop):
                _curve(columns[j], work, ends, count)
                for k in range(j + 1):
                    information[j, k] = dot(columns[k], spare, 0, samples)
            for j in range(size):
                step[j] = gradient[j]
                for k in range(j + 1):
                    lower[j, k] = information[j, k]
            rank = cholesky(lower, size, _FLAT)
            forward(lower, step, 0, size)
            distance = dot(step, step, 0, size)
            if rank == size and _CONVERGED < distance < _SLOW * before:
                break
        backward(lower, step, size)
        scale = min(1.0, _LONGEST_STEP / abs(step[last] * reach)) if size > last else 1.0
        for j in range(size):
            step[j] *= scale
            coefficients[j] += step[j]
        if distance <= _CONVERGED:
            return True
        best, before = likelihood, distance
    return False


@compiled_reordering
def _likelihood(
    offset: Floats, columns: Floats, size: int, coefficients: Floats, work: Floats, ends: np.ndarray, count: int
) -> float:
    """The log likelihood. It leaves each sample's relative hazard in ``work``, and its accumulated baseline hazard."""
    weight, samples = work[_WEIGHT], len(offset)
    for i in range(samples):
        weight[i] = offset[i]
    for j in range(size):
        column, coefficient = columns[j], coefficients[j]
        for i in range(samples if coefficient else 0):
            weight[i] += coefficient * column[i]
    # Hazards are relative to the events' mean. That of all would overflow where a spline makes the young immortal.
    likelihood, centre = 0.0, dot(weight, work[_EVENT], 0, samples) / count
    for i in range(samples):
        weight[i] = np.exp(weight[i] - centre) * work[_KNOWN, i]
    _over_risk_sets(weight, work, ends, count, work[_INVERSE])
    for event in range(count):
        likelihood -= np.log(work[_INVERSE, event])
        work[_INVERSE, event] = 1 / work[_INVERSE, event]
    _over_events(work[_INVERSE], work, ends, count, work[_HAZARD])
    return likelihood


@compiled_reordering
def _curve(column: Floats, work: Floats, ends: np.ndarray, count: int) -> None:
    """Leave in the spare row the information in sample space times ``column``."""
    spare, weight, hazard, mean = work[_SPARE], work[_WEIGHT], work[_HAZARD], work[_MEAN]
    for i in range(len(column)):
        spare[i] = weight[i] * column[i]
    _over_risk_sets(spare, work, ends, count, mean)
    for event in range(count):
        mean[event] *= work[_INVERSE, event] ** 2
    _over_events(mean, work, ends, count, spare)
    for i in range(len(column)):
        spare[i] = weight[i] * (hazard[i] * column[i] - spare[i])


@compiled_reordering
def _over_risk_sets(by_sample: Floats, work: Floats, ends: np.ndarray, count: int, by_event: Floats) -> None:
    """For each event, the total of those at risk."""
    running, total = work[_RUNNING], 0.0
    for i in range(len(running)):
        running[i] = total
        total += by_sample[i]
    for event in range(count):
        share = work[_SHARE, event]
        by_event[event] = share * running[ends[0, event]] + (1 - share) * running[ends[1, event]]


@compiled_reordering
def _over_events(by_event: Floats, work: Floats, ends: np.ndarray, count: int, by_sample: Floats) -> None:
    """For each sample, the total of the events at which it was at risk."""
    running, total = work[_RUNNING], 0.0
    for i in range(len(running)):
        running[i] = 0
    for event in range(count):
        share = work[_SHARE, event]
        running[ends[0, event]] += share * by_event[event]
        running[ends[1, event]] += (1 - share) * by_event[event]
    for i in range(len(running) - 1, 0, -1):
        total += running[np.uintp(i)]
        by_sample[np.uintp(i - 1)] = total
