"""The check that every study has, aimed at the references and clocks that the plan uses in each cohort."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ctsdask.catalog.references import REFERENCES
from ctsdask.core.names import find_name
from ctsdask.core.options import Refers
from ctsdask.core.registry import Declared, Gives, analyses
from ctsdask.study.jobs import Job, Made, links
from ctsdask.study.options import referring
from ctsdask.study.scope import Scope


def default_check() -> Declared:
    """The first analysis that gives findings. A plan that does not run it is given it."""
    return next(each for each in analyses().values() if each.gives is Gives.FINDINGS)


def aim_checks(scope: Scope) -> None:
    """Fill in each check's options for references and clocks, where the plan has not.

    Clocks that the plan trains are left out, since a check must not wait for them, or fail with them.
    """
    check = default_check()
    users: dict[Any, list[tuple[Declared, Job]]] = {}
    for key, job in scope.jobs.items():
        if (analysis := scope.steps[key.analysis]) is not check:
            for cohort in links([job.subject, *_values(analysis, job, Refers.COHORTS)]):
                users.setdefault(cohort, []).append((analysis, job))
    for key, job in [(key, job) for key, job in scope.jobs.items() if job.run == check.name]:
        others = users.get(job.subject, [])
        references = dict.fromkeys(reference for other in others for reference in _references(*other))
        clocks = dict.fromkeys(clock for other in others for clock in _values(*other, Refers.CLOCK))
        used = {each.name: list(references) for each in referring(check, Refers.REFERENCE)}
        if "all" not in clocks:  # else the tissue's main ones, since most of the others are expected not to suit
            untrained = [clock for clock in clocks if not isinstance(clock, Made)]
            used |= {each.name: untrained for each in referring(check, Refers.CLOCK)}
        scope.jobs[key] = replace(job, options=used | job.options)


def _references(analysis: Declared, job: Job) -> Iterator[Any]:
    """The references that a job uses. An option for fractions may name one too."""
    yield from _values(analysis, job, Refers.REFERENCE)
    named = (find_name(each, REFERENCES) for each in _values(analysis, job, Refers.FRACTIONS) if isinstance(each, str))
    yield from filter(None, named)


def _values(analysis: Declared, job: Job, refers: Refers) -> Iterator[Any]:
    """Every item in those of the job's options that refer to this, but for options that are ``of`` another."""
    names = (each.name for each in referring(analysis, refers) if each.option.of is None)
    for value in (job.options[name] for name in names if name in job.options):
        yield from value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
