"""The files that no output may replace: a store's own, a study's records, and those that have been read.

A file is known by what it is, not by how its path is spelt, so links and letter case make no difference.
"""

import os
import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from ctsdask.core.errors import InputError
from ctsdask.files.cloud import Entry, Url
from ctsdask.files.store_keys import STORE_FILE

Place = Path | Url

# The file that marks a folder, what that folder then is, and the files in it that are its own.
_KEEPERS = [("zarr.json", "store", STORE_FILE), ("state/cohort", "study", re.compile(r"study\.json|state/.+\.json"))]


@dataclass
class _Seen:
    is_command: bool
    read: set[Hashable] = field(default_factory=set)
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


def mark_read(place: Place, entry: Entry | None = None) -> None:
    """The ``entry`` of a URL saves asking for it again."""
    if identity := (place, entry) if entry else _identity(place):
        (_command.get() or _session).read.add(identity)


def mark_written(place: Place, content: str) -> None:
    if identity := _identity(place):
        (_command.get() or _session).written[identity] = content


def check_replaceable(place: Place, content: str | None = None) -> None:
    """``content`` is the kind of thing that is to be written there, if that is known yet."""
    for spelling in {place, Path(os.path.realpath(place))} if isinstance(place, Path) else [place]:
        _check_not_kept(spelling, place)
    if (identity := _identity(place)) is None:
        return
    if isinstance(place, Path) and not os.access(place, os.W_OK):
        raise InputError(f"{place} is read-only, so it is not overwritten. Use another name.")
    seen = _command.get() or _session
    if identity in seen.written and seen.is_command:
        raise InputError(f"{place} is given twice, and one output would overwrite the other. Use another name.")
    if identity in seen.read and (identity not in seen.written or content not in (None, seen.written[identity])):
        raise InputError(f"{place} is an input, and this would overwrite it. Use another name, or delete it first.")


def _check_not_kept(spelling: Place, place: Place) -> None:
    parts = spelling.parts if isinstance(spelling, Path) else spelling.key.split("/")
    for depth in range(1, len(parts) + 1):
        key = "/".join(parts[-depth:])
        for mark, keeper, own in _KEEPERS:
            if re.fullmatch(own.pattern, key, re.IGNORECASE):  # as a disk may ignore letter case
                folder = spelling / "/".join([".."] * depth) if isinstance(spelling, Url) else _above(spelling, depth)
                if _is_there(folder / mark):
                    raise InputError(f"{place} is a file of the {keeper} {folder}. Use another name.")


def _above(path: Path, depth: int) -> Path:
    return Path(*path.parts[:-depth])


def _is_there(place: Place) -> bool:
    return place.exists() if isinstance(place, Path) else place.entry() is not None or not place.is_empty()


def _identity(place: Place) -> Hashable | None:
    """Of the file as it is now, since a disk gives a deleted file's number to the next; None if there is no file."""
    if isinstance(place, Url):
        return (place, entry) if (entry := place.entry()) else None
    try:
        status = place.stat()
    except (OSError, ValueError):
        return None
    # Some network disks number no files.
    return status.st_dev, status.st_ino or os.path.realpath(place), status.st_size, status.st_mtime_ns
