"""Published files, fetched on first use at a pinned commit and checked against their SHA-256."""

import hashlib
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd

from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import choose
from ctsdask.core.notes import note
from ctsdask.engine.steps import lacking
from ctsdask.files.cloud import without_secrets
from ctsdask.files.paths import make_folder, replacing

HOME = "https://raw.githubusercontent.com"
_TIMEOUTS = (3, 30)  # seconds to connect, and between bytes
_RETRY_AFTER = 60  # seconds for which a server that could not be reached is not tried again
_unreachable: dict[str, float] = {}
_deriving = threading.RLock()


@cache
def checksums(listing: str) -> dict[str, str]:
    """The SHA-256 of each file in one of the catalog's lists, by its ``OWNER/REPO/COMMIT/PATH``."""
    return dict(line.split() for line in files(__package__).joinpath(listing).read_text().splitlines())


@cache
def registry() -> dict[str, tuple[str, str]]:
    """The ``OWNER/REPO/COMMIT/PATH`` and SHA-256 of each published file, by its name."""
    return {path.rpartition("/")[2]: (path, digest) for path, digest in checksums("registry.txt").items()}


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("CTSDASK_CACHE") or pooch.os_cache("ctsdask")).expanduser()


def fetch(name: str) -> Path:
    """A local copy of one of the catalog's files: in a mirror's folder, in the cache, or downloaded into the cache.

    Parameters
    ----------
    name
        The file's published name. An unknown one gives an error that lists them.

    Examples
    --------
    >>> cts.fetch("MurphyGSE88890.rda").is_file()
    True
    """
    return fetch_path(*registry()[choose(name, registry(), "published file")])


def fetch_path(path: str, digest: str) -> Path:
    """As ``fetch``, by the file's ``OWNER/REPO/COMMIT/PATH`` and SHA-256."""
    try:
        return _found(path, digest)
    except DownloadError:
        lacking(fetch_path, path, digest)
        raise


def _found(path: str, digest: str) -> Path:
    name = path.rpartition("/")[2]
    mirror = os.environ.get("CTSDASK_MIRROR", "").removeprefix("file://")
    folder = Path(mirror).expanduser() if mirror and "://" not in mirror else None
    if folder and _is_intact(folder / path, digest):
        return folder / path
    cached = cache_folder() / path
    if _is_intact(cached, digest):
        return cached
    remedy = f"Download {HOME}/{path} on a machine with a network, and save it as"
    if folder:
        state = "is not the published file" if (folder / path).exists() else "is missing"
        raise DownloadError(f"In the mirror that CTSDASK_MIRROR names, {name} {state}. {remedy} {folder / path}")

    base = (mirror or HOME).rstrip("/")
    source = without_secrets(base)
    if (cause := _download(base, path, digest, cached)) is None:
        return cached
    raise DownloadError(
        f"Cannot get {name} from {source}: {cause}.\n{remedy} {cached}\n"
        "Or make a mirror of all such files there with 'ctsdask catalog --download FOLDER', copy it here, "
        "and set CTSDASK_MIRROR=FOLDER."
    )


def _download(base: str, path: str, digest: str, to: Path) -> str | None:
    """Why it failed, if it did."""
    import pooch
    import requests

    offline = "there is no connection"
    if base in _unreachable and time.monotonic() < _unreachable[base] + _RETRY_AFTER:
        return offline
    note(f"Downloading {to.name} from {without_secrets(base)}.")
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        pooch.core.stream_download(f"{base}/{path}", to, digest, pooch.HTTPDownloader(timeout=_TIMEOUTS))
    except requests.RequestException as error:
        if error.response is None:
            _unreachable[base] = time.monotonic()
            return offline
        with error.response as answer:
            return f"the server answers {answer.status_code}"
    except ValueError:
        return "what came is not the published file"
    except OSError as error:
        return f"the cache cannot be written ({error.strerror}); CTSDASK_CACHE names another folder"
    return None


def derived_table(name: str, version: int, derive: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
    """``derive(the file)``, kept in the cache, for files that take many seconds to parse."""

    def make() -> pd.DataFrame:
        source = fetch(name)
        note(f"Reading {name}; this is done once.")
        return derive(source)

    return cached_table(f"{registry()[name][1][:16]}-{version}", make)


def cached_table(key: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    """``make()``, kept in the cache. The ``key`` must change whenever the table would."""
    path = cache_folder() / "derived" / f"{key}.parquet"
    with _deriving:  # A study's cohorts all ask at once.
        with suppress(OSError, ValueError):
            return pd.read_parquet(path, page_checksum_verification=True)
        table = make()
        with suppress(InputError):  # A cache that cannot be written only costs time.
            make_folder(path.parent)
            with replacing(path) as partial:
                table.to_parquet(partial, write_page_checksum=True)
        return table


def _is_intact(path: Path, digest: str) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == digest
    except OSError:
        return False
