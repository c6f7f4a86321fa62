"""The elastic net's path in all folds at once, without the matrix in memory.

Few rows ever get a weight. In a round, each part solves its next λ on the rows that have one and on the
likeliest others. One scan then checks every part's solutions against all the rows, and ranks the rows for the
next round. A part keeps its solutions up to the first that a left-out row would have improved. One that leaves no
row out solves the rest of its path at once.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ctsdask.core.arrays import Float32, Floats, Mask, Positions
from ctsdask.engine.progress import progress
from ctsdask.engine.scheduler import on_threads
from ctsdask.methods.training.path_segment import COSTLY, ROUND, Segment, Trial, solve
from ctsdask.methods.training.problem import Path, Problem, path_length
from ctsdask.methods.training.ridge import ridge_path

_PAST_LEAST = 1.05
_TREND = 6  # the last errors, from which the next are foretold
_CANDIDATES = 600  # rows without a weight that a part takes into a round, at least
_LONG_ROUND = 3  # times as many λ and candidates, where each scan has to read many rows again
_MANY_ROWS = 75  # for each candidate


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

    def accept(self, trial: Trial, count: int) -> None:
        """Keep the first ``count`` solutions, and the rows that the rest of the path is likely to need."""
        self.predictions += list(trial.predictions[:count])
        self.solutions += [(self.rows[weights != 0], weights[weights != 0]) for weights in trial.weights[:count]]
        self.explained += trial.explained[:count].tolist()
        self.converged &= trial.converged
        resume = min(count, len(trial.weights) - 1)
        # A part that made no headway keeps all its rows, so that it must in the end.
        kept = trial.weights[resume:].any(axis=0) | (count == 0)
        self.rows, self.start = self.rows[kept], trial.weights[resume, kept]

    def widen(self, priority: Float32, factor: Float32, candidates: int) -> None:
        priority = np.where(factor > 0, priority, -1)
        priority[self.rows] = -1
        count = max(candidates, len(self.rows))
        # A few rows more cost less than the solutions that leaving them out would spoil.
        count = len(priority) if len(priority) - len(self.rows) < 2 * count else count
        best = np.argpartition(priority, -count)[-count:]
        rows = np.concatenate([self.rows, best[priority[best] >= 0]])
        order = np.argsort(rows)
        self.rows, self.start = rows[order], np.pad(self.start, (0, len(rows) - len(self.start)))[order]


def solve_path(problem: Problem, last: float | None = None) -> Path:
    """Along glmnet's path, to where glmnet ends it or it has overfitted, or else down to the λ ``last``."""
    lambdas, ends_early = problem.lambdas(), last is None
    if last is not None:
        lambdas = np.append(lambdas[lambdas > last], last)
    if problem.alpha == 0:
        return ridge_path(problem, lambdas, ends_early)
    factor, length = problem.scaling.factor, len(lambdas)
    fits = [_Fit(np.empty(0, dtype=np.intp), np.empty(0)) for _ in problem.parts]
    priorities = dict(enumerate(problem.gradients.T))
    slow_scans = not problem.matrix.is_held and len(factor) > _MANY_ROWS * _CANDIDATES
    stride, candidates = (each * (_LONG_ROUND if slow_scans else 1) for each in (ROUND, _CANDIDATES))
    with progress("elastic net", length * len(fits)) as advance:
        while due := {number: fit for number, fit in enumerate(fits) if len(fit.solutions) < length}:
            on_threads([partial(fit.widen, priorities[n], factor[:, n], candidates) for n, fit in due.items()])
            reach = min(length, _reach(problem, fits, stride, ends_early))
            doubtful = {number: fit.rows for number, fit in due.items() if len(fit.rows) < problem.usable[number]}
            segments = {
                n: _segment(problem, n, fit, lambdas[:length], reach, n in doubtful, ends_early)
                for n, fit in due.items()
            }
            solved = problem.matrix.map_jobs(solve, [(segments[number], fit.rows) for number, fit in due.items()])
            trials = dict(zip(due, solved, strict=True))
            exact = {number: len(trial.weights) for number, trial in trials.items()}
            if doubtful:
                scaled = {number: trials[number].residuals / segments[number].l1[:, None] for number in doubtful}
                priority, holding = problem.screen(scaled, doubtful)
                for place, number in enumerate(doubtful):
                    priorities[number] = priority[:, place]
                    exact[number] = min(exact[number], int(holding[place]))
            for number, fit in due.items():
                fit.accept(trials[number], exact[number])
            advance(sum(exact.values()))
            if ends_early:
                length = min(path_length(np.array(fits[-1].explained)) or length, _overfitted(problem, fits) or length)

    rows = [rows for rows, _ in fits[-1].solutions[:length]]
    weights = [weights * factor[rows, -1] * problem.sds[-1] for rows, weights in fits[-1].solutions[:length]]
    return Path(lambdas[:length], rows, weights, _held_out(problem, fits, length), all(fit.converged for fit in fits))


def _held_out(problem: Problem, fits: list[_Fit], length: int) -> Floats:
    held_out = np.full((length, len(problem.y)), np.nan)
    for part, fit, mean, sd in zip(problem.parts, fits, problem.means, problem.sds, strict=True):
        held_out[:, part.held_out] = mean + sd * np.reshape(fit.predictions[:length], (length, len(part.held_out)))
    return held_out


def _errors(problem: Problem, fits: list[_Fit]) -> tuple[Floats, Mask]:
    """At each λ that all parts have solved: the held-out error, and whether the fit is costly."""
    length = min(len(fit.solutions) for fit in fits)
    errors = np.sqrt(((_held_out(problem, fits, length) - problem.y) ** 2).mean(axis=1))
    return errors, np.array([len(rows) for rows, _ in fits[-1].solutions[:length]]) * len(problem.y) > COSTLY


def _overfitted(problem: Problem, fits: list[_Fit]) -> int | None:
    """The length at which the fits have become costly, with the held-out error well past the least."""
    errors, costly = _errors(problem, fits)
    over = costly & (errors > _PAST_LEAST * np.minimum.accumulate(errors))
    return int(over.argmax()) + 1 if over.any() else None


def _reach(problem: Problem, fits: list[_Fit], stride: int, ends_early: bool) -> int:
    """The length that a round aims at. It foretells the path's end, beyond which fits are slow and wasted."""
    errors, costly = _errors(problem, fits)
    if ends_early and len(errors) > _TREND and costly[-1] and np.isfinite(errors[-1]):
        trend = np.polyval(np.polyfit(np.arange(-_TREND, 0), errors[-_TREND:], 2), np.arange(stride))
        over = trend > _PAST_LEAST * np.minimum(errors.min(), np.minimum.accumulate(trend))
        stride = int(over.argmax()) + 2 if over.any() else stride
    return len(errors) + stride


def _segment(
    problem: Problem, number: int, fit: _Fit, lambdas: Floats, reach: int, checked: bool, ends_early: bool
) -> Segment:
    planned = max(1, reach - len(fit.solutions))
    penalties = lambdas[len(fit.solutions) :][: planned if checked else None] / problem.sds[number]
    return Segment(
        part=problem.parts[number],
        coordinates=problem.scaling.coordinates[fit.rows, number],
        factor=problem.scaling.factor[fit.rows, number],
        y=problem.response(number),
        start=fit.start,
        l1=penalties * problem.alpha,
        l2=penalties * (1 - problem.alpha),
        planned=planned,
        checked=checked,
        # A fold that has ended of itself, and is still due, goes on for as long as the whole fit did.
        explained=fit.explained if ends_early and path_length(np.array(fit.explained)) is None else None,
    )
