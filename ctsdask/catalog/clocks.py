"""Clocks by name or from a file."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path

from ctsdask.model.clock import Clock
from ctsdask.model.errors import InputError
from ctsdask.model.names import find_name, suggestion

ClockLike = str | os.PathLike[str] | Clock

_FOLDER = files(__package__) / "data" / "clocks"


@cache
def clock_names() -> tuple[str, ...]:
    """Of the bundled clocks."""
    return tuple(sorted(entry.name.removesuffix(".json") for entry in _FOLDER.iterdir()))


def load_clock(clock: ClockLike) -> Clock:
    """A bundled clock by its name, in any letter case, or a clock file."""
    if isinstance(clock, Clock):
        return clock
    if isinstance(clock, str) and (name := find_name(clock, clock_names())):
        return _bundled(name)
    path = Path(clock).expanduser()
    if not path.is_file():
        raise InputError(
            f"The clock {str(clock)!r} is neither a name nor a file. {suggestion(path.name, list(clock_names()))}"
        )
    return Clock.from_json(path.read_bytes(), str(path))


@cache
def _bundled(name: str) -> Clock:
    return Clock.from_json((_FOLDER / f"{name}.json").read_bytes(), name)
