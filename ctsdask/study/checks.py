"""Aiming a plan's checks at the references and clocks that the plan uses in each cohort."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ctsdask.catalog.references import REFERENCES
from ctsdask.core.names import find_name
from ctsdask.study.jobs import COHORT, Job, JobId, Made, links

_ANALYSED_TOO = ("select_on", "validation", "cohorts")
"""The options that name further cohorts to be analysed."""


def aim_checks(jobs: dict[JobId, Job]) -> None:
    """Fill in each check's ``reference`` and ``clocks``, where the plan has not.

    Clocks that the plan trains are left out, since a check must not wait for them, or fail with them.
    """
    users: dict[Any, list[Job]] = {}
    for job in (job for job in jobs.values() if job.run != "check"):
        for link in links([job.subject, *(job.options.get(name) for name in _ANALYSED_TOO)]):
            users.setdefault(link, []).append(job)
    for key, check in [(key, job) for key, job in jobs.items() if job.run == "check"]:
        options = [job.options for job in users.get(Made(JobId(COHORT, key.cohort)), [])]
        clocks = _distinct(clock for each in options for clock in _items(each.get("clocks")))
        used = {"reference": _distinct(reference for each in options for reference in _references(each))}
        if "all" not in clocks:  # else the tissue's main ones, since most of the others are expected not to suit
            used["clocks"] = [clock for clock in clocks if not isinstance(clock, Made)]
        jobs[key] = replace(check, options=used | check.options)


def _references(options: dict[str, Any]) -> list[Any]:
    """``fractions`` may name a reference too."""
    fractions = options.get("fractions")
    panels = fractions.values() if isinstance(fractions, dict) else [fractions]
    named = [find_name(panel, REFERENCES) for panel in panels if isinstance(panel, str)]
    return [*_items(options.get("reference")), *filter(None, named)]


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _distinct(items: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(items))
