"""The elastic net's path in all folds at once, without the matrix in memory.

Few rows ever get a weight. In a round, each part solves its next few λ on the rows that have one and on the
likeliest others. One scan then checks every part's solutions against all the rows, and ranks the rows for the
next round. A part keeps its solutions up to the first that a left-out row would have improved.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ctsdask.analysis.training.problem import Path, Problem, path_length
from ctsdask.analysis.training.ridge import ridge_path
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import on_threads
from ctsdask.kernels.descent import descend
from ctsdask.kernels.features import inputs
from ctsdask.model.arrays import Float32, Floats, Positions

_ROUND = 10  # values of λ
_CANDIDATES = 600  # rows without a weight that a part takes into a round, at least


@dataclass(frozen=True)
class _Trial:
    """A round's solutions, by λ, which are exact unless a left-out row says otherwise."""

    weights: Floats
    residuals: Floats
    predictions: Floats
    converged: bool


@dataclass
class _Fit:
    """How far one part has come."""

    rows: Positions
    """Those that it solves on, ascending."""
    start: Floats
    predictions: list[Floats] = field(default_factory=list)
    solutions: list[tuple[Positions, Floats]] = field(default_factory=list)
    explained: list[float] = field(default_factory=list)
    converged: bool = True

    def accept(self, trial: _Trial, count: int) -> None:
        """Keep the first ``count`` solutions, and the rows that the rest of the path is likely to need."""
        self.predictions += list(trial.predictions[:count])
        self.solutions += [(self.rows[weights != 0], weights[weights != 0]) for weights in trial.weights[:count]]
        self.explained += (1 - (trial.residuals[:count] ** 2).mean(axis=1)).tolist()
        self.converged &= trial.converged
        resume = min(count, len(trial.weights) - 1)
        # A part that made no headway keeps all its rows, so that it must in the end.
        kept = trial.weights[resume:].any(axis=0) | (count == 0)
        self.rows, self.start = self.rows[kept], trial.weights[resume, kept]

    def widen(self, priority: Float32, factor: Float32) -> None:
        priority = np.where(factor > 0, priority, -1)
        priority[self.rows] = -1
        count = min(max(_CANDIDATES, len(self.rows)), len(priority))
        best = np.argpartition(priority, -count)[-count:]
        rows = np.concatenate([self.rows, best[priority[best] >= 0]])
        order = np.argsort(rows)
        self.rows, self.start = rows[order], np.pad(self.start, (0, len(rows) - len(self.start)))[order]


def solve_path(problem: Problem, last: float | None = None) -> Path:
    """Along glmnet's path, to where glmnet ends it or else down to the λ ``last``."""
    gradients, ends_early = problem.gradients(), last is None
    lambdas = problem.lambdas(gradients)
    if last is not None:
        lambdas = np.append(lambdas[lambdas > last], last)
    if problem.alpha == 0:
        return ridge_path(problem, lambdas, ends_early)
    factor, length = problem.scaling.factor, len(lambdas)
    fits = [_Fit(np.empty(0, dtype=np.intp), np.empty(0)) for _ in problem.parts]
    priorities = dict(enumerate(gradients.T))
    with progress("elastic net", length * len(fits)) as advance:
        while due := {number: fit for number, fit in enumerate(fits) if len(fit.solutions) < length}:
            on_threads([partial(fit.widen, priorities[number], factor[:, number]) for number, fit in due.items()])
            penalties = {n: lambdas[len(fit.solutions) : length][:_ROUND] / problem.sds[n] for n, fit in due.items()}
            trials = _solved(problem, due, penalties)
            exact = {number: len(penalties[number]) for number in due}
            doubtful = {number: fit.rows for number, fit in due.items() if len(fit.rows) < problem.usable[number]}
            if doubtful:
                scaled = {n: trials[n].residuals / (penalties[n][:, None] * problem.alpha) for n in doubtful}
                priority, worst = problem.screen(scaled, doubtful)
                for place, number in enumerate(doubtful):
                    priorities[number] = priority[:, place]
                    exact[number] = int(np.r_[worst[place, : exact[number]] > 1, True].argmax())
            for number, fit in due.items():
                fit.accept(trials[number], exact[number])
            advance(sum(exact.values()))
            if ends_early:
                length = path_length(np.array(fits[-1].explained)) or length

    held_out = np.full((length, len(problem.y)), np.nan)
    for part, fit, mean, sd in zip(problem.parts, fits, problem.means, problem.sds, strict=True):
        held_out[:, part.held_out] = mean + sd * np.array(fit.predictions[:length])
    rows = [rows for rows, _ in fits[-1].solutions[:length]]
    weights = [weights * factor[rows, -1] * problem.sds[-1] for rows, weights in fits[-1].solutions[:length]]
    return Path(lambdas[:length], rows, weights, held_out, all(fit.converged for fit in fits))


def _solved(problem: Problem, fits: dict[int, _Fit], penalties: dict[int, Floats]) -> dict[int, _Trial]:
    values, places = problem.matrix.take([fit.rows for fit in fits.values()])

    def solve(number: int, places: Positions) -> _Trial:
        fit, part, scaling, alpha = fits[number], problem.parts[number], problem.scaling, problem.alpha
        made = partial(inputs, values, places, scaling.coordinates[fit.rows, number], scaling.factor[fit.rows, number])
        l1, l2 = penalties[number] * alpha, penalties[number] * (1 - alpha)
        weights, residuals, converged = descend(made(part, part.training), problem.response(number), fit.start, l1, l2)
        return _Trial(weights, residuals, weights @ made(part, part.held_out), converged)

    return dict(zip(fits, on_threads([partial(solve, *job) for job in zip(fits, places, strict=True)]), strict=True))
