"""The files that no output may replace: a store's own, a study's records, those that have been read, and those
that an opened store was made from.

A file is known by what it is, not by how its path is spelt, so links and letter case make no difference.
"""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ctsdask.core.errors import InputError
from ctsdask.core.provenance import fingerprint
from ctsdask.files.location import Disk, Location
from ctsdask.files.store_keys import STORE_FILE

# The file that marks a folder, what that folder then is, and the files in it that are its own.
_KEEPERS = [("zarr.json", "store", STORE_FILE), ("state/cohort", "study", re.compile(r"study\.json|state/.+\.json"))]


@dataclass
class _Seen:
    is_command: bool
    read: set[Hashable] = field(default_factory=set)
    sources: set[str] = field(default_factory=set)
    """The ``traces`` of the files that the opened stores were made from."""
    written: dict[Hashable, str] = field(default_factory=dict)
    """With what each holds."""


_session = _Seen(is_command=False)
_command: ContextVar[_Seen | None] = ContextVar("command", default=None)


@contextmanager
def one_command() -> Iterator[None]:
    """A command replaces nothing that it has read or written.

    Outside one, in Python, a file that was written and then read may be written again with the same kind of
    content, so that a notebook's cells can be run twice.
    """
    token = _command.set(_Seen(is_command=True))
    try:
        yield
    finally:
        _command.reset(token)


class Known(NamedTuple):
    """What the guard knows of some places, in a form that holds on another machine."""

    is_command: bool
    sources: set[str]
    read: list[Location]
    written: dict[Location, str]


def known_of(places: list[Location], all_sources: bool = False) -> Known:
    """With ``all_sources``, also those of the opened stores that are none of these places."""
    seen, identities = _command.get() or _session, {place: place.identity() for place in places}
    read = [place for place, identity in identities.items() if identity in seen.read]
    written = {place: seen.written[identity] for place, identity in identities.items() if identity in seen.written}
    sources = seen.sources if all_sources else (trace for place in places for trace in traces(place))
    return Known(seen.is_command, seen.sources.intersection(sources), read, written)


def learn(known: Known) -> None:
    mark_sources(known.sources)
    for place in known.read:
        mark_read(place)
    for place, content in known.written.items():
        mark_written(place, content)


@contextmanager
def knowing(known: Known) -> Iterator[None]:
    """For work that is done for another process, and so is guarded by what that one knows."""
    token = _command.set(_Seen(known.is_command))
    try:
        learn(known)
        yield
    finally:
        _command.reset(token)


def mark_read(place: Location, identity: Hashable | None = None) -> None:
    """The ``identity`` of a URL saves asking for it again."""
    if identity := identity or place.identity():
        (_command.get() or _session).read.add(identity)


def mark_written(place: Location, content: str) -> None:
    if identity := place.identity():
        (_command.get() or _session).written[identity] = content


def traces(place: Location) -> list[str]:
    """What a store keeps to know a file again: by its path if it is edited, and by its size and time if it is moved.

    They are fingerprints, so a store that is passed on tells nothing of its maker's folders.
    """
    entry = place.entry() if isinstance(place, Disk) else None  # An object's time is too coarse to know it by.
    return [fingerprint(fact) for fact in (str(place.resolved()), entry) if fact]


def mark_sources(known: Iterable[str]) -> None:
    (_command.get() or _session).sources.update(known)


def check_replaceable(place: Location, content: str | None = None) -> None:
    """``content`` is the kind of thing that is to be written there, if that is known yet."""
    for spelling in {place, place.resolved()}:
        _check_not_kept(spelling, place)
    if (identity := place.identity()) is None:
        return
    if isinstance(place, Disk) and not os.access(place.path, os.W_OK):
        raise InputError(f"{place} is read-only, so it is not overwritten. Use another name.")
    seen = _command.get() or _session
    if identity in seen.written and seen.is_command:
        raise InputError(f"{place} is given twice, and one output would overwrite the other. Use another name.")
    if identity in seen.written and content in (None, seen.written[identity]):
        return
    if identity in seen.read:
        raise InputError(f"{place} is an input, and this would overwrite it. Use another name, or delete it first.")
    if seen.sources.intersection(traces(place)):
        raise InputError(f"{place} is an input of the store, and this would overwrite it. Use another name.")


def _check_not_kept(spelling: Location, place: Location) -> None:
    parts = spelling.path.parts if isinstance(spelling, Disk) else Path(str(spelling)).parts[2:]
    for depth in range(1, len(parts) + 1):
        key = "/".join(parts[-depth:])
        for mark, keeper, own in _KEEPERS:
            if re.fullmatch(own.pattern, key, re.IGNORECASE):  # as a disk may ignore letter case
                folder = Location.as_given(str(spelling)[: -len(key)])
                if (folder / mark).exists():
                    raise InputError(f"{place} is a file of the {keeper} {folder}. Use another name.")
