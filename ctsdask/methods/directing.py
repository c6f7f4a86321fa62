"""Where a call of a declared analysis runs: here, or as a step on a worker, which may save its result too."""

from collections.abc import Callable
from typing import Any

import xarray as xr

from ctsdask.core.options import Refers
from ctsdask.core.parameters import RUN_OPTIONS
from ctsdask.core.registry import Declared, Gives, Takes, resolve
from ctsdask.engine.scheduler import running, saving, step_client
from ctsdask.engine.steps import Step
from ctsdask.files.location import StorePath
from ctsdask.kinds.description import describe

MAY_BE_FILES = Refers.FILE | Refers.FRACTIONS | Refers.CLOCK | Refers.REFERENCE | Refers.COHORT | Refers.COHORTS


def direct(analysis: Declared, body: Callable[..., Any], subject: Any, keywords: dict[str, Any]) -> Any:
    """``body`` is the analysis's function as it was written."""
    store = _store_for(analysis, subject)
    with running(**{name: keywords[name] for name in RUN_OPTIONS if name in keywords}):
        if store is None and step_client() is None:
            return body(subject, **keywords)
        step = Step(analysis.name)
        subject, keywords = step.reading(subject), with_inputs_of(step, analysis, keywords)
        if store is None:
            return step.run(analysis.function, subject, **keywords)
        staged = step.run(_staged, analysis.function, subject, keywords, step.writing(store))
        return resolve("store.results:open_result")(store, staged.publish())


def with_inputs_of(step: Step, analysis: Declared, keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords as a worker takes them, with the step told of the files that they name."""
    passed = {}
    for name, value in keywords.items():
        refers = analysis.options[name].option.refers if name in analysis.options else Refers.NOTHING
        if name not in RUN_OPTIONS:
            passed[name] = step.reading(value, refers != Refers.COHORTS) if refers & MAY_BE_FILES else value
    return passed


def _store_for(analysis: Declared, subject: Any) -> StorePath | None:
    """Where ``running(save=...)`` wants this result, if anywhere."""
    save = saving()
    if not save or analysis.gives in (Gives.FINDINGS, Gives.CLOCK):
        return None
    if save is not True:
        return save
    if analysis.takes is not Takes.COHORT and not analysis.saved_beside:
        return None
    if isinstance(subject, xr.Dataset):
        return describe(subject).store
    return subject if resolve("store.root:is_store")(subject) else None


def _staged(function: Callable[..., Any], subject: Any, keywords: dict[str, Any], store: StorePath) -> Any:
    return resolve("methods.save:staged")(function(subject, **keywords), store, create=True)
