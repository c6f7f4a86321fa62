"""Matching the names that users type, and listing names in messages."""

import difflib
import re
from collections.abc import Iterable

from ctsdask.core.errors import InputError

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


def joined(phrases: Iterable[str], most: int = 6) -> str:
    """``a, b and c``, cut short after ``most``."""
    phrases = list(phrases)
    if len(phrases) > most:
        phrases[most:] = [f"{len(phrases) - most:,} more"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def listing(names: Iterable[object], most: int = 5) -> str:
    """As ``joined``, with each name in quotes."""
    return joined((repr(str(name)) for name in names), most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def plain_header(name: str) -> str:
    """A column's header in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def distinct_names(names: Iterable[str]) -> list[str]:
    """A repeated name gets a number: ``age``, ``age_2``."""
    seen: dict[str, None] = {}
    for name in names:
        free, number = name, 1
        while free in seen:
            number += 1
            free = f"{name}_{number}"
        seen[free] = None
    return list(seen)
