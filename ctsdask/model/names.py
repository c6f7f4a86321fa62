"""Matching the names that users type, and listing names in messages."""

import difflib
from collections.abc import Iterable

from ctsdask.model.errors import InputError

Names = str | Iterable[str] | None
"""One name, several separated by commas, or a list."""


def as_list(names: Names) -> list[str]:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return [] if names is None else [str(name) for name in names]


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The name that is ``wanted``: exactly, or else the only one in another letter case."""
    alike = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if wanted in alike:
        return wanted
    return alike[0] if len(alike) == 1 else None


def choose(wanted: str, names: Iterable[str], what: str) -> str:
    """As ``find_name``, with an error that lists the choices."""
    names = list(names)
    found = find_name(wanted, names)
    if found is None:
        raise InputError(f"There is no {what} {wanted!r}. {suggestion(wanted, names)}")
    return found


def suggestion(wanted: str, names: list[str]) -> str:
    if not names:
        return "There are none at all."
    folded = {name.casefold(): name for name in names}
    near = difflib.get_close_matches(wanted.casefold(), folded, n=1)
    hint = f"Did you mean {folded[near[0]]!r}? " if near else ""
    return f"{hint}Choose from {listing(names, most=30)}."


def listing(names: Iterable[object], most: int = 5) -> str:
    """``'a', 'b' and 'c'``, cut short after ``most``."""
    quoted = [repr(str(name)) for name in names]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
