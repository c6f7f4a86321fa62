"""Published files, fetched on first use at a pinned commit and checked against their SHA-256."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

import pandas as pd

from ctsdask.core.errors import DownloadError, InputError
from ctsdask.core.names import choose
from ctsdask.core.notes import note
from ctsdask.files.cloud import without_secrets
from ctsdask.files.paths import make_folder, replacing

HOME = "https://raw.githubusercontent.com"
_TIMEOUTS = (3, 30)  # seconds to connect, and between bytes
_deriving = threading.Lock()


@cache
def registry() -> dict[str, tuple[str, str]]:
    """The ``OWNER/REPO/COMMIT/PATH`` and SHA-256 of each published file, by its name."""
    entries = (line.split() for line in files(__package__).joinpath("registry.txt").read_text().splitlines())
    return {path.rpartition("/")[2]: (path, digest) for path, digest in entries}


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
    path, digest = registry()[choose(name, registry(), "published file")]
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

    import pooch
    import requests

    base = (mirror or HOME).rstrip("/")
    source = without_secrets(base)
    note(f"Downloading {name} from {source}.")
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        pooch.core.stream_download(f"{base}/{path}", cached, digest, pooch.HTTPDownloader(timeout=_TIMEOUTS))
    except requests.RequestException as error:
        cause = "there is no connection"
        if error.response is not None:
            with error.response as answer:
                cause = f"the server answers {answer.status_code}"
    except ValueError:
        cause = "what came is not the published file"
    except OSError as error:
        cause = f"the cache cannot be written ({error.strerror}); CTSDASK_CACHE names another folder"
    else:
        return cached
    raise DownloadError(
        f"Cannot get {name} from {source}: {cause}.\n{remedy} {cached}\n"
        "Or make a mirror of all such files there with 'ctsdask catalog --download FOLDER', copy it here, "
        "and set CTSDASK_MIRROR=FOLDER."
    )


def derived_table(name: str, version: int, derive: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
    """``derive(the file)``, kept in the cache, for files that take many seconds to parse."""
    with _deriving:  # A study's cohorts all ask at once.
        return _derived(name, version, derive)


def _derived(name: str, version: int, derive: Callable[[Path], pd.DataFrame]) -> pd.DataFrame:
    path = cache_folder() / "derived" / f"{registry()[name][1][:16]}-{version}.parquet"
    with suppress(OSError, ValueError):
        return pd.read_parquet(path, page_checksum_verification=True)
    source = fetch(name)
    note(f"Reading {name}; this is done once.")
    table = derive(source)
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
