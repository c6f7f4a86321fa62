"""Choosing λ, by the held-out predictions of the folds or by those in another cohort."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats
from ctsdask.core.errors import InputError
from ctsdask.core.names import counted
from ctsdask.core.notes import note
from ctsdask.methods.cell_types.fractions import Fractions
from ctsdask.methods.training.accuracy import Truth, centred, varies_within
from ctsdask.methods.training.assembly import Assembly
from ctsdask.methods.training.held_out import HeldOutCohort
from ctsdask.methods.training.problem import Path
from ctsdask.models.exposure import LEAST_PEOPLE

_WEIGHTS_AT_A_TIME = 2**20
_LITTLE_SKILL = 0.95  # of the error of guessing the mean
_CHANCE = 0.01  # λ was chosen on the same predictions, so chance passes this a few times in a hundred


class NoSkill(InputError):
    """The best fit has no CpG, or is a score that does no better than chance."""


@dataclass(frozen=True)
class HeldOut:
    """The path's predictions of samples that it did not see."""

    predictions: Floats
    """λ × sample."""
    truth: Truth
    cross_validated: bool

    def by_fold(self, step: int, names: pd.Series) -> list[dict[str, Any]]:
        """The accuracy in each fold, which ``names`` gives by sample. That of very few people would disclose them."""
        rows = []
        for name in sorted(names.unique().tolist()):
            own = (names == name).to_numpy()
            truth, predictions = self.truth.of(own), self.predictions[step, own]
            if len(set(truth.people)) >= LEAST_PEOPLE:
                bias = {"bias": float(truth.errors(predictions).mean())} if truth.target.is_age else {}
                rows.append({"fold": name, **truth.measures(predictions), **bias})
        if few := names.nunique() - len(rows):
            note(f"The error is not recorded for {counted(few, 'fold')} of under {LEAST_PEOPLE} people.")
        return rows


def path_in_folds(assembly: Assembly, named: pd.Series | None) -> HeldOut:
    """``named`` is each sample's fold, where a column gave them."""
    training, predictions = assembly.training_set, assembly.path.held_out.copy()
    guess, groups = assembly.problem.null_predictions(), training.groups
    if training.groups.any():
        # Of a group that is held out whole, no mean was learnt. It is centred on its own, as predict would do.
        for part in assembly.problem.parts[:-1]:
            new = part.held_out[~np.isin(groups[part.held_out], groups[part.training])]
            predictions[:, new] = centred(predictions[:, new], groups[new]) + guess[new]
    if training.target.is_age:
        groups = np.zeros_like(groups)
    elif named is not None:  # Sites or plates can differ as cohorts do.
        finer = pd.MultiIndex.from_arrays([groups, named]).factorize()[0]
        groups = finer if varies_within(training.values, finer).mean() > 0.5 else groups
    # Groups are numbered from 1 where there are several, so that each one alone is still centred.
    truth = Truth(training.target, training.values, guess, groups + groups.any(), training.people)
    return HeldOut(predictions, truth, cross_validated=True)


def path_in_cohort(assembly: Assembly, cohort: HeldOutCohort, fractions: Fractions | None) -> HeldOut:
    """Each fit is scored just as ``predict`` would score it."""
    sizes, mean = np.array([len(rows) for rows in assembly.path.rows]), assembly.problem.means[-1]
    predictions, steps = np.full((len(sizes), len(cohort.values)), mean), np.flatnonzero(sizes)
    for batch in filter(len, np.array_split(steps, 1 + sizes.sum() // _WEIGHTS_AT_A_TIME)):
        clocks = [assembly.clock(step, final=False, name=f"The fit at λ no. {step + 1}") for step in batch]
        predictions[batch] = cohort.predictions(clocks, fractions, min_coverage=0, quiet=True)
    known = cohort.complete(predictions)
    return HeldOut(predictions[:, known], cohort.truth(mean).of(known), cross_validated=False)


def best_step(path: Path, held_out: HeldOut) -> tuple[int, dict[str, Any]]:
    """The λ of least error, and its accuracy."""
    truth, predictions = held_out.truth, held_out.predictions
    best, target = int(truth.loss(predictions).argmin()), truth.target
    found: dict[str, Any] = truth.measures(predictions[best])
    advice = f"Check that the values of {target.column!r} belong to these samples, or add samples."
    if not len(path.rows[best]):
        raise NoSkill(
            f"These CpGs do not predict {target}: no λ does better than using none (RMSE {found['baseline_rmse']:.3g}"
            f"{' years), so there is no clock' if target.is_age else '), so there is no score'}. {advice}"
        )
    if not target.is_age and (p := truth.chance(predictions[best], held_out.cross_validated)) > _CHANCE:
        skill = f"AUC {found['auc']:.2f}" if found.get("auc") is not None else f"r = {found['r']:.2f}"
        raise NoSkill(
            f"These CpGs do not predict {target} better than chance: the best λ has a held-out {skill} (p = {p:.2g}, "
            f"and it takes under {_CHANCE}), so there is no score. {advice}"
        )
    if target.is_age and found["rmse"] > _LITTLE_SKILL * found["baseline_rmse"]:
        note(
            f"The clock has little or no skill: RMSE {found['rmse']:.3g}, against {found['baseline_rmse']:.3g} for "
            "the mean age."
        )
    if not path.converged:
        note("The solver stopped short of its tolerance at some λ, as it can when CpGs are nearly copies.")
    curve = {"rmse": truth.rmse(predictions).tolist(), "cpgs": [len(rows) for rows in path.rows]}
    return best, found | {"lambda": float(path.lambdas[best]), "path": {"lambda": path.lambdas.tolist(), **curve}}
