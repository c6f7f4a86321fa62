"""What a plan can run. An analysis takes the keywords of the public function that it calls."""

import inspect
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args, get_type_hints

from ctsdask.analysis.accel import MEASURES
from ctsdask.analysis.deconvolve import METHODS
from ctsdask.engine.scheduler import RunOptions
from ctsdask.study.steps import STEPS, Step, resolve

EFFECTS = ("celldmc", "ewas", "associate")

CHOICES = {
    "method": METHODS,
    "measure": MEASURES,
    "age_model": ("spline", "linear", "none"),
    "missing": ("fill", "drop"),
    "scale": ("cohort", "training"),
    "features": ("dmct", "dmc", "all"),
    "kind": ("semi-intrinsic", "intrinsic"),
    "model": ("reml", "dl", "fixed"),
    "direction": ("hyper", "hypo", "both"),
    "test": ("fisher", "binomial"),
    "allow": ("phenotype", "panel", "overlap"),
}
COLUMNS = ("phenotype", "covariates", "categorical", "by", "donor", "immune", "folds")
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


KINDS = {
    "check": Kind(Step("analysis.check:check", "report.summary:findings_summary"), "each"),
    **{name: Kind(step, "each") for name, step in STEPS.items()},
    "train": Kind(Step("analysis.training.train:train", "report.training:clock_summary"), "together"),
    "decompose": Kind(
        Step("analysis.training.decompose:decompose", "report.training:decomposition_summary"), "together"
    ),
    "meta": Kind(Step("analysis.pooling.meta:meta", "report.across:pooled_summary"), "results", EFFECTS),
    "validate": Kind(
        Step("analysis.validation.validate:validate", "report.across:validation_summary"),
        "results",
        ("predict", "celldmc", "ewas", "meta"),
    ),
    "enrich": Kind(
        Step("analysis.enrichment.enrich:enrich", "report.across:enrichment_summary"),
        "results",
        ("celldmc", "ewas", "meta", "train"),
    ),
}
