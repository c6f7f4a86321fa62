"""What an analysis in a plan can refer to: the plan's cohorts and files, and the analyses above it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ctsdask.core.names import as_list, find_name, listing, suggestion
from ctsdask.core.registry import Declared, Gives
from ctsdask.study.cohorts import existing
from ctsdask.study.jobs import File, Job, JobId
from ctsdask.study.plan import Mistakes, Plan


@dataclass
class Scope:
    """Each method that takes a ``place`` in the plan adds to ``mistakes`` what it cannot find."""

    plan: Plan
    sheets: dict[str, pd.DataFrame]
    """The sample sheets that are known before any work."""
    mistakes: Mistakes
    elsewhere: list[str]
    """The cohorts whose files are at other sites."""
    jobs: dict[JobId, Job] = field(default_factory=dict)
    steps: dict[str, Declared] = field(default_factory=dict)
    """The analysis that each step so far runs."""
    unknown: set[str] = field(default_factory=set)
    """The steps that run no known analysis. To refer to one is no further mistake."""

    def giving(self, *gives: Gives) -> list[str]:
        """The earlier steps that give any of these."""
        return [name for name, analysis in self.steps.items() if analysis.gives in gives]

    def earlier(self, value: Any, gives: Gives) -> str | None:
        """The earlier step that ``value`` names, if it names one that gives this."""
        return find_name(value, self.giving(gives)) if isinstance(value, str) else None

    def jobs_of(self, *steps: str) -> list[JobId]:
        return [job for job in self.jobs if job.analysis in steps]

    def needed(self, step: str, cohorts: Iterable[str], place: str) -> list[JobId]:
        """An earlier step's jobs in these cohorts."""
        wanted = [JobId(step, cohort) for cohort in cohorts]
        if absent := [job.cohort for job in wanted if job not in self.jobs]:
            self.mistakes.add(place, f"{step!r} is not run on {listing(absent)}. Add them to its cohorts.")
        return [job for job in wanted if job in self.jobs]

    def file(self, path: str, cohort: str, place: str, others: list[str]) -> File:
        """``cohort`` fills ``{cohort}`` in the path. ``others`` are the names that could have been meant instead."""
        mistakes = Mistakes() if cohort in self.elsewhere else self.mistakes
        return existing(self.plan, path.replace("{cohort}", cohort), place, mistakes, others)

    def select(self, selector: Any, place: str) -> list[str]:
        """Cohorts by names, roles, tissues or regions, any of which will do; or by a table of them, which all hold."""
        labels = {name: entry.labels() | {"name": [name]} for name, entry in self.plan.cohorts.items()}
        chosen = list(labels)
        for key, words in selector.items() if isinstance(selector, dict) else [(None, selector)]:
            if key not in (None, "name", "role", "tissue", "region") or not isinstance(words, str | list):
                self.mistakes.add(place, "Cohorts are chosen by name, role, tissue or region.")
                continue
            has = {
                name: {w for kind, ws in own.items() if key in (None, kind) for w in ws if w}
                for name, own in labels.items()
            }
            known = sorted(set().union(*has.values()))
            wanted = {word: find_name(word, [*known, "all"]) for word in as_list(words)}
            for word in (word for word, found in wanted.items() if found is None):
                self.mistakes.add(place, f"No cohort is {word!r}. {suggestion(word, known)}")
            if None in wanted.values():
                return []
            chosen = [name for name in chosen if (has[name] | {"all"}) & set(wanted.values())]
        if not chosen:
            self.mistakes.add(place, "No cohort is all of these.")
        return chosen

    def check_sheets(self, place: str, cohorts: list[str], lacking: Callable[[pd.DataFrame], Iterable[str]]) -> None:
        """Each problem that ``lacking`` finds is one mistake, however many of the cohorts' sample sheets have it."""
        problems: dict[str, list[str]] = {}
        for cohort in (name for name in cohorts if name in self.sheets):
            for problem in lacking(self.sheets[cohort]):
                problems.setdefault(problem, []).append(cohort)
        for problem, names in problems.items():
            self.mistakes.add(f"{place}, in {listing(names)}", problem)
