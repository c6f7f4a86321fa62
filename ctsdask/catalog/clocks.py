"""Clocks by name or from a file."""

import os
from codecs import BOM_UTF8
from functools import cache
from importlib.resources import files
from typing import Any

from ctsdask.catalog.downloaded_clocks import DOWNLOADED
from ctsdask.catalog.trait_scores import FAMILIES, trait_fields, trait_names
from ctsdask.core.errors import InputError
from ctsdask.core.names import find_name, listing, suggestion
from ctsdask.files.paths import is_file, local
from ctsdask.kinds.clock import Clock

ClockLike = str | os.PathLike[str] | Clock

_FOLDER = files(__package__) / "data" / "clocks"
_LOADED: dict[str, Clock] = {}


@cache
def clock_names() -> tuple[str, ...]:
    """The names of the bundled clocks of ageing, which ``all`` stands for."""
    return tuple(sorted(entry.name.removesuffix(".json") for entry in _FOLDER.iterdir()))


def published_names() -> tuple[str, ...]:
    """Those, the clocks that are downloaded, and the scores of traits."""
    return (*clock_names(), *DOWNLOADED, *trait_names())


def members(item: ClockLike) -> list[ClockLike]:
    """The scores of the family that ``item`` names, or else ``item`` alone."""
    if isinstance(item, str) and (family := find_name(item, FAMILIES)):
        return [name for name in trait_names() if name.startswith(f"{family}-")]
    return [item]


def published_fields(name: str) -> dict[str, Any]:
    """What is known of a published clock without a download: its fields, with the count of its ``cpgs``."""
    if entry := DOWNLOADED.get(name):
        return dict(Clock(name=name, cpgs=[""], weights=[1], **entry.fields)) | {"cpgs": entry.cpgs}
    return dict(clock := _published(name)) | {"cpgs": len(clock.cpgs)}


def is_published(clock: Clock) -> bool:
    """Whether it came from the catalog, and does not just have the name of a clock there."""
    return _LOADED.get(clock.name) is clock


def load_clock(clock: ClockLike) -> Clock:
    """A published clock by its name, in any letter case, a clock file (``.json``), or a table of CpGs and weights.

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
    if isinstance(clock, str) and (name := find_name(clock, clock_names()) or find_name(clock, published_names())):
        return _published(name)
    if os.fspath(clock).lower().endswith(".json") and is_file(clock):
        return Clock.from_json(local(clock).read_bytes().removeprefix(BOM_UTF8), str(clock))
    from ctsdask.catalog.weight_tables import clock_of_table, split_answers

    if not is_file(split_answers(clock)[0]):
        if (family := members(clock)) != [clock]:
            raise InputError(f"{clock!r} is a family of scores. Name one: {listing(family, 10)}.")
        hint = suggestion(str(clock), [*published_names(), *FAMILIES])
        raise InputError(f"The clock {str(clock)!r} is neither a name nor a file. {hint}")
    return clock_of_table(clock, [_published(name) for name in (*clock_names(), *trait_names())], published_names())


def _published(name: str) -> Clock:
    return _LOADED.get(name) or _LOADED.setdefault(name, _read(name))


def _read(name: str) -> Clock:
    if entry := DOWNLOADED.get(name):
        return Clock(name=name, **entry.fields, **entry.load())
    if name not in clock_names():
        return Clock(name=name, **trait_fields(name))
    return Clock.from_json((_FOLDER / f"{name}.json").read_bytes(), name)
