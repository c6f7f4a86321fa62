"""Clearing what killed runs have left behind.

There are no locks, so a run that is still going looks like one that was killed, but for its recent writes.
Hence the idle time; and a writer looks for its own files before it publishes them.
"""

import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

import pandas as pd

from ctsdask.core.errors import InputError
from ctsdask.files.location import Disk, Entry, Location, StorePath
from ctsdask.files.store_keys import PARTIAL, RESULT_ID, STORE_FILE
from ctsdask.store.listing import walk
from ctsdask.store.receipts import receipts
from ctsdask.store.records import read_records
from ctsdask.store.removal import discard, erase
from ctsdask.store.root import FORMAT

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@dataclass(frozen=True)
class _Leftover:
    path: str
    kind: str
    files: Callable[[], Iterable[Entry] | None]
    """As they are now; None if it has turned out not to be a leftover."""
    delete: Callable[[], None]
    since: float = 0
    """It has not been idle for longer than since this time."""


def clean(
    place: StorePath, *, idle: str | timedelta = "24h", superseded: bool = False, dry_run: bool = False
) -> pd.DataFrame:
    """Delete unfinished stores, unpublished results and temporary files, in a store or in all under ``place``.

    Parameters
    ----------
    place
        A store, or a folder or URL that has stores under it.
    idle
        Only what nothing has written to for so long is deleted: such as ``"30m"``, ``"24h"`` or ``"7d"``.
    superseded
        Also delete the results that a newer one of their name replaced at least ``idle`` ago.
    dry_run
        Only say what would be deleted.

    Returns
    -------
    A row a leftover: ``path``, ``kind``, ``bytes``, ``idle_hours``, and ``due``, which is false for those kept.

    Examples
    --------
    >>> cohort = cts.ingest(cts.simulate(500, 40), to="cohort.zarr")
    >>> len(cts.clean("cohort.zarr", superseded=True, idle="7d", dry_run=True))
    0
    """
    least, rows = _seconds(idle), []
    for location, record in list(walk(place)):
        if record is None:
            found = _temporary(location)
        elif record.get("format") != FORMAT:
            continue
        elif record.get("complete") is False:
            found = iter([_unfinished(location)])
        else:
            found = _in_store(location, superseded)
        for leftover in found:
            if (files := leftover.files()) is None:
                continue
            files = list(files)
            seconds = max(0, time.time() - max([leftover.since, *(file.modified for file in files)]))
            if seconds >= least and not dry_run:
                with location.writing():
                    leftover.delete()
            size = sum(file.size for file in files)
            rows.append((leftover.path, leftover.kind, size, seconds / 3600, seconds >= least))
    return pd.DataFrame(rows, columns=["path", "kind", "bytes", "idle_hours", "due"])


def _seconds(idle: str | timedelta) -> float:
    text = f"{idle.total_seconds():f}s" if isinstance(idle, timedelta) else str(idle)
    parts = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|sec|second|m|min|minute|h|hour|d|day)s?", text.strip().lower())
    if parts is None:
        raise InputError(f"--idle takes a time with its unit, such as 30m, 24h or 7d, not {text!r}.")
    return float(parts[1]) * _UNITS[parts[2][0]]


def _unfinished(location: Location) -> _Leftover:
    def files() -> list[Entry] | None:
        own = _own_files(location, "")
        return own if (location.read_record("") or {}).get("complete") is False else None

    return _Leftover(str(location), "unfinished store", files, partial(erase, location))


def _in_store(location: Location, superseded: bool) -> Iterator[_Leftover]:
    def unpublished(group: str) -> Iterable[Entry] | None:
        entries = location.entries(group)
        own = [entry for key, entry in entries.items() if STORE_FILE.fullmatch(key)]
        return None if f"{group}/zarr.json" in entries or (entries and not own) else own

    published = receipts(location, RESULT_ID)  # One of these without a record is damage, which a copy may mend.
    for name in location.names("results"):
        if name not in published and (named := RESULT_ID.fullmatch(name)):
            group, started = f"results/{name}", datetime.strptime(named[1], "%Y%m%dT%H%M%S%f").replace(tzinfo=UTC)
            files, delete = partial(unpublished, group), partial(discard, location, name)
            yield _Leftover(f"{location}/{group}", "unpublished result", files, delete, started.timestamp())

    versions = defaultdict(list)
    for record in read_records(location) if superseded else []:
        versions[record["name"]].append(record)
    for *older, newest in versions.values():
        for record in [] if "damage" in newest else older:
            group, replaced = f"results/{record['id']}", datetime.fromisoformat(newest["created"]).timestamp()
            sizes, delete = partial(_own_files, location, group), partial(discard, location, record["id"])
            yield _Leftover(f"{location}/{group}", f"superseded {record['name']}", sizes, delete, replaced)

    for folder in ("", "tables/samples", "tables/receipts"):
        yield from _temporary(location, folder)


def _temporary(location: Location, prefix: str = "") -> Iterator[_Leftover]:
    """An object store has none, since it takes a file in one write."""
    if not isinstance(location, Disk):
        return
    for path in sorted((location.path / prefix).glob(f".ctsdask-*{PARTIAL}")):
        if path.is_symlink():
            continue
        key = path.relative_to(location.path).as_posix()
        with suppress(FileNotFoundError):  # Its writer has just finished.
            status = path.lstat()
            files = partial(_files, location, key) if path.is_dir() else [Entry(status.st_size, 0)].copy
            delete = partial(shutil.rmtree, path) if path.is_dir() else partial(path.unlink, missing_ok=True)
            yield _Leftover(str(path), "temporary file", files, delete, status.st_mtime)


def _own_files(location: Location, prefix: str) -> list[Entry]:
    return [entry for key, entry in location.entries(prefix).items() if STORE_FILE.fullmatch(key)]


def _files(location: Location, prefix: str) -> Iterable[Entry]:
    return location.entries(prefix).values()
