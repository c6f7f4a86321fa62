"""Clocks by name or from a file."""

import os
from codecs import BOM_UTF8
from functools import cache
from importlib.resources import files

from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name, suggestion
from ctsdask.files.paths import is_file, local
from ctsdask.kinds.clock import Clock

ClockLike = str | os.PathLike[str] | Clock

_FOLDER = files(__package__) / "data" / "clocks"


@cache
def clock_names() -> tuple[str, ...]:
    """The names of the bundled clocks."""
    return tuple(sorted(entry.name.removesuffix(".json") for entry in _FOLDER.iterdir()))


def load_clock(clock: ClockLike) -> Clock:
    """A bundled clock by its name, in any letter case, a clock file (``.json``), or a table of CpGs and weights.

    What a table leaves open is answered after its name: ``table.csv#weights=COLUMN#transform=horvath``.

    Parameters
    ----------
    clock
        A name from ``list_clocks``, or the path of a file.

    Examples
    --------
    >>> len(cts.load_clock("horvath2013").cpgs)
    353
    """
    if isinstance(clock, Clock):
        return clock
    if isinstance(clock, str) and (name := find_name(clock, clock_names())):
        return _bundled(name)
    if os.fspath(clock).lower().endswith(".json") and is_file(clock):
        return Clock.from_json(local(clock).read_bytes().removeprefix(BOM_UTF8), str(clock))
    from ctsdask.catalog.weight_tables import clock_of_table, split_answers

    if not is_file(split_answers(clock)[0]):
        raise InputError(
            f"The clock {str(clock)!r} is neither a name nor a file. {suggestion(str(clock), list(clock_names()))}"
        )
    return clock_of_table(clock, [_bundled(name) for name in clock_names()])


@cache
def _bundled(name: str) -> Clock:
    return Clock.from_json((_FOLDER / f"{name}.json").read_bytes(), name)
