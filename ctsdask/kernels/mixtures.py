"""Cell fractions of many samples at once, each fitted on the markers that it has.

``reference`` is marker × type, ``values`` sample × marker with NaN for what is missing, and the result
sample × type.
"""

from collections.abc import Callable

import numpy as np

from ctsdask.core.arrays import Floats, Mask, Positions

_HUBER_K = 1.345
_SINGULAR = 1e-12  # of the Gram matrix's eigenvalues, relative to the largest
_INFLATED = 3.0


def gram_maker(design: Floats) -> Callable[[np.ndarray], Floats]:
    """What gives XᵀWX for each row of some weights, in one product."""
    i, j = np.triu_indices(design.shape[1])
    place = np.empty((design.shape[1],) * 2, dtype=np.intp)
    place[i, j] = place[j, i] = np.arange(len(i))
    columns = np.ascontiguousarray(design.T)
    pairs = columns[i] * columns[j]
    return lambda weights: (weights @ pairs.T).take(place, axis=1)


def identifiable(reference: Floats, observed: Mask) -> Mask:
    """Whether each sample's markers tell all the types apart."""
    complete = observed.all(axis=1)
    patterns = np.vstack([np.ones(len(reference)), observed[~complete]])
    eigenvalues = np.linalg.eigvalsh(gram_maker(reference)(patterns))
    regular = eigenvalues[:, 0] > _SINGULAR * eigenvalues[:, -1]
    verdict = np.full(len(observed), regular[0])
    verdict[~complete] = regular[1:]
    return verdict


def takes_intercept(reference: Floats) -> bool:
    """False where the markers' values have about the same sum throughout.

    An intercept is then collinear with the reference, and turns the fractions into noise. The test is
    whether it would make the typical slope's standard error several times larger.
    """
    centred = reference - reference.mean(axis=0)
    plain = reference.T @ reference
    with_intercept = centred.T @ centred + _SINGULAR * np.trace(plain) * np.eye(len(plain))
    inflation = np.diag(np.linalg.inv(with_intercept)) / np.diag(np.linalg.inv(plain))
    return bool(np.sqrt(np.median(inflation)) < _INFLATED)


def robust_fractions(values: Floats, reference: Floats, intercept: bool = True, steps: int = 50) -> Floats:
    """Huber regression by reweighting, step for step as ``MASS::rlm``; slopes are cut at 0 and sum to 1."""
    design = np.column_stack([reference, np.ones(len(reference))]) if intercept else reference
    basis, upper = np.linalg.qr(design)  # the normal equations are well conditioned in this basis
    grams, known = gram_maker(basis), np.isfinite(values)
    observed = None if known.all() else known.astype(float)

    def advance(residual: Floats, step: Floats, spare: Floats) -> Floats:
        """Take ``step`` off the residuals in place, and give the sum of their squared changes."""
        change = np.matmul(step, basis.T, out=spare)
        if observed is not None:
            change *= observed
        residual -= change
        return np.vecdot(step, step) if observed is None else np.vecdot(change, change)

    residual = np.where(known, values, 0)
    coordinates, buffers = residual @ basis, np.empty((2, *values.shape))
    if observed is not None:
        coordinates = np.linalg.solve(grams(observed), coordinates[..., None])[..., 0]
    advance(residual, coordinates, buffers[0])
    active, counts = np.arange(len(values)), known.sum(axis=1)
    for _ in range(steps):
        weights, spare = buffers[:, : len(active)]
        spare[:] = np.abs(residual, out=weights)
        cut = _HUBER_K * np.maximum(_medians(spare, counts) / 0.6745, 1e-12)[:, None]  # an exact fit has scale 0
        np.divide(cut, np.maximum(weights, cut, out=weights), out=weights)
        if observed is not None:
            weights *= observed
        pull = np.multiply(weights, residual, out=spare) @ basis
        step = np.linalg.solve(grams(weights), pull[..., None])[..., 0]
        coordinates[active] += step
        least = 1e-4**2 * np.maximum(np.vecdot(residual, residual), 1e-20)
        moving = advance(residual, step, spare) > least
        if not moving.all():
            active, residual, counts = active[moving], residual[moving], counts[moving]
            observed = None if observed is None else observed[moving]
        if not active.size:
            break
    return normalised(np.linalg.solve(upper, coordinates.T).T[:, : reference.shape[1]])


def _medians(sizes: Floats, counts: Positions) -> Floats:
    """Of the largest ``counts`` in each row, which is reordered. Missing markers have residual 0, and so come first."""
    twice = 2 * sizes.shape[1] - counts - 1
    low, high = twice // 2, (twice + 1) // 2
    if (counts == counts[0]).all():
        sizes.partition(high[0], axis=1)
        return (sizes[:, : low[0] + 1].max(axis=1) + sizes[:, high[0]]) / 2
    sizes.sort(axis=1)
    rows = np.arange(len(sizes))
    return (sizes[rows, low] + sizes[rows, high]) / 2


