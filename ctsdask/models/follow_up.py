"""The outcome of a Cox model: how long each person was followed, and whether that ended in the event."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ctsdask.core.arrays import Floats, Mask, Positions
from ctsdask.core.errors import InputError
from ctsdask.core.names import listing, suggestion
from ctsdask.inputs.columns import as_levels, as_numbers, find_level
from ctsdask.readers.samples.keys import name_words

_YES, _NO = {"1", "true", "yes", "y"}, {"0", "false", "no", "n"}
_EVENT = {"dead", "died", "deceased", "death", "event", "case", "incident", "relapse", "relapsed", "progressed"}
_CENSORED = {"alive", "living", "censored", "survived", "none", "control"}
_REVERSED = {"cens", "censor", "censored", "censoring", "cnsr", "alive", "living", "survived", "survivor", "free"}
"""In a column so called, 1 or "yes" may well mean that there was no event."""
_TIED = 1.5e-8  # times closer than this share of their mean differ by rounding, as R's coxph takes it


@dataclass(frozen=True)
class FollowUp:
    time: str
    event: str
    censored: str | None
    """The level of ``event`` that says that there was none. None where everyone had it."""


@dataclass(frozen=True)
class Survival:
    """The follow-up of each sample of a design."""

    ranks: Positions
    """Of the times, from 0. Tied ones share theirs."""
    events: Mask

    @classmethod
    def of(cls, times: Floats, events: Mask) -> "Survival":
        distinct, places = np.unique(times, return_inverse=True)
        return cls(np.r_[0, np.cumsum(np.diff(distinct) > _TIED * distinct.mean())][places], events)

    @property
    def log_rank_scores(self) -> Floats:
        """The event less the hazard accumulated until then: one number that stands for the outcome."""
        at_risk = np.bincount(self.ranks)[::-1].cumsum()[::-1]
        return self.events - np.cumsum(np.bincount(self.ranks, self.events) / at_risk)[self.ranks]


def read_follow_up(time: pd.Series, event: pd.Series, censored: object) -> FollowUp:
    """``censored`` is the level that the user named, if any."""
    if time.name == event.name:
        raise InputError(f"--time and --event both name {time.name!r}. They take a column each.")
    if time.name == "age" or pd.api.types.is_datetime64_any_dtype(time):
        raise InputError(
            f"{time.name!r} holds {'ages' if time.name == 'age' else 'dates'}, and --time takes how long each person "
            "was followed after the sample was taken. Add such a column to the sample sheet."
        )
    if len(text := as_levels(time)[as_numbers(time).isna()].dropna().unique()):
        raise InputError(f"--time takes numbers, and {time.name!r} holds {listing(text, 3)}. Correct the sample sheet.")
    name, levels = str(event.name), sorted(as_levels(event).dropna().unique())
    if len(levels) > 2:
        raise InputError(
            f"--event takes two levels, such as 0 and 1, and {name!r} has {listing(levels)}. Add a column to the "
            "sample sheet in which everything but the event is 0."
        )
    if censored is not None:
        if (found := find_level(censored, levels)) is None:
            raise InputError(f"{name!r} has no level {censored!r}. {suggestion(str(censored), levels)}")
        return FollowUp(str(time.name), name, found)
    meanings = {level: _is_event(level, name) for level in levels}
    if None in meanings.values() or len(set(meanings.values())) < len(levels):
        raise InputError(
            f"{name!r} has {listing(levels)}, which does not say who had the event. Name the level of those who did "
            "not with --baseline."
        )
    return FollowUp(str(time.name), name, next((level for level in levels if not meanings[level]), None))


def _is_event(level: str, column: str) -> bool | None:
    """None where it cannot be told. cBioPortal's levels, such as "1:DECEASED", are read by their word."""
    word = level.casefold().rpartition(":")[2]
    if word in _EVENT | _CENSORED:
        return word in _EVENT
    return word in _YES if word in _YES | _NO and not _REVERSED.intersection(name_words(column)) else None
