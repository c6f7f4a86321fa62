"""Choosing λ, by the held-out predictions of the folds or by those in another cohort."""

from typing import Any

import numpy as np

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.notes import note
from ctsdask.methods.cell_types.fractions import Fractions
from ctsdask.methods.training.assembly import Assembly
from ctsdask.methods.training.held_out import HeldOutCohort, correlation
from ctsdask.methods.training.problem import Path

_WEIGHTS_AT_A_TIME = 2**20
_LITTLE_SKILL = 0.95  # of the error of guessing the mean


class NoSkill(InputError):
    """The best fit is the one without CpGs, which is no clock."""


def path_in_cohort(
    assembly: Assembly, held_out_cohort: HeldOutCohort, fractions: Fractions | None
) -> tuple[Floats, Floats]:
    """The predictions (λ × sample) and ages there. Each fit is scored just as ``predict`` would score it."""
    sizes = np.array([len(rows) for rows in assembly.path.rows])
    predictions, steps = (
        np.full((len(sizes), len(held_out_cohort.ages)), assembly.problem.means[-1]),
        np.flatnonzero(sizes),
    )
    for batch in filter(len, np.array_split(steps, 1 + sizes.sum() // _WEIGHTS_AT_A_TIME)):
        clocks = [assembly.clock(step, final=False, name=f"The fit at λ no. {step + 1}") for step in batch]
        predictions[batch] = held_out_cohort.predictions(clocks, fractions, min_coverage=0, quiet=True)
    return held_out_cohort.complete(predictions)


def best_step(path: Path, predictions: Floats, ages: Floats, guess: Floats | float) -> tuple[int, dict[str, Any]]:
    """The λ of least error, and its accuracy. ``guess`` is the prediction with no CpG."""
    errors, baseline = np.sqrt(((predictions - ages) ** 2).mean(axis=1)), np.sqrt(((guess - ages) ** 2).mean())
    best = int(errors.argmin())
    if not len(path.rows[best]):
        raise NoSkill(
            f"These CpGs do not predict age: no λ does better than using none (RMSE {baseline:.3g} years), so there "
            "is no clock. Check that the ages belong to these samples, or add samples."
        )
    if errors[best] > _LITTLE_SKILL * baseline:
        note(f"The clock has little or no skill: RMSE {errors[best]:.3g}, against {baseline:.3g} for the mean age.")
    if not path.converged:
        note("The solver stopped short of its tolerance at some λ, as it can when CpGs are nearly copies.")
    return best, {
        "samples": len(ages),
        "rmse": float(errors[best]),
        "mae": float(np.abs(predictions[best] - ages).mean()),
        "r": correlation(predictions[best], ages),
        "baseline_rmse": float(baseline),
        "lambda": float(path.lambdas[best]),
        "path": {"lambda": path.lambdas.tolist(), "rmse": errors.tolist(), "cpgs": [len(rows) for rows in path.rows]},
    }