def normalised(slopes: Floats) -> Floats:
    """Negative slopes become 0 and the rest sum to 1; NaN where none is positive."""
    positive = np.maximum(slopes, 0)
    total = positive.sum(axis=1, keepdims=True)
    return positive / np.where(total > 0, total, np.nan)


def constrained_fractions(values: Floats, reference: Floats, sum_to_one: bool = False) -> Floats:
    """Least squares with f ≥ 0 and Σf ≤ 1, or Σf = 1: a primal active-set method, all samples in step."""
    types = reference.shape[1]
    # A type that looks like nothing takes up the slack, which makes both constraints the same simplex.
    design = reference if sum_to_one else np.column_stack([reference, np.zeros(len(reference))])
    size = design.shape[1]
    observed = np.isfinite(values)
    gram, target = gram_maker(design)(observed.astype(float)), np.where(observed, values, 0) @ design
    tolerance = 1e-12 * np.abs(gram).max()
    fractions = np.full((len(values), size), 1 / size)
    free = np.ones(fractions.shape, dtype=bool)
    active = np.arange(len(values))
    for _ in range(50 * size):
        if not active.size:
            break
        rows, now, moves = np.arange(len(active)), fractions[active], free[active]
        # The least of the objective with the other types at 0; the last unknown is the sum's multiplier.
        system = np.zeros((len(active), size + 1, size + 1))
        system[:, :size, :size] = np.where(moves[:, :, None] & moves[:, None, :], gram[active], np.eye(size))
        system[:, :size, size] = system[:, size, :size] = moves
        right = np.column_stack([target[active] * moves, np.ones(len(active))])
        solution = np.linalg.solve(system, right[..., None])[..., 0]
        goal = solution[:, :size]

        # Go towards it until a type reaches 0, and hold that one there.
        room = np.divide(now, now - goal, out=np.full(now.shape, np.inf), where=goal < 0)
        blocker = room.argmin(axis=1)
        blocked = np.isfinite(room[rows, blocker])
        now += np.minimum(room[rows, blocker], 1)[:, None] * (goal - now)
        moves[rows[blocked], blocker[blocked]] = False
        # Having arrived, let go of the held type that would most improve the fit.
        slope = (gram[active] @ now[..., None])[..., 0] - target[active] + solution[:, size:]
        slope[moves] = np.inf
        keenest = slope.argmin(axis=1)
        released = ~blocked & (slope[rows, keenest] < -tolerance)
        fractions[active] = np.maximum(now, 0) * moves
        moves[rows[released], keenest[released]] = True
        free[active] = moves
        active = active[blocked | released]
    return fractions[:, :types]


def support_vector_fractions(values: Floats, reference: Floats) -> Floats:
    """CIBERSORT's linear ν-SVR, with the ν that best rebuilds each sample."""
    from sklearn.svm import NuSVR

    fractions = np.full((len(values), reference.shape[1]), np.nan)
    for sample, y in enumerate(values):
        known = np.isfinite(y)
        x, y = reference[known], y[known]
        scaled_x, scaled_y = ((a - a.mean(axis=0)) / a.std(axis=0, ddof=1) for a in (x, y))
        fits = [NuSVR(nu=nu, C=1, kernel="linear").fit(scaled_x, scaled_y) for nu in (0.25, 0.5, 0.75)]
        candidates = normalised(np.vstack([fit.coef_ for fit in fits]))
        errors = ((candidates @ x.T - y) ** 2).mean(axis=1)
        fractions[sample] = candidates[np.nan_to_num(errors, nan=np.inf).argmin()]
    return fractions


def fit_quality(values: Floats, rebuilt: Floats) -> tuple[Floats, Floats]:
    """For each sample: the root mean square error, and the share of its variance that the fit explains."""
    observed = np.isfinite(values)
    counts = observed.sum(axis=1)
    y, fit = np.where(observed, values, 0), rebuilt * observed
    left = y - fit
    means = y.sum(axis=1) / counts, fit.sum(axis=1) / counts
    covariance = np.vecdot(y, fit) / counts - means[0] * means[1]
    spread = (np.vecdot(y, y) / counts - means[0] ** 2) * (np.vecdot(fit, fit) / counts - means[1] ** 2)
    return np.sqrt(np.vecdot(left, left) / counts), np.maximum(covariance, 0) ** 2 / np.maximum(spread, 1e-300)
