"""What a plan can run. An analysis takes the keywords of the public function that it calls."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args, get_type_hints

from ctsdask.core import choices
from ctsdask.engine.scheduler import RunOptions
from ctsdask.study.steps import STEPS, Step, resolve

EFFECTS = ("celldmc", "ewas", "associate")

CHOICES = {
    "method": choices.METHODS,
    "measure": choices.MEASURES,
    "age_model": choices.AGE_MODELS,
    "missing": choices.MISSING_RULES,
    "scale": choices.STANDARDISATIONS,
    "features": choices.FEATURES,
    "kind": choices.CLOCK_KINDS,
    "model": choices.MODELS,
    "direction": choices.DIRECTIONS,
    "test": choices.TESTS,
    "allow": choices.DIFFERENCES,
}
COLUMNS = ("phenotype", "covariates", "categorical", "numeric", "by", "donor", "batches", "immune", "folds")
"""The options that name columns of the sample sheet."""


@dataclass(frozen=True)
class Kind:
    step: Step
    scope: Literal["each", "together", "results"]
    """It runs in each cohort, once on the cohorts together, or once on the results that ``of`` names."""
    takes: tuple[str, ...] = ()
    """The kinds that ``of`` can name."""

    @cached_property
    def options(self) -> dict[str, Any]:
        """With their types. Where the work runs is the command's to say, not the plan's."""
        function = resolve(self.step.function)
        hints, found = get_type_hints(function), dict[str, Any]()
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                found |= get_type_hints(get_args(hints[name])[0])
            elif parameter.kind is parameter.KEYWORD_ONLY:
                found[name] = hints[name]
        if "cohorts" in found:  # validate's; in a plan that key chooses whose results it takes
            found["in"] = found.pop("cohorts")
        hidden = (*RunOptions.__annotations__, "name", "result")
        return {name: kind for name, kind in found.items() if name not in hidden}

    @cached_property
    def required(self) -> list[str]:
        parameters = inspect.signature(resolve(self.step.function)).parameters
        return [
            name for name in self.options if name in parameters and parameters[name].default is inspect.Parameter.empty
        ]


KINDS = {name: Kind(step, "each") for name, step in STEPS.items()} | {
    "train": Kind(STEPS["train"], "together"),
    "decompose": Kind(STEPS["decompose"], "together"),
    "meta": Kind(STEPS["meta"], "results", EFFECTS),
    "validate": Kind(STEPS["validate"], "results", ("predict", "celldmc", "ewas", "meta")),
    "enrich": Kind(STEPS["enrich"], "results", ("celldmc", "ewas", "meta", "train")),
}
