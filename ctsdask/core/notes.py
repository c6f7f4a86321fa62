"""Notes: what a call decided on the user's behalf. They are logged, and kept with its result."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("ctsdask")

# Context variables, so that calls on different threads do not see each other.
_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())
_quiet: ContextVar[bool] = ContextVar("quiet", default=False)
_typed: ContextVar[dict[str, str] | None] = ContextVar("typed", default=None)
_listener: ContextVar[Callable[[str, bool], None] | None] = ContextVar("listener", default=None)


def note(text: str) -> None:
    text, collectors = as_typed(text), _collectors.get()
    repeated = any(text in notes for notes in collectors)
    for notes in collectors:
        if text not in notes:
            notes.append(text)
    if listener := _listener.get():
        listener(text, repeated)
    elif not (repeated or is_quiet()):
        logger.warning("note: %s", text)


def is_quiet() -> bool:
    return _quiet.get()


def current_notes() -> list[str]:
    """The notes made since the innermost ``collecting`` began."""
    collectors = _collectors.get()
    return list(collectors[-1]) if collectors else []


@contextmanager
def collecting(quiet: bool = False) -> Iterator[None]:
    with_notes = _collectors.set((*_collectors.get(), []))
    with_quiet = _quiet.set(quiet or is_quiet())
    try:
        yield
    finally:
        _quiet.reset(with_quiet)
        _collectors.reset(with_notes)


@contextmanager
def noting_to(listener: Callable[[str, bool], None]) -> Iterator[None]:
    """In place of the log, where the user is on another machine. It gets each note, and whether that is a repeat."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def spelling(typed: dict[str, str]) -> Iterator[None]:
    """For work that was given paths in full: how the user typed each, which is how messages and records show it."""
    token = _typed.set(dict(sorted(typed.items(), key=lambda item: -len(item[0]))))
    try:
        yield
    finally:
        _typed.reset(token)


def as_typed(text: str) -> str:
    for full, typed in (_typed.get() or {}).items():
        text = text.replace(full, typed)
    return text
