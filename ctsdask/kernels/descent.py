"""The elastic net on rows that are in memory, by coordinate descent in Numba.

It minimises |r|² / 2n + l1·|w|₁ + l2/2·|w|², with r = y − xᵀw, for rows of x whose mean square is 1.

CpGs are strongly correlated, which is the worst case for visiting them in a fixed order, so each sweep is
shuffled. Every few sweeps, the solution jumps to the best point in the span of their steps. Together these
take a sixth of the sweeps that cyclic descent with Anderson acceleration does.
"""

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Positions
from ctsdask.kernels.compiling import compiled

# Limits on a sweep's largest squared change, for y of variance 1, as glmnet's `thresh`. A fit with nearly as many
# weights as samples is close to singular, and would take thousands of sweeps to meet the strict one. There, and
# wherever patience runs out, it is eased step by step, up to glmnet's default.
_STRICT, _EASING, _LOOSE = 1e-12, 6.0, 1e-7
_CROWDED, _PATIENCE = 0.75, 2000  # weights a sample; sweeps
_CHEAP = 250  # weights, up to which sweeps cost too little to save
_MOST_SWEEPS = 20_000  # for one penalty
_JITTER = 1e-10  # a ridge too small to matter, for rows that are copies
_STEPS = 5  # sweeps between jumps
_JUMPS = 4  # before the rows with no weight are looked at again

