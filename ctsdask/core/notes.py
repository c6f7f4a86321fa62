"""Notes: what a call decided on the user's behalf. They are logged, and kept with its result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("ctsdask")

# Context variables, so that calls on different threads do not see each other.
_collectors: ContextVar[tuple[list[str], ...]] = ContextVar("collectors", default=())
_quiet: ContextVar[bool] = ContextVar("quiet", default=False)


def note(text: str) -> None:
    collectors = _collectors.get()
    repeated = any(text in notes for notes in collectors)
    for notes in collectors:
        if text not in notes:
            notes.append(text)
    if not (repeated or is_quiet()):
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
