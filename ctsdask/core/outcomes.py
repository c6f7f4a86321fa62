"""A test is of a phenotype, or else of a time and an event. Plans check that before anything runs."""

from collections.abc import Iterator, Mapping
from typing import Any

from ctsdask.core.registry import PlannedStep


def outcome_mistake(options: Mapping[str, Any]) -> str | None:
    given = {name for name in ("phenotype", "time", "event", "interaction") if options.get(name) is not None}
    if not given & {"time", "event"}:
        return (
            None
            if "phenotype" in given
            else "Say what to test: give --phenotype, or for a Cox model --time and --event."
        )
    if not given >= {"time", "event"}:
        return "A Cox model needs both --time, how long each person was followed, and --event."
    if "phenotype" in given:
        return "A Cox model has no --phenotype. Drop it, or adjust for that column with --covariates."
    if "interaction" in given:
        return "A Cox model takes no --interaction. Fit each group with --by, and compare them with meta."
    return None


def outcome_mistakes(step: PlannedStep) -> Iterator[str]:
    if mistake := outcome_mistake(step.options):
        yield mistake