_compiled = compiled(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")


def condensed(x: Float32, y: Floats) -> tuple[Float32, Floats]:
    """The same problem with one more sample than it has rows: the objective depends only on the mean products."""
    both = np.empty((len(x) + 1, len(y)))
    both[:-1], both[-1] = x, y
    products = both @ both.T * (len(both) / len(y))
    products[np.diag_indices(len(both))] += _JITTER * len(both)
    root = np.linalg.cholesky(products)
    return root[:-1].astype(np.float32), root[-1]


def descend(x: Float32, y: Floats, start: Floats, l1: Floats, l2: Floats, people: int) -> tuple[Floats, Floats, bool]:
    """The weights (penalty × row) and residuals (penalty × sample) at each pair of the falling penalties.

    ``people`` is the number of samples before any were ``condensed``. The last value says whether all converged.
    """
    rows, samples = x.shape
    weights, residuals = np.empty((len(l1), rows)), np.empty((len(l1), samples))
    w, r, every, seed = start.copy(), y.copy(), np.arange(rows), np.ones(1, np.uint64)
    shifts, curvature = np.empty((_STEPS + 1, samples)), np.empty(_STEPS)
    r -= w[w != 0] @ x[w != 0]
    converged = True
    for k in range(len(l1)):
        if k >= 2:  # a lasso's path is linear in λ between changes of its active set
            ahead = (l1[k] - l1[k - 1]) / (l1[k - 1] - l1[k - 2])
            step, shift = (w - weights[k - 2]) * ahead, (r - residuals[k - 2]) * ahead
            _jump(x, np.arange(rows), w, r, step, shift, l1[k], l2[k])
        sweeps, tolerance = 0, _STRICT
        while _sweep(x, every, w, r, l1[k], l2[k], seed) > tolerance:
            active = w.nonzero()[0]
            room = active.copy(), np.empty((_STEPS + 2, len(active))), shifts, curvature
            sweeps += _settle(x, active, w, r, l1[k], l2[k], seed, tolerance, *room)
            crowded = np.count_nonzero(w) > max(_CROWDED * people, _CHEAP)
            if sweeps >= (_STEPS * _JUMPS if crowded else _PATIENCE):
                tolerance = min(tolerance * _EASING, _LOOSE)
            if sweeps >= _MOST_SWEEPS:
                converged = False
                break
        weights[k], residuals[k] = w, r
    return weights, residuals, converged


@_compiled
def _settle(
    x: Float32,
    active: Positions,
    w: Floats,
    r: Floats,
    l1: float,
    l2: float,
    seed: np.ndarray,
    tolerance: float,
    order: Positions,
    steps: Floats,
    shifts: Floats,
    curvature: Floats,
) -> int:
    """A few jumps on the ``active`` rows, of which ``order`` is a copy. Returns the number of sweeps.

    The last three are room: for each sweep's step in the weights, its shift in the residuals, and its curvature.
    """
    samples, step, pull, shift = len(r), steps[_STEPS], steps[_STEPS + 1], shifts[_STEPS]
    for jump in range(_JUMPS):
        for k in range(_STEPS):
            for j in range(len(active)):
                steps[k, j] = -w[active[j]]
            for i in range(samples):
                shifts[k, i] = -r[i]
            if _sweep(x, order, w, r, l1, l2, seed) <= tolerance:
                return jump * _STEPS + k + 1
            for j in range(len(active)):
                steps[k, j] += w[active[j]]
            _add(shifts[k], 1.0, r)
        for j in range(len(active)):
            step[j], pull[j] = 0, l1 * np.sign(w[active[j]]) + l2 * w[active[j]]
        for i in range(samples):
            shift[i] = 0
        # While no sign changes the objective is quadratic, so along conjugate steps each has its own best length.
        for k in range(_STEPS):
            whole = _dot(steps[k], steps[k])
            for i in range(k):
                overlap = (_dot(shifts[k], shifts[i]) / samples + l2 * _dot(steps[k], steps[i])) / curvature[i]
                _add(steps[k], -overlap, steps[i])
                _add(shifts[k], -overlap, shifts[i])
            curvature[k] = _dot(shifts[k], shifts[k]) / samples + l2 * _dot(steps[k], steps[k])
            if curvature[k] <= 1e-8 * whole:  # What is left of this step is rounding.
                curvature[k] = np.inf
            length = -(_dot(r, shifts[k]) / samples + _dot(pull, steps[k])) / curvature[k]
            _add(step, length, steps[k])
            _add(shift, length, shifts[k])
        _jump(x, active, w, r, step, shift, l1, l2)
    return _JUMPS * _STEPS


@_compiled
def _sweep(x: Float32, order: Positions, w: Floats, r: Floats, l1: float, l2: float, seed: np.ndarray) -> float:
    """Shuffle ``order``, and give each of its rows its best weight. Returns the largest squared change."""
    for k in range(len(order) - 1, 0, -1):
        seed[0] = seed[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's generator
        other = np.intp(seed[0] >> np.uint64(33)) % (k + 1)
        order[k], order[other] = order[other], order[k]
    largest, change, last = 0.0, 0.0, 0
    for j in order:
        row, before, total = x[j], x[last], 0.0
        if change == 0:
            total = _dot(r, row)
        else:  # The last row's change enters the residuals while this row comes in from memory.
            for i in range(len(r)):
                left = r[i] - change * before[i]
                total += left * row[i]
                r[i] = left
        alone = total / len(r) + w[j]
        best = np.sign(alone) * max(abs(alone) - l1, 0.0) / (1 + l2)
        change, last, w[j] = best - w[j], j, best
        largest = max(largest, change**2)
    if change != 0:
        _add(r, -change, x[last])
    return largest


@_compiled
def _jump(x: Float32, rows: Positions, w: Floats, r: Floats, step: Floats, shift: Floats, l1: float, l2: float) -> None:
    """Add ``step`` to the weights of ``rows`` and ``shift`` to the residuals, if that lowers the objective.

    A weight that would change its sign stops at 0.
    """
    change = 0.0
    for k in range(len(rows)):
        old = w[rows[k]]
        if step[k] != 0 and (old + step[k]) * old <= 0:
            _add(shift, old + step[k], x[rows[k]])
            step[k] = -old
        change += l1 * (abs(old + step[k]) - abs(old)) + l2 * step[k] * (old + step[k] / 2)
    if change + (_dot(r, shift) + _dot(shift, shift) / 2) / len(r) < 0:
        for k in range(len(rows)):
            w[rows[k]] += step[k]
        _add(r, 1.0, shift)


@_compiled
def _dot(a: Floats, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_compiled
def _add(to: Floats, factor: float, values: np.ndarray) -> None:
    for i in range(len(to)):
        to[i] += factor * values[i]
