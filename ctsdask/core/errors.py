"""The errors that users are meant to read. Each says what is wrong, where, and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class CtsdaskError(Exception):
    """A problem that the user can put right; the command line shows it without a traceback."""


class InputError(CtsdaskError, ValueError):
    """A file, option or Dataset cannot be used as it is."""


class StoreError(CtsdaskError):
    """A store cannot be opened or written."""


class DamageError(StoreError):
    """Part of a store is missing or fails its checksum."""

    what = ""
    """Just the damage, without the store or the remedy."""


class DownloadError(CtsdaskError):
    """A published file cannot be had."""


class StudyError(CtsdaskError):
    """Some of a study's steps failed. The others are done."""


class ClusterError(CtsdaskError):
    """A Dask cluster cannot do the work."""


@contextmanager
def within(place: str) -> Iterator[None]:
    """Says which of several cohorts or groups an ``InputError`` is of."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None
