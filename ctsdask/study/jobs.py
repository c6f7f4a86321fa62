"""The work of a plan: jobs, and the links between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ctsdask.study.plan import POOLED

INGEST, COHORT, RECEIVE, SEND = "ingest", "cohort", "receive", "share"


class JobId(NamedTuple):
    """The name of a step in the plan, and the cohort that it is done in."""

    analysis: str
    cohort: str = POOLED

    def __str__(self) -> str:
        return self.analysis if self.cohort == POOLED else f"{self.analysis} ({self.cohort})"

    @property
    def stem(self) -> str:
        """The name of the job's files, without their extension."""
        return self.analysis if self.cohort == POOLED else f"{self.analysis}.{self.cohort}"


@dataclass(frozen=True)
class File:
    """A user's file, folder or store. Its content is an input."""

    path: str


@dataclass(frozen=True)
class Made:
    """What another job gives: a cohort, a result or a clock."""

    job: JobId


@dataclass(frozen=True)
class Job:
    run: str
    """The name of a declared analysis, or one of the runner's own tasks: INGEST, COHORT or RECEIVE."""
    subject: Any
    """The function's first argument. Here and in ``options``, each ``File`` and ``Made`` stands for its content."""
    options: dict[str, Any] = field(default_factory=dict)
    after: tuple[JobId, ...] = ()
    """Jobs whose results it finds by name, in the cohorts' stores of results."""

    @property
    def needs(self) -> list[JobId]:
        made = [link.job for link in links([self.subject, self.options]) if isinstance(link, Made)]
        return list(dict.fromkeys([*made, *self.after]))


def opened(cohort: str) -> Made:
    """The link to a cohort, with its sample sheet in the plan's words."""
    return Made(JobId(COHORT, cohort))


def links(value: Any) -> Iterator[File | Made]:
    """Each ``File`` and ``Made`` in a value, at any depth."""
    if isinstance(value, File | Made):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from links(item)


def substituted(value: Any, content: Callable[[File | Made], Any]) -> Any:
    """The value with each of its links replaced by that link's ``content``."""
    if isinstance(value, dict):
        return {key: substituted(item, content) for key, item in value.items()}
    if isinstance(value, list):
        return [substituted(item, content) for item in value]
    return content(value) if isinstance(value, File | Made) else value
