"""From a point on the path to a clock. Nothing that goes in is of a single sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats
from ctsdask.core.notes import note
from ctsdask.kinds.clock import Clock
from ctsdask.kinds.clock_steps import Recipe, Standardise, Training
from ctsdask.methods.cell_types.fractions import Fractions
from ctsdask.methods.training.problem import Path, Problem
from ctsdask.methods.training.training_set import TrainingSet

_ALONE = 0.999  # a sample of this leverage is fitted by a term of its own, which would give its values away


@dataclass(frozen=True)
class Assembly:
    training_set: TrainingSet
    fractions: Fractions | None
    intrinsic: bool
    cpgs: pd.Index
    """Of the rows of the problem's matrix."""
    problem: Problem
    path: Path

    def clock(self, step: int, final: bool = True, **about: Any) -> Clock:
        """The fit to all the samples at the ``step``-th λ. Only a ``final`` one gets the training scale."""
        rows, weights = self.path.rows[step], self.path.weights[step].astype(float)
        scaling, intercept, samples = (
            self.problem.scaling,
            float(self.problem.means[-1]),
            len(self.training_set.samples),
        )
        effects = scaling.coordinates[rows, -1] @ self.problem.parts[-1].to_effects.T
        cpgs = self.cpgs[rows].astype(str).tolist()
        if not self.intrinsic:
            means = effects @ self.training_set.inputs.matrix.mean(axis=0)
            intercept -= float(weights @ means)
            return Clock(cpgs=cpgs, weights=weights.tolist(), fill=means.tolist(), intercept=intercept, **about)
        sd = np.sqrt(samples / (scaling.observed[rows] - 1)) / scaling.factor[rows, -1]
        standardise = Standardise(
            cell_types=[] if self.fractions is None else list(self.fractions.table),
            fractions=self._recipe(),
            covariates=self.training_set.adjusted,
            training=self._training(effects, sd) if final else None,
        )
        return Clock(cpgs=cpgs, weights=(weights * sd).tolist(), input=standardise, intercept=intercept, **about)

    def _training(self, effects: Floats, sd: Floats) -> Training | None:
        """The fit for each cell type alone, in the average of the cohorts."""
        design, basis = self.training_set.inputs, self.problem.parts[-1].basis
        if self.training_set.adjusted or np.vecdot(basis, basis).max() > _ALONE:
            why = "covariates are regressed out" if self.training_set.adjusted else "a term rests on one sample"
            note(f"As {why}, the clock keeps no training scale, and cannot score a single sample.")
            return None
        table = pd.DataFrame({"all": 1.0}, index=[0]) if self.fractions is None else self.fractions.table
        typical = table.mean() if self.fractions is None else table.iloc[self.training_set.samples].mean()
        means = {}
        for pure in table:
            shift = [(name == pure) - typical[name] if name in table else 0 for name in design.names]
            means[pure] = (effects @ (design.matrix.mean(axis=0) + shift)).tolist()
        return Training(means=means, sd=sd.tolist())

    def _recipe(self) -> Recipe | None:
        if self.fractions is None or self.fractions.recipe is None:
            return None
        first, second = self.fractions.recipe.get("merge") or {}, self.fractions.merge
        used = {part for parts in second.values() for part in parts}
        merge = {new: parts for new, parts in first.items() if new not in used}
        merge |= {new: [each for part in parts for each in first.get(part, [part])] for new, parts in second.items()}
        return Recipe(**{**self.fractions.recipe, "merge": merge or None})
