"""Downloads that are tried again, and go on where they broke off, in this run or a later one.

The part so far is named for the version of the file that the server gave. So bytes of two versions are never joined,
and two processes that fetch one file need no lock: they write the same bytes to the same places.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.notes import note
from ctsdask.engine.progress import progress
from ctsdask.files.cloud import without_secrets
from ctsdask.readers.files import open_bytes, reading

PAUSES = (1, 2, 4, 8, 15, 30)
"""Seconds before each new try. A try that gets further than any before starts the count again."""
_TIMEOUTS = (10, 60)  # seconds to connect, and between bytes
_LONGEST_PAUSE = 120

Result = TypeVar("Result")


class _InterruptedError(Exception):
    """A failure that may pass."""

    def __init__(self, cause: str, reached: int = 0, pause: int = 0) -> None:
        super().__init__(cause)
        self.reached, self.pause = reached, pause


def get_text(url: str) -> str:
    """Download a page of text, with few tries, so that a machine without a network soon says so."""

    def attempt() -> str:
        with _response(url, {}) as response:
            return response.text

    return _tried(attempt, url, PAUSES[:2], "")


def download(url: str, path: Path) -> None:
    """``path`` appears only once it is whole."""
    if not path.exists():
        note(f"Downloading {path.name} into {path.parent}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        _tried(lambda: _go_on(url, path), url, PAUSES, " What has arrived is kept, if the server can resume.")
        for part in _parts(path):
            part.unlink(missing_ok=True)


def _tried(attempt: Callable[[], Result], url: str, pauses: tuple[int, ...], kept: str) -> Result:
    failures = furthest = 0
    while True:
        try:
            return attempt()
        except _InterruptedError as error:
            if error.reached > furthest:
                failures, furthest = 0, error.reached
            if failures == len(pauses):
                raise DownloadError(
                    f"Cannot get {without_secrets(url)} in {failures + 1} tries: {error}.{kept} Try again later, or "
                    "download the files on a machine with a network and ingest those."
                ) from error
            sleep(max(pauses[failures], min(error.pause, _LONGEST_PAUSE)))
            failures += 1


@contextmanager
def _response(url: str, headers: dict[str, str], reached: Callable[[], int] = int) -> Iterator[Any]:
    import requests

    try:
        headers = {"Accept-Encoding": "identity", **headers}
        with requests.get(url, stream=True, timeout=_TIMEOUTS, headers=headers) as response:
            status, wait = response.status_code, response.headers.get("Retry-After", "")
            if status in (408, 429) or status >= 500:
                raise _InterruptedError(f"the server answers {status}", pause=int(wait) if wait.isdecimal() else 0)
            if not response.ok and not (status == 416 and "Range" in headers):
                advice = "Check the accession, and that the series is public." if status == 404 else "Try again later."
                raise DownloadError(f"{without_secrets(url)} answers {status}. {advice}")
            yield response
    except requests.RequestException as error:
        raise _InterruptedError("the connection failed", reached()) from error


def _parts(path: Path) -> list[Path]:
    return [part for part in path.parent.iterdir() if re.fullmatch(rf"\.{re.escape(path.name)}\.\w+\.part", part.name)]


def _go_on(url: str, path: Path) -> None:
    if path.exists():  # Another process has finished it.
        return
    parts, held, position = _parts(path), 0, 0
    with suppress(FileNotFoundError):
        held = max((part.stat().st_size for part in parts), default=0)
    with _response(url, {"Range": f"bytes={held}-"} if held else {}, lambda: position) as response:
        if response.headers.get("Content-Type", "").startswith("text/html") and response.ok:
            raise _InterruptedError("a web page came in place of the file")
        start, size = _extent(response)
        version = _version(response, size)
        part = path.with_name(f".{path.name}.{version}.part" if version else f".{secrets.token_hex(4)}.partial")
        for other in set(parts) - {part}:
            other.unlink(missing_ok=True)
        try:
            with open(part, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o666)) as file:
                if start is None or start > file.seek(0, os.SEEK_END):
                    part.unlink(missing_ok=True)
                    raise _InterruptedError("the file keeps changing on the server")
                position = file.seek(start)
                # A server can call a .gz file 'encoded'. Ranges count the bytes as they are sent, so keep those.
                response.raw.headers.discard("Content-Encoding")
                with progress(path.name, size) as advance:
                    advance(start)
                    for piece in response.iter_content(2**16):
                        position += file.write(piece)
                        advance(len(piece))
            if not (_unpacks(part) if size is None else part.stat().st_size == size):
                raise _InterruptedError("the connection ended early", position)
            part.replace(path)
        except FileNotFoundError as error:
            raise _InterruptedError("another process took the file") from error
        finally:
            if not version:
                part.unlink(missing_ok=True)


def _extent(response: Any) -> tuple[int | None, int | None]:
    """Where in the file the response starts, if it is of any use, and the size of the whole file, if that is given."""
    if response.status_code == 200:
        length = response.headers.get("Content-Length", "")
        return 0, int(length) if length.isdecimal() else None
    found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
    return (int(found[1]), int(found[2])) if found else (None, None)


def _version(response: Any, size: int | None) -> str | None:
    marks = [response.headers.get(name) for name in ("ETag", "Last-Modified")]
    return hashlib.sha256(repr([*marks, size]).encode()).hexdigest()[:16] if size and any(marks) else None


def _unpacks(path: Path) -> bool:
    """Whether a file unpacks. Without a size to go by, only that shows that it is whole."""
    try:
        with open_bytes(path) as stream, reading(path):
            while stream.read(2**24):
                pass
    except InputError:
        return False
    return path.stat().st_size > 0
